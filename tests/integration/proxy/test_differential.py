"""Random sequences, valid and not, get PostgreSQL's replies from a cold cache and a warm one.

SEED=7 ROUNDS=5000 make test ARGS='-k random_sequences --timeout=0' runs more sequences. A long run
can crash PostgreSQL 15 by itself, with an Execute that follows a Query in a failed transaction.
"""

import os

import pytest

from differential.runner import SequenceRunner
from differential.sequences import SYNC, SequenceGenerator, Step, shrink_sequence

SEED = os.environ.get("SEED", "1")
ROUNDS = int(os.environ.get("ROUNDS", "400"))
SHARDS = 8


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_sequences_are_answered_as_by_postgres(sample_node, shard):
    node = sample_node()
    runner = SequenceRunner(node)
    sequence_numbers = range(shard, ROUNDS, SHARDS)

    for number in sequence_numbers:
        steps = SequenceGenerator(f"{SEED}/{number}").generate_sequence()
        if difference := runner.find_difference(steps, timeout=20):
            shrunk_steps = shrink_sequence(
                steps, lambda fewer: node.is_running and runner.find_difference(fewer, 1)
            )
            shrunk_difference = node.is_running and runner.find_difference(shrunk_steps, timeout=5)
            pytest.fail(
                f"SEED={SEED}, sequence {number}. {shrunk_difference or difference}", pytrace=False
            )

    assert (
        node.count_answers("local") >= len(sequence_numbers) // 2
    ), "too few reads were cache hits"


def test_shrinking_keeps_only_what_the_failure_needs():
    needed = [Step("query", ("first",)), Step("query", ("second",))]
    steps = [*[SYNC] * 20, needed[0], *[SYNC] * 7, needed[1], SYNC]

    assert shrink_sequence(steps, lambda fewer: all(step in fewer for step in needed)) == needed

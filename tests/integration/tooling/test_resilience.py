"""Short forms of `make drill`. Only the full run checks the goals that depend on timing."""

import pytest

from resilience.scenarios import SCENARIOS, SCHEMA, SHORT_SCALE
from harness import LONG_TIMEOUT_OPTIONS


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_failure_scenario_meets_its_goals(db, name):
    db.sql(SCHEMA.format(rows=SHORT_SCALE.row_count))

    outcome, goals = SCENARIOS[name](db, SHORT_SCALE).run(
        with_seawall=True, max_lag=LONG_TIMEOUT_OPTIONS["max_lag"]
    )

    assert len(outcome.latencies) == len(outcome.keys)
    assert [goal.text for goal in goals if not goal.is_met and not goal.is_timing_dependent] == []

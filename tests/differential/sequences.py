"""Generates message sequences from a seed, and shrinks a failing sequence."""

import random
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from harness import wire
from sample_schema import LOOKUP, rename_product, select_product


class Step(NamedTuple):
    """One message, as the name and arguments of its builder in `wire`.

    If `awaits_reply` is set, the client reads the replies before it sends more.
    """

    builder: str
    arguments: tuple = ()
    awaits_reply: bool = False

    def encode(self) -> bytes:
        builder = getattr(wire, self.builder)
        return builder(*self.arguments) if callable(builder) else builder

    def __str__(self) -> str:
        call = f"({', '.join(map(repr, self.arguments))})" if self.builder.islower() else ""
        return self.builder + call


SYNC, FLUSH = Step("SYNC"), Step("FLUSH")
KEYS = [1, 2, 42, 5000, 5001]
STATEMENT_NAMES = ["", "", "", "a", "b"]
PORTAL_NAMES = ["", "", "", "", "p"]
INTEGER_TYPES = {21: "!h", 23: "!i", 20: "!q"}

# Each has one integer parameter.
READS = [
    LOOKUP,
    LOOKUP,
    "SELECT name, added FROM products WHERE id = $1 LIMIT 1",
    "SELECT id, price FROM products WHERE id IN (1, 2, $1) ORDER BY id",
    "SELECT count(*) FROM products WHERE id = $1",
    "SELECT c.name FROM products p JOIN categories c ON c.id = p.category WHERE p.id = $1",
    "SELECT 100 / (id - 2) FROM products WHERE id = $1",
]
TRANSACTION_COMMANDS = [
    *["BEGIN", "COMMIT", "ROLLBACK"] * 4,
    "BEGIN READ ONLY",
    "START TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "COMMIT AND CHAIN",
    "SAVEPOINT s",
    "ROLLBACK TO s",
]
WRITES = [
    rename_product(1),
    rename_product(42),
    "DELETE FROM products WHERE id = 2",
    "INSERT INTO products VALUES (5000)",
    "UPDATE categories SET name = 'changed'",
]
OTHER_STATEMENTS = [
    "",
    "SELECT 1",
    "SELECT 1 / 0",
    "SELEC",
    "SELECT nothing FROM products WHERE id = 1",
    f"{select_product(1)}; {select_product(2)}",
    f"BEGIN; {select_product(1)}",
    f"{select_product(1)} FOR UPDATE",
    "SET timezone = 'Asia/Tokyo'",
    "SET LOCAL timezone = 'America/Lima'",
    "SELECT set_config('DateStyle', 'German', false)",
    "SET search_path = pg_catalog",
    "RESET ALL",
    "DISCARD ALL",
    "DEALLOCATE ALL",
    "DEALLOCATE a",
    "PREPARE b (int) AS SELECT $1",
    "EXECUTE a (42)",
    "FETCH 1 FROM p",
    "CLOSE ALL",
    "SELECT name FROM pg_prepared_statements WHERE name IN ('a', 'b') ORDER BY 1",
    "COPY (SELECT 1) TO STDOUT",
]


class SequenceGenerator:
    """Generates mostly valid driver traffic, so that few sequences fail at an early step."""

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.choose = self.random.choice
        # The parameter's type OID by statement name: 0 if unspecified, None without a parameter.
        self.parameter_types: dict[str, int | None] = {}

    def generate_sequence(self) -> list[Step]:
        generators = [
            self.generate_query,
            self.generate_parse_and_execution,
            self.generate_reexecution,
            self.generate_parse_and_describe,
            self.generate_single_message,
        ]
        steps = []
        for _ in range(self.random.randint(2, 12)):
            group = self.random.choices(generators, [5, 6, 4, 1, 2])[0]()
            if group[-1].builder != "query":
                group += self.choose([[SYNC]] * 5 + [[FLUSH], []])
            if len(group) > 1 and self.should_mutate():
                del group[self.random.randrange(len(group))]
            steps += [*group[:-1], group[-1]._replace(awaits_reply=self.random.random() < 0.7)]
        return steps

    def should_mutate(self) -> bool:
        """Returns True for the 4% of choices that deviate from what a driver would send."""
        return self.random.random() < 0.04

    def choose_sql(self) -> str:
        categories = [READS, TRANSACTION_COMMANDS, WRITES, OTHER_STATEMENTS]
        return self.choose(self.random.choices(categories, [10, 5, 1, 3])[0])

    def generate_query(self) -> list[Step]:
        return [Step("query", (self.choose_sql().replace("$1", str(self.choose(KEYS))),))]

    def generate_parse(self, name: str) -> Step:
        sql = self.choose_sql()
        oid = self.choose([0, 0, 0, *INTEGER_TYPES]) if sql in READS else None
        self.parameter_types[name] = oid
        return Step("parse", (sql, name, [oid] if oid else []))

    def generate_bind(self, statement: str, portal: str) -> Step:
        oid = self.parameter_types.get(statement, 0)
        values, formats = [] if oid is None else [self.choose(KEYS)], []
        if self.should_mutate():
            values = self.choose([[], [None], ["x"], [1, 2], [1 << 40], [" 042"]])
        elif values and self.random.random() < 0.3:
            values, formats = [struct.pack(INTEGER_TYPES.get(oid, "!i"), *values)], [wire.BINARY]
        result_formats = (
            [0, 1] if self.should_mutate() else self.choose([[], [], [wire.TEXT], [wire.BINARY]])
        )
        return Step("bind", (values, statement, portal, formats, result_formats))

    def generate_execute(self, portal: str) -> Step:
        return Step("execute", (portal, self.choose([0, 0, 0, 0, 1, 2])))

    def generate_execution(self, statement: str) -> list[Step]:
        portal = self.choose(PORTAL_NAMES)
        describe = self.choose([[], [Step("describe_portal", (portal,))]])
        return [self.generate_bind(statement, portal), *describe, self.generate_execute(portal)]

    def generate_parse_and_execution(self) -> list[Step]:
        name = self.choose(STATEMENT_NAMES)
        is_name_in_use = name and name in self.parameter_types and not self.should_mutate()
        close = [Step("close_statement", (name,))] if is_name_in_use else []
        return [*close, self.generate_parse(name), *self.generate_execution(name)]

    def generate_reexecution(self) -> list[Step]:
        if not self.parameter_types:
            return self.generate_parse_and_execution()
        return self.generate_execution(self.choose(list(self.parameter_types)))

    def generate_parse_and_describe(self) -> list[Step]:
        name = self.choose(STATEMENT_NAMES)
        return [self.generate_parse(name), Step("describe_statement", (name,))]

    def generate_single_message(self) -> list[Step]:
        statement, portal = self.choose(STATEMENT_NAMES), self.choose(PORTAL_NAMES)
        by_name = [
            *(Step(f"{verb}_statement", (statement,)) for verb in ("describe", "close")),
            *(Step(f"{verb}_portal", (portal,)) for verb in ("describe", "close")),
        ]
        bind, execute = self.generate_bind(statement, portal), self.generate_execute(portal)
        return [self.choose([*by_name, bind, execute, SYNC])]


def split_into_batches(steps: list[Step]) -> Iterator[list[Step]]:
    """Splits `steps` where the client awaits a reply.

    PostgreSQL sends nothing until a Query, Sync or Flush.
    """
    batch = []
    for step in steps:
        batch.append(step)
        if step.awaits_reply and step.builder in ("query", "SYNC", "FLUSH"):
            yield batch
            batch = []
    yield [*batch, SYNC]


def shrink_sequence(steps: list[Step], still_fails: Callable[[list[Step]], bool]) -> list[Step]:
    """Removes ranges of `steps`, longest first, as long as `still_fails` returns True."""
    for size in (16, 8, 4, 3, 2, 1, 1):
        for start in reversed(range(0, len(steps), size if size > 4 else 1)):
            shorter = steps[:start] + steps[start + size :]
            if start + size <= len(steps) and still_fails(shorter):
                steps = shorter
    return steps

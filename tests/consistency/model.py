"""The history of writes, shared between processes, and the results that it allows a read.

A key's version only increases, and every DELETE_PERIOD-th version is a deletion. A read is correct
if its version is at least the lower bound that its consistency level gave when it was sent, and at
most the newest version started when its reply arrived. Writers publish a version before they send
it and again after it is acknowledged, so both bounds are conservative: timing cannot cause a false
violation.
"""

import collections
import mmap
import time
from typing import NamedTuple

KEYS_PER_TABLE = 2048
MAX_LAG = 0.5
SHORT_TTL = 0.2
DELETE_PERIOD = 4
UNBOUNDED = 1 << 62


class Table(NamedTuple):
    name: str
    consistency: str
    options: tuple[str, ...] = ()

    @property
    def keys(self) -> range:
        """Key ranges of tables are disjoint. The first key is hot: every writer updates it."""
        first = TABLES.index(self) * KEYS_PER_TABLE
        return range(first, first + KEYS_PER_TABLE)

    @property
    def max_staleness(self) -> float:
        """The age in seconds at which a commit must be visible to every read."""
        if self.consistency == "strict":
            return 0.0
        return MAX_LAG + (SHORT_TTL if self.consistency == "until_expiry" else 0)


def _build_ttl_options(seconds: float) -> tuple[str, ...]:
    ttl = f"{seconds * 1000:.0f}ms"
    return f"ttl = {ttl}", f"null_ttl = {ttl}", "jitter = 0%", "null_jitter = 0%"


TABLES = (
    Table("fresh", "fresh", ("bloom_rebuild = 1s",)),
    Table("refreshed", "fresh", ("rebuild = logical_expiry", *_build_ttl_options(2))),
    Table("redis_only", "fresh", ("local = off",)),
    Table("strict_reads", "strict"),
    Table("ttl_only", "until_expiry", _build_ttl_options(SHORT_TTL)),
)


def get_initial_version(key: int) -> int:
    return 0 if key % 2 else 1


def build_schema() -> str:
    """`anchors` is never written. It exists to be joined to the first table."""
    anchors = f"""
        CREATE TABLE anchors (id int PRIMARY KEY);
        INSERT INTO anchors SELECT generate_series(0, {KEYS_PER_TABLE});
    """
    return anchors + "".join(
        f"""
        CREATE TABLE {table.name} (id int PRIMARY KEY, version bigint NOT NULL);
        INSERT INTO {table.name} SELECT generate_series({table.keys[0]}, {table.keys[-1]}, 2), 1;
        """
        for table in TABLES
    )


def build_prefixes(weakened: bool) -> str:
    """With `weakened`, every prefix is until_expiry, which the checker must detect."""
    lines = []
    for table in TABLES:
        consistency = "until_expiry" if weakened else table.consistency
        lines += [f"[prefix {table.name}]", f"table = {table.name}", "key = id"]
        lines += [f"consistency = {consistency}", *table.options]
    lines += ["[prefix anchor]", "table = anchors", "key = id", f"joins = {TABLES[0].name}"]
    lines += ["[prefix whole]", f"table = {TABLES[0].name}"]
    return "\n".join(lines)


def allocate_shared_integers(count: int) -> memoryview:
    """Returns `count` zeroed 64-bit integers in memory that forked processes share."""
    return memoryview(mmap.mmap(-1, 8 * count)).cast("q")


def _copy_versions(versions: memoryview) -> memoryview:
    return memoryview(versions.tobytes()).cast("q")


class VersionHistory:
    """Versions by key: `started`, `committed` by any route, and `acknowledged` by each node."""

    def __init__(self, node_count: int) -> None:
        size = len(TABLES) * KEYS_PER_TABLE
        self.started, self.committed = allocate_shared_integers(size), allocate_shared_integers(
            size
        )
        self.acknowledged = [allocate_shared_integers(size) for _ in range(node_count)]
        for key in range(size):
            self.committed[key] = get_initial_version(key)
            self.started[key] = UNBOUNDED if key % KEYS_PER_TABLE == 0 else get_initial_version(key)

    def record_commit(self, key: int, version: int, node_index: int | None) -> None:
        """Records a commit through `node_index`, or directly if it is None.

        Writers of a hot key may overwrite a newer version here, which only lowers the bound.
        """
        self.committed[key] = version
        if node_index is not None:
            self.acknowledged[node_index][key] = version


class ConsistencyBounds(NamedTuple):
    """The minimum version, by key, that a read sent from now on must return."""

    global_minimum: memoryview  # from commits by any route
    node_minimum: memoryview  # from commits that the reading node acknowledged


class Oracle:
    """Decides whether a read's result is allowed. Each client process has its own."""

    def __init__(self, version_history: VersionHistory) -> None:
        self.version_history = version_history
        self._snapshots = collections.deque([(0.0, _copy_versions(version_history.committed))])

    def get_bounds(self, table: Table, node_index: int) -> ConsistencyBounds:
        committed = _copy_versions(self.version_history.committed)
        now = time.monotonic()
        if now > self._snapshots[-1][0] + 0.02:
            self._snapshots.append((now, committed))
            while len(self._snapshots) > 1 and self._snapshots[1][0] < now - MAX_LAG - SHORT_TTL:
                self._snapshots.popleft()
        if table.consistency == "strict":
            return ConsistencyBounds(committed, committed)
        visible = next(
            snapshot
            for taken_at, snapshot in reversed(self._snapshots)
            if taken_at <= now - table.max_staleness
        )
        is_fresh = table.consistency == "fresh"
        return ConsistencyBounds(
            visible,
            _copy_versions(self.version_history.acknowledged[node_index]) if is_fresh else visible,
        )

    def find_violations(
        self, bounds: ConsistencyBounds, keys: list[int], rows: list[tuple[bytes, bytes]]
    ) -> list[str]:
        """`rows` has the id and the version that each read returned, both empty for no row."""
        global_minimum, node_minimum = bounds
        started = self.version_history.started
        violations = []
        for key, (row_key, version_text) in zip(keys, rows, strict=True):
            max_version = started[key]
            if version_text:
                version = int(version_text)
                is_possible = version <= max_version and int(row_key) == key
            else:
                version = max_version - max_version % DELETE_PERIOD
                is_possible = max_version != UNBOUNDED
            if not is_possible or version < global_minimum[key] or version < node_minimum[key]:
                actual = f"version {version} of key {int(row_key)}" if version_text else "no row"
                violations.append(
                    f"key {key}: got {actual}; minimum from any route {global_minimum[key]},"
                    f" acknowledged by this node {node_minimum[key]}, newest started {max_version}"
                )
        return violations

"""The failure scenarios: each has a key distribution, a fault, and goals for Seawall."""

import contextlib
import random
import time
from typing import NamedTuple

from harness import Database, Redis, Seawall, suspend_processes, wait_until
from harness.endpoint import Endpoint

from .load_generator import LoadResult, build_lookup, connect_and_prepare, run_load

SCHEMA = """
    CREATE TABLE items (id int PRIMARY KEY, name text NOT NULL, price int NOT NULL);
    INSERT INTO items SELECT n, 'item ' || n, 1 FROM generate_series(1, {rows}) AS n;
    CREATE TABLE reviews (item int, number int, stars int, PRIMARY KEY (item, number));
    INSERT INTO reviews SELECT 1, n, n % 5 FROM generate_series(1, 1000) AS n;
    ANALYZE;
"""
PREFIX_SECTION = "[prefix item]\ntable = items\nkey = id\njoins = reviews\n"
# The default limit on concurrent loads: three quarters of eight load connections.
MAX_CONCURRENT_LOADS = 6


class Scale(NamedTuple):
    row_count: int
    key_count: int  # keys that mass-expiry warms; the other scenarios use a tenth
    client_count: int
    rate: int  # reads per second
    seconds: float


FULL_SCALE = Scale(row_count=1_000_000, key_count=100_000, client_count=100, rate=3000, seconds=8)
SHORT_SCALE = Scale(row_count=5000, key_count=1000, client_count=16, rate=500, seconds=0.8)


class Goal(NamedTuple):
    text: str
    is_met: bool
    is_timing_dependent: bool = False  # may be missed on a loaded machine


class Scenario:
    """One instance per run. Without Seawall, `node` and `redis` are None."""

    name: str
    sql = "SELECT items.* FROM items WHERE id = $1"
    duration_factor = 1.0  # multiplies Scale.seconds

    def __init__(self, database: Database, scale: Scale) -> None:
        self.database = database
        self.scale = scale
        self.seconds = scale.seconds * self.duration_factor
        self.working_set_size = scale.key_count // 10
        self.random = random.Random(1)
        self.node: Seawall | None = None
        self.redis: Redis | None = None

    def get_prefix_options(self) -> list[str]:
        return []

    def choose_key(self) -> int:
        """A skewed distribution: a tenth of the keys get over half of the reads."""
        return 1 + int(self.working_set_size * self.random.random() ** 4)

    def warm_cache(self) -> None:
        """Runs only with Seawall.

        Sends one read, so that the node learns the statement, and waits for the warm-up.
        """
        connect_and_prepare(self.node, self.sql).exchange(*build_lookup(1))
        self.node.wait_for(lambda: ": warmed " in self.node.read_log(), "the warm-up", timeout=300)

    def inject_fault(self) -> None:
        pass

    def evaluate_goals(self, result: LoadResult) -> list[Goal]:
        return [Goal("no client errors", not result.failed_keys), self.evaluate_concurrency(result)]

    def evaluate_concurrency(self, result: LoadResult) -> Goal:
        return Goal(
            f"at most {MAX_CONCURRENT_LOADS} queries at once",
            result.peak_concurrency <= MAX_CONCURRENT_LOADS,
        )

    def get_warmup_options(self) -> list[str]:
        query = f"SELECT id FROM items WHERE id <= {self.working_set_size} ORDER BY id"
        return [f"warm_query = {query}", "warm_rate = 20000/1s"]

    def run(self, with_seawall: bool, **options: object) -> tuple[LoadResult, list[Goal]]:
        with contextlib.ExitStack() as stack:
            endpoint: Endpoint = self.database
            if with_seawall:
                self.redis = stack.enter_context(Redis())
                sections = PREFIX_SECTION + "\n".join(self.get_prefix_options())
                self.node = Seawall(self.database, sections, self.redis, workers=None, **options)
                endpoint = stack.enter_context(self.node)
            clients = [
                stack.enter_context(connect_and_prepare(endpoint, self.sql))
                for _ in range(self.scale.client_count)
            ]
            if with_seawall:
                self.warm_cache()
            result = run_load(
                self.database,
                clients,
                self.choose_key,
                self.scale.rate,
                self.seconds,
                self.inject_fault,
            )
            return result, self.evaluate_goals(result) if with_seawall else []


class AbsentKeys(Scenario):
    """Every read is for a different key that does not exist."""

    name = "absent-keys"

    def choose_key(self) -> int:
        return self.random.randrange(self.scale.row_count + 1, 1 << 31)

    def warm_cache(self) -> None:
        connect_and_prepare(self.node, self.sql).exchange(*build_lookup(0))

    def evaluate_goals(self, result: LoadResult) -> list[Goal]:
        is_filtered = result.query_count < 0.015 * len(result.keys)
        return [*super().evaluate_goals(result), Goal("under 1.5% arrive", is_filtered)]


class HotKey(Scenario):
    """All clients read one expensive key, whose entry expires eight times."""

    name = "hot-key"
    sql = (
        "SELECT items.name, (SELECT sum(stars) FROM reviews WHERE item = id)"
        " FROM items WHERE id = $1"
    )

    @property
    def ttl(self) -> float:
        return self.seconds / 8

    def get_prefix_options(self) -> list[str]:
        return [f"ttl = {self.ttl * 1000:.0f}ms", "jitter = 0", "hot = 10/5s"]

    def choose_key(self) -> int:
        return 1

    def warm_cache(self) -> None:
        connect_and_prepare(self.node, self.sql).exchange(*build_lookup(1) * 20)
        self.initial_wait_count = self.count_waits()

    def count_waits(self) -> int:
        return self.node.count_answers("load") + self.node.count_answers("redis")

    def evaluate_goals(self, result: LoadResult) -> list[Goal]:
        # An entry is refreshed when a quarter of its TTL remains.
        max_load_count = result.seconds / (0.75 * self.ttl) + 2
        return [
            *super().evaluate_goals(result),
            Goal(
                "one load for each expiry",
                0 < result.query_count <= max_load_count,
                is_timing_dependent=True,
            ),
            Goal("no stampede", 0 < result.query_count < len(result.keys) / 4),
            Goal(
                "no reader waits",
                self.count_waits() == self.initial_wait_count,
                is_timing_dependent=True,
            ),
        ]


class MassExpiry(Scenario):
    """Many keys are warmed together, and the load starts as they begin to expire."""

    name = "mass-expiry"
    duration_factor = 2.0

    def __init__(self, database: Database, scale: Scale) -> None:
        super().__init__(database, scale)
        self.working_set_size = scale.key_count
        self.ttl = 1.25 * self.seconds

    def get_prefix_options(self) -> list[str]:
        return [*self.get_warmup_options(), f"ttl = {self.ttl * 1000:.0f}ms"]

    def warm_cache(self) -> None:
        started, before = time.monotonic(), self.database.count_selects("items")
        super().warm_cache()
        self.warmed_count = self.database.count_selects("items") - before
        time.sleep(max(0.0, started + self.ttl - self.seconds / 8 - time.monotonic()))

    def evaluate_goals(self, result: LoadResult) -> list[Goal]:
        max_load_count = len(set(result.keys)) * (1 + result.seconds // self.ttl)
        return [
            *super().evaluate_goals(result),
            Goal(
                f"{self.working_set_size:,} keys warmed", self.warmed_count >= self.working_set_size
            ),
            Goal("one load for each expired key", 0 < result.query_count <= max_load_count),
        ]


class RedisKilled(Scenario):
    """Redis is killed while it holds all entries except the hot ones."""

    name = "redis-killed"

    def get_prefix_options(self) -> list[str]:
        return [*self.get_warmup_options(), "local = hot", "hot = 10/5s"]

    def inject_fault(self) -> None:
        if self.redis:
            self.redis.kill()

    def evaluate_goals(self, result: LoadResult) -> list[Goal]:
        was_used = self.node.count_answers("redis") > 0 and result.query_count > 0
        return [
            *super().evaluate_goals(result),
            Goal("reads move to PostgreSQL", was_used, is_timing_dependent=True),
        ]


class RedisSuspended(RedisKilled):
    """As redis-killed, but Redis is suspended for half of the run, with its sockets open."""

    name = "redis-frozen"

    def inject_fault(self) -> None:
        if self.redis:
            with suspend_processes(self.redis.pid):
                time.sleep(self.seconds / 2)


class SlowDatabase(Scenario):
    """The table is locked for half of the run, while entries expire. 1% of keys are new."""

    name = "slow-database"

    def get_prefix_options(self) -> list[str]:
        return [
            *self.get_warmup_options(),
            f"ttl = {self.seconds * 250:.0f}ms",
            "load_deadline = 200ms",
            "slow_load = 100ms",
            "breaker = 3/5s",
            "breaker_pause = 1s",
        ]

    def choose_key(self) -> int:
        is_new = self.random.random() < 0.01
        return (
            self.random.randint(self.working_set_size + 1, self.scale.row_count)
            if is_new
            else super().choose_key()
        )

    def inject_fault(self) -> None:
        with self.database.lock_table("items"):
            time.sleep(self.seconds / 2)

    def evaluate_goals(self, result: LoadResult) -> list[Goal]:
        only_new_keys_failed = all(key > self.working_set_size for key in result.failed_keys)
        return [
            self.evaluate_concurrency(result),
            Goal(
                "errors only for keys never cached", only_new_keys_failed, is_timing_dependent=True
            ),
            Goal(
                "the breaker opens",
                "the breaker opened" in self.node.read_log(),
                is_timing_dependent=True,
            ),
        ]


class MassUpdate(Scenario):
    """One transaction updates every row of the table under load."""

    name = "mass-update"

    def get_prefix_options(self) -> list[str]:
        return [*self.get_warmup_options(), "hot = 10/5s"]

    def inject_fault(self) -> None:
        with self.database.connect("postgres") as connection:
            connection.execute("UPDATE items SET price = price + 1")

    def evaluate_goals(self, result: LoadResult) -> list[Goal]:
        reads = [message for key in range(1, 101) for message in build_lookup(key)]
        proxied, direct = (
            connect_and_prepare(endpoint, self.sql) for endpoint in (self.node, self.database)
        )
        is_current = False
        with contextlib.suppress(TimeoutError):
            is_current = wait_until(
                lambda: proxied.exchange(*reads) == direct.exchange(*reads),
                timeout=self.node.max_lag,
            )
        return [
            *super().evaluate_goals(result),
            Goal("the crowd meets the commit", result.query_count > 0, is_timing_dependent=True),
            Goal("the new rows are served", is_current),
        ]


SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        AbsentKeys,
        HotKey,
        MassExpiry,
        RedisKilled,
        RedisSuspended,
        SlowDatabase,
        MassUpdate,
    )
}

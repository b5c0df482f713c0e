"""The faults that are injected during a run. Each is reverted before its method returns."""

import collections
import contextlib
import random
import signal
import time
from collections.abc import Iterator

from harness import Redis, suspend_processes, wait_until
from harness.redis_topologies import Cluster, SentinelDeployment

from .clients import SharedState
from .model import MAX_LAG, TABLES

REDIS_TOPOLOGIES = {"single": Redis, "sentinel": SentinelDeployment, "cluster": Cluster}
RedisTopology = Redis | SentinelDeployment | Cluster
MAX_MIGRATED_SLOTS = 50


class FaultInjector:
    def __init__(self, shared: SharedState, redis: RedisTopology) -> None:
        self.shared = shared
        self.redis = redis
        self.database = shared.database
        self.postgres = shared.database.server
        self.random = random.Random(shared.seed)

    def inject_fault(self, name: str) -> None:
        ALL_FAULTS[name](self)

    def terminate_wal_sender(self) -> None:
        for pid in self._choose_wal_sender():
            self.postgres.sql("SELECT pg_terminate_backend(%s)", (pid,))

    def suspend_wal_sender(self) -> None:
        with suspend_processes(*self._choose_wal_sender()):
            self._sleep_past_max_lag()

    def terminate_node_connections(self) -> None:
        self.database.terminate_internal_backends()

    def stall_synchronous_commits(self) -> None:
        with self.postgres.stall_synchronous_commits():
            self._sleep_past_max_lag()

    def write_bulk_data(self) -> None:
        self.database.sql("CREATE TABLE bulk AS SELECT generate_series(1, 200000); DROP TABLE bulk")

    def run_long_transaction(self) -> None:
        """Streams rows that no client reads into a cached table, then aborts or commits."""
        table = self.random.choice(TABLES).name
        with self.database.connect("postgres") as connection:
            for end_command in ("ROLLBACK", "COMMIT"):
                connection.execute("BEGIN")
                connection.execute(f"INSERT INTO {table} SELECT generate_series(-20000, -2), 1")
                self._sleep_past_max_lag()
                connection.execute(end_command)
            connection.execute(f"DELETE FROM {table} WHERE id < 0")

    def rewrite_table(self) -> None:
        self.database.sql(f"VACUUM FULL {self.random.choice(TABLES).name}")

    def alter_table(self) -> None:
        table = self.random.choice(TABLES).name
        self.database.sql(f"ALTER TABLE {table} ADD note text DEFAULT 'new'")
        self.database.sql(f"ALTER TABLE {table} DROP note")

    def unpublish_table(self) -> None:
        table = self.random.choice([t.name for t in TABLES if t.consistency != "until_expiry"])
        self.database.sql(f"ALTER PUBLICATION seawall DROP TABLE {table}")
        time.sleep(MAX_LAG * self.random.choice([0.05, 1.5]))
        self.database.sql(f"ALTER PUBLICATION seawall ADD TABLE {table}")

    def corrupt_entries(self) -> None:
        master = self._choose_master()
        for name in master.list_entries()[:500]:
            master.client.setrange(name, self.random.randrange(150), b"7")

    def flush_redis(self) -> None:
        self._choose_master().client.flushall()

    def suspend_redis(self) -> None:
        with suspend_processes(self._choose_master().pid):
            self._sleep_past_max_lag()

    def restore_redis(self) -> None:
        self.redis.client.save()
        self._sleep_past_max_lag()
        self.redis.kill()
        self.redis.start()

    def fail_over_sentinel(self) -> None:
        self.redis.master.kill()
        self.redis.fail_over()
        wait_until(
            lambda: self._count_subscribers() == len(self.shared.nodes), "the nodes to resubscribe"
        )
        self.redis.rejoin()

    def fail_over_shard(self) -> None:
        index = self.random.randrange(len(self.redis.masters))
        self.redis.fail_over(index)
        self._sleep_past_max_lag()
        self.redis.rejoin(index)

    def migrate_slots(self) -> None:
        """Migrates hash slots that are in use, starting with those of the nodes' own keys."""
        source, target = self.random.sample(self.redis.masters, 2)
        names = [*source.client.keys("*:#*"), *source.list_entries()][:MAX_MIGRATED_SLOTS]
        slots = {source.cluster("KEYSLOT", name) for name in names}
        for slot in slots:
            self.redis.begin_slot_migration(slot, source, target)
        self._sleep_past_max_lag()
        for slot in slots:
            self.redis.finish_slot_migration(slot, target)

    def reload_node(self) -> None:
        node = self.random.choice(self.shared.nodes)
        node.options["local_memory"] = f"{self.random.randint(2, 4)}MB"
        node.write_config()
        node.send_signal(signal.SIGHUP)

    def suspend_node(self) -> None:
        with suspend_processes(self.random.choice(self.shared.nodes).pid):
            self._sleep_past_max_lag()

    def restart_node(self) -> None:
        node = self.random.choice(self.shared.nodes)
        with self._expect_disconnections():
            node.kill()
            node.start()

    def restart_postgres(self) -> None:
        with self._expect_disconnections():
            self.postgres.restart()

    def crash_postgres(self) -> None:
        # A crash would lose asynchronous commits that have not been flushed.
        with self.shared.async_commit_lock, self._expect_disconnections():
            self.postgres.sql("CHECKPOINT")
            self.postgres.kill()
            self.postgres.start()

    def promote_postgres(self) -> None:
        """Restarts the server as a standby, then promotes it to a new timeline."""
        with self._expect_disconnections():
            self.postgres.stop()
            (self.postgres.data / "standby.signal").touch()
            self.postgres.start()
            self._sleep_past_max_lag()
            self.postgres.sql("SELECT pg_promote()")
            # The clients' next reply would include a ParameterStatus for in_hot_standby, where
            # readers expect END_REPLY.
            self.postgres.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'"
            )

    def _choose_master(self) -> Redis:
        return (
            self.redis if isinstance(self.redis, Redis) else self.random.choice(self.redis.masters)
        )

    def _count_subscribers(self) -> int:
        client = self.redis.master.client
        return sum(count for _, count in client.pubsub_numsub(*client.pubsub_channels("seawall:*")))

    def _choose_wal_sender(self) -> list[int]:
        pids = self.database.list_wal_sender_pids()
        return self.random.sample(pids, min(len(pids), 1))

    def _sleep_past_max_lag(self) -> None:
        time.sleep(MAX_LAG * 1.5)

    @contextlib.contextmanager
    def _expect_disconnections(self) -> Iterator[None]:
        """Disconnections are expected from now until every client has reconnected."""
        self.shared.outage_sequence[0] += 1
        yield
        self.shared.wait_for_progress()
        self.shared.outage_sequence[0] += 1


# By the name that --faults and --except take.
COMMON_FAULTS = {
    "kill-feed": FaultInjector.terminate_wal_sender,
    "stall-feed": FaultInjector.suspend_wal_sender,
    "cut-connections": FaultInjector.terminate_node_connections,
    "silent-standby": FaultInjector.stall_synchronous_commits,
    "bulk-write": FaultInjector.write_bulk_data,
    "long-transaction": FaultInjector.run_long_transaction,
    "rewrite-table": FaultInjector.rewrite_table,
    "migrate": FaultInjector.alter_table,
    "unpublish": FaultInjector.unpublish_table,
    "damage-entries": FaultInjector.corrupt_entries,
    "flush-redis": FaultInjector.flush_redis,
    "freeze-redis": FaultInjector.suspend_redis,
    "reload": FaultInjector.reload_node,
    "freeze-node": FaultInjector.suspend_node,
    "restart-node": FaultInjector.restart_node,
    "restart-postgres": FaultInjector.restart_postgres,
    "crash-postgres": FaultInjector.crash_postgres,
    "promote-postgres": FaultInjector.promote_postgres,
}
TOPOLOGY_FAULTS = {
    "single": {"restore-redis": FaultInjector.restore_redis},
    "sentinel": {"fail-over-sentinel": FaultInjector.fail_over_sentinel},
    "cluster": {
        "fail-over-shard": FaultInjector.fail_over_shard,
        "reshard": FaultInjector.migrate_slots,
    },
}
ALL_FAULTS = collections.ChainMap(COMMON_FAULTS, *TOPOLOGY_FAULTS.values())

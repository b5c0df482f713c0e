"""Temporary Redis deployments of several processes. Failovers happen only when a test asks."""

import contextlib
from collections.abc import Iterable
from typing import TypeVar

import redis

from .certificates import CertificateAuthority
from .process import Process, allocate_port, wait_until
from .redis_server import Redis

SLOTS = 16384
NO_SYNC_DELAY = ("--repl-diskless-sync-delay", "0")

T = TypeVar("T")


def send_command(server: "Redis | Sentinel", *arguments: object):
    """The reply as Redis sent it, which redis-py would otherwise reshape."""
    pool = server.client.connection_pool
    connection = pool.get_connection("")
    try:
        connection.send_command(*arguments)
        return connection.read_response()
    finally:
        pool.release(connection)


def wait_for_replica(master: Redis, replica: Redis) -> None:
    """Waits until `replica` has reached the current offset of `master`."""
    offset = master.client.info("replication")["master_repl_offset"]

    def has_caught_up() -> bool:
        state = replica.client.info("replication")
        return state.get("master_link_status") == "up" and state["slave_repl_offset"] >= offset

    replica.wait_for(has_caught_up, "it to catch up")


def _format_addresses(servers: Iterable[Process]) -> str:
    return ",".join(f"{server.host}:{server.port}" for server in servers)


class TlsRedis(Redis):
    """`url` is a TLS port that requires a client certificate. `client` uses a plain one."""

    def __init__(self, authority: CertificateAuthority, *names: str) -> None:
        server_identity, client_identity = authority.issue("redis", *names), authority.issue(
            "redis-client"
        )
        port = allocate_port()
        super().__init__(
            *("--tls-port", str(port), "--tls-ca-cert-file", str(authority.certificate)),
            *(
                "--tls-cert-file",
                str(server_identity.certificate),
                "--tls-key-file",
                str(server_identity.key),
            ),
        )
        self.url = (
            f"rediss://{self.host}:{port}?certificate={client_identity.certificate}"
            f"&key={client_identity.key}&ca={authority.certificate}"
        )


class Sentinel(Process):
    def __init__(self, master: Redis, master_password: str, password: str) -> None:
        super().__init__("sentinel")
        self.client = redis.Redis(self.host, self.port, password=password)
        self.config_path = self.directory / "sentinel.conf"
        self.config_path.write_text(
            f"bind {self.host}\nport {self.port}\nrequirepass {password}\n"
            f"sentinel monitor cache {master.host} {master.port} 2\n"
            f"sentinel auth-pass cache {master_password}\n"
        )

    def start(self) -> None:
        self.spawn(["redis-server", self.config_path, "--sentinel"])
        self.wait_for_port()


class _Deployment:
    """`with` starts every process, then stops and deletes them."""

    name: str

    def __init__(self) -> None:
        self._stack = contextlib.ExitStack()
        self._members: list[Process] = []

    def __enter__(self: T) -> T:
        try:
            self._start_members()
        except BaseException:
            self._stack.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for member in self._members:
            member.kill()
        self._stack.close()

    def read_log(self) -> str:
        return "".join(f"{member.port}:\n{member.read_log()}" for member in self._members)

    def _start(self, member: T) -> T:
        self._members.append(self._stack.enter_context(member))
        return member

    def _start_members(self) -> None:
        raise NotImplementedError


class SentinelDeployment(_Deployment):
    """A master, its replica and three Sentinels, with different passwords for the two kinds."""

    name = "sentinel deployment"

    def _start_members(self) -> None:
        options = [*NO_SYNC_DELAY, "--masterauth", "data-secret"]
        self.master = self._start(Redis(*options, password="data-secret"))
        options += ["--replicaof", self.master.host, str(self.master.port)]
        self.replica = self._start(Redis(*options, password="data-secret"))
        wait_for_replica(self.master, self.replica)
        self.sentinels = [
            self._start(Sentinel(self.master, "data-secret", "watch-secret")) for _ in range(3)
        ]
        self.url = (
            f"redis+sentinel://:data-secret@{_format_addresses(self.sentinels)}/cache"
            "?sentinel_password=watch-secret"
        )

    def fail_over(self) -> None:
        """Has the last Sentinel promote the replica. The others learn of it by themselves."""

        def try_failover() -> bool:
            with contextlib.suppress(redis.ResponseError):
                return send_command(self.sentinels[-1], "SENTINEL", "FAILOVER", "cache")
            return False

        def is_promoted() -> bool:
            # Along with the promotion, the Sentinel has the server close every client's connection.
            with contextlib.suppress(redis.ConnectionError):
                return send_command(self.replica, "ROLE")[0] == b"master"
            return False

        wait_until(try_failover, "the Sentinel to know the replica")
        wait_until(is_promoted, "the promotion")
        self.master, self.replica = self.replica, self.master

    def rejoin(self) -> None:
        """Starts the former master again, as the replica."""
        self.replica.start()
        send_command(self.replica, "REPLICAOF", self.master.host, self.master.port)
        wait_for_replica(self.master, self.replica)

    @property
    def masters(self) -> list[Redis]:
        return [self.master]


class ClusterNode(Redis):
    def __init__(self) -> None:
        self.bus_port = allocate_port()
        super().__init__(
            *("--cluster-enabled", "yes", "--cluster-port", str(self.bus_port), *NO_SYNC_DELAY),
            *("--cluster-node-timeout", "4000", "--cluster-replica-no-failover", "yes"),
            *("--cluster-require-full-coverage", "no", "--cluster-allow-replica-migration", "no"),
        )

    def cluster(self, *arguments: object):
        return send_command(self, "CLUSTER", *arguments)

    @property
    def id(self) -> bytes:
        return self.cluster("MYID")

    def has_discovered(self, others: "list[ClusterNode]") -> bool:
        known = self.cluster("NODES")
        return b"handshake" not in known and all(other.id in known for other in others)


class Cluster(_Deployment):
    """Three masters, each with a replica. `url` names only the first master."""

    name = "cluster"

    def _start_members(self) -> None:
        self.masters = [self._start(ClusterNode()) for _ in range(3)]
        self.replicas = [self._start(ClusterNode()) for _ in range(3)]
        self.url = f"redis+cluster://{_format_addresses(self.masters[:1])}"
        for index, master in enumerate(self.masters):
            master.cluster("SET-CONFIG-EPOCH", index + 1)
            master.cluster("ADDSLOTSRANGE", SLOTS * index // 3, SLOTS * (index + 1) // 3 - 1)
        self._join_nodes()
        for master, replica in zip(self.masters, self.replicas):
            replica.cluster("REPLICATE", master.id)
        for master, replica in zip(self.masters, self.replicas):
            wait_for_replica(master, replica)
        self._wait_until_serving()

    def add_master(self) -> ClusterNode:
        """Adds a master without slots."""
        self.masters.append(self._start(ClusterNode()))
        self._join_nodes()
        self._wait_until_serving()
        return self.masters[-1]

    def begin_slot_migration(self, slot: int, source: ClusterNode, target: ClusterNode) -> None:
        """Moves the slot's keys. Until `finish_slot_migration`, the source answers ASK for them."""
        target.cluster("SETSLOT", slot, "IMPORTING", source.id)
        source.cluster("SETSLOT", slot, "MIGRATING", target.id)
        while keys := source.cluster("GETKEYSINSLOT", slot, 100):
            send_command(source, "MIGRATE", target.host, target.port, "", 0, 10000, "KEYS", *keys)

    def finish_slot_migration(self, slot: int, target: ClusterNode) -> None:
        for master in [target, *self.masters]:
            master.cluster("SETSLOT", slot, "NODE", target.id)

    def fail_over(self, index: int) -> None:
        """Kills a master and promotes its replica."""
        master, replica = self.masters[index], self.replicas[index]
        wait_for_replica(master, replica)
        master.kill()
        replica.cluster("FAILOVER", "TAKEOVER")
        self.masters[index], self.replicas[index] = replica, master

    def rejoin(self, index: int) -> None:
        """Starts a former master again. It finds its slots taken, and becomes the replica."""
        self.replicas[index].start()
        wait_for_replica(self.masters[index], self.replicas[index])
        self._wait_until_serving()

    def _join_nodes(self) -> None:
        nodes = self.masters + self.replicas
        for index, node in enumerate(nodes):
            for other in nodes[:index]:
                node.cluster("MEET", other.host, other.port, other.bus_port)
        wait_until(lambda: all(node.has_discovered(nodes) for node in nodes), "the nodes to meet")

    def _wait_until_serving(self) -> None:
        def is_serving(node: ClusterNode) -> bool:
            state = node.cluster("INFO")
            return b"cluster_state:ok" in state and b"cluster_slots_ok:%d" % SLOTS in state

        wait_until(lambda: all(map(is_serving, self.masters + self.replicas)), "the Cluster")

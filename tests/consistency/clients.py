"""The readers and writers. Each is a process that reconnects whenever it is disconnected."""

import contextlib
import enum
import multiprocessing
import os
import random
import re
import time
from collections.abc import Callable

from harness import Database, Seawall, wait_until, wire
from harness.endpoint import Endpoint
from harness.wire import SYNC

from .model import DELETE_PERIOD, TABLES, Oracle, Table, VersionHistory, allocate_shared_integers

# Matches a DataRow of two columns, or the CommandComplete of a read that returned no row.
RESULT_PATTERN = re.compile(
    rb"D\0\0\0.\0\x02\0\0\0.(\d+)\0\0\0.(\d+)|C\0\0\0\rSELECT 0\0", re.DOTALL
)
# Terminates every batch. No other request in a batch produces END_REPLY.
END_REQUEST = wire.close_statement("end") + SYNC
END_REPLY = wire.message("3") + wire.message("Z", b"I")
MAX_REPORTS = 5
# Exceeds logical_decoding_work_mem, so PostgreSQL streams the transaction's earlier changes.
PADDING_SQL = "SELECT FROM pg_logical_emit_message(true, 'padding', repeat('x', 70000))"
STREAMED_RATIO = 0.05


class Counter(enum.IntEnum):
    READS = 0
    WRITES = 1
    VIOLATIONS = 2
    ERRORS = 3
    DISCONNECTIONS = 4


class SharedState:
    """The state that all processes share."""

    def __init__(self, database: Database, nodes: list[Seawall], seed: int) -> None:
        self.database = database
        self.nodes = nodes
        self.seed = seed
        self.parent_pid = os.getpid()
        self.version_history = VersionHistory(len(nodes))
        self.stop_event = multiprocessing.Event()
        # Held during an asynchronous commit, and by a fault that would lose such commits.
        self.async_commit_lock = multiprocessing.Lock()
        # Odd while a fault has stopped a server, during which disconnections are expected.
        self.outage_sequence = allocate_shared_integers(1)
        self.clients: list[ClientProcess] = []

    def sum_counter(self, counter: Counter) -> int:
        return sum(client.counts[counter] for client in self.clients)

    def wait_for_progress(self) -> None:
        """Waits until every client has run a query on each of its connections."""
        for client in self.clients:
            client.ping_requested[0] = 1
        wait_until(
            lambda: not any(client.ping_requested[0] for client in self.clients), "clients to read"
        )


def build_select(table: Table, key: object) -> str:
    return f"SELECT id, version FROM {table.name} WHERE id = {key}"


def run_query(connection: wire.Client, sql: str) -> wire.Reply:
    reply = connection.query(sql)
    if reply.error:
        raise ConnectionError(f"{sql}: {reply.error}")
    return reply


def _encode_prepared(table: Table, key: int) -> bytes:
    return wire.bind([key], table.name) + wire.execute() + SYNC


READ_ENCODERS: list[Callable[[Table, int], bytes]] = [
    _encode_prepared,
    lambda table, key: wire.query(build_select(table, key)),
    lambda table, key: b"".join([*wire.extended(build_select(table, "$1"), key), SYNC]),
    lambda table, key: wire.query("BEGIN") + _encode_prepared(table, key) + wire.query("COMMIT"),
    lambda table, key: wire.query(build_select(table, f"ANY (ARRAY[{key}, -1])")),
    # Pipelined after a read of another prefix, whose reply RESULT_PATTERN does not match.
    lambda table, key: wire.query("SELECT id FROM anchors WHERE id = 0")
    + _encode_prepared(table, key),
]
# These depend on the whole first table: through a join, or through a prefix without a key.
TABLE_WIDE_READ_ENCODERS: list[Callable[[Table, int], bytes]] = [
    lambda table, key: wire.query(
        f"SELECT t.id, version FROM anchors a JOIN {table.name} t ON t.id = a.id WHERE a.id = {key}"
    ),
    lambda table, key: wire.query(build_select(table, f"0 + {key}")),
]


class ClientProcess(multiprocessing.get_context("fork").Process):
    def __init__(self, shared: SharedState, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.shared = shared
        self.random = random.Random(f"{shared.seed}/{name}")
        self.counts = allocate_shared_integers(len(Counter))
        self.ping_requested = allocate_shared_integers(1)
        self.oracle = Oracle(shared.version_history)
        self.exit_stack = contextlib.ExitStack()
        self.connections: list[wire.Client] = []
        self.read_connections: list[wire.Client] = []

    def run(self) -> None:
        while self.should_continue():
            sequence = self.shared.outage_sequence[0]
            try:
                with self.exit_stack:
                    self.connections.clear()
                    self.open_connections()
                    while self.should_continue():
                        sequence = self.shared.outage_sequence[0]
                        self.run_iteration()
                        self.ping_if_requested()
            except (OSError, EOFError) as error:
                is_expected = sequence % 2 or sequence != self.shared.outage_sequence[0]
                if is_expected and not isinstance(error, TimeoutError):
                    self.counts[Counter.DISCONNECTIONS] += 1
                else:
                    self.report_failure(Counter.ERRORS, repr(error))
                time.sleep(0.05)

    def should_continue(self) -> bool:
        return not self.shared.stop_event.is_set() and os.getppid() == self.shared.parent_pid

    def ping_if_requested(self) -> None:
        if self.ping_requested[0]:
            for connection in self.connections:
                connection.query("SELECT 1")
            self.ping_requested[0] = 0

    def open_connection(self, endpoint: Endpoint) -> wire.Client:
        self.connections.append(
            self.exit_stack.enter_context(endpoint.wire(application_name=self.name))
        )
        return self.connections[-1]

    def open_connections(self) -> None:
        self.read_connections = [self.open_connection(endpoint) for endpoint in self.shared.nodes]
        for connection in self.read_connections:
            connection.exchange(*(wire.parse(build_select(t, "$1"), t.name) for t in TABLES), SYNC)

    def run_iteration(self) -> None:
        raise NotImplementedError

    def report_failure(self, counter: Counter, text: str) -> None:
        self.counts[counter] += 1
        if self.counts[counter] <= MAX_REPORTS:
            print(f"{time.strftime('%T')} {counter.name[:-1]}, {self.name}: {text}", flush=True)

    def check_reads(self, node_index: int, table: Table, keys: list[int], request: bytes) -> None:
        """Sends `request`, which reads `keys`, and checks the results.

        For speed, the reply is matched with RESULT_PATTERN instead of being parsed.
        """
        socket = self.read_connections[node_index].socket
        bounds = self.oracle.get_bounds(table, node_index)
        socket.sendall(request + END_REQUEST)
        reply = bytearray()
        while not reply.endswith(END_REPLY):
            if not (data := socket.recv(1 << 16)):
                raise EOFError(
                    f"node {node_index} closed the connection after {bytes(reply[-200:])}"
                )
            reply += data
        rows = RESULT_PATTERN.findall(reply)
        if len(rows) != len(keys):
            raise ConnectionError(
                f"{len(rows)} results for {len(keys)} reads: {bytes(reply[:500])}"
            )
        self.counts[Counter.READS] += len(keys)
        for violation in self.oracle.find_violations(bounds, keys, rows):
            self.report_failure(
                Counter.VIOLATIONS, f"node {node_index}, table {table.name}, {violation}"
            )

    def choose_key(self, keys: range) -> int:
        """Skewed towards the first keys, so that reads and writes conflict."""
        return keys[int(len(keys) * self.random.random() ** 4)]


class Reader(ClientProcess):
    """Replays pregenerated pipelines, so that its CPU time goes to checking."""

    # The tables that are cheapest to read get most of the reads.
    WEIGHTS = {"fresh": 20, "refreshed": 8, "redis_only": 1, "strict_reads": 1, "ttl_only": 1}

    def run(self) -> None:
        weights = [self.WEIGHTS[table.name] for table in TABLES]
        self.batches = [
            self.generate_batch(t) for t in [*TABLES, *self.random.choices(TABLES, weights, k=300)]
        ]
        super().run()

    def generate_batch(self, table: Table) -> tuple[Table, list[int], bytes]:
        keys = [self.choose_key(table.keys) for _ in range(self.random.choice([1, 30, 300, 300]))]
        encode_read = self.random.choices(READ_ENCODERS, [7, 1, 1, 1, 1, 1])[0]
        if table is TABLES[0] and len(keys) < 300 and self.random.random() < 0.5:
            encode_read, keys = self.random.choice(TABLE_WIDE_READ_ENCODERS), keys[:5]
        return table, keys, b"".join(encode_read(table, key) for key in keys)

    def run_iteration(self) -> None:
        self.check_reads(
            self.random.randrange(len(self.read_connections)), *self.random.choice(self.batches)
        )


class ReconnectingReader(Reader):
    """Runs one checked batch per connection, then disconnects in the middle of another."""

    def run_iteration(self) -> None:
        super().run_iteration()
        for connection in self.read_connections:
            connection.socket.sendall(
                self.random.choice(self.batches)[2][: self.random.randrange(4000)]
            )
        self.exit_stack.close()
        self.connections.clear()
        time.sleep(0.02)
        self.open_connections()


class Writer(ClientProcess):
    """Writes every `step`th key from `first`, and reads each one back immediately."""

    def __init__(self, shared: SharedState, first: int, step: int, rate: float) -> None:
        super().__init__(shared, f"writer {first}")
        self.owned_keys = slice(1 + first, None, step)
        self.write_interval = 1 / rate

    def open_connections(self) -> None:
        direct = self.open_connection(self.shared.database)
        # A write from a lost connection may still commit, and must do so before the next write.
        backends_sql = f"SELECT FROM pg_stat_activity WHERE application_name = '{self.name}'"
        wait_until(lambda: not direct.query(f"{backends_sql} AND backend_xid IS NOT NULL").rows)
        self.write_connections = {None: direct}
        self.write_connections.update(
            enumerate(self.open_connection(endpoint) for endpoint in self.shared.nodes)
        )
        super().open_connections()

    def run_iteration(self) -> None:
        table, route = self.random.choice(TABLES), self.random.choice(list(self.write_connections))
        is_hot = self.random.random() < 0.2
        key = table.keys[0] if is_hot else self.choose_key(table.keys[self.owned_keys])
        lock = self.shared.async_commit_lock
        is_asynchronous = self.random.random() < 0.25 and lock.acquire(block=False)
        try:
            version = self.write_key(self.write_connections[route], table, key, is_asynchronous)
        finally:
            if is_asynchronous:
                lock.release()
        self.shared.version_history.record_commit(key, version, route)
        self.counts[Counter.WRITES] += 1
        node_index = self.random.randrange(len(self.read_connections)) if route is None else route
        self.check_reads(node_index, table, [key], _encode_prepared(table, key))
        time.sleep(self.write_interval)

    def write_key(
        self, connection: wire.Client, table: Table, key: int, is_asynchronous: bool
    ) -> int:
        """Writes the next version of `key` and returns it."""
        started, name = self.shared.version_history.started, table.name
        if key == table.keys[0]:
            sql = f"UPDATE {name} SET version = version + 1 WHERE id = {key} RETURNING version"
        else:
            started[key] += 1
            sql = f"DELETE FROM {name} WHERE id = {key}"
            if started[key] % DELETE_PERIOD:
                sql = f"INSERT INTO {name} VALUES ({key}, {started[key]})"
                sql += " ON CONFLICT (id) DO UPDATE SET version = excluded.version"
        if self.random.random() < STREAMED_RATIO:
            sql = self.stream_transaction(connection, table, key, sql)
        if is_asynchronous:
            sql = f"BEGIN; SET LOCAL synchronous_commit = off; {sql}; COMMIT"
        rows = [row for row in run_query(connection, sql).rows if row]
        return int(rows[0][0]) if rows else started[key]

    def stream_transaction(self, connection: wire.Client, table: Table, key: int, sql: str) -> str:
        """Streams and aborts a DELETE of `key`, then returns `sql` as a streamed transaction."""
        aborted = f"DELETE FROM {table.name} WHERE id = {key}; {PADDING_SQL}"
        run_query(connection, f"BEGIN; {aborted}")
        time.sleep(self.write_interval)
        run_query(connection, "ROLLBACK")
        return f"BEGIN; {sql}; {PADDING_SQL}; SAVEPOINT s; {aborted}; ROLLBACK TO s; COMMIT"

"""Reload, shutdown, readiness and systemd notifications."""

import base64
import contextlib
import ctypes
import os
import signal
import socket
from pathlib import Path

import pytest

import sample_schema
from harness import LONG_TIMEOUT_OPTIONS, wait_until
from harness.certificates import CertificateAuthority
from harness.process import DEFAULT_TIMEOUT, accepts_connections
from sample_schema import ABSENT_KEY, rename_product, select_product

pytestmark = pytest.mark.concurrency

CATEGORY = "[prefix category]\ntable = categories\nkey = id\n"
TAG = "[prefix tag]\ntable = tags\nkey = id\n"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


def begin_shutdown(node):
    node.send_signal(signal.SIGTERM)
    node.wait_for(lambda: not accepts_connections(node.port), "its port to close")


def assert_exits(node):
    """The fixture then checks the status."""
    wait_until(lambda: not node.is_running, "the node to exit")


class NotifySocket:
    """A stub for systemd's end of NOTIFY_SOCKET."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))

    def read(self, timeout=DEFAULT_TIMEOUT):
        self.socket.settimeout(timeout)
        return self.socket.recv(4096).decode()

    def drain(self):
        messages = []
        with contextlib.suppress(BlockingIOError):
            while True:
                messages.append(self.read(0))
        return messages


@pytest.fixture
def notifying_node(tmp_path_factory, monkeypatch, sample_node):
    """Starts a node, and returns it with its NotifySocket. Only the node gets the variables."""
    path = tmp_path_factory.mktemp("n") / "notify"
    notify_socket = NotifySocket(path)

    def start_node(**variables):
        with monkeypatch.context() as patch:
            for name, value in {"NOTIFY_SOCKET": str(path), **variables}.items():
                patch.setenv(name, value)
            return sample_node(workers=2, ready=False), notify_socket

    with notify_socket.socket:
        yield start_node


@contextlib.contextmanager
def suspend_thread(pid, name):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    thread = next(int(task.name) for task in tasks if (task / "comm").read_text().strip() == name)
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    if ptrace(PTRACE_SEIZE, thread, None, None) != 0:
        pytest.skip(f"cannot trace a child here: {os.strerror(ctypes.get_errno())}")
    ptrace(PTRACE_INTERRUPT, thread, None, None)
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)


def test_a_reload_keeps_entries_filters_and_open_transactions(db, sample_node):
    node = sample_node(**LONG_TIMEOUT_OPTIONS)
    reader, writer = node.wire(), node.wire()
    reads = [select_product(key) for key in (1, 2, 3, ABSENT_KEY)]
    reader.run(*reads)
    writer.run("BEGIN", "UPDATE products SET price = 2 WHERE id = 50")
    loads = db.count_selects("products")

    node.sections += CATEGORY
    node.options["max_clients"] = 50
    assert "reloaded" in node.reload()
    node.wait_for_metric("seawall_prefix_cached", 1, prefix="category")

    reader.run(*reads, select_product(ABSENT_KEY + 1))
    assert db.count_selects("products") == loads and node.count_answers("redis") == 0
    assert writer.run("COMMIT").tags == ["COMMIT"] and node.get_metric("seawall_max_clients") == 50


def test_a_new_prefix_is_relayed_until_it_is_ready_and_a_removed_prefix_is_relayed(db, sample_node):
    db.sql("CREATE TABLE tags (id int PRIMARY KEY); INSERT INTO tags VALUES (1)")
    node = sample_node(**LONG_TIMEOUT_OPTIONS)
    client = node.wire()

    def count_loads(sql, table):
        before = db.count_selects(table)
        assert len(client.run(sql).rows) == 1
        return db.count_selects(table) - before

    node.sections += TAG
    node.reload()
    node.wait_for_log("prefix tag (table tags) is relayed")
    assert [count_loads("SELECT * FROM tags WHERE id = 1", "tags") for _ in range(3)] == [1, 1, 1]
    node.setup()
    wait_until(lambda: count_loads("SELECT * FROM tags WHERE id = 1", "tags") == 0)

    wait_until(lambda: count_loads(select_product(), "products") == 0)
    node.sections = TAG
    node.reload()
    assert 'prefix="product"' not in node.get("/metrics")[1]
    assert [count_loads(select_product(), "products") for _ in range(3)] == [1, 1, 1]


def test_a_reload_with_any_error_changes_nothing(sample_node, tmp_path):
    authority = CertificateAuthority(tmp_path)
    valid, other = authority.issue("ours"), authority.issue("other")
    node = sample_node(workers=1, tls_certificate=valid.certificate, tls_key=valid.key)
    client = node.wire()
    valid_options = {**node.options, "max_clients": 50}
    node.sections = sample_schema.build_prefix("key_range = 1..10")
    invalid_changes = {
        "max_lagg": {"max_lagg": "1s"},
        "workers needs a restart": {"workers": 2},
        other.key.name: {"tls_key": other.key},
    }

    for cause, change in invalid_changes.items():
        node.options = {**valid_options, **change}
        line = node.reload()
        assert "stays in force" in line and cause in line
        assert node.get_metric("seawall_reload_failed") == 1
        assert node.get_metric("seawall_max_clients") == 10000
        client.run(select_product(42))
        node.connect(sslmode="verify-full", sslrootcert=authority.certificate)

    node.options = valid_options
    assert "reloaded" in node.reload()
    wait_until(lambda: client.query(select_product(42)).sqlstate == "22023")
    assert node.get_metric("seawall_reload_failed") == 0


def test_secrets_come_from_files_and_credentials_and_are_read_again(
    db, sample_node, tmp_path, monkeypatch
):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "login").write_text(db.conninfo("seawall") + "\n")
    (tmp_path / "page").write_text("first\n")
    node = sample_node(postgres="credential:login", http_password=f"file:{tmp_path}/page")

    def is_accepted(login):
        with socket.create_connection(
            (node.host, node.http_port), timeout=DEFAULT_TIMEOUT
        ) as connection:
            connection.sendall(
                b"GET /keys.json HTTP/1.0\r\nAuthorization: Basic %s\r\n\r\n" % login
            )
            return b" 200 " in connection.makefile("rb").readline()

    logins = [base64.b64encode(b":first"), base64.b64encode(b":second")]
    assert node.get_metric("seawall_feed_live") == 1 and list(map(is_accepted, logins)) == [
        True,
        False,
    ]
    (tmp_path / "page").write_text("second\n")
    node.reload()
    assert list(map(is_accepted, logins)) == [False, True]


def test_sigterm_lets_open_transactions_finish(db, sample_node):
    node = sample_node(shutdown_timeout="5m", admin_users="app")
    idle, writer, reader = node.wire(), node.wire(), node.wire()
    node.wire(database="seawall").run("SHOW CLIENTS")
    writer.run("BEGIN", rename_product(1))
    reader.run(select_product(2), "BEGIN", select_product(2))

    begin_shutdown(node)

    assert idle.read_until("E").sqlstate == "57P01" and node.get_http_status("/readyz") == 503
    assert writer.run(rename_product(2), "COMMIT").tags == ["COMMIT"]
    assert reader.run(select_product(2, "name")).rows == [(b"changed",)] and node.is_running
    reader.run("COMMIT")
    assert_exits(node)
    assert db.fetch_value("SELECT count(*) FROM products WHERE name = 'changed'") == 2


@pytest.mark.parametrize("timeout, signals", [("5m", [signal.SIGINT]), ("1s", [])])
def test_a_second_signal_or_the_timeout_ends_open_transactions(db, sample_node, timeout, signals):
    node = sample_node(shutdown_timeout=timeout)
    node.wire().run("BEGIN", rename_product(1))

    node.send_signal(signal.SIGTERM)
    wait_until(lambda: not accepts_connections(node.port))
    for number in signals:
        node.send_signal(number)

    assert_exits(node)
    assert db.fetch_value("SELECT name FROM products WHERE id = 1 FOR UPDATE") == "product 1"


def test_a_node_is_ready_while_it_can_relay_even_if_its_own_login_fails(
    dedicated_database, seawall
):
    database = dedicated_database()
    node = seawall(sample_schema.build_prefix(), database)

    database.sql("ALTER ROLE seawall PASSWORD 'another'")
    database.terminate_internal_backends()
    node.wait_for_log("password authentication failed")
    node.wait_until_ready()
    assert node.get_metric("seawall_postgres_up") == 0 and node.wire().run(select_product()).rows

    database.server.stop()
    wait_until(lambda: node.get_http_status("/readyz") == 503)
    assert node.get_http_status("/healthz") == 200
    database.server.start()
    node.wait_until_ready()
    assert node.get_metric("seawall_postgres_up") == 0


def test_systemd_is_notified_of_start_reload_and_stop(notifying_node):
    node, systemd = notifying_node()
    assert systemd.read() == "READY=1"
    client = node.wire()
    client.run("BEGIN", rename_product())

    for node.sections in (node.sections, "[nonsense]"):
        node.reload()
        assert systemd.read().startswith("RELOADING=1\nMONOTONIC_USEC=")
        assert systemd.read() == "READY=1"

    begin_shutdown(node)
    node.send_signal(signal.SIGHUP)
    client.run("COMMIT")
    assert_exits(node)
    assert systemd.drain() == ["STOPPING=1"]


def test_watchdog_notifications_stop_while_any_thread_is_unresponsive(notifying_node):
    node, systemd = notifying_node(WATCHDOG_USEC="1000000")

    def count_errors(name):
        systemd.drain()
        return node.read_log().count(f"{name} thread is unresponsive")

    for name in ("worker", "engine", "monitor"):
        systemd.drain()
        wait_until(lambda: systemd.read() == "WATCHDOG=1")
        before = count_errors(name)
        with suspend_thread(node.pid, name):
            wait_until(lambda: count_errors(name) > before)
            systemd.drain()
            with pytest.raises(TimeoutError):
                systemd.read(0.3)
    assert systemd.read() == "WATCHDOG=1"

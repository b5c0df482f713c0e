"""Authentication: PostgreSQL decides, and Seawall adds the checks that a proxy needs."""

import socket
import struct

import psycopg
import pytest

from harness import PASSWORDS, Postgres, Seawall, allocate_port, suspend_processes, wait_until, wire

GSS_REQUEST = 80877104
HBA = [
    "host all by_md5 samehost md5",
    "host all by_password samehost password",
    "host all trusted samehost trust",
    "host all rejected samehost reject",
]
ROLES = """
    CREATE ROLE by_password LOGIN PASSWORD 'secret-word';
    CREATE ROLE watcher LOGIN PASSWORD 'secret-word';
    CREATE ROLE retired NOLOGIN PASSWORD 'secret-word';
    CREATE ROLE trusted LOGIN;
    SET password_encryption = md5;
    CREATE ROLE by_md5 LOGIN PASSWORD 'secret-word';
    RESET password_encryption;
"""


@pytest.fixture(scope="module")
def postgres():
    with Postgres(hba=HBA) as server:
        server.sql(ROLES)
        yield server


@pytest.fixture(scope="module")
def proxy(postgres):
    users = {"admin_users": "app, retired", "stats_users": "watcher"}
    with Seawall(postgres.create_database(), **users) as start_node:
        yield start_node


@pytest.fixture
def start_node(db, start_server):
    return lambda **options: start_server(Seawall(db, **options))


def get_current_user(endpoint, user="app", **options):
    with endpoint.connect(user, **options) as connection:
        return connection.execute("SELECT current_user").fetchone()[0]


def try_login(endpoint, user="app", password=PASSWORDS["app"], **startup):
    with wire.Client(endpoint.host, endpoint.port) as client:
        return client.log_in(password, {"user": user, "database": endpoint.dbname, **startup})


def get_first_reply(endpoint, data, until="RE"):
    with wire.Client(endpoint.host, endpoint.port) as client:
        return client.exchange(data, until=until)


def build_startup_packet(code, body=b""):
    return wire.message("", struct.pack("!i", code) + body)


@pytest.mark.parametrize("user", ["watcher", "by_md5", "by_password"])
def test_postgres_verifies_each_kind_of_password(proxy, user):
    assert get_current_user(proxy, user, password="secret-word") == user
    refusal = try_login(proxy, user, "wrong-word").error
    assert refusal["C"] == "28P01"
    # The source file and line are omitted, because a role that Seawall verifies has none.
    assert refusal == {
        field: text
        for field, text in try_login(proxy.database, user, "wrong-word").error.items()
        if field not in "FL"
    }
    assert "-word" not in proxy.read_log()


@pytest.mark.parametrize(
    "login",
    [
        {"user": "rejected"},
        {"user": "retired", "password": "secret-word"},
        {"database": "missing"},
        {"database": ""},
        {"options": "-c no_such_setting=1"},
    ],
)
def test_refusals_are_those_of_a_direct_connection(proxy, login):
    refusal = try_login(proxy, **login).error
    assert refusal and refusal == try_login(proxy.database, **login).error


def test_startup_parameters_reach_postgres(proxy):
    client = proxy.wire(database="postgres", application_name="till", options="-c work_mem=7MB")
    sql = "SELECT current_database(), current_setting('work_mem')"
    assert client.run(sql).rows == [(b"postgres", b"7MB")]
    assert client.parameters["application_name"] == "till"


def test_replication_connections_are_relayed(proxy):
    assert proxy.wire("seawall", replication="database").run("IDENTIFY_SYSTEM").rows


def test_login_without_a_challenge_needs_allow_trust(proxy, start_node):
    reply = try_login(proxy, "trusted")
    assert reply.kinds == "E" and "allow_trust" in reply.error["H"]

    trusting_node = start_node(allow_trust="on")
    packet = wire.startup({"user": "trusted", "database": trusting_node.dbname})
    with wire.Client(trusting_node.host, trusting_node.port) as client:
        client.send(packet, wire.query("SELECT current_user"))
        assert client.read_until("Z", 2).rows == [(b"trusted",)]


def test_encryption_requests_are_declined_and_the_login_continues(proxy):
    with wire.Client(proxy.host, proxy.port) as client:
        for code in (GSS_REQUEST, wire.SSL_REQUEST):
            client.send(build_startup_packet(code))
            assert client.socket.recv(1) == b"N"
        reply = client.log_in(PASSWORDS["app"], {"user": "app", "database": proxy.dbname})
        assert reply.status == "I"


@pytest.mark.parametrize("minor", [0, 2, 99])
@pytest.mark.parametrize("extension", [{}, {"_pq_.novelty": "on"}])
def test_protocol_negotiation_is_as_direct(proxy, minor, extension):
    parameters = {"user": "app", "database": proxy.dbname, **extension}
    packet = wire.startup(parameters, wire.PROTOCOL_3_0 + minor)
    reply = get_first_reply(proxy, packet)
    assert reply == get_first_reply(proxy.database, packet)
    if minor == 99 or extension:
        assert reply.kinds.startswith("v")


@pytest.mark.parametrize(
    "packet, sqlstate",
    [
        (struct.pack("!i", 10_005), "08P01"),
        (struct.pack("!i", -1), "08P01"),
        (struct.pack("!i", 7), "08P01"),
        (b"GET / HTTP/1.1\r\n\r\n", "08P01"),
        (build_startup_packet(wire.PROTOCOL_3_0), "08P01"),
        (build_startup_packet(wire.PROTOCOL_3_0, b"user\0app"), "08P01"),
        (build_startup_packet(wire.PROTOCOL_3_0, b"user\0app\0\0more"), "08P01"),
        (wire.startup({"database": "shop"}), "08P01"),
        (wire.startup({"user": "app"}, 4 << 16), "0A000"),
    ],
    ids=lambda value: value[:16].hex() if isinstance(value, bytes) else value,
)
def test_malformed_startup_packets_are_refused(proxy, packet, sqlstate):
    assert get_first_reply(proxy, packet).sqlstate == sqlstate


@pytest.mark.parametrize("response", [wire.query("SELECT 1"), b"p" + struct.pack("!i", 1 << 30)])
def test_only_a_bounded_password_may_answer_a_challenge(proxy, response):
    with wire.Client(proxy.host, proxy.port) as client:
        client.exchange(wire.startup({"user": "app", "database": proxy.dbname}), until="R")
        assert client.exchange(response, until="E").sqlstate == "08P01"


def test_cancel_stops_a_relayed_query_and_a_wrong_key_does_not(proxy):
    client = proxy.wire()
    sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    client.send(wire.query("SELECT pg_sleep(60)"))
    wait_until(lambda: proxy.database.fetch_value(sleeping))
    key = client.cancel_key
    for client.cancel_key in (key[:4] + bytes(4), key[:4] + bytes(32), key[:2], key * 40):
        client.cancel()
    assert proxy.database.fetch_value(sleeping) == 1
    client.cancel_key = key
    client.cancel()
    assert client.read_until().sqlstate == "57014"


def test_clients_that_disconnect_during_login_leak_no_descriptor(proxy):
    proxy.wire().run("SELECT 1")
    before = proxy.count_descriptors()
    packet = wire.startup({"user": "app", "database": proxy.dbname})
    for size in range(len(packet) + 1):
        with wire.Client(proxy.host, proxy.port) as client:
            client.send(packet[:size])
    get_first_reply(proxy, packet)
    wait_until(lambda: proxy.count_descriptors() <= before, timeout=10)


def test_login_timeout_names_the_slow_peer_and_keeps_established_sessions(postgres, start_node):
    proxy = start_node(login_timeout="1s")
    session = proxy.wire()
    with wire.Client(proxy.host, proxy.port) as silent, suspend_processes(postgres.pid):
        assert "PostgreSQL did not finish" in try_login(proxy).error["M"]
        assert "the client did not finish" in silent.read_until("E").error["M"]
    assert session.run("SELECT 1").rows == [(b"1",)]


def test_allow_and_deny(start_node):
    proxy = start_node(allow="127.0.0.0/30", deny="127.0.0.2")

    def get_first_message_type(source):
        with socket.create_connection((proxy.host, proxy.port), 10, (source, 0)) as client:
            client.sendall(wire.startup({"user": "app", "database": proxy.dbname}))
            return client.recv(1)

    assert [get_first_message_type(f"127.0.0.{n}") for n in range(1, 5)] == [b"R", b"E", b"R", b"E"]
    proxy.wait_for_log("does not accept connections from 127.0.0.4")


def test_full_node_refuses_logins_but_forwards_cancel_requests(db, start_node):
    proxy = start_node(max_clients=1)
    client = proxy.wire()
    assert try_login(proxy).sqlstate == "53300"
    client.send(wire.query("SELECT pg_sleep(60)"))
    wait_until(lambda: db.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    client.cancel()
    assert client.read_until().sqlstate == "57014"


def test_unix_sockets_for_client_and_server_connections(postgres, db, start_node, tmp_path_factory):
    directory = tmp_path_factory.mktemp("s")
    proxy = start_node(
        listen=f"{directory}:6543", postgres=db.conninfo("seawall", host=postgres.directory)
    )
    connection = proxy.connect(host=directory, port=6543)
    assert connection.execute("SELECT inet_client_addr()").fetchone() == (None,)


# A mapped address uses an IPv6 socket, and works in containers that have no ::1.
@pytest.mark.parametrize("server", ["localhost", "::ffff:127.0.0.1"])
def test_host_names_and_ipv6(db, start_node, server):
    port = allocate_port()
    proxy = start_node(listen=f"localhost:{port}", postgres=db.conninfo("seawall", host=server))
    assert get_current_user(proxy, host="localhost", port=port) == "app"


def test_clients_are_relayed_while_seawalls_own_login_is_refused(db, start_node):
    hosts = {"host": f"/nonexistent,{db.host},localhost", "port": f"1,{allocate_port()},{db.port}"}
    conninfo = db.conninfo("seawall", password="wrong", **hosts)
    assert get_current_user(start_node(postgres=conninfo, setup=False, ready=False)) == "app"


def test_service_file_selects_the_server_for_clients(db, start_node, tmp_path, monkeypatch):
    lines = [f"{name}={value}" for name, value in db.get_login_options("seawall").items()]
    (tmp_path / "services").write_text("\n".join(["[shop]", *lines, ""]))
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    assert get_current_user(
        start_node(postgres="service=shop password=wrong", setup=False, ready=False)
    )


def test_an_unreachable_postgres_is_reported_and_the_console_stays_available(
    db, start_node, tmp_path_factory
):
    directory, port, closed_port = tmp_path_factory.mktemp("s"), allocate_port(), allocate_port()
    proxy = start_node(
        listen=f"127.0.0.1:{port}, {directory}:{port}",
        postgres=db.conninfo("seawall", port=closed_port),
        admin_users="app",
        setup=False,
        ready=False,
    )
    cause = f"cannot reach PostgreSQL at 127.0.0.1:{closed_port}: Connection refused"
    for login in ({}, {"dbname": "seawall"}, {"host": directory}):
        with pytest.raises(psycopg.OperationalError, match=cause):
            proxy.connect(port=port, **login)
    assert not proxy.connect("anyone", host=directory, port=port, dbname="seawall").closed


@pytest.mark.parametrize(
    "user, password, sqlstate",
    [
        ("app", PASSWORDS["app"], None),
        ("watcher", "secret-word", None),
        ("app", "wrong-word", "28P01"),
        ("by_md5", "secret-word", "42501"),
        ("retired", "secret-word", "28000"),
    ],
)
def test_console_accepts_listed_users_that_postgres_authenticates(proxy, user, password, sqlstate):
    assert try_login(proxy, user, password, database="seawall").sqlstate == sqlstate


def test_real_database_named_seawall_is_not_the_console(postgres, start_server):
    proxy = start_server(Seawall(postgres.create_database("seawall")))
    assert proxy.wire().run("SELECT current_database()").rows == [(b"seawall",)]

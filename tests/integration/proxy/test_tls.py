"""TLS towards clients and towards PostgreSQL."""

import contextlib
import select
import ssl
import struct

import psycopg
import pytest

import sample_schema
from harness import (
    LONG_TIMEOUT_OPTIONS,
    PASSWORDS,
    Postgres,
    Seawall,
    run_seawall,
    wait_until,
    wire,
)
from harness.certificates import CertificateAuthority

HBA = [
    "hostssl all by_certificate samehost cert",
    "hostnossl all only_tls samehost reject",
    "hostssl all only_plain samehost reject",
]
ROLES = """
    CREATE ROLE by_certificate LOGIN REPLICATION;
    CREATE ROLE only_tls LOGIN PASSWORD 'secret-word';
    CREATE ROLE only_plain LOGIN PASSWORD 'secret-word';
    CREATE ROLE accented LOGIN PASSWORD 'mot de passe é 密码';
"""
SERVER_TLS_STATE = "SELECT ssl, client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def server_identity(authority):
    return authority.issue("postgres", "DNS:localhost")


@pytest.fixture(scope="module")
def postgres(authority, server_identity):
    server = Postgres(hba=HBA)
    files = {"ca": authority.certificate, "cert": server_identity[0], "key": server_identity[1]}
    for name, path in files.items():
        server.settings[f"ssl_{name}_file"] = server.write_file(name, path.read_text())
    server.settings["ssl"] = "on"
    with server:
        server.sql(ROLES)
        yield server


@pytest.fixture
def start_node(db, start_server, authority):
    """Starts a node with a certificate. `server_options` go into its `postgres` conninfo."""

    def start(sections="", identity=None, server_options=None, **options):
        certificate, key = identity or authority.issue("seawall")
        options.update(tls_certificate=certificate, tls_key=key)
        conninfo = db.conninfo(**{"user": "seawall", **(server_options or {})})
        return start_server(Seawall(db, sections, postgres=conninfo, **options))

    return start


@pytest.fixture
def verify_full(authority):
    return {"host": "localhost", "sslmode": "verify-full", "sslrootcert": authority.certificate}


def get_server_tls_state(connection):
    return connection.execute(SERVER_TLS_STATE).fetchone()


@pytest.mark.parametrize("server_tls", [False, True])
def test_scram_hits_and_bulk_data_with_and_without_tls_on_each_connection(
    db, start_node, verify_full, server_tls
):
    db.sql(sample_schema.SCHEMA)
    plain = {"sslmode": "disable"}
    proxy = start_node(
        sample_schema.build_prefix(),
        server_options=verify_full if server_tls else plain,
        **LONG_TIMEOUT_OPTIONS,
    )
    for login in (plain, verify_full):
        connection = proxy.connect(**login)
        assert connection.pgconn.ssl_in_use == (login is verify_full)
        assert get_server_tls_state(connection) == (server_tls, None)
        for _ in range(3):
            assert connection.execute(sample_schema.select_product(7, "name")).fetchone() == (
                "product 7",
            )
        bulk = "0123456789" * 500_000
        assert connection.execute("SELECT %s::text", [bulk]).fetchone() == (bulk,)
        assert proxy.connect("accented", password="mot de passe é 密码", **login)
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            proxy.connect(password="wrong-word", **login)
    assert db.count_selects("products") == 1
    assert "wrong-word" not in proxy.read_log() and PASSWORDS["app"] not in proxy.read_log()


def test_no_reply_is_left_inside_the_tls_of_an_asynchronous_libpq(db, start_node, verify_full):
    """libpq may read only 8 kB of a record, and then wait on a socket that has no more."""
    db.sql(sample_schema.SCHEMA)
    proxy = start_node(sample_schema.build_prefix(), **LONG_TIMEOUT_OPTIONS)
    # An odd number of rows leaves half of one in its buffer when the second record comes.
    for size in range(31_000, 33_001, 250):
        read = f"SELECT '{'x' * (size // 33)}' FROM products WHERE id IN {tuple(range(1, 34))}"
        for _ in ("miss", "hit"):
            with contextlib.closing(proxy.connect(**verify_full)) as connection:
                libpq = connection.pgconn
                libpq.send_query(read.encode())
                while libpq.is_busy():
                    assert select.select([libpq.socket], [], [], 10)[0], f"stuck at {size} bytes"
                    libpq.consume_input()
                assert libpq.get_result().ntuples == 33
                assert libpq.get_result() is None
    assert proxy.count_answers("local") > 0


def test_without_a_verifier_channel_binding_needs_the_servers_own_certificate(
    start_node, verify_full, server_identity
):
    options = {**verify_full, "channel_binding": "require", "password": "secret-word"}
    connection = start_node(identity=server_identity).connect("only_tls", **options)
    assert get_server_tls_state(connection) == (True, None)
    with pytest.raises(psycopg.OperationalError, match="channel binding"):
        start_node().connect("only_tls", **options)


@pytest.mark.parametrize("sslmode", ["allow", "prefer"])
def test_allow_and_prefer_fall_back_when_pg_hba_refuses(start_node, sslmode):
    proxy = start_node(server_options={"sslmode": sslmode})
    assert get_server_tls_state(proxy.connect())[0] == (sslmode == "prefer")
    assert get_server_tls_state(proxy.connect("only_tls", password="secret-word"))[0] is True
    assert get_server_tls_state(proxy.connect("only_plain", password="secret-word"))[0] is False


@pytest.mark.parametrize(
    "sslmode, root, cause",
    [
        ("verify-ca", "authority", None),
        ("verify-full", "authority", 'certificate is not for "127.0.0.1"'),
        ("verify-ca", "untrusted", "TLS failed: .*certificate"),
        ("require", "untrusted", "TLS failed: .*certificate"),
    ],
)
def test_server_certificate_is_verified(start_node, authority, sslmode, root, cause):
    CertificateAuthority(authority.directory, "untrusted")
    server_options = {"sslmode": sslmode, "sslrootcert": authority.directory / f"{root}.crt"}
    proxy = start_node(server_options=server_options, setup=False, ready=False)
    if cause is None:
        assert get_server_tls_state(proxy.connect())[0]
    else:
        with pytest.raises(psycopg.OperationalError, match=cause):
            proxy.connect()


def test_require_never_falls_back_to_plain(postgres, start_node):
    postgres.configure(ssl="off")
    try:
        proxy = start_node(server_options={"sslmode": "require"}, setup=False, ready=False)
        with pytest.raises(psycopg.OperationalError, match="does not offer TLS"):
            proxy.connect()
    finally:
        postgres.configure(ssl="on")


def test_seawalls_client_certificate_is_not_used_for_clients(
    db, start_node, authority, verify_full
):
    certificate, key = authority.issue("by_certificate")
    server_options = {
        **verify_full,
        "user": "by_certificate",
        "sslcert": certificate,
        "sslkey": key,
    }
    proxy = start_node(server_options=server_options, allow_trust="on", setup=False, ready=False)
    wait_until(lambda: db.sql("SELECT 1 FROM pg_stat_ssl WHERE client_dn = '/CN=by_certificate'"))
    with pytest.raises(psycopg.OperationalError, match="requires a valid client certificate"):
        proxy.connect("by_certificate")
    assert get_server_tls_state(proxy.connect()) == (True, None)


def test_direct_tls_and_a_cancel_inside_tls(db, start_node, authority):
    proxy = start_node()
    context = authority.create_client_context()
    context.set_alpn_protocols(["postgresql"])
    with wire.Client(proxy.host, proxy.port) as client, wire.Client(
        proxy.host, proxy.port
    ) as canceller:
        client.socket = context.wrap_socket(client.socket, server_hostname="localhost")
        assert client.socket.selected_alpn_protocol() == "postgresql"
        client.log_in(PASSWORDS["app"], {"user": "app", "database": proxy.dbname})
        client.send(wire.query("SELECT pg_sleep(60)"))
        wait_until(lambda: db.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        assert canceller.start_tls(context)
        canceller.send(wire.message("", struct.pack("!i", wire.CANCEL_REQUEST) + client.cancel_key))
        assert client.read_until().sqlstate == "57014"


def test_plain_bytes_behind_a_tls_request_are_refused(start_node):
    proxy = start_node()
    request = wire.message("", struct.pack("!i", wire.SSL_REQUEST))
    with wire.Client(proxy.host, proxy.port) as client:
        reply = client.exchange(request, wire.startup({"user": "app"}), until="E")
    assert "unencrypted data" in reply.error["M"]


def test_reload_presents_a_new_certificate_and_keeps_sessions(start_node, authority, verify_full):
    proxy = start_node()
    session = proxy.connect(**verify_full)
    renewed = ssl.PEM_cert_to_DER_cert(authority.issue("seawall").certificate.read_text())

    def get_presented_certificate():
        with wire.Client(proxy.host, proxy.port) as client:
            assert client.start_tls(authority.create_client_context())
            return client.socket.getpeercert(binary_form=True)

    assert get_presented_certificate() != renewed
    proxy.reload()
    wait_until(lambda: get_presented_certificate() == renewed, timeout=10)
    assert session.execute("SELECT 1").fetchone() == (1,)


def test_key_of_another_certificate_stops_the_start(db, authority):
    files = {"tls_certificate": authority.issue("one")[0], "tls_key": authority.issue("two")[1]}
    proxy = Seawall(db, **files)
    try:
        result = run_seawall(proxy.config_path)
    finally:
        proxy.close()
    assert result.returncode != 0 and str(files["tls_key"]) in result.stderr

"""The RESP frontend: the value that each key returns, from the cache that SQL clients share."""

import concurrent.futures
import decimal
import json
import signal
import socket
import ssl

import pytest
import redis as redis_py

import sample_schema
from harness import (
    LONG_TIMEOUT_OPTIONS,
    RESP_PASSWORD,
    SHORT_LAG_OPTIONS,
    Seawall,
    allocate_port,
    build_resp_section,
    run_checked,
    wait_until,
)
from harness.certificates import CertificateAuthority
from harness.process import DEFAULT_TIMEOUT

PORT = allocate_port()
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
PRODUCT = {
    "id": 42,
    "name": "product 42",
    "category": 3,
    "price": 42.25,
    "added": "2020-02-03T04:05:06+00:00",
}


SCHEMA = f"""
    {sample_schema.SCHEMA}
    CREATE EXTENSION citext;
    CREATE TABLE stock (warehouse int, sku text, count int, PRIMARY KEY (warehouse, sku));
    INSERT INTO stock VALUES (3, 'SKU-9', 1), (3, 'a:b:c', 2), (3, '', 3), (3, 'né''; --', 4);
    CREATE TABLE kinds (
        id uuid PRIMARY KEY, big bigint, exact numeric, ratio float8, at timestamptz, span interval,
        raw bytea, tags text[], doc jsonb, mail citext, unset citext, "odd "" name" text);
    INSERT INTO kinds VALUES (
        '{UUID}', 9007199254740993, 12345678901234567890.123456789012345678900, 0.1::float8 + 0.2,
        '2020-06-01 12:00+02', '1 day 2 hours', '\\x00ff', '{{a,NULL}}', '{{"a": [1]}}', 'A@b',
        NULL, E'é"\\n');
    CREATE TABLE documents (id int PRIMARY KEY, body text);
    INSERT INTO documents VALUES (1, repeat('x', 900000)), (2, repeat('x', 1100000));
    CREATE VIEW totals AS SELECT category, count(*) FROM products GROUP BY 1;
    CREATE TABLE guarded (id int PRIMARY KEY);
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
    CREATE TABLE staff (id int PRIMARY KEY, name text, pay int);
    INSERT INTO staff VALUES (1, 'one', 100);
    REVOKE ALL ON staff FROM app;
    GRANT SELECT (id, name) ON staff TO app;
    CREATE TABLE nested (id int PRIMARY KEY, item categories);
    CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE part PARTITION OF parted DEFAULT;
    CREATE TABLE parent (id int PRIMARY KEY);
    CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent);
    INSERT INTO parted VALUES (1); INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1);
"""
PREFIXES = build_resp_section(PORT) + "".join(
    f"[prefix {name}]\n" + "".join(f"{line}\n" for line in lines.split("; "))
    for name, lines in {
        "product": "table = products; key = id",
        "name": "table = products; key = id; columns = name, id",
        "exact": "table = products; key = id; consistency = strict",
        "ruled": "table = products; key = id; key_range = 1..50",
        "category": "table = categories; key = id",
        "stock": "table = stock; key = warehouse, sku",
        "warehouse": "table = stock; key = warehouse; columns = count",
        "kind": "table = kinds; key = id",
        "document": "table = documents; key = id",
        "total": "table = totals; key = category; consistency = until_expiry",
        "keyless": "table = totals; consistency = until_expiry",
        "guarded": "table = guarded; key = id",
        "staff": "table = staff; key = id",
        "colleague": "table = staff; key = id; columns = name",
        "nested": "table = nested; key = id",
        "parted": "table = parted; key = id",
        "parent": "table = parent; key = id",
    }.items()
)


def connect(port=PORT, **options):
    options = {"password": RESP_PASSWORD, "socket_timeout": DEFAULT_TIMEOUT, **options}
    return redis_py.Redis("127.0.0.1", port, single_connection_client=True, **options)


def get_row(client, key):
    text = client.get(key)
    return text and json.loads(text)


def get_error(client, *command):
    with pytest.raises(redis_py.ResponseError) as caught:
        client.execute_command(*command)
    return str(caught.value)


def connect_socket(port=PORT):
    return socket.create_connection(("127.0.0.1", port), DEFAULT_TIMEOUT)


def read_to_end(connection):
    with connection, connection.makefile("rb") as replies:
        return replies.read()


def exchange(data, port=PORT):
    """Sends `data`, shuts down the sending side, and returns every reply."""
    connection = connect_socket(port)
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    return read_to_end(connection)


def exchange_authenticated(data):
    replies = exchange(f"AUTH {RESP_PASSWORD}\r\n".encode() + data)
    assert replies.startswith(b"+OK\r\n")
    return replies[5:]


@pytest.fixture
def client(shared_node):
    with connect() as connection:
        yield connection


@pytest.fixture
def start_resp_node(db, seawall):
    """Starts a node on the sample schema, and returns it with its RESP port."""
    db.sql(sample_schema.SCHEMA)

    def start_node(*policy, **options):
        port = allocate_port()
        return (
            seawall(
                build_resp_section(port) + sample_schema.build_prefix(*policy),
                **{**LONG_TIMEOUT_OPTIONS, **options},
            ),
            port,
        )

    return start_node


def test_every_representation_of_a_key_is_one_load(shared_node, client):
    before = shared_node.database.count_selects("products"), shared_node.count_answers(
        "local", prefix="product"
    )
    for key in ("product:42", "product:042", "product:+42"):
        assert get_row(client, key) == PRODUCT
    assert shared_node.database.count_selects("products") == before[0] + 1
    assert shared_node.count_answers("local", prefix="product") == before[1] + 2


def test_a_prefix_returns_its_own_columns_in_their_order(client):
    assert client.get("name:42") == b'{"name":"product 42","id":42}'
    assert client.get("colleague:1") == b'{"name":"one"}'


def test_values_keep_every_digit_whatever_settings_sql_clients_left(shared_node, client):
    session_options = "-c TimeZone=Asia/Tokyo -c extra_float_digits=-3 -c bytea_output=escape"
    shared_node.connect(options=session_options).execute(
        f"SELECT at FROM kinds WHERE id = '{UUID}'"
    )
    assert json.loads(client.get(f"kind:{UUID.upper()}"), parse_float=decimal.Decimal) == {
        "id": UUID,
        "big": 9007199254740993,
        "exact": decimal.Decimal("12345678901234567890.123456789012345678900"),
        "ratio": decimal.Decimal("0.30000000000000004"),
        "at": "2020-06-01T10:00:00+00:00",
        "span": "P1DT2H",
        "raw": "\\x00ff",
        "tags": ["a", None],
        "doc": {"a": [1]},
        "mail": "A@b",
        "unset": None,
        'odd " name': 'é"\n',
    }


def test_the_last_part_of_a_composite_key_is_any_text(client):
    keys = ["SKU-9", "a:b:c", "", "né'; --"]
    assert [get_row(client, f"stock:3:{sku}")["count"] for sku in keys] == [1, 2, 3, 4]
    assert client.get("stock:3:x' OR ''='") is None


def test_a_key_that_is_not_unique_gives_an_array_in_a_stable_order(shared_node, client):
    expected = [{"count": count} for count in (1, 2, 3, 4)]
    assert get_row(client, "warehouse:3") == expected
    shared_node.connect().execute("UPDATE stock SET count = count WHERE count < 3")
    assert get_row(client, "warehouse:3") == expected
    assert client.get("warehouse:4") is None


def test_the_json_shape_follows_unique_indexes(db, seawall):
    db.sql(sample_schema.SCHEMA)
    port = allocate_port()
    seawall(
        build_resp_section(port) + "[prefix named]\ntable = categories\nkey = name",
        **SHORT_LAG_OPTIONS,
    )
    client, expected = connect(port), {"id": 1, "name": "category 1"}
    db.sql("CREATE UNIQUE INDEX ON categories (name) WHERE id > 3")
    assert get_row(client, "named:category 1") == [expected]
    db.sql("CREATE UNIQUE INDEX whole ON categories (name) INCLUDE (id)")
    wait_until(lambda: get_row(client, "named:category 1") == expected)
    db.sql("DROP INDEX whole")
    wait_until(lambda: get_row(client, "named:category 1") == [expected])


def test_writes_through_seawall_are_seen_by_the_next_get(shared_node, client):
    writer = shared_node.connect()
    for index in range(20):
        assert client.get("product:900") is None
        writer.execute("INSERT INTO products (id) VALUES (900)")
        assert get_row(client, "product:900")["name"] == "new"
        writer.execute(sample_schema.rename_product(900, f"turn {index}"))
        assert get_row(client, "product:900")["name"] == f"turn {index}"
        writer.execute("DELETE FROM products WHERE id = 900")


def test_strict_sees_direct_writes_at_once(shared_node, client):
    for index in range(20):
        shared_node.database.sql(sample_schema.rename_product(7, f"turn {index}"))
        assert get_row(client, "exact:7")["name"] == f"turn {index}"


def test_absent_keys_are_answered_by_the_bloom_filter(shared_node, client):
    before = shared_node.database.count_selects("categories")
    assert client.mget(f"category:{key}" for key in range(1000, 1500)) == [None] * 500
    assert client.get(f"category:{2**40}") is None
    assert shared_node.database.count_selects("categories") - before < 25
    assert shared_node.count_answers("bloom", prefix="category") > 475


def test_a_view_is_kept_until_it_expires_or_is_deleted(shared_node, client):
    assert get_row(client, "total:2") == [{"category": 2, "count": 20}]
    shared_node.connect().execute("INSERT INTO products (id, category) VALUES (901, 2)")
    assert "unknown prefix" in get_error(client, "DEL", "total:2", "nothing:1")
    assert get_row(client, "total:2")[0]["count"] == 20
    assert client.delete("total:02", "total:3") == 2
    assert get_row(client, "total:2")[0]["count"] == 21


def test_an_unpublished_table_is_loaded_each_time(db, start_resp_node):
    node, port = start_resp_node()
    client = connect(port)
    node.connect("postgres").execute("ALTER PUBLICATION seawall DROP TABLE products")
    for name in ("one", "two", "three"):
        db.sql(sample_schema.rename_product(42, name))
        assert get_row(client, "product:42")["name"] == name


def test_mget_exists_and_pipelines_keep_their_order(client):
    client.get("name:11")
    keys = ["name:10", "name:11", "name:5000", "name:12", "name:10"]
    assert [text and json.loads(text)["id"] for text in client.mget(keys)] == [10, 11, None, 12, 10]
    assert client.exists(*keys) == 4
    pipeline = client.pipeline(transaction=False)
    pipeline.get("name:13").get("name:11").get("name:x").ping().get("name:14")
    first, hit, failed, pong, last = pipeline.execute(raise_on_error=False)
    assert [json.loads(text)["id"] for text in (first, hit, last)] == [13, 11, 14]
    assert "malformed key" in str(failed) and pong is True


def test_concurrent_misses_of_one_key_cause_one_load(shared_node):
    database = shared_node.database
    before = database.count_selects("products"), shared_node.get_metric(
        "seawall_merged_waiters_total"
    )
    with concurrent.futures.ThreadPoolExecutor(10) as threads:
        with database.lock_table("products"):
            reads = [threads.submit(lambda: get_row(connect(), "name:77")) for _ in range(10)]
            shared_node.wait_for_metric("seawall_merged_waiters_total", before[1] + 9)
        assert [read.result()["id"] for read in reads] == [77] * 10
    assert database.count_selects("products") == before[0] + 1


@pytest.mark.parametrize(
    "command, cause",
    [
        ("GET nothing:1", "unknown prefix 'nothing'"),
        ("GET product", "id is missing"),
        ("GET product:", "id must be an integer"),
        ("GET product:1;DROP", "id must be an integer"),
        ("GET product:99999999999999999999", "id must be an integer of at most 64 bits"),
        ("GET stock:3", "sku is missing"),
        ("GET stock:3:a\0b", "sku must be UTF-8 without NUL"),
        ("GET kind:42", "id must be a uuid"),
        pytest.param("GET stock:3:" + "x" * 20000, "at most 16384 bytes", id="long"),
        ("GET keyless:1", "it has no key"),
        ("GET guarded:1", "row-level security is enabled"),
        ("GET staff:1", "role app may not read column pay of table staff"),
        ("GET nested:1", "column item has a composite"),
        ("GET ruled:51", "key_range"),
        ("GET document:2", "larger than max_entry_size"),
        ("MGET product:1 product:x", "id must be an integer"),
        ("EXISTS product:1 nothing:1", "unknown prefix"),
        ("DEL product:x", "id must be an integer"),
        ("SET product:1 x", "writes go to PostgreSQL"),
        ("MULTI", "pipeline without a transaction"),
        ("SELECT 1", "there is only 0"),
        ("KEYS *", "unknown command 'KEYS'"),
        ("GET", "wrong number of arguments"),
        ("GET a\r\n+OK:1", "unknown prefix 'a??+OK'"),
    ],
)
def test_an_error_names_its_cause(client, command, cause):
    assert cause in get_error(client, *command.split(" "))
    assert client.ping()


def test_big_rows_and_the_limit_of_a_reply(client):
    assert len(get_row(client, "document:1")["body"]) == 900_000
    assert [len(text) for text in client.mget(["document:1"] * 5)] == [900_018] * 5
    assert "ask for fewer keys" in get_error(client, "MGET", *["document:1"] * 100)


def test_a_long_pipeline_may_be_sent_before_any_reply_is_read(shared_node):
    replies = exchange_authenticated(b"GET name:1\r\nGET name:2\r\n" * 150_000)
    assert replies == exchange_authenticated(b"GET name:1\r\nGET name:2\r\n") * 150_000


def test_a_client_that_stops_reading_uses_little_memory_and_blocks_no_other(db, start_resp_node):
    node, port = start_resp_node(workers=1)
    db.sql("UPDATE products SET name = repeat('x', 500000) WHERE id = 1")
    client = connect(port)
    wait_until(lambda: len(client.get("product:1")) > 500_000)
    before = node.get_memory_bytes("VmHWM")
    with connect_socket(port) as stalled_client:
        stalled_client.sendall(f"AUTH {RESP_PASSWORD}\r\n".encode() + b"GET product:1\r\n" * 2000)
        stalled_client.recv(1)
        for _ in range(2000):
            assert client.ping()
        assert node.get_memory_bytes("VmHWM") - before < 50 << 20


def test_inline_commands_and_commands_that_arrive_byte_by_byte(shared_node):
    assert exchange_authenticated(
        b"\r\n  echo \"a\\x41\\n b\"\nECHO 'it\\'s'\r\n*0\r\nQUIT\r\nPING\r\n"
    ) == (b"$5\r\naA\n b\r\n$4\r\nit's\r\n+OK\r\n")
    connection = connect_socket()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in f"AUTH {RESP_PASSWORD}\r\n*2\r\n$3\r\nget\r\n$11\r\ncolleague:1\r\nQUIT\n".encode():
        connection.send(bytes([byte]))
    assert read_to_end(connection) == b'+OK\r\n$14\r\n{"name":"one"}\r\n+OK\r\n'


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"*x\r\n", b"invalid length"),
        (b"*1\r\n$-1\r\n", b"invalid length"),
        (b"*1\r\n:1\r\n", b"expected '$'"),
        (b"*1\r\n$1\r\nab\r\n", b"longer than its length"),
        (b'GET "open\r\n', b"unbalanced quotes"),
        (b"*2\r\n$4\r\nAUTH\r\n$20000\r\n", b"at most 16384 bytes before AUTH"),
        (b"*99999\r\n", b"at most 16384 bytes before AUTH"),
        pytest.param(b"x" * 16384, b"at most 16384 bytes before AUTH", id="inline"),
        (f"AUTH {RESP_PASSWORD}\r\n*1\r\n$9000000\r\n".encode(), b"at most 8388608 bytes\r\n"),
    ],
)
def test_a_protocol_error_ends_the_connection(shared_node, data, cause):
    connection = connect_socket()
    connection.sendall(data)
    assert cause in read_to_end(connection)


def test_nothing_is_answered_without_the_password(shared_node):
    replies = exchange(b"GET product:1\r\nDEL product:1\r\nPING\r\nHELLO 3\r\nKEYS *\r\n")
    assert [line.split()[0] for line in replies.splitlines()] == [b"-NOAUTH"] * 5
    wrong_logins = (
        f"AUTH {RESP_PASSWORD}x\r\nAUTH app {RESP_PASSWORD}\r\nHELLO 3 AUTH default guess\r\n"
    )
    replies = exchange(f"{wrong_logins}AUTH {RESP_PASSWORD}\r\n".encode())
    assert [line.split()[0] for line in replies.splitlines()] == [b"-WRONGPASS"] * 3
    assert RESP_PASSWORD not in shared_node.read_log() and "guess" not in shared_node.read_log()


def test_hello_switches_to_resp3(shared_node):
    replies = exchange(
        f"HELLO 4\r\nHELLO 3 AUTH default {RESP_PASSWORD} SETNAME me\r\nCLIENT GETNAME\r\n".encode()
        + b"MGET product:5000\r\nCLIENT SETINFO lib-name x\r\nSELECT 0\r\nCOMMAND DOCS\r\n"
    )
    assert replies.startswith(b"-NOPROTO unsupported protocol version\r\n%7\r\n")
    assert b"proto\r\n:3\r\n" in replies
    assert replies.endswith(b"*0\r\n$2\r\nme\r\n*1\r\n_\r\n+OK\r\n+OK\r\n%0\r\n")


def run_client(*command, **options):
    return run_checked(*command, timeout=DEFAULT_TIMEOUT, **options).stdout


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_redis_cli(shared_node, protocol):
    output = run_client(
        "redis-cli", protocol, "-p", str(PORT), "-a", RESP_PASSWORD, input="GET product:42\n"
    )
    assert json.loads(output) == PRODUCT


def test_ruby(shared_node):
    script = f"""
        client = Redis.new(url: "redis://:{RESP_PASSWORD}@127.0.0.1:{PORT}/0", id: "ruby")
        puts client.get("product:42"), client.mget("product:5000", "colleague:1").inspect
        puts client.pipelined {{ |batch| batch.exists?("product:1"); batch.del("name:1") }}.inspect
    """
    product, several, batch = run_client("ruby", "-rredis", "-e", script).splitlines()
    assert json.loads(product) == PRODUCT
    assert (several, batch) == (r'[nil, "{\"name\":\"one\"}"]', "[true, 1]")


def test_redis_benchmark(shared_node):
    before = shared_node.get_metric("seawall_answers_total", prefix="product")
    options = f"-p {PORT} -a {RESP_PASSWORD} -n 1600 -c 4 -P 8 -r 200 -q"
    run_client("redis-benchmark", *options.split(), "GET", "product:__rand_int__")
    assert shared_node.get_metric("seawall_answers_total", prefix="product") - before >= 1600


def test_a_second_node_is_filled_from_redis(db, start_resp_node):
    (first_node, first), (node, second) = start_resp_node(), start_resp_node()
    # The entry's LSN is sure to include the write only if the node that loads it forwarded it.
    first_node.connect().execute(sample_schema.rename_product())
    wait_until(lambda: get_row(connect(first), "product:42")["name"] == "changed")
    assert get_row(connect(second), "product:42")["name"] == "changed"
    assert node.count_answers("redis") == 1


def test_del_reaches_other_nodes_and_sql_clients(db, start_resp_node):
    policy = "consistency = until_expiry"
    (_, first), (node, second) = start_resp_node(policy), start_resp_node(policy)
    client, reader = connect(second), node.connect()

    def read_names():
        by_sql = reader.execute(sample_schema.select_product(42, "name")).fetchone()[0]
        return {get_row(client, "product:42")["name"], by_sql}

    read_names()
    db.sql(sample_schema.rename_product())
    assert read_names() == {"product 42"}
    connect(first).delete("product:42")
    wait_until(lambda: read_names() == {"changed"})


def test_a_bypassed_prefix_is_loaded_each_time(db, start_resp_node):
    node, port = start_resp_node("consistency = until_expiry", admin_users="app")
    client = connect(port)
    assert get_row(client, "product:42") == PRODUCT
    node.connect(dbname="seawall").execute("BYPASS product ON")
    for name in ("one", "two"):
        db.sql(sample_schema.rename_product(42, name))
        assert get_row(client, "product:42")["name"] == name


def test_a_unique_index_covers_partitions_but_not_inheritance(client):
    assert get_row(client, "parted:1") == {"id": 1}
    assert get_row(client, "parent:1") == [{"id": 1}, {"id": 1}]


def test_a_database_in_another_encoding_gives_utf8(db, seawall):
    db.close_clients()
    db.server.sql(f"DROP DATABASE {db.dbname} WITH (FORCE)")
    db.server.sql(f"CREATE DATABASE {db.dbname} TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
    db.sql("CREATE TABLE words (id text PRIMARY KEY, word text); GRANT SELECT ON words TO app")
    db.sql("INSERT INTO words VALUES ('a', chr(233)), (chr(233), 'b')")
    port = allocate_port()
    seawall(
        build_resp_section(port) + "[prefix word]\ntable = words\nkey = id", **LONG_TIMEOUT_OPTIONS
    )
    assert get_row(connect(port), "word:a")["word"] == "é"
    assert "needs a UTF8 database" in get_error(connect(port), "GET", "word:é")


def test_a_refused_load_gives_the_fallback_row(db, start_resp_node):
    fallback = 'fallback_row = {"name": "7", "price": 0.10}'
    _, port = start_resp_node(
        "columns = id, name, price", "fallback = row", fallback, "load_deadline = 50ms"
    )
    with db.lock_table("products"):
        assert connect(port).get("product:1") == b'{"id":null,"name":"7","price":0.10}'


def test_a_revoke_is_seen(start_resp_node):
    node, port = start_resp_node()
    client = connect(port)
    assert get_row(client, "product:42") == PRODUCT
    node.connect("postgres").execute("REVOKE SELECT ON products FROM app")
    assert "prefix product" in get_error(client, "GET", "product:42")


def test_tls_shares_the_port(start_resp_node, tmp_path):
    authority = CertificateAuthority(tmp_path)
    certificate, key = authority.issue("localhost")
    _, port = start_resp_node(tls_certificate=certificate, tls_key=key)
    tls_client = connect(port, ssl=True, ssl_ca_certs=authority.certificate)
    assert get_row(tls_client, "product:42") == get_row(connect(port), "product:42") == PRODUCT


def test_tls_without_a_certificate_fails_at_once(shared_node):
    with connect_socket() as connection, pytest.raises((ssl.SSLError, ConnectionError)):
        ssl.create_default_context().wrap_socket(connection, server_hostname="localhost")
    wait_until(lambda: "TLS needs tls_certificate" in shared_node.read_log())


def test_a_reload_changes_the_password_the_columns_and_the_address_rules(start_resp_node):
    node, port = start_resp_node()
    client = connect(port)
    assert get_row(client, "product:42") == PRODUCT

    node.sections = node.sections.replace(RESP_PASSWORD, "changed") + "columns = id\n"
    assert "reloaded" in node.reload()
    wait_until(lambda: get_row(client, "product:42") == {"id": 42})
    assert exchange(f"AUTH {RESP_PASSWORD}\r\n".encode(), port).startswith(b"-WRONGPASS")
    assert exchange(b"AUTH changed\r\n", port) == b"+OK\r\n"
    node.options["deny"] = "127.0.0.1"
    assert "reloaded" in node.reload()
    assert b"does not accept connections" in exchange(b"AUTH changed\r\n", port)


def test_both_frontends_share_max_clients(start_resp_node):
    node, port = start_resp_node(max_clients=2)
    node.connect()
    client = connect(port)
    assert exchange(b"PING\r\n", port) == b"-ERR max number of clients reached\r\n"
    with pytest.raises(ConnectionError, match="too many clients"):
        node.wire()
    client.connection.disconnect()
    wait_until(lambda: exchange(b"PING\r\n", port).startswith(b"-NOAUTH"))


def test_a_client_that_never_logs_in_is_disconnected(start_resp_node):
    _, port = start_resp_node(login_timeout="1s")
    client = connect(port)
    client_id = client.client_id()
    assert read_to_end(connect_socket(port)) == b""
    assert client.client_id() == client_id


def test_stopping_finishes_the_received_commands(db, start_resp_node):
    node, port = start_resp_node()
    idle, busy = connect_socket(port), connect_socket(port)
    with db.lock_table("products"):
        busy.sendall(f"AUTH {RESP_PASSWORD}\r\nEXISTS product:1\r\nPING\r\n".encode())
        wait_until(lambda: db.count_blocked_queries("products") == 1)
        node.send_signal(signal.SIGTERM)
        assert read_to_end(idle) == b""
    assert read_to_end(busy) == b"+OK\r\n:1\r\n+PONG\r\n"
    wait_until(lambda: not node.is_running)


def test_without_postgresql_a_read_is_an_error_and_never_an_old_row(
    dedicated_database, start_server
):
    database, port = dedicated_database(), allocate_port()
    start_server(
        Seawall(
            database, build_resp_section(port) + sample_schema.build_prefix(), **SHORT_LAG_OPTIONS
        )
    )
    client = connect(port)

    def try_get_row():
        try:
            return get_row(client, "product:42")
        except redis_py.ResponseError as failure:
            return str(failure)

    assert try_get_row() == PRODUCT
    database.server.stop()
    wait_until(lambda: try_get_row() != PRODUCT)
    for _ in range(3):
        assert "prefix product" in try_get_row()
    database.server.start()
    wait_until(lambda: try_get_row() == PRODUCT)


def test_a_row_that_was_too_large_is_served_as_soon_as_it_shrinks(start_resp_node):
    node, port = start_resp_node("max_entry_size = 1kB")
    client, writer = connect(port), node.wire()
    writer.run(sample_schema.rename_product(42, "x" * 2000))
    assert "larger than max_entry_size" in get_error(client, "GET", "product:42")

    writer.run(sample_schema.rename_product())

    assert get_row(client, "product:42")["name"] == "changed"


def test_a_miss_just_after_a_direct_migration_is_no_error(db, start_resp_node):
    client = connect(start_resp_node(max_lag="1min")[1])
    assert "price" in get_row(client, "product:1")

    db.sql("ALTER TABLE products DROP price")

    assert "price" not in get_row(client, "product:2")

"""Warm-up, the state file and scheduled refresh. A read is warm if PostgreSQL counts no query."""

import re
import signal
import stat
import struct
import uuid

import pytest

import sample_schema
from harness import LONG_TIMEOUT_OPTIONS, state_file, wait_until, wire
from sample_schema import LOOKUP, select_product

pytestmark = pytest.mark.concurrency

INT2, INT8 = 21, 20
EVERY_KEY = "warm_query = SELECT id FROM products"
FAST_RATE = "warm_rate = 100000/1s"


@pytest.fixture
def start_node(sample_node, tmp_path):
    return lambda *policy, **options: sample_node(
        *policy, **{**LONG_TIMEOUT_OPTIONS, "state_file": tmp_path / "state", **options}
    )


def build_literal_read(key):
    return [wire.query(select_product(key))]


def build_text_read(key):
    return [*wire.extended(LOOKUP, key), wire.SYNC]


def build_binary_read(key, oid=INT8, code="!q", results=(1,)):
    bind = wire.bind([struct.pack(code, key)], formats=[1], results=results)
    return [wire.parse(LOOKUP, types=[oid]), bind, wire.execute(), wire.SYNC]


def build_int2_mixed_format_read(key):
    return build_binary_read(key, INT2, "!h", (1, 0, 1, 0, 0))


def build_read_with_limit(key):
    sql = "SELECT name FROM products WHERE id = $2 LIMIT $1"
    return [*wire.extended(sql, 21, key), wire.SYNC]


def count_warmed_entries(node):
    """The number of entries that the finished warm-up tasks have loaded."""
    return sum(map(int, re.findall(r"warmed (\d+) entries", node.read_log())))


def wait_for_warmed(node, count):
    node.wait_for(lambda: count_warmed_entries(node) >= count, f"{count} entries to be warmed")


def count_loads(node, requests, table="products", **startup):
    """Checks the replies against PostgreSQL's own, and returns the number of loads."""
    db, client, direct = node.database, node.wire(**startup), node.database.wire(**startup)
    before = db.count_selects(table)
    replies = [client.exchange(*request) for request in requests]
    loads = db.count_selects(table) - before
    assert replies == [direct.exchange(*request) for request in requests]
    assert all(reply.rows for reply in replies)
    return loads


def count_key_queries(db):
    """Executions of EVERY_KEY's query, which runs as the client's role too."""
    return db.server.sql(
        "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements JOIN pg_database ON oid = dbid"
        " WHERE datname = %s AND query = 'SELECT id FROM products'",
        (db.dbname,),
    )[0][0]


def test_each_request_format_is_warmed_once_it_has_been_seen(db, start_node):
    proxy = start_node(EVERY_KEY, FAST_RATE)
    builders = [
        build_literal_read,
        build_text_read,
        build_binary_read,
        build_int2_mixed_format_read,
        build_read_with_limit,
    ]
    assert db.count_selects("products") == 0

    assert count_loads(
        proxy, [build_read(key) for build_read in builders for key in (99, 100)]
    ) >= len(builders)
    expected_count = len(builders) * (100 + 2)
    wait_until(lambda: db.count_selects("products") - count_key_queries(db) == expected_count)

    reads = [build_read(key) for build_read in builders for key in range(1, 101)]
    assert count_loads(proxy, reads) == 0


def test_text_uuid_negative_and_composite_keys_are_encoded_as_the_client_encodes_them(db, seawall):
    rows = [(-n, uuid.UUID(int=0xABC << 100 | n), f"it's: \\ é{n}") for n in range(1, 6)]
    db.sql("CREATE TABLE stock (a int, b uuid, c text, PRIMARY KEY (a, b, c))")
    for row in rows:
        db.sql("INSERT INTO stock VALUES (%s, %s, %s)", row)
    proxy = seawall(
        "[prefix stock]\ntable = stock\nkey = a, b, c\nwarm_query = SELECT a, b, c FROM stock",
        **LONG_TIMEOUT_OPTIONS,
    )

    def build_inline_read(a, b, c):
        quoted = c.replace("'", "''")
        return [wire.query(f"SELECT * FROM stock WHERE c = '{quoted}' AND a = {a} AND b = '{b}'")]

    def build_bound_read(a, b, c):
        sql = f"SELECT * FROM stock WHERE a = '{a}' AND b = $2 AND c = $1"
        return [*wire.extended(sql, c, b.hex.upper()), wire.SYNC]

    count_loads(proxy, [build_inline_read(*rows[0]), build_bound_read(*rows[0])], "stock")
    wait_for_warmed(proxy, 8)

    reads = [build(*row) for build in (build_inline_read, build_bound_read) for row in rows]
    assert count_loads(proxy, reads, "stock") == 0


def test_statements_that_never_recur_start_only_a_few_warm_ups(db, start_node):
    proxy = start_node("warm_keys = 1, 2, 3", FAST_RATE)
    client = proxy.wire()

    for limit in range(1, 61):
        client.run(f"{select_product(50)} LIMIT {limit}")
    client.run(select_product(50), select_product(51))
    wait_for_warmed(proxy, 5 * 3)

    assert count_loads(proxy, build_reads(build_literal_read, 1, 2, 3)) == 0
    assert count_warmed_entries(proxy) == 5 * 3


def build_reads(build_read, *keys):
    return [build_read(key) for key in keys]


def test_a_restarted_node_is_ready_only_when_it_is_warm(db, start_node, tmp_path):
    proxy = start_node(EVERY_KEY, "warm_rate = 200/1s", redis=None)
    count_loads(proxy, [build_binary_read(1)], TimeZone="Asia/Tokyo")

    proxy.restart()

    reads = build_reads(build_binary_read, *range(1, 101))
    assert count_loads(proxy, reads, TimeZone="Asia/Tokyo") == 0
    assert float(re.findall(r"warmed 100 entries in ([\d.]+) s", proxy.read_log())[-1]) >= 0.4
    assert stat.S_IMODE((tmp_path / "state").stat().st_mode) == 0o600
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_the_state_file_keeps_no_statement_that_nothing_would_warm(start_node, tmp_path):
    proxy = start_node()
    proxy.wire().run(f"{select_product()} AND name <> 'a secret'")

    proxy.stop()

    assert (tmp_path / "state").read_bytes() == state_file.seal(b"")


def test_warmed_entries_do_not_expire_together(redis, start_node):
    proxy = start_node(EVERY_KEY, FAST_RATE, "ttl = 1000s", "jitter = 100%")
    proxy.wire().run(select_product())
    wait_until(lambda: len(redis.list_entries("product:*")) == 100)

    ttls = [redis.client.ttl(name) for name in redis.list_entries("product:*")]
    assert {(ttl - 1000) // 250 for ttl in ttls} >= {0, 1, 2, 3}


def test_hot_entries_survive_a_crash_of_the_node_and_a_restart_of_postgres(
    dedicated_database, seawall, tmp_path
):
    database, state = dedicated_database(), tmp_path / "state"
    proxy = seawall(
        sample_schema.build_prefix("hot = 5/1m"),
        database,
        None,
        state_file=state,
        **LONG_TIMEOUT_OPTIONS,
    )
    list_read = [wire.query("SELECT * FROM products WHERE id IN (4, 5) ORDER BY id")]
    count_loads(proxy, [build_literal_read(1), *[build_text_read(7), list_read] * 10])
    wait_until(lambda: state.exists() and state.read_bytes().count(b"Hproduct\0") == 2)

    proxy.kill()
    database.server.restart()
    database.sql(sample_schema.rename_product(7))
    proxy.start()

    assert count_loads(proxy, [build_text_read(7), list_read]) == 0
    assert count_loads(proxy, [build_literal_read(1)]) == 1


def test_the_reads_of_redis_clients_are_remembered_and_warmed(db, resp_node, tmp_path):
    proxy = resp_node("warm_keys = 8, 9", redis=None, state_file=tmp_path / "state")
    assert proxy.resp_client.get("product:1")
    proxy.resp_client.connection_pool.disconnect()

    proxy.restart()

    before = db.count_selects("products")
    assert all(proxy.resp_client.mget("product:8", "product:9"))
    assert db.count_selects("products") == before


def test_keys_from_the_console_wait_for_a_statement_and_a_purge_is_warmed_again(start_node):
    proxy = start_node(admin_users="app")
    console = proxy.wire(database="seawall")

    console.run("WARM product:07 product:8")
    count_loads(proxy, [build_text_read(1)])
    wait_for_warmed(proxy, 2)
    assert count_loads(proxy, build_reads(build_text_read, 7, 8)) == 0

    console.run("PURGE product", "WARM product:7")
    wait_for_warmed(proxy, 3)
    assert [count_loads(proxy, [build_text_read(key)]) for key in (7, 8)] == [0, 1]


def test_statement_templates_follow_a_migration_and_a_reload(db, start_node):
    proxy = start_node(redis=None)
    count_loads(proxy, [build_literal_read(1)])

    db.sql("ALTER TABLE products ADD COLUMN note text")
    proxy.sections = sample_schema.build_prefix("warm_keys = 8, 9", "refresh = 100ms")
    proxy.write_config()
    before = db.count_selects("products")
    proxy.send_signal(signal.SIGHUP)

    wait_until(lambda: db.count_selects("products") >= before + 4)


def test_warm_up_leaves_connections_to_clients(db, start_node):
    policy = EVERY_KEY, FAST_RATE, "load_queue = 0", "consistency = until_expiry"
    proxy = start_node(*policy, load_connections=4, redis=None)
    joined = "SELECT * FROM products JOIN categories c ON c.id = category WHERE products.id = 1"
    proxy.wire().run(joined)
    proxy.stop()

    with db.lock_table("categories"):
        proxy.options["startup_timeout"] = "1s"
        proxy.start()
        wait_until(lambda: db.count_blocked_queries("categories") == 2)
        assert proxy.wire().run(select_product(5)).rows
        assert db.count_blocked_queries("categories") == 2
        assert "start-up is not over" in proxy.read_log()


@pytest.mark.parametrize(
    "query, expected_error",
    [
        ("SELECT id, name FROM products", "must return the key's columns"),
        ("SELECT nextval('numbers')", "read-only transaction"),
    ],
)
def test_a_bad_warm_query_is_logged_and_warm_keys_still_load(db, start_node, query, expected_error):
    db.sql("CREATE SEQUENCE numbers")
    proxy = start_node(f"warm_query = {query}", "warm_keys = 08, nine")
    proxy.wire().run(select_product())

    wait_for_warmed(proxy, 1)

    assert expected_error in proxy.read_log()
    assert count_loads(proxy, [build_literal_read(8)]) == 0


def test_a_forged_or_corrupt_state_file_causes_no_load(db, start_node, tmp_path):
    other = db.create_role("x")
    db.sql(f"GRANT SELECT ON products TO {other}; GRANT {other} TO seawall")
    proxy = start_node("warm_keys = 8", redis=None)
    proxy.wire().run(select_product())
    proxy.stop()
    state = tmp_path / "state"
    original = state.read_bytes()
    head, request = (
        original[len(state_file.HEADER) :][:17],
        original[len(state_file.HEADER) + 21 : -8],
    )
    size = int.from_bytes(request[1:5], "big")
    context, rest = request[5 : 5 + size].decode(), request[5 + size :]

    def edit_context(old, new):
        assert old in context
        text = context.replace(old, new).encode()
        body = request[:1] + struct.pack("!I", len(text)) + text + rest
        return head + struct.pack("!I", len(body)) + body

    def count_startup_loads(content):
        state.write_bytes(content)
        before = db.count_selects("products")
        proxy.start()
        proxy.stop()
        return db.count_selects("products") - before

    role = '"role" : "app"'
    forged = [
        edit_context(role, f'"role" : "{other}"'),
        edit_context(role, f'{role}, "role" : "{other}"'),
        edit_context(role, f'{role}, "ROLE" : "{other}"'),
        edit_context(role, f'{role}, "search_path" : "public"'),
        edit_context("}}", f'}}, "settings" : {{"role" : "{other}"}}}}'),
        head + struct.pack("!I", 9) + request[:9],
    ]
    assert count_startup_loads(state_file.seal(edit_context(role, role))) == 1
    assert count_startup_loads(state_file.seal(b"".join(forged))) == 0
    assert "ignoring" not in proxy.read_log()
    assert count_startup_loads(original[:-20]) == 0
    assert "it is damaged" in proxy.read_log()
    assert count_startup_loads(original.replace(b"state 1", b"state 9")) == 0
    assert "no state file of this version" in proxy.read_log()


def test_a_state_file_that_cannot_be_written_stops_nothing(start_node, tmp_path):
    proxy = start_node(state_file=tmp_path / "missing/state")

    proxy.stop()

    assert "cannot write the state file" in proxy.read_log()


@pytest.mark.parametrize("keys", ["key = id\nwarm_keys = 42", "key = id", ""])
def test_refresh_reloads_entries_that_would_never_expire(db, seawall, keys):
    db.sql(sample_schema.SCHEMA)
    policy = "consistency = until_expiry\nttl = never\nrefresh = 100ms"
    client = seawall(
        f"[prefix product]\ntable = products\n{keys}\n{policy}", **LONG_TIMEOUT_OPTIONS
    ).wire()
    assert client.run(select_product(42, "name")).rows == [(b"product 42",)]

    db.sql(sample_schema.rename_product())

    wait_until(lambda: client.run(select_product(42, "name")).rows == [(b"changed",)])


def test_refresh_resumes_after_a_period_when_no_load_can_connect(dedicated_database, seawall):
    database = dedicated_database()
    policy = "consistency = until_expiry", "ttl = never", "refresh = 50ms"
    keys = "warm_keys = " + ", ".join(map(str, range(1, 51)))
    proxy = seawall(
        sample_schema.build_prefix(*policy, keys),
        database,
        None,
        load_connections=32,
        **LONG_TIMEOUT_OPTIONS,
    )
    client = proxy.wire()
    client.run(select_product(42, "name"))

    database.sql(f"ALTER DATABASE {database.dbname} CONNECTION LIMIT 0")
    database.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE application_name = 'seawall load'"
    )
    wait_until(lambda: proxy.get_metric("seawall_failed_loads_total") >= 20)
    database.sql(f"ALTER DATABASE {database.dbname} CONNECTION LIMIT -1")
    database.sql(sample_schema.rename_product())

    wait_until(lambda: client.run(select_product(42, "name")).rows == [(b"changed",)])


@pytest.mark.parametrize("local, source", [("all", "local"), ("off", "redis")])
def test_ttl_never_works_in_both_tiers(db, redis, start_node, local, source):
    proxy = start_node("ttl = never", f"local = {local}")
    assert count_loads(proxy, [build_literal_read(1)]) == 1
    (name,) = wait_until(lambda: redis.list_entries("product:1"))

    assert count_loads(proxy, [build_literal_read(1)] * 3) == 0
    assert proxy.count_answers(source) == 3
    assert redis.client.ttl(name) > 29 * 86400

"""Key rules, client rules, hot keys, bounded loads, the breaker and fallbacks."""

import contextlib
import time
from decimal import Decimal

import pytest

import sample_schema
from harness import LONG_TIMEOUT_OPTIONS, suspend_processes, wait_until, wire
from sample_schema import ABSENT_KEY, LOOKUP, select_product

pytestmark = pytest.mark.concurrency

CATEGORIES = "[prefix category]\ntable = categories\nkey = id\n"
CATEGORY = "SELECT * FROM categories WHERE id = {}"
JOINED = "SELECT p.name FROM products p JOIN categories c ON c.id = category WHERE p.id = {}"
SENSITIVE_BREAKER = ("breaker = 1/1m", "slow_load = 1h", "breaker_pause = 1h")
COUPONS = """
    CREATE TABLE coupons (code text PRIMARY KEY);
    INSERT INTO coupons VALUES ('SALE'), ('NULL'), ('lower'), ('MUCHTOOLONG');
"""


@pytest.fixture
def start_node(sample_node):
    return lambda *policy, **options: sample_node(
        *policy, **{**LONG_TIMEOUT_OPTIONS, "redis": None, **options}
    )


def build_extended_read(key):
    return [*wire.extended(LOOKUP, key), wire.SYNC]


def get_refusal(reply):
    """The SQLSTATE and the option that a refusal names."""
    assert reply.error, f"not refused:\n{reply}"
    return reply.sqlstate, reply.error["M"].rpartition("(")[2].rstrip(")")


def get_notices(reply):
    assert reply.error is None
    return b"".join(reply.bodies("N")).decode()


def connect_clients(proxy, count):
    """Returns clients after their first read, which also queries their session context."""
    clients = [proxy.wire() for _ in range(count)]
    for client in clients:
        client.run(select_product(100))
    return clients


def send_queries(proxy, clients, statements):
    for client, sql in zip(clients, statements):
        client.send(wire.query(sql))
    wait_until(proxy.has_read_all_input)


def assert_refused_in_every_protocol_state(client, refused, allowed, expected):
    """`refused` and `allowed` are keys of products."""
    row = client.run(select_product(allowed)).rows
    reply = client.query(select_product(refused))
    assert (reply.kinds, reply.status, get_refusal(reply)) == ("EZ", "I", expected)

    pipeline = [
        *wire.extended(LOOKUP, allowed),
        *wire.extended(LOOKUP, refused),
        *build_extended_read(allowed),
    ]
    reply = client.exchange(*pipeline, *build_extended_read(allowed))
    assert (reply.kinds, get_refusal(reply), reply.rows) == ("12TDC1EZ12TDCZ", expected, row * 2)

    for request in ([wire.query(select_product(refused))], build_extended_read(refused)):
        client.run("BEGIN", select_product(allowed))
        reply = client.exchange(*request)
        assert (reply.status, get_refusal(reply)) == ("E", expected)
        assert client.query(select_product(allowed)).sqlstate == "25P02"
        assert client.query("COMMIT").tags == ["ROLLBACK"]
    assert client.run(select_product(allowed)).rows == row
    assert client.run("SELECT 1").status == "I"


def test_key_rules_refuse_before_any_load(db, start_node):
    db.sql(COUPONS)
    coupons = "[prefix coupon]\ntable = coupons\nkey = code"
    rules = ["key_max_length = 6", "key_pattern = [A-Z]+", "key_deny = NULL"]
    client = start_node("key_range = 1..90", "key_deny = 013", coupons, *rules).wire()
    coupon = "SELECT * FROM coupons WHERE code = '{}'".format
    refusals = {
        select_product(0): "key_range",
        select_product(-5): "key_range",
        select_product(91): "key_range",
        "SELECT * FROM products WHERE id IN (1, 91)": "key_range",
        select_product("'13'"): "key_deny",
        select_product("'abc'"): "key rules",
        coupon("MUCHTOOLONG"): "key_max_length",
        coupon("lower"): "key_pattern",
        coupon("SALE1"): "key_pattern",
        coupon("NULL"): "key_deny",
    }

    assert {sql: get_refusal(client.query(sql)) for sql in refusals} == {
        sql: ("22023", option) for sql, option in refusals.items()
    }
    assert db.count_selects("products") + db.count_selects("coupons") == 0
    assert all(
        client.run(sql).rows for sql in (select_product(1), select_product(90), coupon("SALE"))
    )
    assert_refused_in_every_protocol_state(client, 91, 1, ("22023", "key_range"))


def test_a_client_over_client_misses_still_gets_hits(db, start_node):
    proxy = start_node("client_misses = 5/1h")
    client = proxy.wire()
    client.run(
        select_product(1), select_product(2), select_product(ABSENT_KEY), select_product(ABSENT_KEY)
    )
    client.exchange(*build_extended_read(1))

    assert get_refusal(client.query(select_product(ABSENT_KEY + 1))) == ("53400", "client_misses")
    assert get_refusal(proxy.wire().query(select_product(3))) == ("53400", "client_misses")
    assert_refused_in_every_protocol_state(client, 3, 1, ("53400", "client_misses"))
    assert db.count_selects("products") == 4


def test_only_a_client_that_repeatedly_exceeds_client_misses_is_banned(start_node, tmp_path):
    proxy = start_node("client_misses = 1/200ms", "ban = 1s", "ban_after = 2")
    proxy.options["listen"] += f", {tmp_path}:{proxy.port}"
    proxy.restart()
    client, other = proxy.wire(), proxy.connect(host=str(tmp_path))
    client.run(select_product(1))

    def is_banned():
        reply = client.exchange(
            *[wire.query(select_product(ABSENT_KEY))] * 3, wire.query(select_product(1))
        )
        return not reply.rows and b"(ban)" in reply.bodies("E")[-1]

    wait_until(is_banned)
    assert other.execute(select_product(1)).fetchall()
    assert "127.0.0.1 is banned" in proxy.read_log()
    wait_until(lambda: client.query(select_product(1)).rows, "the ban to end")


def test_a_denied_address_cannot_log_in(start_node):
    with pytest.raises((ConnectionError, EOFError)):
        start_node(deny="127.0.0.0/8").wire()


def test_only_a_hot_key_is_refreshed_after_its_row_changes(db, start_node):
    client = start_node("hot = 5/1m").wire()
    client.run(select_product(1), *[select_product(2, "name")] * 10)

    db.sql("UPDATE products SET name = 'changed'")
    wait_until(lambda: db.count_selects("products") == 3)

    assert client.run(select_product(2, "name")).rows == [(b"changed",)]
    assert db.count_selects("products") == 3


def test_a_hot_key_is_refreshed_before_expiry_until_hot_ttl_ends(db, start_node):
    proxy = start_node("hot = 5/1m", "ttl = 300ms", "jitter = 0", "hot_ttl = 1500ms")
    proxy.wire().run(*[select_product()] * 10)
    initial_count = db.count_selects("products")

    wait_until(lambda: db.count_selects("products") > initial_count, "a background refresh")

    def has_stopped_refreshing():
        before = db.count_selects("products")
        time.sleep(0.5)
        return db.count_selects("products") == before

    wait_until(has_stopped_refreshing)


@pytest.mark.parametrize("policy", [("local = hot", "redis = off"), ("local = off", "redis = hot")])
def test_a_tier_may_store_hot_keys_only(db, redis, start_node, policy):
    client = start_node("hot = 5/1m", *policy, redis=redis).wire()

    client.run(*[select_product(1)] * 4)
    assert (db.count_selects("products"), redis.list_entries("product:1")) == (4, [])

    client.run(*[select_product(1)] * 20)
    assert db.count_selects("products") <= 6


def test_by_default_many_blocked_misses_use_few_connections(db, start_node):
    proxy = start_node("rebuild = logical_expiry", "slow_load = 1ms")
    clients = connect_clients(proxy, 60)

    with db.lock_table("products"):
        send_queries(proxy, clients, map(select_product, range(1, 61)))
        wait_until(lambda: db.count_blocked_queries("products") == 6)
        time.sleep(0.1)
        assert db.count_blocked_queries("products") == 6

    assert [int(client.read_until().rows[0][0]) for client in clients] == list(range(1, 61))


def test_by_default_a_blocked_statement_does_not_block_the_others(db, start_node):
    proxy = start_node()
    clients = connect_clients(proxy, 20)
    blocked, others = clients[:10], clients[10:]

    with db.lock_table("categories"):
        send_queries(proxy, blocked, map(JOINED.format, range(1, 11)))
        wait_until(lambda: db.count_blocked_queries("categories") == 6)
        send_queries(proxy, others, map(select_product, range(1, 11)))
        assert all(client.read_until().rows for client in others)
        assert db.count_blocked_queries("categories") == 6


def test_refreshes_neither_fill_the_queue_nor_delay_a_client(db, start_node):
    proxy = start_node("rebuild = logical_expiry", "ttl = 1ms", "load_queue = 1", "load_limit = 2")
    client = proxy.wire()
    expired = [JOINED.format(key) for key in range(1, 21)]
    client.run(*expired)
    time.sleep(0.02)

    with db.lock_table("categories"):
        client.run(*expired)
        wait_until(lambda: db.count_blocked_queries("categories"))
        assert client.run(select_product(50)).rows


@contextlib.contextmanager
def block_loads(proxy, count):
    """Starts `count` loads of the prefix `product` that wait for a lock until the block ends."""
    clients = connect_clients(proxy, count)
    with proxy.database.lock_table("categories"):
        send_queries(proxy, clients, map(JOINED.format, range(1, count + 1)))
        wait_until(lambda: proxy.database.count_blocked_queries("categories") == count)
        yield
    assert all(client.read_until().rows for client in clients)


def test_with_no_queue_a_load_that_cannot_start_fails_fast(start_node):
    proxy = start_node("load_limit = 1", "load_queue = 0")
    client = proxy.wire()
    client.exchange(wire.query(select_product(1)), *build_extended_read(1))

    with block_loads(proxy, 1):
        assert_refused_in_every_protocol_state(client, 2, 1, ("53000", "load_queue"))

    assert client.run(select_product(2)).rows


def test_the_queue_is_bounded(start_node):
    proxy = start_node("load_limit = 1", "load_queue = 2")
    clients = connect_clients(proxy, 5)

    with block_loads(proxy, 1):
        send_queries(proxy, clients, map(select_product, range(1, 6)))
        wait_until(lambda: sum(not client.is_silent() for client in clients) == 3)

    states = [client.read_until().sqlstate for client in clients]
    assert (states.count(None), states.count("53000")) == (2, 3)


def test_a_read_times_out_at_load_deadline_and_its_load_still_fills_the_cache(db, start_node):
    proxy = start_node("load_deadline = 300ms")
    client = proxy.wire()
    wait_until(lambda: client.query(select_product(1)).rows)
    before = db.count_selects("products")

    with db.lock_table("products"):
        assert get_refusal(client.query(select_product(2))) == ("53000", "load_deadline")
    wait_until(lambda: db.count_selects("products") > before)

    assert client.run(select_product(2)).rows
    assert db.count_selects("products") == before + 1


def test_load_rate_limits_loads(db, start_node):
    client = start_node("load_rate = 1/1h", "load_queue = 0").wire()

    assert client.run(select_product(1)).rows
    assert get_refusal(client.query(select_product(2))) == ("53000", "load_queue")
    assert db.count_selects("products") == 1


def test_a_slow_prefix_cannot_starve_another(db, start_node):
    proxy = start_node("load_limit = 4", CATEGORIES, load_connections=4)
    clients = connect_clients(proxy, 10)

    with db.lock_table("products"):
        send_queries(proxy, clients, map(select_product, range(1, 11)))
        wait_until(lambda: db.count_blocked_queries("products") == 3)
        assert proxy.wire().run(*map(CATEGORY.format, range(1, 6))).rows


def test_blocked_prefixes_that_fill_the_pool_release_a_connection(db, start_node):
    db.sql(COUPONS)
    coupons = "[prefix coupon]\ntable = coupons\nkey = code\nslow_load = 50ms"
    proxy = start_node("slow_load = 50ms", CATEGORIES, coupons, load_connections=4)
    clients = connect_clients(proxy, 6)

    with db.lock_table("products"), db.lock_table("categories"):
        send_queries(proxy, clients, map(select_product, range(1, 6)))
        wait_until(lambda: db.count_blocked_queries("products") == 3)
        send_queries(proxy, clients[5:], [CATEGORY.format(1)])
        wait_until(lambda: db.count_blocked_queries("categories") == 1)
        assert proxy.wire().run("SELECT * FROM coupons WHERE code = 'SALE'").rows

    assert all(client.read_until().rows for client in clients)
    assert proxy.get_metric("seawall_relayed_total") == 0


def test_low_priority_is_shed_while_others_queue(db, start_node):
    proxy = start_node(CATEGORIES, "priority = low", load_connections=2)
    clients, reader = connect_clients(proxy, 3), proxy.wire()
    reader.run(CATEGORY.format(1))
    misses = iter(f"{CATEGORY.format(2)} LIMIT {n}" for n in range(1, 10_000))

    with db.lock_table("products"):
        send_queries(proxy, clients, map(select_product, range(1, 4)))
        reply = wait_until(lambda: (candidate := reader.query(next(misses))).error and candidate)
        assert get_refusal(reply) == ("53000", "priority")
        assert reader.run(CATEGORY.format(1)).rows

    assert all(client.read_until().rows for client in clients)
    assert reader.run(CATEGORY.format(3)).rows


def open_breaker(proxy):
    """Needs SENSITIVE_BREAKER. The load fails by cancellation, so no timeout is involved."""
    (client,) = connect_clients(proxy, 1)
    fail_load(proxy.database, client, 99)
    proxy.wait_for_log("the breaker opened")


def fail_load(db, client, key):
    waiting = (
        "FROM pg_stat_activity WHERE datname = current_database()"
        " AND application_name = 'seawall load' AND wait_event_type = 'Lock'"
    )
    with db.lock_table("products"):
        client.send(wire.query(select_product(key)))
        wait_until(lambda: db.sql(f"SELECT pg_cancel_backend(pid) {waiting}"))
        wait_until(lambda: not db.sql(f"SELECT {waiting}"))
    return client.read_until()


def test_the_breaker_opens_probes_with_one_load_and_closes(db, start_node):
    proxy = start_node("breaker = 2/1m", "slow_load = 500ms", "breaker_pause = 200ms")
    clients = connect_clients(proxy, 4)

    with block_loads(proxy, 2):
        proxy.wait_for_log("the breaker opened")
        time.sleep(0.25)
        send_queries(proxy, clients, map(JOINED.format, range(11, 15)))
        wait_until(lambda: sum(not client.is_silent() for client in clients) == 3)
        wait_until(lambda: db.count_blocked_queries("categories") == 3)

    assert sorted(client.read_until().sqlstate or "" for client in clients) == [""] + ["53000"] * 3
    keys = iter(range(20, 100_000))
    wait_until(lambda: clients[0].query(f"{select_product(1)} LIMIT {next(keys)}").rows)
    proxy.wait_for_log("the breaker closed")


def test_failed_loads_are_relayed_until_they_open_the_breaker(db, start_node):
    proxy = start_node("breaker = 2/1m", "slow_load = 1h", "breaker_pause = 1h")
    (client,) = connect_clients(proxy, 1)
    assert client.query(select_product(1, "1 / (id - 1)")).sqlstate == "22012"

    assert fail_load(db, client, 1).rows
    assert get_refusal(fail_load(db, client, 2)) == ("53000", "breaker")


def test_an_expired_entry_that_is_provably_unchanged_is_served_instead_of_an_error(db, start_node):
    proxy = start_node(*SENSITIVE_BREAKER, "ttl = 100ms", "jitter = 0")
    client = proxy.wire()
    old = client.run(select_product(2), select_product(1))

    open_breaker(proxy)
    time.sleep(0.15)

    client.run(sample_schema.rename_product(2))
    assert client.query(select_product(1)) == old
    assert get_refusal(client.query(select_product(2))) == ("53000", "breaker")


@pytest.mark.parametrize("local", ["all", "off"])
def test_fallback_stale_serves_the_old_row_with_a_notice(redis, start_node, local):
    proxy = start_node(*SENSITIVE_BREAKER, "fallback = stale", f"local = {local}", redis=redis)
    client = proxy.wire()
    old = client.run(select_product(1))

    open_breaker(proxy)

    client.run(sample_schema.rename_product(1))
    reply = client.query(select_product(1))
    assert (reply.rows, "(breaker)" in get_notices(reply)) == (old.rows, True)
    assert get_refusal(client.query(select_product(2))) == ("53000", "breaker")


def test_fallback_stale_ends_at_max_stale(start_node):
    proxy = start_node(*SENSITIVE_BREAKER, "fallback = stale", "ttl = 10ms", "max_stale = 10ms")
    client = proxy.wire()
    client.run(select_product(1))

    open_breaker(proxy)
    time.sleep(0.05)

    client.run(sample_schema.rename_product(1))
    assert get_refusal(client.query(select_product(1))) == ("53000", "breaker")


def test_fallback_empty_gives_no_rows_and_is_not_cached(db, start_node):
    proxy = start_node(*SENSITIVE_BREAKER, "fallback = empty")
    client = proxy.wire()
    columns = client.run(select_product(1)).bodies("T")

    open_breaker(proxy)

    client.run("BEGIN")
    simple, extended = client.query(select_product(2)), client.exchange(*build_extended_read(2))
    assert (simple.kinds, extended.kinds, extended.status) == ("NTCZ", "1N2TCZ", "T")
    assert simple.bodies("T") == extended.bodies("T") == columns
    assert simple.tags == ["SELECT 0"] and "fallback answer" in get_notices(simple)
    assert "fallback answer" in get_notices(client.query(select_product(2)))


def test_fallback_row_is_written_in_the_formats_that_the_client_asked_for(start_node):
    row = '{"id": -7, "name": "Sold out", "price": "-12345.60"}'
    proxy = start_node(*SENSITIVE_BREAKER, "fallback = row", f"fallback_row = {row}")
    connection = proxy.connect()
    connection.execute(select_product(1))
    expected = [(-7, "Sold out", None, Decimal("-12345.60"), None)]

    open_breaker(proxy)

    assert connection.execute(select_product(2)).fetchall() == expected
    for binary in (False, True):
        assert connection.execute(select_product("%s"), [2], binary=binary).fetchall() == expected


def test_the_fallback_switch_acts_on_loads_that_are_already_queued(db, start_node):
    proxy = start_node("load_limit = 1", "fallback = empty", admin_users="app")
    (client,) = connect_clients(proxy, 1)

    with block_loads(proxy, 1):
        send_queries(proxy, [client], [select_product(2)])
        proxy.wait_for_metric("seawall_loads_queued", 1)
        proxy.wire(database="seawall").run("FALLBACK ALL ON")
        assert "(fallback switch)" in get_notices(client.read_until())


def test_an_unresponsive_redis_gets_at_most_three_lookups(redis, start_node):
    client = start_node(redis=redis, redis_timeout="300ms").wire()
    wait_until(
        lambda: client.run(select_product(100)) and redis.client.info()["connected_clients"] > 1
    )
    redis.client.config_resetstat()

    with suspend_processes(redis.pid):
        assert all(client.run(select_product(key)).rows for key in range(1, 100))

    assert redis.client.info("commandstats").get("cmdstat_get", {"calls": 0})["calls"] <= 3

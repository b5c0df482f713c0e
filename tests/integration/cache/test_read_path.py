"""The read path: Bloom filter, local tier, Redis, rebuild lock, load. PostgreSQL counts loads."""

import itertools
import os
import time

import pytest

from harness import LONG_TIMEOUT_OPTIONS, Postgres, find_pg_program, run_checked, wait_until, wire

pytestmark = pytest.mark.concurrency

PRODUCTS = """
    CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL);
    INSERT INTO products SELECT n, 'product ' || n FROM generate_series(1, 1000) AS n;
"""
PREFIX = "[prefix product]\ntable = products\nkey = id\n"
LOOKUP = "SELECT name FROM products WHERE id = $1"
ABSENT_KEY = 1_000_000
MINUTE = 60


@pytest.fixture
def start_node(db, seawall):
    """Starts a node that caches `products`. Positional arguments are lines of its prefix."""
    db.sql(PRODUCTS)
    return lambda *policy, **options: seawall(
        PREFIX + "\n".join(policy), **LONG_TIMEOUT_OPTIONS, **options
    )


def build_lookup(key):
    return [wire.parse(LOOKUP), wire.bind([key]), wire.execute(), wire.SYNC]


def get_names(reply):
    assert reply.error is None
    return [name.decode() for (name,) in reply.rows]


def read_names(client, *keys):
    """The names found, one statement per key, in pipelines that fit the socket's buffer."""
    keys, names = iter(keys), []
    while batch := list(itertools.islice(keys, 200)):
        names += get_names(client.exchange(*(item for key in batch for item in build_lookup(key))))
    return names


def get_expected_names(*keys):
    return [f"product {key}" for key in keys]


def is_hit(db, client, key):
    return db.count_selects_during("products", lambda: read_names(client, key)) == 0


def wait_for_entries(redis, key, count=1):
    """The names of entries in Redis, which may be written after the client has its answer."""
    wait_until(lambda: len(redis.list_entries(key)) == count, f"{count} of {key} in Redis")
    return redis.list_entries(key)


def assert_ttls_are_spread(redis, entries, min_ttl, jitter):
    ttls = [redis.client.ttl(name) for name in entries]
    assert min_ttl - 3 * MINUTE <= min(ttls) and max(ttls) <= min_ttl + jitter
    assert {(ttl - min_ttl) * 5 // jitter for ttl in ttls} >= set(range(5))


def connect_clients(proxy, count):
    """Returns clients after their first read, which also queries their session context."""
    clients = [proxy.wire() for _ in range(count)]
    for client in clients:
        assert read_names(client, ABSENT_KEY) == []
    return clients


def run_stampede(db, proxies, clients, key):
    """Every client reads `key` while its load is blocked. Returns the number of loads."""
    before = db.count_selects("products")
    with db.lock_table("products"):
        for client in clients:
            client.send(*build_lookup(key))
        wait_until(lambda: all(proxy.has_read_all_input() for proxy in proxies))
        wait_until(lambda: db.count_blocked_queries("products"))
    assert [get_names(client.read_until()) for client in clients] == [
        get_expected_names(key)
    ] * len(clients)
    return db.count_selects("products") - before


def test_repeated_reads_load_each_key_once_and_spread_their_expiry(db, redis, start_node):
    proxy = start_node("ttl = 100m", "jitter = 50%")
    keys = range(1, 201)

    for _ in range(5):
        assert read_names(proxy.wire(), *keys) == get_expected_names(*keys)

    assert db.count_selects("products") == 200
    assert_ttls_are_spread(
        redis, wait_for_entries(redis, "product:*", 200), 100 * MINUTE, 50 * MINUTE
    )


def test_a_hit_is_the_reply_that_postgres_sends(db, start_node):
    client = start_node().wire()
    statement = "SELECT * FROM products WHERE id = 42"

    replies = [client.query(statement) for _ in range(3)]

    assert db.count_selects("products") == 1
    assert replies == [db.wire().query(statement)] * 3


@pytest.mark.parametrize("rebuild", ["mutex", "logical_expiry"])
def test_200_clients_on_one_cold_key_make_one_load(db, redis, start_node, rebuild):
    proxy = start_node(f"rebuild = {rebuild}", workers=4)

    assert run_stampede(db, [proxy], connect_clients(proxy, 200), 42) == 1
    wait_until(lambda: not redis.list_locks(), "the rebuild lock to be released")


def test_the_bloom_filter_answers_absent_keys_and_adds_a_direct_insert(db, start_node):
    client = start_node().wire()

    assert read_names(client, *range(ABSENT_KEY, ABSENT_KEY + 100_000)) == []
    assert db.count_selects("products") < 2000

    key = ABSENT_KEY + 500
    db.sql("INSERT INTO products VALUES (%s, 'new')", (key,))
    assert wait_until(lambda: read_names(client, key), "the new row") == ["new"]


def test_absence_is_cached_with_its_own_ttl_and_jitter(db, redis, start_node):
    client = start_node("bloom = off", "ttl = 600m", "null_ttl = 100m", "null_jitter = 50m").wire()

    for _ in range(3):
        assert read_names(client, *range(ABSENT_KEY, ABSENT_KEY + 200)) == []

    assert db.count_selects("products") == 200
    assert_ttls_are_spread(
        redis, wait_for_entries(redis, "product:*", 200), 100 * MINUTE, 50 * MINUTE
    )


@pytest.mark.parametrize(
    "key, policy",
    [(42, "ttl = 1s\njitter = 0%"), (ABSENT_KEY, "bloom = off\nnull_ttl = 1s\nnull_jitter = 0%")],
    ids=["row", "absence"],
)
def test_an_entry_is_loaded_again_once_it_expires(db, start_node, key, policy):
    client = start_node(policy).wire()
    started = time.monotonic()
    read_names(client, key)

    wait_until(lambda: not is_hit(db, client, key), "a second load")

    assert time.monotonic() - started >= 0.99
    assert db.count_selects("products") == 2


def test_logical_expiry_answers_while_the_table_is_locked_and_refreshes_once(db, redis, start_node):
    proxy = start_node("rebuild = logical_expiry", "ttl = 1s", "jitter = 0%", "max_stale = 60m")
    clients = connect_clients(proxy, 10)
    read_names(clients[0], 42)
    before = db.count_selects("products")
    (entry,) = wait_for_entries(redis, "product:42")
    expired = redis.client.dump(entry)
    wait_until(lambda: redis.client.ttl(entry) < 60 * MINUTE, "the entry to expire")

    with db.lock_table("products"):
        assert read_names(clients[0], 42) == get_expected_names(42)
        wait_until(lambda: db.count_blocked_queries("products"), "the refresh to start")
        for client in clients:
            assert read_names(client, 42, 42) == get_expected_names(42, 42)
        assert db.count_blocked_queries("products") == 1

    wait_until(
        lambda: redis.client.dump(entry) != expired and not redis.list_locks(), "the refresh"
    )
    assert db.count_selects("products") == before + 1


@pytest.mark.parametrize("rebuild", ["mutex", "logical_expiry"])
@pytest.mark.parametrize("framing", ["{}", "BEGIN|{}|COMMIT"], ids=["autocommit", "transaction"])
def test_a_write_is_seen_by_the_next_read_on_another_connection(db, start_node, rebuild, framing):
    proxy = start_node(f"rebuild = {rebuild}", workers=2)
    writer, reader = proxy.wire(), proxy.wire()

    for key in range(ABSENT_KEY, ABSENT_KEY + 10):
        for write, expected in [
            (f"INSERT INTO products VALUES ({key}, 'new')", ["new"]),
            (f"UPDATE products SET name = 'changed' WHERE id = {key}", ["changed"]),
            (f"DELETE FROM products WHERE id = {key}", []),
        ]:
            wait_until(lambda: is_hit(db, reader, key), "the old answer to be cached")
            for statement in framing.format(write).split("|"):
                assert writer.query(statement).error is None
            assert read_names(reader, key) == expected


def test_a_write_leaves_other_keys_cached(db, start_node):
    client = start_node().wire()
    others = range(2, 102)
    read_names(client, 1, *others)

    db.sql("UPDATE products SET name = 'changed' WHERE id = 1")
    wait_until(lambda: read_names(client, 1) == ["changed"])
    before = db.count_selects("products")

    assert read_names(client, *others) == get_expected_names(*others)
    assert db.count_selects("products") - before <= 2, "only a hash collision may cost a miss"


def test_the_local_tier_is_bounded_and_a_scan_does_not_flush_it(db, start_node):
    row_size, memory_limit = 4000, 8 << 20
    hot, scan = range(1, 51), range(2001, 10_001)
    db.sql(
        "INSERT INTO products SELECT n, repeat('x', %s) FROM generate_series(%s::int, %s) AS n",
        (row_size, scan[0], scan[-1]),
    )
    client = start_node(redis=None, local_memory=f"{memory_limit >> 20}MB").wire()
    for _ in range(10):
        read_names(client, *hot)

    assert len(read_names(client, *scan)) == len(scan)
    after_scan = db.count_selects("products")
    assert read_names(client, *hot) == get_expected_names(*hot)
    assert db.count_selects("products") == after_scan

    read_names(client, *scan)
    assert db.count_selects("products") - after_scan >= len(scan) - memory_limit // row_size


def test_without_the_redis_option_the_local_tier_serves_alone(db, start_node):
    proxy = start_node(redis=None, workers=4)

    assert run_stampede(db, [proxy], connect_clients(proxy, 20), 42) == 1
    assert is_hit(db, proxy.wire(), 42)


def test_with_local_off_hits_come_from_redis(db, redis, start_node):
    proxy = start_node("local = off")
    client = proxy.wire()
    read_names(client, 42)
    wait_for_entries(redis, "product:42")

    assert read_names(client, 42, 42, 42) == get_expected_names(42, 42, 42)
    assert db.count_selects("products") == 1
    assert proxy.count_answers("redis", prefix="product") == 3

    redis.client.flushall()
    assert read_names(client, 42) == get_expected_names(42)
    assert db.count_selects("products") == 2


@pytest.fixture
def two_nodes(db, redis, start_node):
    """A node rejects entries whose LSN precedes its start, so this waits until both share them."""
    nodes = [start_node(), start_node(setup=False)]
    spare_keys = iter(range(1000, 200, -1))

    def shares_entry(loader, reader):
        key = next(spare_keys)
        read_names(loader, key)
        wait_for_entries(redis, f"product:{key}")
        return is_hit(db, reader, key)

    for loader, reader in itertools.permutations([proxy.wire() for proxy in nodes]):
        wait_until(lambda: shares_entry(loader, reader), "the nodes to share an entry")
    return nodes


def test_a_node_serves_what_another_loaded(db, two_nodes):
    keys = range(1, 101)
    before = db.count_selects("products")

    for proxy in two_nodes:
        assert read_names(proxy.wire(), *keys) == get_expected_names(*keys)

    assert db.count_selects("products") - before == len(keys)


def test_a_stampede_on_two_nodes_makes_one_load(db, two_nodes):
    clients = [client for proxy in two_nodes for client in connect_clients(proxy, 20)]

    assert run_stampede(db, two_nodes, clients, 42) == 1


def run_tool(proxy, program, *arguments, script):
    command = [find_pg_program(program), *arguments, "--file=-"]
    return run_checked(*command, env={**os.environ, **proxy.get_environment()}, input=script).stdout


def test_psql_gets_hits(db, start_node):
    script = "SELECT name FROM products WHERE id = 42;\n" * 5

    output = run_tool(
        start_node(), "psql", "--no-psqlrc", "--no-align", "--tuples-only", script=script
    )

    assert output.splitlines() == get_expected_names(42) * 5
    assert db.count_selects("products") == 1


@pytest.mark.parametrize("mode", ["simple", "extended", "prepared"])
def test_pgbench_gets_hits_with_the_right_rows(db, start_node, mode):
    script = r"""
        \set expected random(1, 100)
        SELECT id AS found, name FROM products WHERE id = :expected \gset
        \if :found != :expected
            \set wrong_row 1 / 0
        \endif
    """
    options = ["--no-vacuum", f"--protocol={mode}", "--client=8", "--transactions=500"]

    output = run_tool(start_node(), "pgbench", *options, script=script)

    assert "4000/4000" in output
    assert db.count_selects("products") == 100


def assert_relays(database, proxy):
    proxy.wait_for_port()
    assert read_names(proxy.wire(), 42, 42, 42) == get_expected_names(42, 42, 42)
    assert database.count_selects("products") == 3
    assert proxy.get_metric("seawall_relayed_total") >= 3


def test_without_setup_reads_are_relayed_and_the_log_says_to_run_it(db, start_node):
    proxy = start_node(setup=False, ready=False)

    proxy.wait_for_log("seawall setup")
    assert_relays(db, proxy)


@pytest.mark.parametrize(
    "misconfiguration, expected_log",
    [
        ("ALTER SYSTEM SET wal_level = replica", "wal_level"),
        ("ALTER ROLE seawall NOREPLICATION", "feed cannot start"),
    ],
    ids=["wal_level", "replication"],
)
def test_without_a_change_stream_reads_are_relayed_and_the_log_says_why(
    start_server, seawall, misconfiguration, expected_log
):
    database = start_server(Postgres()).create_database()
    database.sql(PRODUCTS)
    seawall(PREFIX, database).stop()
    database.sql(misconfiguration)
    database.server.restart()

    proxy = seawall(PREFIX, database, setup=False, ready=False)

    proxy.wait_for_log(expected_log)
    assert_relays(database, proxy)


def test_a_node_is_healthy_at_once_and_ready_when_its_change_stream_is_live(db, start_node):
    # PostgreSQL creates no slot while a write transaction is open.
    with db.connect(autocommit=False) as writer:
        writer.execute("SELECT pg_current_xact_id()")
        proxy = start_node(ready=False)
        assert (proxy.get_http_status("/healthz"), proxy.get_http_status("/readyz")) == (200, 503)

    proxy.wait_until_ready()
    assert proxy.get_http_status("/healthz") == 200
    assert proxy.get_http_status("/nothing") == 404

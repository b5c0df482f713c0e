"""The misses of one pipeline or MGET are loaded together, and answered as if one by one."""

import concurrent.futures
import json

import pytest
import redis as redis_py

from harness import DifferentialClient, wait_until, wire
from harness.wire import SYNC, bind, execute, extended, parse
from sample_schema import ABSENT_KEY, LOOKUP

pytestmark = pytest.mark.concurrency

CATEGORIES = "[prefix category]\ntable = categories\nkey = id"
KEYS = range(1, 31)


@pytest.fixture
def start_node(resp_node):
    return lambda *policy, **options: resp_node(*policy, CATEGORIES, **options)


@pytest.fixture
def run_in_background():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        yield pool.submit


def prepare_named_pipeline(proxy, keys):
    client = proxy.wire()
    client.exchange(parse(LOOKUP, "0"), parse(LOOKUP.replace("*", "id"), "1"), SYNC)
    requests = [part for key in keys for part in (bind([key], str(key % 2)), execute())]
    return lambda: [int(row[0]) for row in client.exchange(*requests, SYNC).rows]


def prepare_unnamed_pipeline(proxy, keys):
    client = proxy.wire()
    client.exchange(parse(LOOKUP), SYNC)
    requests = [part for key in keys for part in (*extended(LOOKUP, key), SYNC)]
    return lambda: [int(row[0]) for row in client.exchange(*requests).rows]


def parse_ids(values):
    return [json.loads(value)["id"] for value in values if value]


def prepare_mget(proxy, keys):
    return lambda: parse_ids(proxy.resp_client.mget([f"product:{key}" for key in keys]))


def prepare_get_pipeline(proxy, keys):
    pipeline = proxy.resp_client.pipeline(transaction=False)
    for key in keys:
        pipeline.get(f"product:{key}")
    return lambda: parse_ids(pipeline.execute())


def count_pending_loads(proxy):
    return proxy.get_metric("seawall_loads_running") + proxy.get_metric("seawall_loads_queued")


@pytest.mark.parametrize(
    "prepare_reads",
    [prepare_named_pipeline, prepare_unnamed_pipeline, prepare_mget, prepare_get_pipeline],
)
@pytest.mark.parametrize("local", ["all", "off"])
def test_misses_start_together_and_are_loaded_once(
    db, start_node, run_in_background, prepare_reads, local
):
    proxy = start_node(f"local = {local}", redis=None)
    read = prepare_reads(proxy, KEYS)

    with db.lock_table("products"):
        future = run_in_background(read)
        wait_until(lambda: count_pending_loads(proxy) == len(KEYS))

    assert future.result() == list(KEYS)
    assert db.count_selects("products") == proxy.count_answers("load") == len(KEYS)


@pytest.mark.parametrize("prepare_reads", [prepare_named_pipeline, prepare_mget])
def test_hits_absent_and_repeated_keys_cause_no_extra_load(db, start_node, prepare_reads):
    proxy = start_node()
    prepare_reads(proxy, [50, ABSENT_KEY, ABSENT_KEY + 1])()
    keys = [key for n in range(1, 101) for key in (n, 50, ABSENT_KEY + n, n)]
    before = db.count_selects("products")

    assert prepare_reads(proxy, keys)() == [key for key in keys if key < ABSENT_KEY]
    assert db.count_selects("products") - before == 99


def test_a_write_between_a_prefetch_and_its_read_is_seen(db, start_node, run_in_background):
    proxy = start_node(redis=None)

    with db.lock_table("products"):
        values = run_in_background(proxy.resp_client.mget, "product:1", "category:2")
        wait_until(lambda: db.count_selects("categories") == 1)
        proxy.wire().run("UPDATE categories SET name = 'changed' WHERE id = 2")

    assert json.loads(values.result()[1])["name"] == "changed"


def test_a_write_within_the_pipeline_is_seen(start_node):
    write = wire.query("UPDATE products SET name = name || '!' WHERE id = 2 RETURNING id")
    reads = [part for key in (1, 2, 3) for part in extended(LOOKUP, key)]

    reply = start_node().wire().exchange(*reads, SYNC, write, *reads, SYNC)

    assert [row[1] for row in reply.rows if row[0] == b"2" and row[1:]] == [
        b"product 2",
        b"product 2!",
    ]


def test_an_error_ends_its_pipeline_as_on_a_direct_connection(start_node):
    diff_client = DifferentialClient(start_node())
    sql = "SELECT 10 / (id - 3) FROM products WHERE id = $1"

    reply = diff_client.assert_same_reply(
        *(part for key in KEYS for part in extended(sql, key)), SYNC
    )
    assert reply.error
    reply = diff_client.assert_same_reply(
        *(part for key in KEYS[3:] for part in extended(sql, key)), SYNC
    )
    assert reply.rows


def test_a_cancelled_pipeline_leaves_its_client_usable(db, start_node):
    proxy = start_node(redis=None)
    client = proxy.wire()
    client.exchange(parse(LOOKUP), SYNC)

    with db.lock_table("products"):
        client.send(*(part for key in KEYS for part in extended(LOOKUP, key)), SYNC)
        wait_until(lambda: count_pending_loads(proxy) == len(KEYS))
        client.cancel()
        assert client.read_until().sqlstate == "57014"

    assert client.exchange(*extended(LOOKUP, 2), SYNC).rows[0][1] == b"product 2"


def test_a_prefix_with_a_limit_on_its_queue_refuses_no_pipeline(start_node):
    assert prepare_mget(start_node("load_limit = 1", "load_queue = 0"), KEYS)() == list(KEYS)


def test_one_slow_mget_opens_no_breaker(db, start_node, run_in_background):
    proxy = start_node("breaker = 2/1m", "slow_load = 200ms", redis=None)

    with db.lock_table("products"):
        future = run_in_background(prepare_mget(proxy, KEYS))
        wait_until(lambda: proxy.get_metric("seawall_slow_loads_total"))
        assert count_pending_loads(proxy) == 1

    assert future.result() == list(KEYS)


def test_a_client_whose_prefetches_were_wasted_stops_prefetching(db, start_node):
    proxy = start_node("local = off", redis=None)
    proxy.wire().run("UPDATE products SET name = repeat('x', 20000)")
    keys = [*range(1, 101)] * 3

    assert prepare_mget(proxy, keys)() == keys
    assert db.count_selects("products") <= len(keys) + 64


def test_a_refused_key_is_not_prefetched(db, start_node):
    proxy = start_node("key_range = 1..50")

    with pytest.raises(redis_py.ResponseError, match="key_range"):
        prepare_mget(proxy, [1, 51, 52, 53])()

    assert db.count_selects("products") == 1

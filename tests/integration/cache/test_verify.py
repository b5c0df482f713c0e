"""`verify` compares a fraction of hits with a load, and counts unexplained mismatches."""

from harness import LONG_TIMEOUT_OPTIONS, DifferentialClient, wait_until
from sample_schema import rename_product, select_product

VERIFIED = "seawall_verified_total"
MISMATCHES = "seawall_verify_mismatches_total"


def test_nothing_is_verified_by_default(db, sample_node):
    node = sample_node(**LONG_TIMEOUT_OPTIONS)

    node.wire().run(*[select_product()] * 2000)

    assert (db.count_selects("products"), node.get_metric(VERIFIED)) == (1, 0)


def test_about_the_given_fraction_of_hits_is_loaded_again(db, sample_node):
    node = sample_node("verify = 5%", **LONG_TIMEOUT_OPTIONS)
    client = node.wire()
    client.run(*map(select_product, range(1, 101)))

    client.run(*(select_product(n % 100 + 1) for n in range(2000)))

    # Checks of one key that overlap share a load.
    wait_until(lambda: node.get_metric(VERIFIED) >= db.count_selects("products") - 100 >= 20)
    assert node.get_metric(VERIFIED) <= 200
    assert node.get_metric(MISMATCHES) == 0


def test_a_hit_does_not_wait_for_its_verification(db, sample_node):
    client = sample_node("verify = 100%", **LONG_TIMEOUT_OPTIONS).wire()
    expected = client.run(select_product())

    with db.lock_table("products"):
        assert client.run(select_product()) == expected
        wait_until(lambda: db.count_blocked_queries("products"))
        assert client.run(select_product()) == expected


def test_a_change_between_the_hit_and_its_load_is_no_mismatch(db, sample_node):
    node = sample_node("verify = 100%", **LONG_TIMEOUT_OPTIONS)
    client = node.wire()
    client.run(select_product(), select_product(7))

    with db.lock_table("products") as locker:
        client.run(select_product())
        wait_until(lambda: db.count_blocked_queries("products"))
        locker.execute(rename_product())
    node.wait_for_metric(VERIFIED, 1)
    for index in range(100):
        client.run(select_product(), select_product(), select_product(7))
        db.sql(rename_product(42, index))

    wait_until(lambda: node.get_metric(VERIFIED) > 1)
    assert node.get_metric(MISMATCHES) == 0


def test_a_result_that_changes_without_invalidation_is_a_mismatch(db, sample_node):
    node = sample_node("verify = 100%", **LONG_TIMEOUT_OPTIONS)
    diff_client = DifferentialClient(node)
    read = select_product(42, "id # 1")
    diff_client.assert_same_reply(read)

    # Editing a built-in operator changes the result without invalidating the entry.
    db.sql("UPDATE pg_operator SET oprcode = 'int4and' WHERE oprcode = 'int4xor'::regproc")

    wait_until(
        lambda: diff_client.proxied.run(read) and node.get_metric(MISMATCHES, prefix="product")
    )

"""Other tests trust the harness to count reads at the database, so check that it does."""

from harness import wait_until, wire


def test_count_selects_counts_selects_of_one_table_by_one_role(db):
    db.sql("CREATE TABLE products (id int PRIMARY KEY); CREATE TABLE old_products (id int)")
    client = db.wire()

    counted = [
        "SELECT * FROM products WHERE id = 1",
        '/* traced */ SELECT * FROM (SELECT * FROM public."products") AS wrapped',
    ]
    ignored = [
        "SELECT * FROM old_products",
        "COPY (SELECT id FROM products) TO STDOUT",
        "INSERT INTO products SELECT 1",
    ]
    for statement in counted + ignored:
        assert client.query(statement).error is None
    db.sql("SELECT * FROM products")

    assert db.count_selects("products") == len(counted)


def test_lock_table_blocks_a_read_until_the_block_ends(db):
    db.sql("CREATE TABLE products AS SELECT 7 AS id, NULL AS name")
    client = db.wire()

    with db.lock_table("products"):
        read = wire.parse("SELECT * FROM products WHERE id = $1")
        client.send(read, wire.bind([7]), wire.execute(), wire.SYNC)
        wait_until(lambda: db.count_blocked_queries("products") == 1)
        assert db.count_selects("products") == 0

    assert client.read_until().rows == [(b"7", None)]
    assert db.count_selects("products") == 1

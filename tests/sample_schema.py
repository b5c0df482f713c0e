"""The schema and the configuration that most tests start from."""

SCHEMA = """
    CREATE TABLE categories (id int PRIMARY KEY, name text NOT NULL);
    CREATE TABLE products (
        id       int PRIMARY KEY,
        name     text NOT NULL DEFAULT 'new',
        category int NOT NULL DEFAULT 1 REFERENCES categories ON DELETE CASCADE ON UPDATE CASCADE,
        price    numeric(8, 2) NOT NULL DEFAULT 1,
        added    timestamptz NOT NULL DEFAULT '2020-02-03 04:05:06+00'
    );
    INSERT INTO categories SELECT n, 'category ' || n FROM generate_series(1, 5) AS n;
    INSERT INTO products
    SELECT n, 'product ' || n, n % 5 + 1, n + 0.25 FROM generate_series(1, 100) AS n;
"""
ABSENT_KEY = 5000
LOOKUP = "SELECT * FROM products WHERE id = $1"


def build_prefix(*policy):
    return "\n".join(
        ["[prefix product]", "table = products", "key = id", "joins = categories", *policy, ""]
    )


def select_product(key=42, columns="*"):
    return f"SELECT {columns} FROM products WHERE id = {key}"


def rename_product(key=42, name="changed"):
    return f"UPDATE products SET name = '{name}' WHERE id = {key}"

"""`seawall init` prints a configuration that `setup` and `check` accept unchanged."""

from harness import PASSWORDS, allocate_port, run_seawall

SCHEMA = """
    CREATE TABLE products (id int PRIMARY KEY);
    CREATE TABLE stock (sku text, shop int8, note text, PRIMARY KEY (shop, sku) INCLUDE (note))
        PARTITION BY HASH (shop);
    CREATE TABLE stock_0 PARTITION OF stock FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE TABLE "Order: #1 ""é"" ; x" ("Id, really" uuid PRIMARY KEY);
    CREATE SCHEMA archive;
    CREATE TABLE archive.products (id int PRIMARY KEY);
    CREATE TABLE "two\nlines" (id int PRIMARY KEY);
    CREATE TABLE history (id int);
    CREATE TABLE totals (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED);
    ALTER TABLE totals REPLICA IDENTITY FULL;
    CREATE TABLE days (day date PRIMARY KEY);
    CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);
"""


def run_init(db):
    result = run_seawall("init", db.conninfo("postgres"))
    assert result.returncode == 0, result.stderr
    assert PASSWORDS["postgres"] not in result.stdout
    return result.stdout


def test_each_primary_key_becomes_a_prefix(db):
    db.sql(SCHEMA)
    config = run_init(db)
    assert "\nroles = app\n" in config and "None was found" not in config
    assert "[prefix stock]\ntable = stock\nkey = shop, sku\n" in config
    assert "[prefix products_2]\ntable = archive.products\nkey = id\n" in config
    assert "# history is left out: it has no primary key." in config
    assert "# days is left out" in config and "# scratch is left out" in config
    assert config.count("[prefix") == 4


def test_the_configuration_passes_setup_and_check(db, tmp_path):
    db.sql(SCHEMA)
    config = tmp_path / "seawall.conf"
    password = f"password={PASSWORDS['seawall']}"
    config.write_text(run_init(db).replace("passfile=/etc/seawall/pgpass", password))
    assert run_seawall("setup", "--apply", db.conninfo("postgres"), config).returncode == 0
    result = run_seawall("check", config)
    assert result.returncode == 0, result.stdout
    assert 'caches reads of public.Order: #1 "é" ; x' in result.stdout


def test_a_database_with_nothing_to_cache_still_gives_a_configuration(db, tmp_path):
    config = tmp_path / "seawall.conf"
    config.write_text(run_init(db))
    assert "None was found" in config.read_text()
    assert "ok, 0 prefixes" in run_seawall("-t", config).stdout


def test_an_unreachable_database_prints_no_configuration():
    result = run_seawall("init", f"host=127.0.0.1 port={allocate_port()}")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Connection refused" in result.stderr

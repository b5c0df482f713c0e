"""pg_dump and pg_restore of a database that `setup` has prepared."""

import os
import re
import subprocess

import pytest

from harness import Postgres, Seawall, find_pg_program

READ_SECRET = "SELECT seawall.read_cache_secret()"


def run_client(program, database, role, *arguments):
    return subprocess.run(
        [find_pg_program(program), *arguments],
        env={**os.environ, **database.get_environment(role)},
        capture_output=True,
        text=True,
    )


@pytest.fixture
def dump(db, tmp_path):
    """An archive written by the application's unprivileged role."""
    db.connect("app").execute(
        "CREATE TABLE products (id int PRIMARY KEY); INSERT INTO products VALUES (1)"
    )
    node = Seawall(db, "[prefix product]\ntable = products\nkey = id")
    node.setup()
    node.close()
    path = tmp_path / "dump"
    result = run_client("pg_dump", db, "app", "--format=custom", f"--file={path}")
    assert (result.returncode, result.stderr) == (0, "")
    return path


def restore(dump, database, *options):
    return run_client("pg_restore", database, "postgres", "-d", database.dbname, *options, dump)


def assert_migrations_work(database):
    assert database.sql("TABLE products") == [(1,)]
    database.sql("ALTER TABLE products DROP CONSTRAINT products_pkey; UPDATE products SET id = 2")
    database.sql("DROP TABLE products; CREATE TABLE products (id int PRIMARY KEY)")
    assert database.sql("SELECT tablename FROM pg_publication_tables") == [("products",)]


@pytest.mark.parametrize("role", ["app", "postgres"])
def test_a_dump_contains_no_secret(db, dump, role):
    [(secret,)] = db.connect("seawall").execute(READ_SECRET)
    script = run_client("pg_dump", db, role).stdout
    assert "seawall.cache_secret" in script
    assert secret.hex() not in script and "SCRAM-SHA-256" not in script


@pytest.mark.parametrize("options", [[], ["--clean"]], ids=["new database", "same database"])
def test_a_restore_generates_a_new_secret(db, dump, postgres, options):
    [(old_secret,)] = db.connect("seawall").execute(READ_SECRET)
    target = db if options else postgres.create_database()

    result = restore(dump, target, *options)

    assert (result.returncode, result.stderr) == (0, "")
    [(secret,)] = target.connect("seawall").execute(READ_SECRET)
    assert len(secret) == 32 and secret != old_secret
    assert_migrations_work(target)
    if target is not db:
        target.drop()


def test_a_restore_into_a_server_without_seawall(dump, start_server):
    server = start_server(Postgres({"wal_level": "replica"}))
    server.sql("DROP ROLE seawall")
    without_privileges, with_privileges = server.create_database(), server.create_database()

    result = restore(dump, without_privileges, "--no-privileges", "--exit-on-error")
    assert result.returncode == 0, result.stderr
    # As for any missing role, pg_restore reports the grants to it, and continues.
    errors = re.findall("ERROR: +(.*)", restore(dump, with_privileges).stderr)
    assert set(errors) == {'role "seawall" does not exist'}

    for database in without_privileges, with_privileges:
        assert_migrations_work(database)
        database.sql("GRANT USAGE ON SCHEMA seawall TO app")
        client = database.connect("app")
        assert client.execute(READ_SECRET).fetchall() == [(None,)]
        assert client.execute("SELECT * FROM seawall.read_verifiers()").fetchall() == []
        database.close_clients()

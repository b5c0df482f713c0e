"""`seawall check`: each failure is reported with its fix, and a valid installation passes."""

import re
import subprocess

import pytest

from harness import PASSWORDS, PgBouncer, Postgres, Redis, Seawall, allocate_port, run_seawall
from harness.certificates import CertificateAuthority
from harness.seawall import build_resp_section

PRODUCTS = "CREATE TABLE products (id int PRIMARY KEY, name text)"
PREFIX = "[prefix product]\ntable = products\nkey = id\n"


@pytest.fixture
def configure_node(db):
    """Creates a node that is set up for a database and never started."""
    nodes = []
    db.sql(PRODUCTS)

    def create_node(sections=PREFIX, database=db, setup=True, **options):
        nodes.append(Seawall(database, sections, **options))
        if setup:
            nodes[-1].setup()
        return nodes[-1]

    yield create_node
    for node in nodes:
        node.close()


def assert_check_passes(node):
    result = run_seawall("check", node.config_path)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def get_check_failures(node):
    """Returns each FAIL line with its fix, followed by stderr."""
    result = run_seawall("check", node.config_path)
    assert result.returncode == 1, result.stdout + result.stderr
    assert PASSWORDS["seawall"] not in result.stdout + result.stderr
    return "".join(re.findall(r"^FAIL .*\n(?: .*\n)?", result.stdout, re.M)) + result.stderr


def test_a_valid_installation_passes(db, redis, configure_node):
    db.sql(
        """
        CREATE TYPE mood AS ENUM ('glad', 'sad');
        CREATE DOMAIN code AS varchar(9);
        CREATE TABLE stock (shop int8, sku code, mood mood[], PRIMARY KEY (shop, sku))
            PARTITION BY HASH (shop);
        CREATE TABLE stock_0 PARTITION OF stock FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE VIEW totals AS SELECT lower(name), count(*) FROM products GROUP BY 1;
        """
    )
    sections = f"""{PREFIX}warm_query = SELECT id FROM products
        [prefix stock]\ntable = stock\nkey = shop, sku\njoins = products
        [prefix totals]\ntable = totals\nconsistency = until_expiry"""
    output = assert_check_passes(configure_node(sections, redis=redis))
    for table in "products", "stock", "totals":
        assert f"caches reads of public.{table}" in output
    assert "Redis takes reads" in output and "maxmemory-policy" in output
    assert not redis.client.keys() and not db.sql("SELECT FROM pg_replication_slots")


def test_the_printed_fixes_make_the_check_pass(db, configure_node):
    node = configure_node(setup=False)
    fixes = re.findall("as an admin: (.*)", get_check_failures(node))
    assert any("CREATE PUBLICATION" in fix for fix in fixes)
    for fix in fixes:
        db.sql(fix)
    assert ":app:PASSWORD" in get_check_failures(node)
    node.write_passfile(["app"])
    assert_check_passes(node)


@pytest.mark.parametrize(
    "change, cause, fix",
    [
        ("ALTER PUBLICATION seawall DROP TABLE products", "not in the publication", "ADD TABLE"),
        ("ALTER TABLE products DROP CONSTRAINT products_pkey", "would fail", "REPLICA IDENTITY"),
        ("REVOKE ALL ON products FROM app", "none of roles may read", "GRANT SELECT"),
        (
            "ALTER TABLE products ENABLE ROW LEVEL SECURITY",
            "row-level security",
            "out of the configuration",
        ),
        ("REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC", "Bloom filter scans", "GRANT USAGE"),
        ("REVOKE ALL ON FUNCTION pg_terminate_backend FROM PUBLIC", "Bloom", "GRANT EXECUTE"),
        ("ALTER TABLE products ALTER id TYPE numeric", "cannot be a key", "Remove the key line"),
        ("DROP TABLE products", "there is no table products", "Create it"),
    ],
)
def test_a_breaking_change_after_setup_is_reported(db, configure_node, change, cause, fix):
    node = configure_node()
    db.sql(change)
    failures = get_check_failures(node)
    assert cause in failures and fix in failures


@pytest.mark.parametrize(
    "extra_lines, cause",
    [
        ("[prefix again]\ntable = products\nkey = id, name", "[prefix again] is shadowed"),
        ("columns = id, nmae", "nmae, which is no column of products"),
        ("warm_query = SELECT id FROM nowhere", '"nowhere" does not exist'),
        ("warm_query = SELECT * FROM products", "returns 2 columns, and the key has 1"),
        ("[prefix clock]\ntable = clock\nconsistency = until_expiry", "clock cannot be cached"),
    ],
)
def test_a_prefix_that_cannot_work_is_reported(db, configure_node, extra_lines, cause):
    db.sql("CREATE VIEW clock AS SELECT now()")
    assert cause in get_check_failures(configure_node(PREFIX + extra_lines))


def test_a_remaining_membership_is_reported(db, configure_node):
    node = configure_node()
    role = db.create_role("reader")
    assert f"member of {role}" not in assert_check_passes(node)

    db.sql(f"GRANT {role} TO seawall")

    [fix] = re.findall(f"member of {role}.*\n.* run (.*)", assert_check_passes(node))
    db.sql(fix)
    assert f"member of {role}" not in assert_check_passes(node)


def test_a_role_without_credentials_gets_its_passfile_line(db, configure_node):
    db.sql("CREATE ROLE no_login NOLOGIN")
    node = configure_node(roles="app, no_login")
    db.sql("DROP FUNCTION seawall.read_verifiers")
    try:
        failures = get_check_failures(node)
        assert f"{node.passfile_path} (mode 0600): *:*:*:app:PASSWORD\n" in failures
        assert "no_login" not in failures

        node.write_passfile(["app"])
        assert "passfile" not in assert_check_passes(node)
    finally:
        db.sql("DROP ROLE no_login")


def test_resp_needs_a_passfile_entry(configure_node):
    node = configure_node(PREFIX + build_resp_section(allocate_port()), passfile_roles=[])
    assert re.search(r"\[resp\].*\n.*:app:PASSWORD", get_check_failures(node))
    node.write_passfile(["app"])
    assert_check_passes(node)


def test_warm_up_without_a_passfile_entry_is_reported(configure_node, tmp_path):
    node = configure_node(state_file=tmp_path / "state", passfile_roles=[])
    assert re.search(r"warm-up.*\n.*:app:PASSWORD", assert_check_passes(node))


def test_a_missing_schema_is_reported(db, redis, configure_node):
    node = configure_node(redis=redis, passfile_roles=["app"])
    assert "event trigger" not in assert_check_passes(node)
    db.sql("DROP SCHEMA seawall CASCADE")
    assert "no secret" in get_check_failures(node)
    assert "the event trigger is missing" in run_seawall("check", node.config_path).stdout


def test_a_warm_query_may_use_a_schema_that_only_clients_can(db, configure_node):
    db.sql("CREATE SCHEMA reports CREATE TABLE popular (id int)")
    node = configure_node(PREFIX + "warm_query = SELECT id FROM reports.popular")
    assert "warm_query is not checked" in assert_check_passes(node)


def test_a_server_without_logical_replication_is_reported(configure_node, start_server):
    settings = {"wal_level": "replica", "max_replication_slots": 0, "max_wal_senders": 0}
    server = start_server(Postgres({**settings, "synchronous_standby_names": "*"}))
    database = server.create_database()
    database.sql(PRODUCTS)
    failures = get_check_failures(configure_node(database=database))
    for fix in "wal_level = logical", "max_replication_slots", "max_wal_senders", "by name":
        assert fix in failures
    assert_check_passes(configure_node(PREFIX + "consistency = until_expiry", database=database))
    database.close_clients()


def test_a_refused_login_is_reported(db, configure_node):
    failures = get_check_failures(configure_node(postgres=db.conninfo("seawall", password="wrong")))
    assert "password authentication failed" in failures and "passfile" in failures


def test_a_pooler_between_seawall_and_postgres_is_reported(db, configure_node, start_server):
    pooler = start_server(PgBouncer(db))
    assert "in front of Seawall" in get_check_failures(
        configure_node(setup=False, postgres=pooler.conninfo("app"))
    )


def test_a_missing_certificate_is_reported(configure_node, tmp_path):
    failures = get_check_failures(
        configure_node(tls_certificate=tmp_path / "none.pem", tls_key=tmp_path / "none.key")
    )
    assert f"cannot load the certificate {tmp_path}/none.pem" in failures


def test_a_key_passes_only_unencrypted(configure_node, tmp_path):
    certificate, key = CertificateAuthority(tmp_path).issue("seawall")
    assert "its key match" in assert_check_passes(
        configure_node(tls_certificate=certificate, tls_key=key)
    )

    encrypted_key = tmp_path / "locked.key"
    encrypt = [
        "openssl",
        "pkey",
        "-aes128",
        "-passout",
        "pass:secret",
        "-in",
        key,
        "-out",
        encrypted_key,
    ]
    subprocess.run(encrypt, check=True)

    failures = get_check_failures(
        configure_node(tls_certificate=certificate, tls_key=encrypted_key)
    )
    assert "unencrypted key" in failures and "pass phrase" not in failures


def test_a_conninfo_that_only_libpq_accepts_is_reported(db, configure_node):
    node = configure_node()
    node.options["postgres"] = db.conninfo("seawall", requirepeer="no-such-user")
    node.write_config()
    assert "requirepeer: there is no user" in get_check_failures(node)


def test_an_unreachable_redis_is_reported(configure_node):
    assert "refused" in get_check_failures(
        configure_node(redis=f"redis://127.0.0.1:{allocate_port()}")
    )


def test_a_wrong_redis_password_is_reported(configure_node, start_server):
    server = start_server(Redis(password="right"))
    failures = get_check_failures(configure_node(redis=server.url.replace("right", "mistyped")))
    assert "WRONGPASS" in failures and "mistyped" not in failures


def test_a_redis_that_forbids_scripts_is_reported(configure_node, redis):
    redis.client.execute_command("ACL SETUSER default -eval")
    assert "Redis refused EVAL" in get_check_failures(configure_node(redis=redis))

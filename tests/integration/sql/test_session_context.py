"""An entry is keyed by the settings and search path of its session, however they were set."""

import pytest

import sample_schema
from harness import SHORT_LAG_OPTIONS, DifferentialClient, PgBouncer, wait_until, wire
from harness.wire import FLUSH, SYNC, bind, execute, extended, parse
from sample_schema import LOOKUP, select_product

TOKYO = "set_config('TimeZone', 'Asia/Tokyo', false)"
DIGITS = "set_config('extra_float_digits', '-10', false)"
SCHEMA = f"""
    {sample_schema.SCHEMA}
    ALTER TABLE products
        ADD weight float8 DEFAULT 1 / 3.0, ADD warranty interval DEFAULT '1 year 2 hours',
        ADD photo bytea DEFAULT 'abc', ADD origin text DEFAULT 'Malmö', ADD tags text[];
    CREATE SCHEMA tenant;
    CREATE TABLE tenant.products (LIKE products INCLUDING ALL);
    INSERT INTO tenant.products VALUES (42, 'of the tenant'), (5000, 'only here');
    CREATE SCHEMA other;
    CREATE TABLE other.products AS SELECT 42 AS id, 'in no prefix' AS name;
    CREATE SCHEMA shadow;
    CREATE FUNCTION shadow.upper(text) RETURNS text LANGUAGE sql AS $$SELECT 'shadowed'$$;
    CREATE FUNCTION shadow.next(int, int) RETURNS bool LANGUAGE sql
        AS 'SELECT $1 OPERATOR(pg_catalog.=) $2 + 1';
    CREATE OPERATOR shadow.= (LEFTARG = int, RIGHTARG = int, FUNCTION = shadow.next);
    CREATE FUNCTION fewer_digits() RETURNS text LANGUAGE sql AS $$SELECT {DIGITS}$$;
    CREATE VIEW innocent AS SELECT {DIGITS};
    CREATE FUNCTION on_visit() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM fewer_digits(); RETURN NULL; END';
    CREATE TABLE visits (n int);
    CREATE TRIGGER visit BEFORE INSERT ON visits FOR EACH ROW EXECUTE FUNCTION on_visit();
"""
PREFIXES = """
    [prefix product]
    table = public.products
    key = id

    [prefix tenant_product]
    table = tenant.products
    key = id
"""


@pytest.mark.parametrize(
    "setting, columns",
    [
        ("TimeZone = 'Asia/Tokyo'", "added"),
        ("TimeZone = 'Asia/Tokyo'", "added > '2020-02-03 08:00'"),
        ("DateStyle = German", "added"),
        ("DateStyle = ISO, DMY", "added > '01/03/2020'"),
        ("IntervalStyle = iso_8601", "warranty"),
        ("extra_float_digits = -10", "weight"),
        ("bytea_output = escape", "photo"),
        ("client_encoding = LATIN1", "origin"),
        ("standard_conforming_strings = off", r"'a\tb'"),
        ("backslash_quote = off", r"E'it\'s'"),
        ("transform_null_equals = on", "tags = NULL"),
        ("array_nulls = off", "'{NULL}'::text[]"),
        ("timezone_abbreviations = 'India'", "added > '2020-02-03 08:00 IST'"),
        ("quote_all_identifiers = on", "quote_ident('word')"),
        ("default_text_search_config = 'pg_catalog.english'", "to_tsvector('the running shoes')"),
        ("xmlbinary = hex", "xmlelement(NAME photo, photo)"),
        ("search_path = tenant", "name"),
        ("search_path = other, public", "name"),
        ("search_path = nowhere", "name"),
        ("search_path = shadow, pg_catalog, public", "upper(name)"),
        ("search_path = shadow, pg_catalog, public", "id"),
    ],
)
def test_a_setting_that_changes_an_answer_keeps_its_own_entries(shared_node, setting, columns):
    read = select_product(42, columns)
    plain, changed = DifferentialClient(shared_node), DifferentialClient(shared_node)
    default_reply = plain.assert_same_reply(read, read)
    changed.assert_same_reply(read)

    changed.run(f"SET {setting}")

    for _ in range(2):
        assert changed.assert_same_reply(read, read) != default_reply
        plain.assert_same_reply(read)
    changed.run("RESET ALL")
    assert changed.assert_same_reply(read, read) == default_reply


# PostgreSQL reports no change of extra_float_digits to the client.
SETTING_CHANGES = {
    "SET": ["SET extra_float_digits = -10"],
    "extended SET": [*extended("SET SESSION extra_float_digits TO -10"), SYNC],
    "SET among others": ["SELECT 1; SET extra_float_digits = -10; SELECT 1"],
    "committed SET": ["BEGIN", "SET extra_float_digits = -10", "COMMIT"],
    "set_config": [f"SELECT {DIGITS}"],
    "set_config in a read": [select_product(42, DIGITS)],
    "function": ["SELECT fewer_digits()"],
    "view": ["SELECT * FROM innocent"],
    "trigger": ["INSERT INTO visits VALUES (1)"],
    "DO": ["DO 'BEGIN PERFORM fewer_digits(); END'"],
    "failed DO": ["DO 'BEGIN PERFORM fewer_digits(); COMMIT; PERFORM 1 / 0; END'"],
}


@pytest.mark.parametrize("method", SETTING_CHANGES)
def test_a_setting_is_detected_however_it_was_changed(shared_node, method):
    diff_client = DifferentialClient(shared_node)
    default_reply = diff_client.assert_cache_hit(select_product())

    diff_client.assert_same_reply(*SETTING_CHANGES[method], select_product())

    assert diff_client.assert_cache_hit(select_product()) != default_reply


@pytest.mark.parametrize("rule", [f"DEFAULT {DIGITS}", f"CHECK ({DIGITS} > '')"])
def test_a_setting_changed_by_a_column_s_rule_is_detected(db, sample_node, rule):
    db.sql("ALTER TABLE products ADD weight float8 DEFAULT 1 / 3.0")
    diff_client = DifferentialClient(sample_node())
    diff_client.proxied.run(f"CREATE TABLE notes (n int, ruled text {rule})")
    default_reply = diff_client.assert_cache_hit(select_product())

    diff_client.run("INSERT INTO notes VALUES (1)")

    assert diff_client.assert_cache_hit(select_product()) != default_reply


@pytest.mark.parametrize(
    "schema, change",
    [
        ("", "UPDATE pg_settings SET setting = '-10' WHERE name = 'extra_float_digits'"),
        (
            f"CREATE FUNCTION step(text, int) RETURNS text LANGUAGE sql AS $$SELECT {DIGITS}$$;"
            "CREATE AGGREGATE fold(int) (sfunc = step, stype = text)",
            "SELECT fold(id) FROM categories",
        ),
    ],
    ids=["pg_settings", "aggregate"],
)
def test_a_hidden_change_is_detected_in_a_database_without_triggers(
    db, sample_node, schema, change
):
    db.sql(f"ALTER TABLE products ADD weight float8 DEFAULT 1 / 3.0; {schema}")
    diff_client = DifferentialClient(sample_node())
    default_reply = diff_client.assert_cache_hit(select_product())

    diff_client.run(change)

    assert diff_client.assert_cache_hit(select_product()) != default_reply


def test_a_repeated_pool_reset_causes_no_context_query(shared_node):
    diff_client = DifferentialClient(shared_node)
    reset = "SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;"
    diff_client.run(reset)
    default_reply = diff_client.assert_cache_hit(select_product())
    before = shared_node.database.count_selects("current_schemas")

    for _ in range(3):
        diff_client.run(reset, select_product())
    assert shared_node.database.count_selects("current_schemas") == before

    diff_client.run("SET extra_float_digits = -10")
    assert diff_client.assert_cache_hit(select_product()) != default_reply
    diff_client.run(reset)
    assert diff_client.assert_same_reply(select_product()) == default_reply
    assert shared_node.database.count_selects("current_schemas") == before + 2


@pytest.mark.parametrize(
    "first",
    [["BEGIN", "{}", "ROLLBACK"], ["BEGIN", "SELECT 1 / 0", "{}", "ROLLBACK"], ["{}", "RESET ALL"]],
    ids=["rolled back", "failed", "reset"],
)
def test_a_repeated_set_is_detected_if_the_first_did_not_last(shared_node, first):
    diff_client, change = DifferentialClient(shared_node), "SET extra_float_digits = -10"
    diff_client.assert_same_reply(*(sql.format(change) for sql in first))
    default_reply = diff_client.assert_cache_hit(select_product())

    diff_client.run(change)

    assert diff_client.assert_same_reply(select_product()) != default_reply


def test_a_repeated_query_that_stops_halfway_is_detected(db, sample_node):
    db.sql("CREATE TABLE divisors AS SELECT 1 AS n")
    diff_client = DifferentialClient(sample_node())
    script = "BEGIN; SET timezone = 'Asia/Tokyo'; COMMIT; SELECT 1 / n FROM divisors; RESET ALL"
    diff_client.run(script)
    default_reply = diff_client.assert_cache_hit(select_product())
    db.sql("UPDATE divisors SET n = 0")

    assert diff_client.assert_same_reply(script).sqlstate == "22012"

    assert diff_client.assert_same_reply(select_product()) != default_reply


def test_a_setting_changed_by_a_fast_path_call_is_detected(shared_node):
    diff_client = DifferentialClient(shared_node)
    default_reply = diff_client.assert_cache_hit(select_product())

    diff_client.assert_same_reply(
        wire.call(shared_node.database.fetch_value("SELECT 'fewer_digits'::regproc::oid"))
    )

    assert diff_client.assert_cache_hit(select_product()) != default_reply


@pytest.mark.parametrize(
    "undone",
    [
        ["BEGIN", f"SELECT {TOKYO}", select_product(), "ROLLBACK"],
        ["BEGIN", "SET LOCAL timezone = 'Asia/Tokyo'", select_product(), "COMMIT"],
        [f"SELECT {TOKYO}; SELECT 1 / 0"],
        [f"SELECT {TOKYO}", select_product(), "DISCARD ALL"],
    ],
    ids=["rollback", "local", "error", "discard"],
)
def test_a_setting_that_was_undone_is_ignored(shared_node, undone):
    diff_client = DifferentialClient(shared_node)
    default_reply = diff_client.assert_cache_hit(select_product())

    diff_client.assert_same_reply(*undone)

    assert diff_client.assert_same_reply(select_product()) == default_reply
    assert diff_client.is_hit(select_product())


@pytest.mark.parametrize(
    "startup", [{"extra_float_digits": "-9"}, {"options": "-c extra_float_digits=-9"}], ids=str
)
def test_a_setting_from_the_login_is_detected_and_shares_entries_with_set(shared_node, startup):
    default_reply = DifferentialClient(shared_node).assert_cache_hit(select_product())
    by_set = DifferentialClient(shared_node)
    by_set.run("SET extra_float_digits = -9")

    reply = DifferentialClient(shared_node, **startup).assert_cache_hit(select_product())
    assert reply != default_reply
    assert by_set.is_hit(select_product())


@pytest.mark.parametrize("scope", ["ROLE app IN DATABASE", "ROLE seawall IN DATABASE", "DATABASE"])
def test_a_setting_stored_for_a_role_or_a_database_applies_only_to_its_sessions(
    db, sample_node, scope
):
    db.sql(f"ALTER {scope} {db.dbname} SET timezone = 'Asia/Tokyo'")

    reply = DifferentialClient(sample_node()).assert_cache_hit(select_product(42, "added"))

    assert reply.rows[0][0].endswith(b"+00" if "seawall" in scope else b"+09")


def test_a_reload_of_the_server_changes_a_client_that_only_gets_hits(dedicated_database, seawall):
    database = dedicated_database()
    diff_client = DifferentialClient(
        seawall(sample_schema.build_prefix(), database, **SHORT_LAG_OPTIONS)
    )
    read = select_product(42, "price::float8 / 7")
    default_reply = diff_client.assert_cache_hit(read)

    database.server.configure(extra_float_digits="-10")

    wait_until(lambda: diff_client.direct.query(read) != default_reply)
    diff_client.wait_until_same_reply(read)


def test_a_reload_of_the_server_leaves_the_loads_of_a_client_that_set_the_old_default(
    dedicated_database, seawall
):
    database = dedicated_database()
    diff_client = DifferentialClient(
        seawall(sample_schema.build_prefix(), database, **SHORT_LAG_OPTIONS), TimeZone="UTC"
    )
    diff_client.assert_cache_hit(select_product(1, "added"))

    database.server.configure(timezone="Asia/Tokyo")

    assert diff_client.assert_cache_hit(select_product(2, "added")).rows[0][0].endswith(b"+00")


def test_each_search_path_reads_and_caches_its_own_table(shared_node):
    public, tenant = DifferentialClient(shared_node), DifferentialClient(
        shared_node, options="-c search_path=tenant,public"
    )
    reads = select_product(42, "name"), select_product(5001, "name"), select_product(5000, "name")

    assert public.assert_cache_hit(*reads).rows == [(b"product 42",)]
    assert tenant.assert_cache_hit(*reads).rows == [(b"of the tenant",), (b"only here",)]


@pytest.mark.parametrize(
    "creation",
    [
        "CREATE TEMP TABLE products AS SELECT 42 AS id",
        "SELECT 42 AS id INTO TEMP products",
        "DO 'BEGIN CREATE TEMP VIEW products AS SELECT 42 AS id; END'",
    ],
)
def test_a_temporary_table_shadows_the_cached_table_only_for_its_owner(shared_node, creation):
    owner, other = DifferentialClient(shared_node), DifferentialClient(shared_node)
    default_reply = owner.assert_cache_hit(select_product())

    owner.proxied.run(creation)

    assert owner.proxied.run(select_product(), select_product()).rows == [(b"42",)]
    assert other.assert_cache_hit(select_product()) == default_reply
    assert owner.proxied.run("DISCARD TEMP", select_product()) == default_reply


def test_a_cte_with_the_table_s_name_is_not_the_table(shared_node):
    diff_client = DifferentialClient(shared_node)
    diff_client.assert_cache_hit(select_product(5000), select_product(5001))

    for key in (5001, 5000):
        diff_client.assert_same_reply(f"WITH products AS (SELECT 5000 AS id) {select_product(key)}")


@pytest.mark.parametrize(
    "sql, change",
    [
        (select_product("$1", "added > '2020-02-03 08:00'"), "SET timezone = 'Asia/Tokyo'"),
        (select_product("$1", "added > '01/03/2020'"), "SET DateStyle = ISO, DMY"),
        (select_product("$1", r"'a\tb'"), "SET standard_conforming_strings = off"),
        (select_product("$1", "'ö', added"), "SET client_encoding = LATIN1"),
        (select_product("$1", "added"), "SET timezone = 'Asia/Tokyo'"),
        (select_product("$1", "name"), "SET search_path = tenant"),
        (LOOKUP, "SET search_path = other"),
        (LOOKUP, "SET search_path = nowhere"),
    ],
)
def test_a_prepared_statement_keeps_what_its_parse_fixed(shared_node, sql, change):
    run = bind([42], "s"), execute(), SYNC
    early, late = DifferentialClient(shared_node), DifferentialClient(shared_node)
    early.assert_same_reply(parse(sql, "s"), SYNC)
    early.assert_same_reply(*run, *run)

    early.run(change)
    late.run(change)

    for diff_client, requests in [(late, [parse(sql, "s"), *run]), (early, run), (late, run)]:
        diff_client.assert_same_reply(*requests)


def test_a_read_does_not_queue_behind_ddl_that_waits_for_its_own_client(db, sample_node):
    diff_client = DifferentialClient(sample_node())
    diff_client.assert_cache_hit(select_product())
    client, migration = diff_client.proxied, db.wire("postgres")
    client.exchange(parse("SELECT random() FROM products"), wire.describe_statement(), FLUSH)
    migration.send(wire.query("ALTER TABLE products ADD colour text"))
    wait_until(lambda: db.count_blocked_queries("products"))

    reply = client.exchange(*extended(select_product("$1", "id"), 7), SYNC)

    assert reply.rows == [(b"7",)]
    assert migration.read_until().tags == ["ALTER TABLE"]


def test_nothing_is_cached_through_a_pooler_behind_the_node(db, start_server, seawall):
    db.sql(sample_schema.SCHEMA)
    pooler = start_server(PgBouncer(db, ignore_startup_parameters="options,extra_float_digits"))
    sections = sample_schema.build_prefix("consistency = until_expiry")
    node = seawall(
        sections, postgres=pooler.conninfo("seawall"), startup_timeout="1s", **SHORT_LAG_OPTIONS
    )
    client = node.wire()

    for _ in range(5):
        assert client.run(select_product(42, "name")).rows == [(b"product 42",)]

    assert db.count_selects("products") == 5

"""The console on the virtual database `seawall`."""

import asyncio
import re
import subprocess

import asyncpg
import psycopg
import pytest
from psycopg.rows import dict_row

import sample_schema
from harness import (
    LONG_TIMEOUT_OPTIONS,
    PASSWORDS,
    Redis,
    Seawall,
    allocate_port,
    find_pg_program,
    wait_until,
    wire,
)
from harness.seawall import ROOT
from sample_schema import ABSENT_KEY, select_product

DOCS = ROOT / "docs"
SCHEMA = """
    CREATE TABLE tags (name text PRIMARY KEY);
    CREATE TABLE orders (id int PRIMARY KEY, product int, paid boolean);
    CREATE TABLE "Odd Name" ("Code" text PRIMARY KEY);
    CREATE TABLE nowhere (id int PRIMARY KEY);
    INSERT INTO tags VALUES ('two words');
"""
PREFIXES = sample_schema.build_prefix("key_range = 1..9999", "hot = 5/1m") + (
    "[prefix tag]\ntable = tags\nkey = name\n[prefix lost]\ntable = nowhere\n"
)


def create_node(database, redis_server=None, **options):
    database.sql(sample_schema.SCHEMA + SCHEMA)
    users = {"admin_users": "app", "stats_users": database.create_role("watcher")}
    node = Seawall(
        database,
        PREFIXES,
        redis_server,
        setup=False,
        workers=2,
        **users,
        **LONG_TIMEOUT_OPTIONS,
        **options,
    )
    node.setup()
    database.sql("DROP TABLE nowhere")
    return node


@pytest.fixture
def node(db, redis, start_server):
    return start_server(create_node(db, redis))


@pytest.fixture(scope="module")
def module_node(postgres):
    """For tests that change nothing."""
    database = postgres.create_database()
    with Redis(password="redis-secret") as redis_server:
        with create_node(database, redis_server, http_password="page-secret") as node:
            yield node
    database.drop()


def connect_console(node, user="app", **options):
    """Returns a function that runs a command and returns its rows."""
    connection = node.connect(user, dbname="seawall", row_factory=dict_row, **options)

    def run(command):
        cursor = connection.execute(command)
        return cursor.fetchall() if cursor.description else cursor.statusmessage

    return run


def index_by(column, rows):
    return {row[column]: row for row in rows}


def count_loads(node, *statements, table="products"):
    return node.database.count_selects_during(table, lambda: node.wire().run(*statements))


def test_psql_runs_commands(shared_node):
    command = [find_pg_program("psql"), "-XAt", shared_node.conninfo(dbname="seawall")]
    script = "show  prefixes;\nSHOW STAST;\nEXPLAIN SELECT *\n FROM products WHERE id = 42;\n"
    result = subprocess.run(command, input=script, capture_output=True, text=True)
    assert "product|cached|" in result.stdout and "cached|product|product:42|" in result.stdout
    assert result.stderr == "ERROR:  no such console command; did you mean SHOW STATS?\n"


def test_the_manual_has_every_command_and_its_columns(shared_node):
    client = shared_node.connect(dbname="seawall")
    page = (DOCS / "console.md").read_text()
    rows = re.findall(r"^\| `([A-Z].*?)` \| (all|admin) \| (.*?) \|(.*)\|$", page, re.MULTILINE)
    documented = [(usage.replace("\\|", "|"), users, text) for usage, users, text, _ in rows]
    assert documented == client.execute("SHOW HELP").fetchall()
    for usage, _, _, columns in rows:
        if usage.startswith(("SHOW", "EXPLAIN")):
            description = client.execute(usage.replace("[AS role]", "")).description
            assert re.findall(r"\w+", columns) == [column.name for column in description]


def test_config_shows_options_and_no_secret(shared_node):
    rows = connect_console(shared_node)("SHOW CONFIG")
    assert {"section": "prefix product", "option": "key", "value": "id"} in rows
    secrets = [PASSWORDS["seawall"], "redis-secret", "page-secret"]
    assert all(secret in shared_node.config_path.read_text() for secret in secrets)
    assert not any(secret in str(rows) for secret in secrets)


def test_stats_users_may_only_read(shared_node):
    run = connect_console(shared_node, shared_node.options["stats_users"])
    for row in run("SHOW HELP"):
        if row["command"].startswith("SHOW"):
            run(row["command"])
    for command in ["PURGE", "WARM", "BYPASS", "FALLBACK", "BAN", "UNBAN", "RELOAD"]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            run(f"{command} ALL")


@pytest.mark.parametrize(
    "command, cause",
    [
        ("SELECT 1", "SHOW HELP lists them"),
        ("SHOW", "no such console command"),
        ("BEGIN", "turn on autocommit"),
        ("SHOW STATS now", "usage: SHOW STATS"),
        ("SHOW STATS; PURGE ALL", "one command at a time"),
        ("SET a = 1; PURGE ALL", "one command at a time"),
        ("PURGE", "usage: PURGE ALL"),
        ("PURGE ALL product", "usage: PURGE ALL"),
        ("PURGE prodcut", "did you mean product?"),
        ("PURGE product:x", "does not fit the key columns"),
        ("PURGE product:1 tag:a", "keys of one prefix"),
        ("PURGE lost:1", "has no key"),
        ("PURGE tag:'open", "not closed"),
        ("WARM tag", "no warm_query or warm_keys"),
        ("BYPASS product", "usage: BYPASS"),
        ("BYPASS product:1 ON", "usage: BYPASS"),
        ("BAN nobody", "expected an IP address"),
        ("BAN 192.0.2.1 soon", "a duration"),
        ("UNBAN 192.0.2.1", "is not banned"),
        ("EXPLAIN AS app", "usage: EXPLAIN"),
    ],
)
def test_an_invalid_command_gets_an_error_and_the_session_continues(shared_node, command, cause):
    client = shared_node.wire(database="seawall")
    assert cause in client.query(command).error["M"]
    assert cause in client.exchange(*wire.extended(command), wire.SYNC).error["M"]
    assert client.run("SHOW BANS").kinds == "TCZ"


def test_the_extended_protocol_returns_the_same_rows_as_the_simple_protocol(shared_node):
    client = shared_node.wire(database="seawall")
    rows = client.run("SHOW HELP").rows
    messages = [wire.parse("SHOW HELP", "s"), wire.describe_statement("s"), wire.bind([], "s")]
    reply = client.exchange(*messages, wire.execute(limit=2), wire.execute(), wire.SYNC)
    assert reply.kinds == "1tT2DDs" + "D" * (len(rows) - 2) + "CZ" and reply.rows == rows
    assert client.exchange(*wire.extended(" ; "), wire.SYNC).kinds == "12nIZ"
    assert client.exchange(wire.bind([1], "s"), wire.execute(), wire.SYNC).sqlstate == "0A000"
    assert client.exchange(wire.bind([], "s", results=[1, 1]), wire.SYNC).sqlstate == "08P01"
    assert client.exchange(wire.execute(), wire.SYNC).sqlstate == "34000"
    assert client.exchange(wire.close_statement("s"), wire.bind([], "s"), wire.SYNC).kinds == "3EZ"


def test_a_driver_reads_binary_results(shared_node):
    async def fetch():
        login = shared_node.get_login_options()
        del login["dbname"]
        connection = await asyncpg.connect(**login, database="seawall")
        rows = await connection.fetch("SHOW STATS"), await connection.fetch("SHOW PREFIXES")
        await connection.close()
        return rows

    stats, prefixes = asyncio.run(fetch())
    assert index_by("metric", stats)["max_lag_seconds"]["value"] == 5.0
    assert index_by("prefix", prefixes)["product"]["filter_keys"] == 100


def test_a_console_survives_pipelines_disconnects_and_oversized_messages(shared_node):
    for _ in range(10):
        with shared_node.wire(database="seawall") as disconnecting_client:
            disconnecting_client.send(wire.query("SHOW CLIENTS") * 5)
    client = shared_node.wire(database="seawall")
    client.send(wire.query("SHOW CONFIG") * 200)
    assert client.read_until("Z", 200).tags == ["SHOW"] * 200
    client.send(b"Q\x01\0\0\0")
    assert "at most 128 kB" in client.read_until("E").error["M"]


@pytest.mark.parametrize(
    "statement, verdict, keys, reason",
    [
        (select_product("'042'"), "cached", "product:42", None),
        ("SELECT name FROM products WHERE id IN (1, 2)", "cached", "product:1 product:2", None),
        (sample_schema.LOOKUP, "cached", None, None),
        (select_product(10000), "refused", "product:10000", "key_range"),
        (select_product(42) + " AND added < 'now'", "relayed", "product:42", "clock"),
        (select_product(42, "random()"), "relayed", None, "function"),
        (select_product(42) + " FOR UPDATE", "relayed", None, "locks rows"),
        ("SELECT random() FROM orders", "relayed", None, "function"),
        ("SELECT * FROM pg_class", "relayed", None, "system catalog"),
        ("SELECT 1", "relayed", None, "reads no table"),
        (sample_schema.rename_product(), "relayed", None, "not a single SELECT"),
        ("SELEC", "relayed", None, "does not parse"),
        pytest.param("SELECT 1" + "+1" * 30000, "relayed", None, "not parse", id="deep"),
    ],
)
def test_explain_gives_the_prefix_and_keys_or_the_reason(
    shared_node, statement, verdict, keys, reason
):
    (row,) = connect_console(shared_node)(f"EXPLAIN {statement}")
    assert (row["verdict"], row["keys"], row["conf"]) == (verdict, keys, None)
    assert reason in row["reason"] if reason else row["reason"] is None


def test_explain_uses_the_role_and_the_settings_of_its_newest_client(shared_node):
    run = connect_console(shared_node)
    (row,) = run(f"EXPLAIN AS other {select_product()}")
    assert (row["verdict"], row["conf"]) == ("relayed", "[seawall]\nroles = app, other")
    shared_node.wire(options="-c search_path=information_schema").query(select_product())
    (row,) = run(f"EXPLAIN {select_product()}")
    assert (row["verdict"], row["search_path"]) == ("relayed", "pg_catalog, information_schema")


def test_statements_are_merged_and_their_suggested_configuration_caches_them(node):
    uncached = {
        "SELECT * FROM orders o JOIN products p ON p.id = product WHERE o.id = 1": "orders",
        "SELECT count(*) FROM products WHERE category = 1 AND price = 1": "products",
        'SELECT * FROM "Odd Name" WHERE "Code" = \'\'': "Odd Name",
    }
    for client in [node.wire() for _ in range(4)]:
        client.run(
            *map(select_product, range(1, 6)),
            *uncached,
            sample_schema.rename_product(99, "private"),
        )
    run = connect_console(node)

    rows = run("SHOW STATEMENTS")

    assert list(rows[0].values()) == [select_product(1), 20, 0, "product", None, None]
    assert "private" not in str(rows)
    rows = index_by("statement", rows)
    assert rows[sample_schema.rename_product(1, "")]["reason"] == "it is not a single SELECT"
    assert [rows[statement]["relayed"] for statement in uncached] == [4, 4, 4]
    node.sections = sample_schema.build_prefix() + "\n".join(
        rows[statement]["conf"] for statement in uncached
    )
    node.write_config()
    node.setup()
    assert run("RELOAD") == "RELOAD"
    for statement, table in uncached.items():
        wait_until(lambda: count_loads(node, statement, table=table) == 0)
    assert index_by("statement", run("SHOW STATEMENTS"))[next(iter(uncached))]["prefix"] == "orders"


def test_show_lists_prefixes_clients_and_keys(node):
    client = node.wire()
    client.run(
        *[select_product(42)] * 20,
        *[select_product(ABSENT_KEY)] * 3,
        select_product(ABSENT_KEY + 1),
    )
    client.run(*["SELECT * FROM tags WHERE name = '\x1b[2J" + "é" * 40 + "x'"] * 2)
    assert client.query(select_product(10000)).error
    node.wire().run("BEGIN", sample_schema.rename_product())
    run = connect_console(node)

    prefixes = index_by("prefix", run("SHOW PREFIXES"))
    assert prefixes["product"]["loads"] == node.database.count_selects("products")
    assert prefixes["product"]["hits"] >= 21 and prefixes["product"]["refused"] == 1
    assert prefixes["lost"]["state"] == "not cached" and "nowhere" in prefixes["lost"]["problem"]
    clients = index_by("state", run("SHOW CLIENTS"))
    assert clients.keys() == {"idle", "in a transaction"} and clients["idle"]["answered"] == 26
    assert clients["idle"]["client"] == f"{node.dbname}/app@127.0.0.1"
    assert [(row["key"], row["statement"]) for row in run("SHOW HOTKEYS")] == [
        ("42", select_product(1))
    ]
    absent = [(row["key"], row["reads"]) for row in run("SHOW ABSENT")]
    assert absent == [(str(ABSENT_KEY), 3), ("\\x1b[2J" + "é" * 30, 2), (str(ABSENT_KEY + 1), 1)]
    assert run("SHOW REFUSED") == [{"prefix": "product", "key": "10000", "reads": 1}]
    refused = {"prefix": "product", "metric": "refused_total", "label": "key", "value": 1}
    assert refused in run("SHOW STATS")


def test_purge_invalidates_a_key_a_prefix_or_everything(db, redis, start_server):
    node = create_node(db, redis)
    node.sections = PREFIXES.replace("hot = 5/1m", "")
    run = connect_console(start_server(node))
    tag = "SELECT * FROM tags WHERE name = 'two words'"
    keys = iter(range(10, 100))

    def count_reloads(command):
        first, second = next(keys), next(keys)
        reads = [
            (select_product(first), "products"),
            (select_product(second), "products"),
            (tag, "tags"),
        ]
        for sql, table in reads:
            wait_until(lambda: count_loads(node, sql, table=table) == 0)
        assert run(command.format(first)) == "PURGE"
        return [count_loads(node, sql, table=table) for sql, table in reads]

    assert count_reloads("PURGE product:0{}") == [1, 0, 0]
    assert count_reloads("PURGE tag:'two words'") == [0, 0, 1]
    assert count_reloads("PURGE product") == [1, 1, 0]
    assert count_reloads("purge all;") == [1, 1, 1]
    assert "two words" not in node.read_log()


def test_warm_loads_keys_before_they_are_read(sample_node):
    node = sample_node("warm_keys = 7, 8", admin_users="app", redis=None, **LONG_TIMEOUT_OPTIONS)
    run = connect_console(node)

    def is_warmed_by(command, count, *keys):
        expected = node.database.count_selects("products") + count
        assert run(command) == "WARM"
        wait_until(lambda: node.database.count_selects("products") == expected)
        return count_loads(node, *map(select_product, keys)) == 0

    node.wire().run(select_product(1))
    wait_until(lambda: node.get_metric("seawall_load_duration_seconds_count") == 3)
    assert is_warmed_by("WARM product:020 product:21", 2, 20, 21)
    run("PURGE product")
    assert is_warmed_by("WARM product", 2, 7, 8)


def test_bypass_fallback_and_bans_can_be_enabled_and_disabled(node):
    run = connect_console(node)
    client = node.wire()
    client.run(select_product(1))

    run("BYPASS product ON")
    assert count_loads(node, select_product(1), select_product(1)) == 2
    assert [row["state"] for row in run("SHOW PREFIXES")][:2] == ["bypass", "cached"]
    assert "BYPASS" in run(f"EXPLAIN {select_product(1)}")[0]["reason"]
    run("BYPASS ALL ON")
    with pytest.raises(psycopg.Error, match="use BYPASS ALL OFF"):
        run("BYPASS product OFF")
    run("BYPASS ALL OFF")
    assert count_loads(node, select_product(1)) == 0

    for target, key in [("product", 2), ("ALL", 3)]:
        run(f"FALLBACK {target} ON")
        assert client.query(select_product(1)).error is None
        assert client.query(select_product(key)).sqlstate == "53000"
        run(f"FALLBACK {target} OFF")
        assert count_loads(node, select_product(key)) == 1

    run("BAN 127.0.0.1 1 h")
    run("BAN 2001:DB8:0::1")
    assert client.query(select_product(1)).sqlstate == "53400"
    assert [row["address"] for row in run("SHOW BANS")] == ["127.0.0.1", "2001:db8::1"]
    run("UNBAN 127.0.0.1")
    client.run(select_product(1))


def test_control_commands_work_while_postgres_is_down(db, start_server, tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("s"), allocate_port()
    conninfo = db.conninfo("seawall", port=allocate_port())
    options = {
        "listen": f"{directory}:{port}",
        "postgres": conninfo,
        "setup": False,
        "ready": False,
    }
    node = start_server(Seawall(db, PREFIXES, **options))
    run = connect_console(node, "anyone", host=directory, port=port)

    for row in run("SHOW HELP"):
        if row["command"].startswith("SHOW"):
            run(row["command"])
    assert [run(command) for command in ("PURGE product", "RELOAD")] == ["PURGE", "RELOAD"]
    run("FALLBACK product ON")
    assert [row["state"] for row in run("SHOW PREFIXES")][:2] == ["fallback", "not cached"]
    assert "catalog" in run(f"EXPLAIN {select_product()}")[0]["reason"]
    node.config_path.write_text(node.config_path.read_text() + "tll = 5s\n")
    with pytest.raises(psycopg.errors.ConfigFileError, match=r"seawall.conf:\d+: .*ttl"):
        run("RELOAD")

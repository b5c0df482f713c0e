"""The password of Seawall's own login can change without a restart."""

import pytest

import sample_schema
from harness import PASSWORDS, SHORT_LAG_OPTIONS, DifferentialClient, wait_until
from sample_schema import rename_product, select_product

NEW_PASSWORD = "rotated-secret"


def format_conninfo(database, tmp_path, source, password):
    """Returns the value of `postgres`, after writing any file that it refers to."""
    if source == "config":
        return database.conninfo("seawall", password=password)
    path = tmp_path / "secret"
    path.touch(0o600)
    if source == "passfile":
        path.write_text(f"*:*:*:seawall:{password}\n")
        return database.conninfo("seawall", password=None, passfile=str(path))
    path.write_text(database.conninfo("seawall", password=password))
    return f"file:{path}"


@pytest.mark.parametrize(
    "source, is_disconnected_first",
    [("config", False), ("config", True), ("file", True), ("passfile", True)],
)
def test_new_connections_use_the_reloaded_password(
    dedicated_database, seawall, tmp_path, source, is_disconnected_first
):
    database = dedicated_database()
    conninfo = format_conninfo(database, tmp_path, source, PASSWORDS["seawall"])
    node = seawall(sample_schema.build_prefix(), database, postgres=conninfo, **SHORT_LAG_OPTIONS)
    diff_client = DifferentialClient(node)
    diff_client.assert_cache_hit(select_product(1))

    database.sql(f"ALTER ROLE seawall PASSWORD '{NEW_PASSWORD}'")
    if is_disconnected_first:
        database.terminate_internal_backends()
        wait_until(lambda: "password authentication failed" in node.read_log())
    node.options["postgres"] = format_conninfo(database, tmp_path, source, NEW_PASSWORD)
    assert "reloaded" in node.reload()
    if not is_disconnected_first:
        database.terminate_internal_backends()

    wait_until(lambda: node.read_log().count("built a Bloom filter") >= 2)
    diff_client.assert_write_visible(rename_product(2), select_product(2))
    assert NEW_PASSWORD not in node.read_log()


def test_any_other_change_to_postgres_needs_a_restart(db, sample_node):
    node = sample_node()
    node.options["postgres"] = db.conninfo("seawall", password=NEW_PASSWORD, connect_timeout=9)

    assert "postgres (other than its password) needs a restart" in node.reload()
    assert NEW_PASSWORD not in node.read_log()

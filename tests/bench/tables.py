"""The benchmark's tables, each created when a workload first needs it. Keys start at 0."""

from harness import Database

KEY_COUNT = 10_000
LARGE_KEY_COUNT = 1_000_000
SMALL_TABLE_COUNT = 100
WIDE_COLUMNS = [f"attribute_{number:02}" for number in range(36)]


def _build_table_sql(
    name: str, row_count: int, key: str = "n", payload: str = "repeat('x', 200)"
) -> str:
    return f"""
        CREATE TABLE {name} AS
        SELECT {key} AS id, {payload} AS payload FROM generate_series(0, {row_count - 1}) AS n;
        ALTER TABLE {name} ADD PRIMARY KEY (id);
    """


DEFINITIONS = {
    "items": _build_table_sql("items", KEY_COUNT),
    "changing": _build_table_sql("changing", KEY_COUNT),
    "uncached": _build_table_sql("uncached", KEY_COUNT),
    "many": _build_table_sql("many", LARGE_KEY_COUNT),
    "texts": _build_table_sql("texts", KEY_COUNT, "'product-code-' || n"),
    "uuids": _build_table_sql(
        "uuids", KEY_COUNT, "('00000000-0000-4000-8000-' || n + 100000000000)::uuid"
    ),
    "wide": _build_table_sql("wide", KEY_COUNT)
    + "".join(f"ALTER TABLE wide ADD {name} int DEFAULT 12345;" for name in WIDE_COLUMNS),
    "documents": _build_table_sql(
        "documents",
        200,
        payload="(SELECT string_agg(md5(i::text), '') FROM generate_series(n, n + 3124) i)",
    ),
    "small_tables": "".join(
        _build_table_sql(f"small_{number}", KEY_COUNT // SMALL_TABLE_COUNT)
        for number in range(SMALL_TABLE_COUNT)
    ),
    "sink": "CREATE UNLOGGED TABLE sink (payload text)",
}


class Tables:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._created: set[str] = set()

    def ensure_created(self, *names: str) -> None:
        for name in set(names) - self._created:
            self.database.sql(DEFINITIONS[name])
            self.database.sql("VACUUM (FREEZE, ANALYZE)")
            self.database.sql("CHECKPOINT")
            self._created.add(name)


def build_prefix(table: str, *options: str) -> str:
    return "\n".join([f"[prefix {table}]", f"table = {table}", "key = id", *options, ""])

"""The workloads, the targets that each runs against, and Seawall's goals."""

import dataclasses
from collections.abc import Mapping

from .tables import KEY_COUNT, LARGE_KEY_COUNT, SMALL_TABLE_COUNT, WIDE_COLUMNS, build_prefix

SQL_TARGETS = ("seawall", "direct", "pgbouncer", "pgpool", "floor")
DATABASE_TARGETS = ("seawall", "direct", "pgbouncer", "pgpool")
RELAY_TARGETS = ("seawall", "direct", "pgbouncer")

# Minimum ratios of Seawall's rate to a baseline's. "best" is the faster of direct and pgpool.
HIT_GOALS = {"floor": 0.85, "best": 3.0}


def build_select(table: str, key: str = ":key") -> str:
    return f"SELECT id, payload FROM {table} WHERE id = {key};\n"


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    title: str
    script: str = build_select("items")
    tool: str = "pgbench"
    protocol: str = "prepared"
    client_count: int = 32
    # pgbench sets :key to `key_expression`, in which :keys is `key_count`. If `warm` is set, every
    # key is read once before the measurement.
    key_count: int = KEY_COUNT
    key_expression: str = "random(0, :keys - 1)"
    warm: bool = True
    reconnects: bool = False
    tls: bool = False
    pipeline_depth: int = 1
    tables: tuple[str, ...] = ("items",)
    sections: str = build_prefix("items")
    options: Mapping[str, object] = dataclasses.field(default_factory=dict)
    targets: tuple[str, ...] = SQL_TARGETS
    goals: Mapping[str, float] = dataclasses.field(default_factory=dict)


SEQUENTIAL_KEY = "(:iteration * :clients + :client_id) % :keys"


def configure_table(table: str, *options: str) -> dict[str, object]:
    return {"tables": (table,), "sections": build_prefix(table, *options)}


def build_update(table: str) -> str:
    return f"UPDATE {table} SET payload = reverse(payload) WHERE id = :key;\n"


def build_stream_workload(name: str, title: str) -> Workload:
    return Workload(
        name,
        title,
        tool=name,
        tables=("items", "sink"),
        targets=RELAY_TARGETS,
        goals={"direct": 0.8},
    )


def build_pipeline_script(table: str, stride: int) -> str:
    assignments = "".join(f"\\set key{n} (:key + {n * stride}) % :keys\n" for n in range(16))
    reads = "".join(build_select(table, f":key{n}") for n in range(16))
    return f"{assignments}\\startpipeline\n{reads}\\endpipeline\n"


MIXED_SCRIPT = (
    f"\\if random(1, 100) <= 5\n{build_update('changing')}"
    f"\\else\n{build_select('changing')}\\endif\n"
)
ORM_SCRIPT = (
    "SELECT "
    + ", ".join(f'"public"."wide"."{name}" AS "wide_{name}"' for name in WIDE_COLUMNS)
    + ' FROM "public"."wide" WHERE ("public"."wide"."id" = :key AND 1=1) LIMIT 1 OFFSET 0;\n'
)
# The simple protocol substitutes variables as text, so 7:tail is the key 7 * 100 + tail.
IN_LIST_SCRIPT = "\\set tail :key + 10\nSELECT id, payload FROM items WHERE id IN ({});\n".format(
    ", ".join(f"{hundreds}:tail" for hundreds in range(100))
)

MAIN_WORKLOADS = [
    Workload("prepared", "local hits, prepared", targets=(*SQL_TARGETS, "redis"), goals=HIT_GOALS),
    Workload("extended", "local hits, extended", protocol="extended", goals=HIT_GOALS),
    Workload(
        "simple",
        "local hits, simple protocol with changing literals",
        protocol="simple",
        goals={"floor": 0.8, "best": 3.0},
    ),
    Workload(
        "one-client",
        "local hits, one client",
        client_count=1,
        targets=(*SQL_TARGETS, "redis"),
        goals={"floor": 0.85},
    ),
    Workload(
        "pipeline",
        "pipelines of 16 reads, each pipeline one request",
        build_pipeline_script("items", 613),
        pipeline_depth=16,
        targets=(*SQL_TARGETS, "redis"),
        goals={"floor": 0.6},
    ),
    Workload(
        "transaction",
        "BEGIN, read, ROLLBACK",
        f"BEGIN;\n{build_select('items')}ROLLBACK;\n",
        goals={"direct": 3.0},
    ),
    Workload(
        "absent", "absent keys", key_expression="random(:keys, 1000000000)", goals={"direct": 3.0}
    ),
    Workload(
        "redis-hits",
        "Redis hits (local = off)",
        **configure_table("items", "local = off"),
        targets=("seawall", "direct", "redis"),
        goals={"direct": 2.0},
    ),
    Workload(
        "updates",
        "5% updates to the cached keys",
        MIXED_SCRIPT,
        **configure_table("changing"),
        targets=DATABASE_TARGETS,
        goals={"direct": 2.0},
    ),
    Workload(
        "strict",
        "strict reads",
        **configure_table("items", "consistency = strict"),
        targets=RELAY_TARGETS,
        goals={"direct": 1.5},
    ),
    Workload(
        "misses",
        "every read a miss",
        build_select("many"),
        **configure_table("many"),
        key_count=LARGE_KEY_COUNT,
        key_expression=SEQUENTIAL_KEY,
        warm=False,
        targets=DATABASE_TARGETS,
        goals={"direct": 0.6},
    ),
    Workload(
        "relayed-reads",
        "relayed reads",
        build_select("uncached"),
        tables=("items", "uncached"),
        targets=RELAY_TARGETS,
        goals={"pgbouncer": 1.0},
    ),
    Workload(
        "relayed-writes",
        "relayed writes",
        build_update("uncached"),
        tables=("items", "uncached"),
        targets=RELAY_TARGETS,
        goals={"pgbouncer": 0.9},
    ),
    Workload(
        "connect",
        "a new connection for each read",
        protocol="simple",
        key_count=32,
        reconnects=True,
        targets=RELAY_TARGETS,
        goals={"direct": 0.8},
    ),
    build_stream_workload("copy-in", "COPY FROM STDIN, each megabyte one request"),
    build_stream_workload("copy-out", "COPY TO STDOUT, each megabyte one request"),
    build_stream_workload("big-result", "one huge result, each megabyte one request"),
]

RESP_WORKLOADS = [
    Workload(
        name,
        title,
        tool="redis-benchmark",
        pipeline_depth=pipeline_depth,
        targets=("seawall", "redis"),
        goals={"redis": 1.0},
    )
    for name, title, pipeline_depth in [
        ("get", "GET from a Redis client", 1),
        ("get-pipeline", "pipelines of 16 GETs, each pipeline one request", 16),
    ]
]

WIDE_WORKLOADS = [
    *(
        Workload(
            f"orm-{protocol}",
            f"2 kB ORM statements, {protocol}",
            ORM_SCRIPT,
            **configure_table("wide"),
            protocol=protocol,
            targets=DATABASE_TARGETS,
        )
        for protocol in ("simple", "extended")
    ),
    Workload(
        "large-results",
        "results of 100 kB",
        build_select("documents"),
        **configure_table("documents"),
        key_count=200,
        targets=DATABASE_TARGETS,
    ),
    Workload(
        "in-list",
        "IN lists of 100",
        IN_LIST_SCRIPT,
        protocol="simple",
        key_count=90,
        targets=DATABASE_TARGETS,
    ),
    Workload(
        "text-keys",
        "text keys, simple",
        build_select("texts", "'product-code-:key'"),
        **configure_table("texts"),
        protocol="simple",
    ),
    Workload(
        "uuid-keys",
        "uuid keys, simple",
        "\\set tail :key + 100000000000\n"
        + build_select("uuids", "'00000000-0000-4000-8000-:tail'"),
        **configure_table("uuids"),
        protocol="simple",
    ),
    Workload(
        "zipf",
        "Zipf reads over ten times the local tier",
        build_select("many"),
        **configure_table("many"),
        # Assumes about 400 bytes per entry.
        key_count=100_000,
        options={"local_memory": "4MB"},
        key_expression="permute(random_zipfian(0, :keys - 1, 1.01), :keys, 1)",
        targets=RELAY_TARGETS,
    ),
    Workload(
        "prefixes",
        f"{SMALL_TABLE_COUNT} prefixes, simple",
        f"\\set table :key % {SMALL_TABLE_COUNT}\n\\set row :key / {SMALL_TABLE_COUNT}\n"
        + build_select("small_:table", ":row"),
        tables=("small_tables",),
        sections="".join(build_prefix(f"small_{number}") for number in range(SMALL_TABLE_COUNT)),
        protocol="simple",
    ),
    Workload(
        "pipeline-misses",
        "one client's pipelines of 16 misses, each pipeline one request",
        build_pipeline_script("many", LARGE_KEY_COUNT // 16),
        **configure_table("many"),
        client_count=1,
        key_count=LARGE_KEY_COUNT,
        key_expression=SEQUENTIAL_KEY,
        warm=False,
        targets=RELAY_TARGETS,
    ),
    Workload("crowd", "2,000 clients", client_count=2000, targets=(*RELAY_TARGETS, "floor")),
    Workload("tls", "TLS towards the client", tls=True, targets=RELAY_TARGETS),
    Workload("one-worker", "one worker", options={"workers": 1}, targets=("seawall", "floor")),
    Workload("two-workers", "two workers", options={"workers": 2}, targets=("seawall", "floor")),
]

WORKLOAD_GROUPS = {"main": MAIN_WORKLOADS, "resp": RESP_WORKLOADS, "wide": WIDE_WORKLOADS}

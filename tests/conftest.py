"""Fixtures. Each pytest worker has one PostgreSQL; each test has its own database and Redis."""

import contextlib

import pytest
import redis as redis_py

import sample_schema
from harness import (
    LONG_TIMEOUT_OPTIONS,
    RESP_PASSWORD,
    SHORT_LAG_OPTIONS,
    Postgres,
    Redis,
    Seawall,
    allocate_port,
    build_resp_section,
    raise_file_limit,
)
from harness.postgres import get_pg_major_version
from harness.process import DEFAULT_TIMEOUT


def pytest_configure():
    raise_file_limit()


def pytest_collection_modifyitems(items):
    """Removes the tests of features that this PostgreSQL version does not have."""
    version = get_pg_major_version()
    items[:] = [
        item
        for item in items
        if all(version >= mark.args[0] for mark in item.iter_markers("min_server_version"))
    ]


@pytest.fixture(scope="session")
def postgres():
    """Shared between tests: leave its settings and its roles as they were."""
    with Postgres() as server:
        yield server


@pytest.fixture
def db(postgres):
    database = postgres.create_database()
    yield database
    database.drop()


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@pytest.fixture
def start_server(db):
    """Starts a server, such as start_server(Postgres(hba=[...])), until the test ends.

    Servers stop in reverse order, before `db` is dropped. A failed test shows their logs.
    """
    with contextlib.ExitStack() as stack:

        def start_and_register(server):
            logs = []
            stack.callback(lambda: print(f"--- {server.name} log ---", *logs, sep="\n"))
            stack.enter_context(server)
            stack.callback(lambda: logs.append(server.read_log()))
            return server

        yield start_and_register


@pytest.fixture
def seawall(db, redis, start_server):
    """Starts a node on `db` and `redis`: seawall("[prefix product] ...", workers=4).

    Pass `database=` or `redis=` to use others; `redis=None` leaves the line out.
    """

    def start_node(sections="", database=db, redis=redis, **options):
        return start_server(Seawall(database, sections, redis, **options))

    return start_node


@pytest.fixture
def sample_node(db, seawall):
    """Starts a node on the sample schema: sample_node("rebuild = mutex", workers=2).

    Positional arguments are lines of the prefix `product`.
    """
    db.sql(sample_schema.SCHEMA)
    return lambda *policy, **options: seawall(
        sample_schema.build_prefix(*policy), **{**SHORT_LAG_OPTIONS, **options}
    )


@pytest.fixture
def resp_node(sample_node):
    """Like `sample_node`, with long timeouts and a RESP listener. Sets `node.resp_client`."""

    def start_node(*policy, **options):
        port = allocate_port()
        node = sample_node(*policy, build_resp_section(port), **{**LONG_TIMEOUT_OPTIONS, **options})
        node.resp_client = redis_py.Redis(
            node.host, port, password=RESP_PASSWORD, socket_timeout=DEFAULT_TIMEOUT
        )
        return node

    return start_node


@pytest.fixture
def dedicated_database(start_server):
    """The sample schema on a server of its own: dedicated_database(wal_level=...)."""

    def create_database(**settings):
        database = start_server(Postgres(settings)).create_database()
        database.sql(sample_schema.SCHEMA)
        return database

    return create_database


@pytest.fixture(scope="module")
def module_node(request, postgres):
    database = postgres.create_database()
    database.sql(getattr(request.module, "SCHEMA", sample_schema.SCHEMA))
    sections = getattr(request.module, "PREFIXES", sample_schema.build_prefix())
    with Redis() as redis_server, Seawall(
        database, sections, redis_server, **LONG_TIMEOUT_OPTIONS
    ) as node:
        yield node
    database.drop()


@pytest.fixture
def shared_node(module_node):
    """One node for a whole module, on its SCHEMA and PREFIXES or on the sample schema."""
    log_start = len(module_node.read_log())
    yield module_node
    module_node.close_clients()
    module_node.database.close_clients()
    print("--- seawall log ---", module_node.read_log()[log_start:], sep="\n")
    if not module_node.is_running:
        module_node.start()
        pytest.fail("seawall exited during the test")

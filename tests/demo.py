"""`make demo`: starts temporary servers, and shows how many reads reach PostgreSQL."""

import contextlib
import signal
import sys
from collections.abc import Iterator

from harness import PASSWORDS, Database, Postgres, Redis, Seawall
from harness import raise_file_limit, wait_until, wire

SCHEMA = """
    CREATE TABLE categories (id int PRIMARY KEY, name text NOT NULL);
    CREATE TABLE products (
        id       int PRIMARY KEY,
        category int NOT NULL REFERENCES categories,
        name     text NOT NULL,
        price    numeric(8, 2) NOT NULL
    );
    INSERT INTO categories VALUES (1, 'Anchor'), (2, 'Buoy'), (3, 'Compass'), (4, 'Lantern');
    INSERT INTO products
    SELECT n, c.id, c.name || ' no. ' || n, n % 90 + 9.99
    FROM generate_series(1, 10000) AS n JOIN categories AS c ON c.id = n % 4 + 1;
    ANALYZE;
"""
PREFIXES = """
    [prefix product]
    table = products
    key   = id
    joins = categories
"""
STAMPEDE_CLIENT_COUNT = 200


def build_lookup(key: int) -> str:
    return f"SELECT name, price FROM products WHERE id = {key}"


def format_reply(reply: wire.Reply) -> str:
    if reply.error:
        raise RuntimeError(reply.error["M"])
    rows = [", ".join(value.decode() for value in row) for row in reply.rows]
    return "; ".join(rows) or "no rows"


class Demo:
    """Each step prints its result, and the number of reads that pg_stat_statements counted."""

    def __init__(self, database: Database, proxy: Seawall) -> None:
        self.database = database
        self.proxy = proxy
        self.client = proxy.wire()

    @contextlib.contextmanager
    def report_step(self, title: str, action: str) -> Iterator[list[str]]:
        results: list[str] = []
        before = self.database.count_selects("products")
        yield results
        query_count = self.database.count_selects("products") - before
        result = " / ".join(sorted(set(results)))
        print(f"{title:<12}{action:<35}{result:<24}{len(results):>6,}{query_count:>12,}")

    def read_product(self, key: int) -> str:
        return format_reply(self.client.query(build_lookup(key)))

    def run_steps(self) -> None:
        print(f"Each read is {build_lookup(42).replace('42', '...')}\n")
        print(f"{'':<47}{'':<24}{'reads':>6}{'reached':>12}")
        print(f"{'':<47}{'answer':<24}{'sent':>6}{'PostgreSQL':>12}")
        with self.report_step("Miss", "product 42, for the first time") as results:
            results.append(self.read_product(42))
        with self.report_step("Hit", "product 42, again and again") as results:
            results.extend(self.read_product(42) for _ in range(1000))
        with self.report_step("Absent", "a different missing id each time") as results:
            results.extend(self.read_product(1_000_000 + key) for key in range(10_000))
        self.run_stampede()
        with self.report_step("Write", "product 42, just after an UPDATE") as results:
            format_reply(self.proxy.wire().query("UPDATE products SET price = 19.99 WHERE id = 42"))
            results.append(self.read_product(42))

    def run_stampede(self) -> None:
        """A table lock blocks the load until every client has sent its request."""
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(self.proxy.wire()) for _ in range(STAMPEDE_CLIENT_COUNT)]
            with self.report_step(
                "Stampede", f"{STAMPEDE_CLIENT_COUNT} clients, one cold, slow key"
            ) as results:
                with self.database.lock_table("products"):
                    for client in clients:
                        client.send(wire.query(build_lookup(7)))
                    wait_until(self.proxy.has_read_all_input)
                    wait_until(lambda: self.database.count_blocked_queries("products"))
                results.extend(format_reply(client.read_until()) for client in clients)


def print_connection_help(proxy: Seawall) -> None:
    address = f"{proxy.host}:{proxy.port}/{proxy.dbname}"
    print("\nTry it from another terminal:\n")
    print(f"    psql postgresql://app:{PASSWORDS['app']}@{address}")
    print(f"    curl http://{proxy.host}:{proxy.http_port}/metrics")
    print(f"    cat {proxy.config_path}")
    print("\nCtrl-C stops everything and removes it.")


def stop_on_first_signal() -> None:
    """Later signals are ignored, so that they cannot interrupt the cleanup."""
    signal_numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def handle_signal(*_: object) -> None:
        for signal_number in signal_numbers:
            signal.signal(signal_number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for signal_number in signal_numbers:
        signal.signal(signal_number, handle_signal)


def main() -> None:
    raise_file_limit()
    stop_on_first_signal()
    print("Starting a throwaway PostgreSQL, Redis and Seawall on loopback.")
    with contextlib.suppress(KeyboardInterrupt), Postgres() as postgres, Redis() as redis:
        database = postgres.create_database("shop")
        database.sql(SCHEMA)
        with Seawall(database, PREFIXES, redis, workers=None) as proxy:
            Demo(database, proxy).run_steps()
            if sys.stdin.isatty() and sys.stdout.isatty():
                print_connection_help(proxy)
                signal.pause()


if __name__ == "__main__":
    main()

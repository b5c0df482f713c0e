"""The real binary, run in front of a temporary database."""

import collections
import http.client
import os
import re
import signal
import subprocess
import textwrap
from collections.abc import Sequence
from pathlib import Path

from .database import Database
from .endpoint import Endpoint
from .process import DEFAULT_TIMEOUT, PASSWORDS, Process, allocate_port
from .redis_server import Redis

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("SEAWALL", ROOT / "build/seawall")).resolve()
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
SANITIZER_OPTIONS = {"UBSAN_OPTIONS": os.environ.get("UBSAN_OPTIONS", "print_stacktrace=1")}

# For tests that count loads exactly: a busy machine must not look like a failed stream or Redis.
LONG_TIMEOUT_OPTIONS = {"max_lag": "5s", "redis_timeout": "5s"}
# For tests that wait for a node to notice something.
SHORT_LAG_OPTIONS = {"max_lag": "400ms"}

RESP_PASSWORD = "open-sesame"


def build_resp_section(port: int) -> str:
    return f"[resp]\nlisten = 127.0.0.1:{port}\npassword = {RESP_PASSWORD}\nrole = app\n"


def run_seawall(*arguments: object) -> subprocess.CompletedProcess[str]:
    """Runs a command that ends by itself, such as `-t FILE`. The caller checks the exit status."""
    result = subprocess.run(
        [BINARY, *map(str, arguments)],
        env={**os.environ, **SANITIZER_OPTIONS},
        capture_output=True,
        text=True,
        timeout=DEFAULT_TIMEOUT,
    )
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Seawall(Process, Endpoint):
    """`connect` and `wire` go through the proxy. `stop` fails unless the exit is clean."""

    def __init__(
        self,
        database: Database,
        sections: str = "",
        redis: Redis | str | None = None,
        *,
        setup: bool = True,
        ready: bool = True,
        passfile_roles: Sequence[str] | None = None,
        **options: object,
    ) -> None:
        """`options` go under [seawall], where None leaves one out, and `sections` follow.

        `start` first runs `seawall setup` if `setup`, and waits for /readyz if `ready`. The
        passfile has `passfile_roles`: by default `app` if a load can precede its first login.
        """
        Process.__init__(self, "seawall")
        Endpoint.__init__(self)
        self.database = database
        self.dbname = database.dbname
        self.http_port = allocate_port()
        self.config_path = self.directory / "seawall.conf"
        self.passfile_path = self.directory / "pgpass"
        if passfile_roles is None:
            passfile_roles = ["app"] if "[resp]" in sections or "state_file" in options else []
        self.write_passfile(passfile_roles)
        self.sections = sections
        self.options = {
            "listen": f"{self.host}:{self.port}",
            "postgres": database.conninfo("seawall", passfile=str(self.passfile_path)),
            "roles": "app",
            "redis": redis.url if isinstance(redis, Redis) else redis,
            "http": f"{self.host}:{self.http_port}",
            # More than one, however few processors there are.
            "workers": 2,
            **options,
        }
        self._needs_setup = setup
        self._waits_until_ready = ready
        self.write_config()

    def write_config(self) -> None:
        lines = [f"{name} = {value}" for name, value in self.options.items() if value is not None]
        self.config_path.write_text(
            "\n".join(["[seawall]", *lines, textwrap.dedent(self.sections), ""])
        )

    def write_passfile(self, roles: Sequence[str]) -> None:
        self.passfile_path.touch(mode=0o600)
        self.passfile_path.write_text("".join(f"*:*:*:{r}:{PASSWORDS[r]}\n" for r in roles))

    def setup(self) -> None:
        result = run_seawall(
            "setup", "--apply", self.database.conninfo("postgres"), self.config_path
        )
        assert result.returncode == 0, f"seawall setup failed:\n{result.stdout}{result.stderr}"

    def start(self) -> None:
        self.write_config()
        if self._needs_setup:
            self.setup()
            self._needs_setup = False
        self.spawn([BINARY, self.config_path], SANITIZER_OPTIONS)
        if self._waits_until_ready:
            self.wait_until_ready()
        else:
            self.wait_for(lambda: self.get_http_status("/healthz"), "/healthz to answer")

    def wait_until_ready(self) -> None:
        self.wait_for(lambda: self.get_http_status("/readyz") == 200, "/readyz to turn 200")

    def reload(self) -> str:
        """Writes the configuration and sends SIGHUP. Returns the log line with the result."""

        def list_reload_results() -> list[str]:
            lines = self.read_log().splitlines()
            return [line for line in lines if "reloaded" in line or "stays in force" in line]

        before = len(list_reload_results())
        self.write_config()
        self.send_signal(signal.SIGHUP)
        return self.wait_for(lambda: list_reload_results()[before:], "the reload")[0]

    def setup_and_reload(self) -> None:
        """Applies changes of `options` or `sections` that the database has to be set up for."""
        self.write_config()
        self.setup()
        assert "reloaded" in self.reload()

    def stop(self) -> None:
        self.close_clients()
        status = self.terminate(self.stop_signal)
        log = self.read_log()
        assert status in (None, 0), f"seawall exited with {status}:\n{log}"
        assert not SANITIZER_REPORT.search(log), f"a sanitizer reported:\n{log}"

    @property
    def max_lag(self) -> float:
        """In seconds."""
        text = str(self.options.get("max_lag") or "1s")
        return float(text[:-2]) / 1000 if text.endswith("ms") else float(text[:-1])

    def has_read_all_input(self) -> bool:
        """Whether the kernel holds nothing that a client has sent to the proxy."""
        port = f":{self.port:04X}"
        for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
            _, local, remote, _, queues = line.split()[:5]
            unsent, unread = (int(size, 16) for size in queues.split(":"))
            if (local.endswith(port) and unread) or (remote.endswith(port) and unsent):
                return False
        return True

    def get(self, path: str) -> tuple[int, str]:
        connection = http.client.HTTPConnection(self.host, self.http_port, timeout=DEFAULT_TIMEOUT)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def get_http_status(self, path: str) -> int | None:
        """The HTTP status, or None while nothing listens."""
        try:
            return self.get(path)[0]
        except ConnectionError:
            return None

    def get_metric(self, name: str, **labels: str) -> float:
        """The sum of the samples of `name` that have all these labels."""
        samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.get("/metrics")[1], re.MULTILINE)
        expected = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(
            float(value)
            for sample_labels, value in samples
            if all(label in sample_labels for label in expected)
        )

    def wait_for_metric(self, name: str, value: float, **labels: str) -> None:
        self.wait_for(
            lambda: self.get_metric(name, **labels) == value, f"{name}{labels} to be {value}"
        )

    def count_answers_by_source(self) -> collections.Counter[str]:
        """How many statements were answered from each source, or "relayed"."""
        counts = {
            source: self.count_answers(source) for source in ("local", "redis", "bloom", "load")
        }
        return collections.Counter(**counts, relayed=int(self.get_metric("seawall_relayed_total")))

    def count_answers(self, source: str, **labels: str) -> int:
        """Reads answered from "bloom", "local", "redis" or "load", by Seawall's own count."""
        return int(self.get_metric("seawall_answers_total", source=source, **labels))

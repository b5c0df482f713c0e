"""Ports, polling, and child processes that never outlive their parent."""

import contextlib
import os
import random
import re
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

HOST = "127.0.0.1"
DEFAULT_TIMEOUT = 60.0
PASSWORDS = {"postgres": "admin-secret", "seawall": "seawall-secret", "app": "app-secret"}

T = TypeVar("T")

_port_reservations: list[socket.socket] = []


def wait_until(
    condition: Callable[[], T], description: str = "", timeout: float = DEFAULT_TIMEOUT
) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    delay = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {description or condition.__qualname__}")
        time.sleep(delay)
        delay = min(delay * 1.5, 0.05)
    return value


@contextlib.contextmanager
def repeat_in_background(action: Callable[[], object]) -> Iterator[None]:
    """Calls `action` every 5 ms until the block ends, and then raises any error that it raised."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(0.005):
            action()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        future.result()


def run_checked(*command: object, **options: Any) -> subprocess.CompletedProcess[str]:
    """Captures the output as text, and fails with it unless the exit status is 0."""
    result = subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def allocate_port() -> int:
    """A loopback port below the ephemeral range.

    An abstract socket reserves it against parallel runs until this process exits.
    """
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0seawall-harness-{port}")
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            reservation.close()
            continue
        _port_reservations.append(reservation)
        return port


def raise_file_limit() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextlib.contextmanager
def suspend_processes(*pids: int) -> Iterator[None]:
    """Sends SIGSTOP, and SIGCONT when the block ends. The sockets of `pids` stay open."""
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def build_unprivileged_command(command: Sequence[object]) -> list[str]:
    """PostgreSQL and its poolers refuse to run as root, so root runs them as `postgres`."""
    switch = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
    return (switch + ["--pdeathsig=keep"] if os.geteuid() == 0 else []) + list(map(str, command))


def chown_to_server_user(path: Path) -> Path:
    """Changes the owner of `path` to the user of `build_unprivileged_command`."""
    if os.geteuid() == 0:
        shutil.chown(path, "postgres", "postgres")
    return path


class Process:
    """A server with its own directory, port and log. `with` starts, stops and deletes it."""

    stop_signal = signal.SIGTERM
    orphan_signal = signal.SIGKILL

    def __init__(self, name: str) -> None:
        self.name = name
        self.host = HOST
        self.port = allocate_port()
        self.directory = Path(tempfile.mkdtemp(prefix=f"seawall-{name}-"))
        self._log_path = self.directory / f"{name}.log"
        self._log_path.touch()
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self: T) -> T:
        try:
            self.start()
        except BaseException:
            self.kill()
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        raise NotImplementedError

    @property
    def pid(self) -> int:
        assert self._child, f"{self.name} is not started"
        return self._child.pid

    @property
    def is_running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def read_log(self) -> str:
        return self._log_path.read_text(errors="replace")

    def get_memory_bytes(self, field: str = "VmRSS") -> int:
        """In bytes. VmHWM is the peak, and RssAnon leaves out mapped files."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])

    def count_descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def send_signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def spawn(self, command: Sequence[object], env: Mapping[str, str] | None = None) -> None:
        assert not self.is_running, f"{self.name} is already running"
        with self._log_path.open("ab") as log:
            self._child = subprocess.Popen(
                ["setpriv", f"--pdeathsig={self.orphan_signal.name}", *map(str, command)],
                cwd=self.directory,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_for(
        self, condition: Callable[[], T], description: str, timeout: float = DEFAULT_TIMEOUT
    ) -> T:
        """Like `wait_until`, but raises as soon as the process exits, and shows its log."""

        def check() -> T:
            if not self.is_running:
                raise RuntimeError(f"{self.name} exited before {description}:\n{self.read_log()}")
            return condition()

        try:
            return wait_until(check, description, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{self.name}: {error}:\n{self.read_log()}") from None

    def wait_for_log(self, text: str) -> None:
        self.wait_for(lambda: text in self.read_log(), f"{text!r} in the log")

    def wait_for_port(self) -> None:
        self.wait_for(lambda: accepts_connections(self.port), "its port to open")

    def terminate(self, number: int) -> int | None:
        """Signals the process and returns its exit status, or None if it was not started."""
        child, self._child = self._child, None
        if child is None:
            return None
        child.send_signal(signal.SIGCONT)
        child.send_signal(number)
        try:
            return child.wait(DEFAULT_TIMEOUT)
        except subprocess.TimeoutExpired:
            child.kill()
            return child.wait()

    def stop(self) -> None:
        self.terminate(self.stop_signal)

    def kill(self) -> None:
        self.terminate(self.orphan_signal)

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        try:
            self.stop()
        finally:
            shutil.rmtree(self.directory, ignore_errors=True)

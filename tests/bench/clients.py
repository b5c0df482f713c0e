"""The load generators: pgbench, redis-benchmark, and a reader and a writer of long streams."""

import argparse
import csv
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from harness import RESP_PASSWORD, find_pg_program, wire
from harness.endpoint import Endpoint

from .resource_usage import Sample, UsageMeter, compute_percentile
from .targets import Target
from .workloads import SEQUENTIAL_KEY, Workload

TIMEOUT_MARGIN = 180
MEGABYTE_OF_ROWS = (b"x" * 999 + b"\n") * 1000


class RunFailed(Exception):
    pass


def _run_command(command: list[str], seconds: float, **options: object) -> str:
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=seconds + TIMEOUT_MARGIN, **options
        )
    except subprocess.TimeoutExpired:
        raise RunFailed("the client timed out") from None
    if result.returncode != 0:
        raise RunFailed((result.stderr or result.stdout).strip().partition("\n")[0])
    return result.stdout


def run_pgbench(
    endpoint: Endpoint, workload: Workload, key_expression: str, *arguments: str, seconds: float = 0
) -> str:
    """Runs the workload's script and returns pgbench's output.

    `arguments` must include --time or --transactions. `seconds` is the expected duration.
    """
    increment = "\\set iteration :iteration + 1\n" if ":iteration" in key_expression else ""
    variables = {"keys": workload.key_count, "clients": workload.client_count, "iteration": -1}
    command = [
        find_pg_program("pgbench"),
        "--no-vacuum",
        "--file=-",
        f"--protocol={workload.protocol}",
        f"--client={workload.client_count}",
        *(f"--define={name}={value}" for name, value in variables.items()),
        *(["--connect"] if workload.reconnects else []),
        *arguments,
    ]
    sslmode = "require" if workload.tls else "disable"
    environment = {**os.environ, **endpoint.get_environment(), "PGSSLMODE": sslmode}
    script = f"{increment}\\set key {key_expression}\n{workload.script}"
    return _run_command(command, seconds, input=script, env=environment)


def parse_tps(pgbench_output: str) -> float:
    return float(re.search(r"tps = ([\d.]+)", pgbench_output)[1])


def read_each_key(endpoint: Endpoint, workload: Workload) -> None:
    transaction_count = workload.key_count // workload.client_count + 1
    run_pgbench(endpoint, workload, SEQUENTIAL_KEY, f"--transactions={transaction_count}")


def _measure_sql(target: Target, workload: Workload, options: argparse.Namespace) -> Sample:
    if workload.warm:
        read_each_key(target.endpoint, workload)
    # With many clients the logins outlast the run, which invalidates both --time and the CPU
    # measurement.
    has_many_clients = workload.client_count > 500
    with tempfile.TemporaryDirectory() as directory:
        arguments = [
            f"--transactions={options.seconds * 30}"
            if has_many_clients
            else f"--time={options.seconds}",
            f"--jobs={min(options.threads, workload.client_count)}",
            "--log",
            f"--log-prefix={directory}/latency",
            f"--sampling-rate={1 if workload.reconnects else 0.02}",
        ]
        usage = UsageMeter(target)
        if not has_many_clients and not workload.reconnects:
            # pgbench excludes logins from its rate, so their CPU time is excluded too.
            run_pgbench(target.endpoint, workload, workload.key_expression, "--transactions=1")
            usage.exclude_elapsed_cpu()
        output = run_pgbench(
            target.endpoint, workload, workload.key_expression, *arguments, seconds=options.seconds
        )
        lines = [line for log in Path(directory).iterdir() for line in log.read_text().splitlines()]
    latencies = [float(line.split()[2]) for line in lines]
    request_count = int(re.search(r"actually processed: (\d+)", output)[1])
    if request_count == 0:
        raise RunFailed("the logins took the whole run; increase --seconds")
    rate = parse_tps(output)
    sample = usage.take_sample(
        request_count, rate, compute_percentile(latencies, 0.5), compute_percentile(latencies, 0.99)
    )
    return sample._replace(cpu=None) if has_many_clients else sample


def _measure_resp(target: Target, workload: Workload, options: argparse.Namespace) -> Sample:
    def run_gets(count: int) -> dict[str, str]:
        command = (
            f"redis-benchmark -p {target.resp_port} -a {RESP_PASSWORD} --csv -n {count}"
            f" -c {workload.client_count} -P {workload.pipeline_depth} -r {workload.key_count}"
            " GET items:__rand_int__"
        )
        return next(csv.DictReader(_run_command(command.split(), options.seconds).splitlines()))

    # redis-benchmark takes a request count, not a duration. The first run warms the cache, and the
    # second estimates the count.
    run_gets(10 * workload.key_count)
    count = int(
        float(run_gets(5 * workload.key_count * workload.pipeline_depth)["rps"]) * options.seconds
    )
    usage = UsageMeter(target)
    row = run_gets(count)
    p50, p99 = (1000 * float(row[f"{name}_latency_ms"]) for name in ("p50", "p99"))
    return usage.take_sample(
        count / workload.pipeline_depth, float(row["rps"]) / workload.pipeline_depth, p50, p99
    )


def _discard_reply(client: wire.Client, sql: str) -> int:
    """Runs `sql` and returns the size of the reply in bytes.

    The reply is not parsed, so that the client is not the bottleneck.
    """
    client.send(wire.query(sql))
    buffer, tail, size = bytearray(1 << 20), b"", 0
    while not tail.endswith(wire.message("Z", b"I")):
        if not (count := client.socket.recv_into(buffer)):
            raise RunFailed("the server closed the connection")
        tail = tail[-6:] + buffer[max(0, count - 6) : count]
        size += count
    return size


def _copy_in(client: wire.Client, megabytes: int) -> int:
    client.exchange(wire.query("COPY sink FROM STDIN"), until="G")
    rows = MEGABYTE_OF_ROWS
    data = b"".join(
        wire.message("d", rows[offset : offset + 8000]) for offset in range(0, len(rows), 8000)
    )
    for _ in range(megabytes):
        client.send(data)
    return int(client.exchange(wire.message("c"), until="Z").tags[0].split()[1]) * 1000


def _measure_stream(target: Target, workload: Workload, options: argparse.Namespace) -> Sample:
    rows = f"SELECT repeat('x', 990), generate_series(1, {options.megabytes * 1000})"
    with target.endpoint.wire() as client:
        usage, started = UsageMeter(target), time.monotonic()
        if workload.tool == "copy-in":
            size = _copy_in(client, options.megabytes)
        else:
            is_copy = workload.tool == "copy-out"
            size = _discard_reply(client, f"COPY ({rows}) TO STDOUT" if is_copy else rows)
        sample = usage.take_sample(
            size / 1e6, size / 1e6 / (time.monotonic() - started), None, None
        )
        client.run("TRUNCATE sink")
    if size < options.megabytes * 990_000:
        raise RunFailed(f"received only {size} bytes")
    return sample


def measure_workload(target: Target, workload: Workload, options: argparse.Namespace) -> Sample:
    if target.resp_port:
        return _measure_resp(target, workload, options)
    if workload.tool == "pgbench":
        return _measure_sql(target, workload, options)
    return _measure_stream(target, workload, options)

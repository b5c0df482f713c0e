"""The HTTP server, the metrics and the alert rules."""

import base64
import contextlib
import json
import re
import socket

import pytest

import sample_schema
from harness import LONG_TIMEOUT_OPTIONS, run_checked, wait_until
from harness.seawall import ROOT
from harness.process import DEFAULT_TIMEOUT
from sample_schema import ABSENT_KEY, select_product

ALERTS = ROOT / "conf/alerts.yml"
PREFIXES = sample_schema.build_prefix() + "[prefix caté<g>,=]\ntable = categories\n"

# For each alert: a series, its healthy and unhealthy values at 1-minute steps, and other series.
CONSTANT, RISING = "7x70", "0+60x70"
ALERT_CASES = {
    "Down": ('up{job="seawall"}', "1x70", "0x70", {}),
    "NotReady": ("seawall_ready", "1x70", "0x70", {}),
    "WrongAnswer": ("seawall_verify_mismatches_total", CONSTANT, "0x60 1x9", {}),
    "BreakerOpen": ("seawall_breaker_open", "0x70", "1x70", {}),
    "Shedding": (
        'seawall_refused_total{rule="queue"}',
        CONSTANT,
        RISING,
        {'seawall_refused_total{rule="key"}': RISING},
    ),
    "LoginDown": ("seawall_postgres_up", "1x70", "0x70", {"seawall_ready": "1x70"}),
    "NotCaching": ("seawall_prefix_cached", "1x66 0x3", "0x70", {}),
    "FeedBehind": (
        "seawall_feed_lag_seconds",
        "0.2x70",
        RISING,
        {"seawall_max_lag_seconds": "1x70", "seawall_postgres_up": "1x70"},
    ),
    "WalRetentionHigh": (
        "seawall_wal_retained_bytes",
        "40x70",
        "60x70",
        {"seawall_wal_retention_limit_bytes": "100x70"},
    ),
    "SlotDropped": ("seawall_slot_drops_total", CONSTANT, RISING, {}),
    "RedisDown": ("seawall_redis_configured", "0x70", "1x70", {"seawall_redis_up": "0x70"}),
    "SlowLoads": ("seawall_slow_loads_total", "0+1x70", "0+9x70", {"seawall_loads_total": RISING}),
    "ClientsNearLimit": ("seawall_clients", "80x70", "95x70", {"seawall_max_clients": "100x70"}),
    "ReloadFailed": ("seawall_reload_failed", "0x70", "1x70", {}),
    "SwitchLeftOn": ("seawall_prefix_fallback", "0x30 1x40", "1x70", {}),
}


def list_metric_families(node):
    """Each metric's name, type, label other than the prefix, and help."""
    text = node.get("/metrics")[1]
    matches = re.findall(r"^# HELP (\w+) (.*)\n# TYPE \1 (\w+)\n(.*)", text, re.MULTILINE)
    return [
        (name, kind, "".join(re.findall(r'",(\w+)="', sample)), help_text)
        for name, help_text, kind, sample in matches
    ]


def connect_http(node):
    return socket.create_connection((node.host, node.http_port), timeout=DEFAULT_TIMEOUT)


def send_request(node, line, *headers):
    with connect_http(node) as connection:
        connection.sendall("\r\n".join([f"{line} HTTP/1.0", *headers, "", ""]).encode())
        reply = b""
        with contextlib.suppress(ConnectionResetError):
            while data := connection.recv(1 << 16):
                reply += data
    head, _, body = reply.decode().partition("\r\n\r\n")
    return int(head.split()[1]), body


def test_metrics_pass_promtool_and_agree_with_the_database_and_the_json(db, seawall):
    db.sql(sample_schema.SCHEMA)
    node = seawall(PREFIXES, **LONG_TIMEOUT_OPTIONS)
    reads = [select_product(1)] * 3 + [
        select_product(ABSENT_KEY),
        select_product(ABSENT_KEY + 1),
        "SELECT * FROM categories",
    ]
    node.wire().run(*reads, "SELECT 1")

    text = node.get("/metrics")[1]
    run_checked("promtool", "check", "metrics", input=text)
    tree = json.loads(node.get("/metrics.json")[1])
    product = tree["prefixes"]["product"]
    assert product["answers_total"] == {
        "bloom": 1,
        "local": 2,
        "redis": 0,
        "load": 2,
        "fallback": 0,
    }
    assert product["loads_total"] == product["load_duration_seconds"]["count"] == 2
    assert db.count_selects("products") == 2 and product["filter_keys"] == 100
    assert tree["prefixes"][""]["relayed_total"]["no_prefix"] == 1
    assert [tree["node"][name] for name in ("clients", "redis_up", "feed_live")] == [1, 1, 1]
    assert tree["node"]["resident_bytes"] > tree["node"]["local_bytes"] > 0

    assert re.findall(r"^seawall_(\w+) ", text, re.MULTILINE) == list(tree["node"])
    samples = re.findall(
        r'^seawall_(\w+)\{prefix="(.*?)"(?:,\w+="(.*)")?\} (.*)', text, re.MULTILINE
    )
    assert {prefix for _, prefix, _, _ in samples} == {"product", "caté<g>,=", ""}
    for name, prefix, label, value in samples:
        json_value = tree["prefixes"][prefix]
        for step in filter(None, [*re.split(r"_(bucket|sum|count)$", name), label]):
            json_value = json_value[step]
        assert json_value == pytest.approx(float(value)), name


def test_the_manual_has_every_metric_and_label_value(shared_node):
    page = (ROOT / "docs/metrics.md").read_text()
    rows = re.findall(r"^\| `(seawall_\w+)` \| (\w+) \| ?(\w*) \| (.*) \|$", page, re.MULTILINE)
    assert rows == list_metric_families(shared_node)
    values = re.findall(r',(?:source|rule|reason)="(\w+)"', shared_node.get("/metrics")[1])
    guarantees = (ROOT / "docs/promises.md").read_text()
    page += guarantees.partition("## What is relayed")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(?!seawall)(\w+)` \|", page, re.MULTILINE)) == set(values)


def test_alerts_use_real_metrics_and_the_manual_covers_each(shared_node):
    rules = ALERTS.read_text()
    assert set(re.findall(r"seawall_\w+", rules)) <= {
        name for name, *_ in list_metric_families(shared_node)
    }
    page = (ROOT / "docs/operations.md").read_text()
    alerts = re.findall(r"alert: Seawall(\w+)", rules)
    assert alerts == re.findall(r"^\| `Seawall(\w+)`", page, re.MULTILINE) == list(ALERT_CASES)


def test_each_alert_fires_only_on_its_condition(tmp_path):
    def build_case(name, series, firing):
        expected = [{"labels": f'{{alertname="Seawall{name}"}}', "value": 1}] if firing else []
        expression = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": key, "values": values} for key, values in series.items()],
            "promql_expr_test": [{"expr": expression, "eval_time": "69m", "exp_samples": expected}],
        }

    cases = [
        build_case(name, {series: values, **others}, values is unhealthy)
        for name, (series, healthy, unhealthy, others) in ALERT_CASES.items()
        for values in (healthy, unhealthy)
    ]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    run_checked("promtool", "test", "rules", tmp_path / "cases.yml")


def test_only_small_gets_and_heads_are_served(shared_node):
    assert send_request(shared_node, "GET /healthz?x=1") == (200, "ok\n")
    assert send_request(shared_node, "HEAD /metrics") == (200, "")
    assert send_request(shared_node, "GET /../etc/passwd")[0] == 404
    assert send_request(shared_node, "POST /metrics", "Content-Length: 0")[0] == 501
    assert send_request(shared_node, "GET /metrics", "Content-Length: 1000000")[0] == 413
    assert send_request(shared_node, "GET /metrics", "Filler: " + "x" * 17000)[0] in (400, 413)


def test_idle_http_connections_are_evicted_for_new_ones(shared_node):
    before = shared_node.count_descriptors()
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(connect_http(shared_node)).sendall(b"GET /heal")
        assert shared_node.get_http_status("/healthz") == 200
        assert shared_node.count_descriptors() < before + 150
    wait_until(lambda: shared_node.count_descriptors() < before + 20)


def test_keys_require_the_http_password(shared_node, sample_node):
    def build_auth_header(login):
        return "Authorization: Basic " + base64.b64encode(login.encode()).decode()

    assert send_request(shared_node, "GET /keys.json", build_auth_header(":"))[0] == 403
    node = sample_node(http_password="open sesame")
    node.wire().run(select_product(987654321))
    for login in ["", ":", "open sesame", ":open", ":open sesame!"]:
        assert send_request(node, "GET /keys.json", build_auth_header(login))[0] == 401
    for header in ["Accept: */*", "Authorization: Basic !!!", "Authorization: Bearer x"]:
        assert send_request(node, "GET /keys.json", header)[0] == 401
    _, body = send_request(node, "GET /keys.json", build_auth_header("anyone:open sesame"))
    assert "987654321" in body
    assert not any("987654321" in node.get(path)[1] for path in ("/", "/metrics", "/metrics.json"))


def test_a_unix_socket_serves_again_after_a_crash(seawall, tmp_path_factory):
    path = tmp_path_factory.mktemp("h") / "http"
    node = seawall(redis=None)
    node.options["http"] += f", {path}"
    node.restart()
    node.kill()
    node.start()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert connection.makefile("rb").read().endswith(b"ok\n")

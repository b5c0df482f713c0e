"""The configuration file and the command line, through `seawall -t`."""

import configparser
import re

import pytest

from harness import run_seawall
from harness.seawall import ROOT

NODE = "[seawall]\npostgres = dbname=shop user=seawall\nroles = app\n"
KEYLESS = NODE + "[prefix p]\ntable = t\n"
KEYED = KEYLESS + "key = id\n"
RESP = "[resp]\npassword = secret\nrole = app\n"


class ConfigFile:
    def __init__(self, path):
        self.path = path

    def run(self, text):
        self.path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return run_seawall("-tv", self.path)

    def read(self, text):
        """Returns every parsed option, by section."""
        result = self.run(text)
        assert result.returncode == 0, result.stderr
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(result.stdout)
        return {name: dict(parser[name]) for name in parser.sections()}

    def get_error(self, text):
        result = self.run(text)
        assert (result.returncode, result.stdout) == (2, "")
        return result.stderr


@pytest.fixture
def config_file(tmp_path, monkeypatch):
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)
    return ConfigFile(tmp_path / "seawall.conf")


@pytest.mark.parametrize("name", ["seawall", "small", "medium", "sale"])
def test_the_samples_are_valid(name):
    path = ROOT / f"conf/{name}.conf"
    count = path.read_text().count("\n[prefix ")
    assert run_seawall("-t", path).stdout == f"{path}: ok, {count} prefixes\n"


@pytest.mark.parametrize("name", ["seawall", "medium"])
def test_an_empty_list_of_bestsellers_lasts_no_longer_than_a_full_one(config_file, name):
    prefix = config_file.read((ROOT / f"conf/{name}.conf").read_text())["prefix bestsellers"]
    assert (prefix["null_ttl"], prefix["null_jitter"]) == (prefix["ttl"], prefix["jitter"])


def test_an_inherited_verify_is_off_under_until_expiry(config_file):
    text = KEYED + "consistency = until_expiry\n[prefix q]\ntable = u\n[defaults]\nverify = 1%"
    read = config_file.read(text)
    assert (read["prefix p"]["verify"], read["prefix q"]["verify"]) == ("0%", "1%")


def test_the_manual_has_every_option_with_its_default(config_file):
    sections = {"The node": "seawall", "Redis clients": "resp"}
    documented = {}
    for chapter in (ROOT / "docs/configuration.md").read_text().split("\n## "):
        section = sections.get(chapter.partition("\n")[0], "prefix p")
        for name, default in re.findall(r"^\| `(\w+)` \|(.*?)\|", chapter, re.M):
            documented.setdefault(section, {})[name] = default.strip(" `")
    actual = config_file.read(KEYED)
    actual["seawall"].update(postgres="", roles="", workers="auto")
    actual["prefix p"].update(table="", key="")
    assert documented == actual


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: text.replace("\n", "  \n\t "),
        lambda text: text.replace("\n", "  ; it's a # comment\n"),
        lambda text: text.replace(" = ", "="),
        lambda text: re.sub(r"(?m)^(\w+|\[\w+)", lambda word: word[0].upper(), text),
        lambda text: re.sub(r"(?m)^(\w+) = (.*)", r"\1 = '\2'", text),
        lambda text: text.replace("roles = app,", "roles = APP," + " " * 5000),
    ],
    ids=["crlf", "bom", "indented", "comments", "tight", "capitals", "quoted", "long"],
)
def test_formatting_does_not_change_the_parsed_options(config_file, change):
    sample = (ROOT / "conf/seawall.conf").read_text()
    assert config_file.read(change(sample)) == config_file.read(sample)


@pytest.mark.parametrize(
    "name, written, expected",
    [
        ("ttl", "5 min", "5m"),
        ("ttl", "300S", "5m"),
        ("ttl", "1h 30m", "90m"),
        ("ttl", "1.5s", "1500ms"),
        ("ttl", "Never", "never"),
        ("jitter", "7 %", "7%"),
        ("max_entry_size", "0.5 MiB", "512kB"),
        ("rebuild", "LOGICAL_EXPIRY", "logical_expiry"),
        ("bloom", "No", "off"),
        ("hot", "10 / 5 sec", "10/5s"),
        ("client_misses", "100/s", "100/1s"),
        ("load_queue", "0", "0"),
        ("joins", 'Größe, Shop."Order #1", "a""b"', 'größe, shop."Order #1", "a""b"'),
        ("key_range", "-5 .. 9223372036854775806", "-5..9223372036854775806"),
        ("key_range", "1..", "1.."),
        ("key_range", "..99", "..99"),
        ("key_pattern", "[a-z]{2,3}#\\d+  # two parts", "[a-z]{2,3}#\\d+"),
        ("key_deny", "0,None , 'it''s', \"a, #b\", \"\"", '0, None, "it\'s", "a, #b", ""'),
        ("key_deny", '"off"', '"off"'),
        ("key_deny", '"a,b",', '"a,b"'),
        ("warm_query", '"; SELECT 1"', '"; SELECT 1"'),
        ("warm_query", "SELECT 'it''s # 1' ;", "SELECT 'it''s # 1'"),
    ],
)
def test_a_value_is_parsed_and_printed_in_canonical_form(config_file, name, written, expected):
    assert config_file.read(f"{KEYED}{name} = {written}")["prefix p"][name] == expected


def test_a_fallback_row_keeps_every_digit(config_file):
    row = '{"a":"\\" #", "id" : 9007199254740993 ,"p":1.10, "n":null, "j":{"x": [1, true]}}'
    prefix = config_file.read(f"{KEYED}fallback = row\nfallback_row = {row} # note")["prefix p"]
    assert prefix["fallback_row"] == (
        '{"a":"\\" #","id":"9007199254740993","p":"1.10","n":null,"j":"{\\"x\\": [1, true]}"}'
    )


def test_defaults_apply_to_the_prefixes_that_can_use_them(config_file):
    read = config_file.read(
        f"""{KEYLESS}ttl = never
        [prefix keyed]\ntable = t\nkey = id\nclient_misses = 5/1s
        [prefix exempt]\ntable = t\nkey = id\nkey_range = off
        [defaults]\nttl = 1h\nkey_range = 1..9\nban = 1m"""
    )

    def get_values(section):
        return [read[section][name] for name in ("ttl", "jitter", "bloom", "key_range", "ban")]

    assert get_values("prefix p") == ["never", "0", "off", "off", "off"]
    assert get_values("prefix keyed") == ["1h", "20%", "on", "1..9", "1m"]
    assert get_values("prefix exempt") == ["1h", "20%", "on", "off", "off"]


@pytest.mark.parametrize(
    "before, last_line, cause",
    [
        ("", "ttl = 5s", "needs a section heading"),
        ("", "[seawall]", "needs postgres"),
        (NODE, "wokers = 2", 'did you mean "workers"?'),
        (NODE, "ttl = 2s", "belongs in [defaults] or a [prefix NAME]"),
        (NODE, "ROLES = b", "already set on line 3"),
        (NODE, "workers", "expected name = value"),
        (NODE, "workers =", "the value is missing"),
        (NODE, "workers = 65", "expected 1 to 64"),
        (NODE, "max_clients = 10,000", "plain digits"),
        (NODE, "max_lag = 5", "needs a unit"),
        (NODE, "max_lag = 5 secnds", 'did you mean "seconds"?'),
        (NODE, "max_lag =\u00a05s", "U+00A0"),
        (NODE, "listen = 6543", "not host:port"),
        (NODE, "listen = 0.0.0.0:6543", "allow = "),
        (NODE, "http = 127.0.0.1:6543", "already takes"),
        (NODE, "allow = 10.0.0.0/33", "not an address or a network"),
        (NODE, "admin_users = a b", "put commas between names"),
        (NODE, 'admin_users = "a, b"', "one item or several"),
        (NODE, "tls_key = /k", "needs tls_certificate"),
        (NODE, "http_password = x", "needs http"),
        (NODE, "[default]", "did you mean [defaults]?"),
        (NODE, "[product]", "did you mean [prefix product]?"),
        (NODE, "[prefix p]", "needs table"),
        *((NODE, f"[prefix a{mark}b]", "may not hold") for mark in ' :#{}"'),
        (NODE, "[prefix a\x1bb]", "U+001B"),
        (NODE, "[resp]", "needs listen"),
        (NODE + RESP, "listen = 0.0.0.0:6380", "allow = "),
        (NODE + RESP, "listen = 127.0.0.1:6543", "already takes"),
        (NODE + "[resp]\nlisten = 127.0.0.1:1\npassword = x\n", "role = b", "listed in roles"),
        (NODE + "[defaults]\n", "ttl = soon", "not a duration"),
        (KEYLESS + "[defaults]\n", "local = hot", "hot = 10/5s, in [prefix p]"),
        (KEYLESS, "[prefix P]", "already stands on line 4"),
        (KEYLESS, "key = a,b,c,d,e,f,g,h,i", "at most 8"),
        (KEYLESS, "key = a, A", "listed twice"),
        *(
            (KEYLESS, line, "needs a key")
            for line in (
                "bloom = on",
                "key_range = 1..",
                "key_max_length = 9",
                "key_pattern = a",
                "key_deny = 1",
                "columns = a",
                "warm_keys = 1",
                "warm_query = SELECT 1",
            )
        ),
        (KEYED, "rebuild = mutx", 'did you mean "mutex"?'),
        (KEYED, "hot = 10", "not a rate"),
        (KEYED, "hot = 0/1s", "out of range"),
        (KEYED, "key_range = 1-9", "not a range"),
        (KEYED, "key_range = 1..9223372036854775808", "not a range"),
        (KEYED, "key_range = 9..1", "lower end first"),
        (KEYED, "key_pattern = (a", "missing closing parenthesis"),
        (KEYED, "key_deny = 1 2", "put commas between keys"),
        (KEYED, "key_deny = '1, 2'", "one item or several"),
        (KEYED, 'key_deny = "1', "must end with its quote"),
        (KEYED, "ban = 1m", "client_misses"),
        (KEYED, "ban_after = 2", "ban = 5m"),
        (KEYED, "redis = hot", "hot = 10/5s"),
        (KEYED, "load_limit = 9", "more than load_connections"),
        (KEYED, "fallback = row", "needs the row"),
        (KEYED, "fallback_row = {}", "needs fallback = row"),
        (KEYED, "fallback_row = [1]", "expected a JSON object"),
        (KEYED, 'fallback_row = {"a": 1, "a": 2}', "given twice"),
        (KEYED + "max_stale = 0\n", "fallback = stale", "contradicts max_stale"),
        (KEYED + "ttl = never\n", "jitter = 5%", "contradicts ttl"),
        (KEYED + "consistency = until_expiry\n", "bloom = on", "contradicts consistency"),
        (KEYED + "consistency = until_expiry\n", "verify = 1%", "contradicts consistency"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_an_error_is_reported_with_its_line_and_cause(config_file, before, last_line, cause):
    message = config_file.get_error(before + last_line)
    assert message.startswith(f"{config_file.path}:{len(before.splitlines()) + 1}: ")
    assert cause in message


def test_redis_clients_always_need_a_password(config_file):
    assert "needs password" in config_file.get_error(
        NODE + "[resp]\nlisten = 127.0.0.1:1\nrole = app"
    )


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_refused(config_file, encoding):
    assert "as UTF-8" in config_file.get_error((KEYLESS + "key = größe").encode(encoding))


@pytest.mark.parametrize(
    "lines",
    [
        "postgres = user=a password = #hunter2 sslpassword='hunter2 #'",
        "postgres = postgresql://a:hunter2@db/shop",
        "postgres = user=a password=two hunter2",
        "postgres = user=a password=two hunter2=",
        "postgres = postgresql://a:hunter2%@db",
        "postgres = user=a\nredis = redis://:hunter2@cache",
        "postgres = user=a\nredis = redis://:hunter2/@cache:x",
        "postgres = user=a\nredis = redis+sentinel://one/main?sentinel_password=hunter2",
        "postgres = user=a\nredis = redis+sentinel://one/main?sentinel_password=a@hunter2",
        "postgres = user=a\nhttp = 127.0.0.1:1\nhttp_password = hunter2",
    ],
)
def test_no_password_is_printed(config_file, lines):
    result = config_file.run(f"[seawall]\n{lines}")
    output = result.stdout + result.stderr
    assert "hunter2" not in output
    assert "********" in output or result.returncode == 2


def test_secrets_come_from_files_and_credentials(config_file, tmp_path, monkeypatch):
    (tmp_path / "login").write_bytes(b"\xef\xbb\xbfdbname=kept password=x\r\n")
    (tmp_path / "url").write_text("redis://:x@cache:7000\n")
    text = f"[seawall]\npostgres = file:{tmp_path}/login\nredis = credential:url\n"
    text += "tls_certificate = /chain.pem\ntls_key = credential:key"
    assert "LoadCredential=" in config_file.get_error(text)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    node = config_file.read(text)["seawall"]
    assert node["postgres"] == "password=******** dbname=kept"
    assert node["redis"] == "redis://********@cache:7000"
    assert node["tls_key"] == f"{tmp_path}/key"


@pytest.mark.parametrize(
    "content, cause", [(None, "No such file"), ("\n", "one line"), ("a\nb\n", "one line")]
)
def test_an_invalid_secret_file_is_refused(config_file, tmp_path, content, cause):
    secret = tmp_path / "secret"
    if content:
        secret.write_text(content)
    assert cause in config_file.get_error(
        f"{NODE}http = 127.0.0.1:1\nhttp_password = file:{secret}"
    )


def test_the_state_file_follows_systemd(config_file, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/a:/var/lib/b")
    assert config_file.read(NODE)["seawall"]["state_file"] == "/var/lib/a/hot"
    assert config_file.read(NODE + "state_file = off")["seawall"]["state_file"] == "off"


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "name a configuration file"),
        (["-t", "/nonexistent"], "/nonexistent: No such file"),
        (["-x"], "bad option -x"),
        (["steup", "f"], "did you mean setup?"),
        (["check"], "takes one configuration file"),
        (["check", "--apply", "shop", "f"], "setup and teardown only"),
        (["setup", "f", "--apply"], "needs an admin's connection string"),
    ],
)
def test_an_invalid_command_line_is_refused(arguments, cause):
    result = run_seawall(*arguments)
    assert result.returncode == 2 and cause in result.stderr

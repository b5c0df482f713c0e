"""Logins that Seawall verifies itself, from a role's verifier or from the passfile."""

import base64
import os
import struct
import time

import psycopg
import pytest

import sample_schema
from harness import (
    LONG_TIMEOUT_OPTIONS,
    PASSWORDS,
    SHORT_LAG_OPTIONS,
    Postgres,
    Seawall,
    run_checked,
    suspend_processes,
    wait_until,
    wire,
)
from harness.certificates import CertificateAuthority
from harness.seawall import ROOT

AUTH_OK, AUTH_CLEARTEXT, AUTH_MD5, AUTH_SASL = 0, 3, 5, 10
SCRAM, SCRAM_PLUS = "SCRAM-SHA-256", "SCRAM-SHA-256-PLUS"
NEW_PASSWORD = "changed-secret"
HBA = ["host all +md5_users samehost md5", "host all +cleartext_users samehost password"]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def identity(authority):
    return authority.issue("seawall")


@pytest.fixture(scope="module")
def postgres(authority):
    server = Postgres({"ssl": "on"}, HBA)
    for name, path in zip(("cert", "key"), authority.issue("postgres")):
        server.settings[f"ssl_{name}_file"] = server.write_file(name, path.read_text())
    with server:
        server.sql("CREATE ROLE md5_users; CREATE ROLE cleartext_users")
        yield server


@pytest.fixture
def role(db):
    return db.create_role("client")


@pytest.fixture
def passfile(tmp_path):
    path = tmp_path / "passfile"
    path.touch(0o600)
    return path


@pytest.fixture
def start_node(db, role, passfile, identity, start_server):
    """Seawall and PostgreSQL have different certificates."""

    def start(sslmode="require", has_verifiers=True, **options):
        conninfo = db.conninfo("seawall", sslmode=sslmode, passfile=str(passfile))
        options = {**LONG_TIMEOUT_OPTIONS, **options}
        options.update(tls_certificate=identity.certificate, tls_key=identity.key)
        node = start_server(Seawall(db, postgres=conninfo, roles=role, **options))
        if not has_verifiers:
            db.sql("DROP FUNCTION seawall.read_verifiers")
        return node

    return start


def log_in(endpoint, user, password=None, tls=None, **parameters):
    """Returns every message up to ReadyForQuery or an error. `tls` is a certificate authority."""
    with wire.Client(endpoint.host, endpoint.port) as client:
        if tls:
            assert client.start_tls(tls.create_client_context())
        parameters = {"user": user, "database": endpoint.dbname, **parameters}
        return client.log_in(password or PASSWORDS[user], parameters)


def get_requests(reply):
    return [int.from_bytes(body[:4], "big") for body in reply.bodies("R")]


def get_error(reply):
    return {field: reply.error[field] for field in "SVCMR"}


def get_user_with_channel_binding(node, user, **options):
    with node.connect(user, sslmode="require", channel_binding="require", **options) as connection:
        return connection.execute("SELECT current_user").fetchone()[0]


def count_failed_logins(db, user):
    return db.server.read_log().count(f'password authentication failed for user "{user}"')


def is_verified_locally(node, user):
    """Whether a wrong password is refused without PostgreSQL seeing it."""
    failure_count = count_failed_logins(node.database, user)
    assert log_in(node, user, "wrong-secret").sqlstate == "28P01"
    return count_failed_logins(node.database, user) == failure_count


def use_md5(db, role):
    db.sql(
        f"GRANT md5_users TO {role}; SET password_encryption = md5;"
        f" ALTER ROLE {role} PASSWORD '{PASSWORDS[role]}'; RESET password_encryption"
    )


def build_initial_response(mechanism, client_first):
    size = struct.pack("!i", len(client_first))
    return wire.message("p", wire.string(mechanism) + size + client_first.encode())


def start_exchange(node, user, authority):
    client = wire.Client(node.host, node.port)
    assert client.start_tls(authority.create_client_context())
    client.exchange(wire.startup({"user": user, "database": node.dbname}), until="R")
    return client


@pytest.mark.parametrize("first_request", [AUTH_SASL, AUTH_MD5])
def test_postgres_decides_the_first_login_and_seawall_later_ones(
    db, role, start_node, first_request
):
    if first_request == AUTH_MD5:
        use_md5(db, role)
    node = start_node()
    assert not is_verified_locally(node, role)
    assert not log_in(node, role).error

    with suspend_processes(db.server.pid):
        refusal = log_in(node, role, "wrong-secret")
    assert get_requests(refusal)[0] == first_request
    assert get_error(refusal) == get_error(log_in(db, role, "wrong-secret"))

    client = node.wire(role, application_name="till", options="-c work_mem=7MB")
    sql = "SELECT session_user, current_setting('work_mem'), current_setting('application_name')"
    assert client.run(sql).rows == [(role.encode(), b"7MB", b"till")]
    assert "-secret" not in node.read_log()


def test_errors_after_verification_are_those_of_a_direct_connection(db, role, start_node):
    node = start_node()
    assert not log_in(node, role).error
    bad_setting = {"options": "-c no_such_setting=1"}
    assert log_in(node, role, **bad_setting).error == log_in(db, role, **bad_setting).error

    db.sql(f"ALTER ROLE {role} CONNECTION LIMIT 0")
    assert log_in(node, role).sqlstate == "53300"
    assert is_verified_locally(node, role)


@pytest.mark.parametrize("minor", [0, 2, 99])
def test_protocol_negotiation_of_a_local_login_is_as_direct(db, role, start_node, minor):
    node = start_node()
    assert not log_in(node, role).error
    opening = wire.startup({"user": role, "database": db.dbname}, wire.PROTOCOL_3_0 + minor)
    with wire.Client(node.host, node.port) as proxied, wire.Client(db.host, db.port) as direct:
        with suspend_processes(db.server.pid):
            reply = proxied.exchange(opening, until="R")
        assert reply == direct.exchange(opening, until="R")


@pytest.mark.parametrize("sslmode", ["require", "disable"])
@pytest.mark.parametrize("source", ["verifier", "passfile"])
def test_every_login_binds_to_seawalls_certificate(role, passfile, start_node, sslmode, source):
    if source == "passfile":
        passfile.write_text(f"*:*:*:{role}:{PASSWORDS[role]}\n")
    node = start_node(sslmode, has_verifiers=source == "verifier")
    for _ in ("first login", "later login"):
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            get_user_with_channel_binding(node, role, password="wrong-secret")
        assert get_user_with_channel_binding(node, role) == role


def test_jdbc_logs_in_over_tls_with_scram(db, role, start_node, tmp_path):
    program = tmp_path / "Login.java"
    program.write_text(
        """
        class Login {
            public static void main(String[] arguments) throws Exception {
                for (int i = 0; i < 2; i++) {
                    try (var connection = java.sql.DriverManager.getConnection(arguments[0])) {
                        var rows = connection.createStatement().executeQuery("SELECT current_user");
                        rows.next();
                        System.out.println(rows.getString(1));
                    }
                }
            }
        }
        """
    )
    node = start_node()
    url = f"jdbc:postgresql://{node.host}:{node.port}/{db.dbname}"
    url += f"?sslmode=require&user={role}&password={PASSWORDS[role]}"
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/postgresql.jar"]
    assert run_checked(*java, program, url).stdout.split() == [role, role]
    assert is_verified_locally(node, role)


def test_node_postgres_logs_in_with_channel_binding(role, start_node):
    program = """
        import pg from 'pg';
        for (let i = 0; i < 2; i++) {
            const client = new pg.Client({ssl: {rejectUnauthorized: false}, enableChannelBinding: true});
            client.connection.on('authenticationSASLContinue', () => console.log(client.saslSession.mechanism));
            await client.connect();
            await client.end();
        }
    """  # noqa: E501
    node = start_node()
    result = run_checked(
        *("node", "--input-type=module", "--eval", program),
        env={**os.environ, **node.get_environment(role)},
        cwd=ROOT / "tests/drivers",
    )
    assert result.stdout.split() == [SCRAM_PLUS, SCRAM_PLUS]


@pytest.mark.parametrize("uses_tls", [False, True])
def test_a_changed_password_applies_to_the_next_login(db, role, start_node, authority, uses_tls):
    node = start_node(max_lag="1h")
    tls = authority if uses_tls else None
    assert not log_in(node, role, tls=tls).error
    db.sql(f"ALTER ROLE {role} PASSWORD '{NEW_PASSWORD}'")

    reply = log_in(node, role, NEW_PASSWORD, tls)
    assert not reply.error and AUTH_CLEARTEXT not in get_requests(reply)
    assert log_in(node, role, tls=tls).sqlstate == "28P01"


@pytest.mark.parametrize(
    "change, reversal",
    [
        ("ALTER ROLE {role} VALID UNTIL '2000-01-01'", "ALTER ROLE {role} VALID UNTIL 'infinity'"),
        ("ALTER ROLE {role} NOLOGIN", "ALTER ROLE {role} LOGIN"),
        ("REVOKE CONNECT ON DATABASE {db} FROM PUBLIC", "GRANT CONNECT ON DATABASE {db} TO PUBLIC"),
    ],
)
def test_a_barred_role_gets_the_error_of_postgres(
    db, role, start_node, authority, change, reversal
):
    node = start_node()
    assert not log_in(node, role).error and is_verified_locally(node, role)
    db.sql(change.format(role=role, db=db.dbname))

    expected = get_error(log_in(db, role))
    for tls in (None, authority):
        reply = log_in(node, role, tls=tls)
        assert get_error(reply) == expected and AUTH_CLEARTEXT not in get_requests(reply)
    assert not is_verified_locally(node, role)

    db.sql(reversal.format(role=role, db=db.dbname))
    assert not log_in(node, role).error


def test_valid_until_passes_without_any_transaction(db, role, start_node):
    node = start_node()
    assert not log_in(node, role).error
    deadline = db.fetch_value("SELECT (now() + interval '1 s')::text")
    db.sql(f"ALTER ROLE {role} VALID UNTIL '{deadline}'")
    log_in(node, role)
    wait_until(lambda: db.fetch_value("SELECT now() > %s::timestamptz", [deadline]))

    assert log_in(node, role).sqlstate == "28P01"
    assert not is_verified_locally(node, role)


def test_a_reloaded_pg_hba_conf_decides_again(db, role, start_node):
    node = start_node()
    assert not log_in(node, role).error and is_verified_locally(node, role)
    try:
        for method, expected_requests in (("reject", []), ("password", [AUTH_CLEARTEXT, AUTH_OK])):
            db.server.hba = [f"host all {role} samehost {method}", *HBA]
            db.server.configure()
            wait_until(lambda: get_requests(log_in(node, role)) == expected_requests)
    finally:
        db.server.hba = list(HBA)
        db.server.configure()


def test_a_membership_that_selects_another_method_decides_again(db, role, start_node):
    node = start_node()
    assert not log_in(node, role).error and is_verified_locally(node, role)
    db.sql(f"GRANT cleartext_users TO {role}")
    assert get_requests(log_in(node, role)) == [AUTH_CLEARTEXT, AUTH_OK]


def test_a_node_with_an_outdated_poll_relays(db, role, start_node):
    node = start_node(**SHORT_LAG_OPTIONS)
    assert not log_in(node, role).error
    wait_until(lambda: is_verified_locally(node, role))
    poller_pid = db.fetch_value(
        "SELECT pid FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = 'seawall credentials'"
    )
    with suspend_processes(poller_pid):
        db.sql(f"ALTER ROLE {role} PASSWORD '{NEW_PASSWORD}'")
        time.sleep(node.max_lag)
        assert not log_in(node, role, NEW_PASSWORD).error
        assert log_in(node, role).sqlstate == "28P01"
        assert not is_verified_locally(node, role)
    wait_until(lambda: is_verified_locally(node, role))


@pytest.mark.parametrize("uses_tls", [False, True])
def test_an_unknown_role_gets_the_same_exchange_as_a_known_one(
    role, start_node, authority, uses_tls
):
    def describe_exchange(user):
        reply = log_in(node, user, "wrong-secret", authority if uses_tls else None)
        mechanisms, challenge = reply.bodies("R")
        nonce, salt, iterations = challenge[4:].split(b",")
        error = {field: text.replace(user, "") for field, text in reply.error.items()}
        return (mechanisms, len(nonce), len(salt), iterations, error), salt

    node = start_node()
    unknown_exchange, unknown_salt = describe_exchange("no_such_role")
    assert describe_exchange(role)[0] == unknown_exchange
    assert not log_in(node, role).error
    assert describe_exchange(role)[0] == unknown_exchange
    assert describe_exchange("no_such_role")[1] == unknown_salt
    assert describe_exchange("no_such_role_either")[1] != unknown_salt


def test_a_new_role_without_a_verifier_is_not_taken_for_an_unknown_one(db, start_node, authority):
    node = start_node(max_lag="1h")
    reply = log_in(node, db.create_role("newcomer"), tls=authority)
    assert get_requests(reply) == [AUTH_CLEARTEXT, AUTH_OK] and not reply.error


@pytest.mark.parametrize(
    "mechanism, client_first, sqlstate",
    [
        (SCRAM, "y,,n=,r=abc", "28000"),
        (SCRAM, "p=tls-server-end-point,,n=,r=abc", "08P01"),
        (SCRAM_PLUS, "n,,n=,r=abc", "08P01"),
        (SCRAM_PLUS, "p=tls-unique,,n=,r=abc", "08P01"),
        ("SCRAM-SHA-1", "n,,n=,r=abc", "08P01"),
        (SCRAM, "n,", "08P01"),
    ],
)
def test_an_invalid_first_message_is_refused(
    role, start_node, authority, mechanism, client_first, sqlstate
):
    node = start_node()
    for user in (role, "no_such_role"):
        with start_exchange(node, user, authority) as client:
            reply = client.exchange(build_initial_response(mechanism, client_first), until="RE")
        assert reply.sqlstate == sqlstate


def test_a_proof_for_another_certificate_is_refused(role, start_node, authority):
    header = "p=tls-server-end-point,,"
    with start_exchange(start_node(), role, authority) as client:
        reply = client.exchange(build_initial_response(SCRAM_PLUS, header + "n=,r=abc"), until="R")
        nonce = reply.bodies("R")[0][4:].split(b",")[0]
        binding, proof = base64.b64encode(header.encode() + bytes(32)), base64.b64encode(bytes(32))
        reply = client.exchange(
            wire.message("p", b"c=%s,%s,p=%s" % (binding, nonce, proof)), until="RE"
        )
    assert reply.error["M"] == "SCRAM channel binding check failed"


def test_an_outdated_passfile_entry_neither_admits_nor_excludes(
    db, role, passfile, start_node, authority
):
    passfile.write_text(f"*:*:*:{role}:{PASSWORDS[role]}\n")
    node = start_node(has_verifiers=False, **SHORT_LAG_OPTIONS)
    assert get_user_with_channel_binding(node, role) == role
    db.sql(f"ALTER ROLE {role} PASSWORD '{NEW_PASSWORD}'")

    for tls in (authority, None, authority):
        assert not log_in(node, role, NEW_PASSWORD, tls).error
    assert count_failed_logins(db, role) == 1
    assert f"rejects the role's password in the passfile {passfile}" in node.read_log()
    for tls in (authority, None):
        assert log_in(node, role, tls=tls).sqlstate == "28P01"

    passfile.write_text(f"*:*:*:{role}:{NEW_PASSWORD}\r\n")
    wait_until(lambda: get_requests(log_in(node, role, NEW_PASSWORD, authority))[0] == AUTH_SASL)
    assert get_user_with_channel_binding(node, role, password=NEW_PASSWORD) == role
    assert "-secret" not in node.read_log()


def test_an_outdated_passfile_entry_is_relayed_to_a_plaintext_server(
    role, passfile, start_node, authority
):
    passfile.write_text(f"*:*:*:{role}:outdated-secret\n")
    node = start_node("disable", has_verifiers=False)
    reply = log_in(node, role, tls=authority)
    assert not reply.error and get_requests(reply)[0] == AUTH_SASL
    assert log_in(node, role, "outdated-secret", authority).sqlstate == "28P01"


def test_a_passfile_that_others_can_read_is_ignored(role, passfile, start_node, authority):
    passfile.write_text(f"*:*:*:{role}:{PASSWORDS[role]}\n")
    passfile.chmod(0o640)
    node = start_node(has_verifiers=False, **SHORT_LAG_OPTIONS)
    assert get_requests(log_in(node, role, tls=authority))[0] == AUTH_CLEARTEXT
    assert node.read_log().count("is ignored: it has group or world access") == 1

    passfile.chmod(0o600)
    wait_until(lambda: get_requests(log_in(node, role, tls=authority))[0] == AUTH_SASL)


@pytest.mark.parametrize(
    "password",
    [
        "ｆｕｌｌ\u00a0width\u00ad",
        "é\u0007\u00a0prohibited",
        "\u00a0\U0001f600",
        "\u05d0\u00a0a",
        "\u00ad",
    ],
    ids=["normalized", "control", "unassigned", "bidirectional", "empty"],
)
def test_saslprep_matches_that_of_postgres(db, role, passfile, start_node, password):
    db.sql(f"ALTER ROLE {role} PASSWORD '{password}'")
    node = start_node(has_verifiers=False, **SHORT_LAG_OPTIONS)
    assert not node.connect(role, password=password, sslmode="require").closed

    passfile.write_text(f"*:*:*:{role}:{password}\n")
    node.reload()
    assert get_user_with_channel_binding(node, role, password=password) == role


def test_other_databases_are_relayed(db, role, start_node):
    node = start_node()
    assert not log_in(node, role).error
    refusal = log_in(node, role, "wrong-secret", database="postgres").error
    assert count_failed_logins(db, role) == 1
    assert refusal == log_in(db, role, "wrong-secret", database="postgres").error


def test_functions_of_an_ordinary_role_are_not_called(db, role, start_node):
    db.sql(
        f"""
        CREATE SCHEMA seawall AUTHORIZATION {role};
        GRANT USAGE ON SCHEMA seawall TO PUBLIC;
        CREATE FUNCTION seawall.read_cache_secret() RETURNS bytea LANGUAGE plpgsql SECURITY DEFINER
            AS $$ BEGIN RAISE LOG 'called by %', session_user; RETURN NULL; END $$;
        ALTER FUNCTION seawall.read_cache_secret OWNER TO {role};
        """
    )
    node = start_node(setup=False, ready=False)
    assert not log_in(node, role).error
    assert "called by seawall" not in db.server.read_log()

    db.sql(f"REASSIGN OWNED BY {role} TO postgres")
    wait_until(lambda: "called by seawall" in db.server.read_log())


@pytest.mark.parametrize("uses_tls", [False, True])
def test_a_login_before_the_verifier_is_known_still_enables_loads(db, role, start_node, uses_tls):
    db.sql(f"{sample_schema.SCHEMA}; GRANT SELECT ON products TO {role}")
    node = start_node(has_verifiers=False, sections=sample_schema.build_prefix())
    connection = node.connect(role, sslmode="require" if uses_tls else "disable")

    def count_loads_after_read():
        assert connection.execute(sample_schema.select_product(7, "name")).fetchall() == [
            ("product 7",)
        ]
        return node.count_answers("load")

    assert count_loads_after_read() == 0
    node.setup()
    wait_until(count_loads_after_read)


def test_verifiers_follow_a_failover_while_the_old_primary_stays_up(
    dedicated_database, start_server
):
    database = dedicated_database()
    primary = database.server
    node = start_server(Seawall(database, **SHORT_LAG_OPTIONS))
    node.stop()
    standby = start_server(primary.create_standby())
    node.options["postgres"] = database.conninfo(
        "seawall", host=f"{standby.host},{primary.host}", port=f"{standby.port},{primary.port}"
    )
    node.start()
    assert not log_in(node, "app").error

    standby.sql("SELECT pg_promote()")
    standby.sql(f"ALTER ROLE app PASSWORD '{NEW_PASSWORD}'")
    database.move_to(standby)
    primary.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE usename = 'seawall' AND application_name <> 'seawall credentials'"
    )

    wait_until(lambda: not log_in(node, "app", NEW_PASSWORD).error)
    wait_until(
        lambda: not log_in(node, "app", NEW_PASSWORD).error and is_verified_locally(node, "app")
    )


@pytest.mark.parametrize("owner_attribute", ["CREATEROLE", "SUPERUSER"])
def test_a_false_verifier_does_not_unlock_the_passfile_s_password(
    db, role, passfile, start_node, owner_attribute
):
    passfile.write_text(f"*:*:*:{role}:{PASSWORDS[role]}\n")
    node = start_node()
    other_role = db.create_role("other")
    verifier = db.fetch_value("SELECT rolpassword FROM pg_authid WHERE rolname = %s", [other_role])
    assert log_in(node, role).error is None
    db.sql(
        f"""
        DROP SCHEMA seawall CASCADE;
        ALTER ROLE {other_role} {owner_attribute};
        CREATE SCHEMA seawall AUTHORIZATION {other_role};
        GRANT USAGE ON SCHEMA seawall TO PUBLIC;
        CREATE FUNCTION seawall.read_verifiers() RETURNS TABLE (role_name name, verifier text)
            SECURITY DEFINER LANGUAGE sql AS $$ SELECT '{role}'::name, '{verifier}' $$;
        ALTER FUNCTION seawall.read_verifiers OWNER TO {other_role};
        """
    )

    for _ in range(3):
        assert log_in(node, role, PASSWORDS[other_role]).sqlstate == "28P01"


def test_loads_honour_channel_binding_require(db, role, passfile, start_server):
    db.sql(f"{sample_schema.SCHEMA}; GRANT cleartext_users TO {role}")
    db.sql(f"GRANT SELECT ON products TO {role}")
    passfile.write_text(f"*:*:*:{role}:{PASSWORDS[role]}\n")
    conninfo = db.conninfo(
        "seawall", sslmode="require", channel_binding="require", passfile=str(passfile)
    )
    prefix = sample_schema.build_prefix()
    node = start_server(Seawall(db, prefix, postgres=conninfo, roles=role, **LONG_TIMEOUT_OPTIONS))

    assert len(node.wire(role).run(sample_schema.select_product()).rows) == 1
    assert "postgres has channel_binding=require" in node.read_log()
    assert node.get_metric("seawall_load_connections") == 0

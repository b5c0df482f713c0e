/* SCRAM with the values of RFC 7677, the passfile, and the credential store. */
#include "base/memory.h"
#include "frontend/scram_server.h"
#include "postgres/credential_store.h"
#include "postgres/passfile.h"
#include "protocol/codec.h"

#include <assert.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define CLIENT_FIRST "n=user,r=rOprNGfwEbeRWgbNEkqO"
#define SERVER_NONCE "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
#define NONCE "r=rOprNGfwEbeRWgbNEkqO" SERVER_NONCE
#define CHALLENGE NONCE ",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096"
#define PROOF "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
#define CLIENT_FINAL "c=biws," NONCE ",p=" PROOF
#define AUTH_MESSAGE CLIENT_FIRST "," CHALLENGE ",c=biws," NONCE
#define SERVER_FINAL "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
#define VERIFIER_KEYS                                                                              \
    "WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU="
#define VERIFIER "SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$" VERIFIER_KEYS
#define ZERO_KEY "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
#define OTHER_VERIFIER "SCRAM-SHA-256$4096:c2FsdA==$" ZERO_KEY ":" ZERO_KEY

static struct scram_verifier parse_verifier(const char *text)
{
    struct scram_verifier verifier;
    assert_true(scram_parse_verifier(text, &verifier));
    return verifier;
}

static struct scram_keys derive_keys(const char *password)
{
    struct scram_verifier verifier = parse_verifier(VERIFIER);
    struct scram_keys keys;
    scram_derive_keys(password, &verifier.salt, &keys);
    return keys;
}

static void the_password_yields_the_proof_of_rfc_7677(void **)
{
    struct scram_keys keys = derive_keys("pencil");
    struct buffer proof = {};
    scram_add_proof(&proof, &keys, bytes_from_string(AUTH_MESSAGE));
    assert_string_equal(buffer_string(&proof), PROOF);
    buffer_free(&proof);
}

static void saslprep_is_applied_unless_it_fails(void **)
{
    static const struct {
        const char *password, *other;
        bool is_equivalent;
    } cases[] = {
        {"I\u00adX", "IX", true},   {"\u2168", "IX", true},         {"\u00aa", "a", true},
        {"\a\u00aa", "\aa", false}, {"\xff\u00aa", "\377a", false}, {"\u00ad", "", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scram_keys a = derive_keys(cases[i].password), b = derive_keys(cases[i].other);
        assert_int_equal(memcmp(a.client_key, b.client_key, SCRAM_KEY_SIZE) == 0,
                         cases[i].is_equivalent);
    }
}

/* Leaves the server's final message in `reply`. */
static enum scram_outcome run_server_exchange(const char *client_final, struct scram_keys *keys,
                                              struct buffer *reply)
{
    struct scram_verifier verifier = parse_verifier(VERIFIER);
    struct scram_server server;
    struct buffer body = {};
    scram_server_start(&server, &verifier, nullptr, reply);
    buffer_clear(reply);
    wire_add_string(&body, SCRAM_MECHANISM);
    wire_add_value(&body, bytes_from_string("n,," CLIENT_FIRST));
    assert_int_equal(scram_server_read_initial_response(&server, buffer_bytes(&body),
                                                        bytes_from_string(SERVER_NONCE), reply),
                     SCRAM_OUTCOME_OK);
    assert_string_equal(buffer_string(reply), CHALLENGE);
    buffer_clear(reply);
    enum scram_outcome outcome =
        scram_server_read_proof(&server, bytes_from_string(client_final), keys, reply);
    scram_server_free(&server);
    buffer_free(&body);
    return outcome;
}

static void the_server_accepts_the_exchange_of_rfc_7677(void **)
{
    struct scram_keys keys, expected = derive_keys("pencil");
    struct buffer reply = {};
    assert_int_equal(run_server_exchange(CLIENT_FINAL, &keys, &reply), SCRAM_OUTCOME_OK);
    assert_string_equal(buffer_string(&reply), SERVER_FINAL);
    assert_memory_equal(keys.client_key, expected.client_key, SCRAM_KEY_SIZE);
    buffer_free(&reply);
}

static void the_server_rejects_any_other_final_message(void **)
{
    static const struct {
        const char *client_final;
        enum scram_outcome outcome;
    } cases[] = {
        {"c=biws," NONCE ",p=" ZERO_KEY, SCRAM_OUTCOME_WRONG_PASSWORD},
        {"c=biws," NONCE ",x=extension,p=" PROOF, SCRAM_OUTCOME_WRONG_PASSWORD},
        {"c=eSws," NONCE ",p=" PROOF, SCRAM_OUTCOME_MALFORMED},
        {"c=biws," NONCE "x,p=" PROOF, SCRAM_OUTCOME_MALFORMED},
        {"c=biws," NONCE ",p=c2FsdA==", SCRAM_OUTCOME_MALFORMED},
        {"c=biws," NONCE, SCRAM_OUTCOME_MALFORMED},
        {"", SCRAM_OUTCOME_MALFORMED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scram_keys keys;
        struct buffer reply = {};
        assert_int_equal(run_server_exchange(cases[i].client_final, &keys, &reply),
                         cases[i].outcome);
        assert_int_equal(buffer_size(&reply), 0);
        buffer_free(&reply);
    }
}

static struct passfile *read_passfile(const char *conninfo, const char *content, mode_t mode)
{
    char path[] = P_tmpdir "/seawall-passfile-XXXXXX", *error = nullptr;
    int file = mkstemp(path);
    assert(file >= 0);
    assert_int_equal(write(file, content, strlen(content)), strlen(content));
    assert_int_equal(fchmod(file, mode), 0);
    close(file);
    char *full_conninfo = memory_format("%s passfile=%s", conninfo, path);
    struct server_options *options = server_options_new(full_conninfo, &error);
    assert_non_null(options);
    struct passfile *passfile = passfile_read(options);
    server_options_free(options);
    free(full_conninfo);
    unlink(path);
    return passfile;
}

static void the_passfile_is_matched_as_libpq_matches_it(void **)
{
    struct passfile *passfile = read_passfile("host=db port=5433 dbname=shop",
                                              "#*:*:*:app:comment\n"
                                              "other:*:*:app:wrong-host\n"
                                              "*:5432:*:app:wrong-port\n"
                                              "*:*:postgres:app:wrong-database\n"
                                              "\\*:*:*:app:literal-asterisk\n"
                                              "*:*:*:app\n"
                                              "db:5433:shop:app:first\r\n"
                                              "*:*:*:app:second\n"
                                              "*:*:*:a\\:b:c\\:d\\\\e:ignored\n"
                                              "*:*:*:empty:\n"
                                              "*:*:*:*:any\\",
                                              0600);
    assert_string_equal(passfile_find_password(passfile, "app"), "first");
    assert_string_equal(passfile_find_password(passfile, "a:b"), "c:d\\e");
    assert_null(passfile_find_password(passfile, "empty"));
    assert_string_equal(passfile_find_password(passfile, "other"), "any\\");
    passfile_free(passfile);
}

static void a_passfile_with_group_access_has_no_entries(void **)
{
    struct passfile *passfile = read_passfile("host=db dbname=shop", "*:*:*:*:secret\n", 0640);
    assert_null(passfile_find_password(passfile, "app"));
    assert_non_null(passfile_get_error(passfile));
    passfile_free(passfile);
}

static void poll_role(struct credential_store *store, struct polled_role role)
{
    credential_store_apply_poll(store, &(struct credential_poll){.roles = &role, .role_count = 1});
}

static void poll_verifier(struct credential_store *store, const char *verifier)
{
    poll_role(store, (struct polled_role){"user", verifier, .can_connect = true});
}

static void record_proof(struct credential_store *store)
{
    struct scram_verifier verifier = parse_verifier(VERIFIER);
    struct bytes without_proof;
    unsigned char proof[SCRAM_KEY_SIZE];
    assert_true(scram_parse_client_final(bytes_from_string(CLIENT_FINAL), &without_proof, proof));
    credential_store_record_proof(store, "user", &verifier.salt, bytes_from_string(AUTH_MESSAGE),
                                  proof);
}

static void a_proof_is_kept_until_its_verifier_arrives(void **)
{
    struct credential_store *store = credential_store_new();
    poll_verifier(store, OTHER_VERIFIER);
    record_proof(store);
    poll_verifier(store, OTHER_VERIFIER);
    assert_false(credential_store_can_log_in(store, "user"));

    poll_verifier(store, VERIFIER);
    struct scram_keys keys, expected = derive_keys("pencil");
    assert_true(credential_store_can_log_in(store, "user"));
    assert_int_equal(
        credential_store_find_scram_secret(store, "user", &expected.verifier.salt, &keys),
        SCRAM_SECRET_KEYS);
    assert_memory_equal(keys.client_key, expected.client_key, SCRAM_KEY_SIZE);

    poll_verifier(store, OTHER_VERIFIER);
    poll_verifier(store, VERIFIER);
    assert_false(credential_store_can_log_in(store, "user"));
    credential_store_free(store);
}

static void the_generation_changes_only_with_the_role(void **)
{
    static const struct polled_role changes[] = {
        {"user", VERIFIER, .can_connect = true, .settings_hash = 1},
        {"user", VERIFIER, .can_connect = true, .is_expired = true},
        {"user", VERIFIER, .can_connect = false},
        {"user", OTHER_VERIFIER, .can_connect = true},
        {"user", "", .can_connect = true},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct credential_store *store = credential_store_new();
        poll_verifier(store, VERIFIER);
        record_proof(store);
        uint64_t generation = credential_store_get_generation(store, "user");
        poll_verifier(store, VERIFIER);
        record_proof(store);
        assert_int_equal(credential_store_get_generation(store, "user"), generation);

        poll_role(store, changes[i]);
        assert_int_not_equal(credential_store_get_generation(store, "user"), generation);
        assert_int_equal(credential_store_can_log_in(store, "user"), changes[i].settings_hash == 1);
        credential_store_free(store);
    }
}

static void the_secrets_of_a_dropped_role_are_removed(void **)
{
    struct credential_store *store = credential_store_new();
    poll_verifier(store, VERIFIER);
    record_proof(store);
    assert_true(credential_store_can_log_in(store, "user"));
    for (int i = 0; i < 2; i++)
        poll_role(store, (struct polled_role){.name = "postgres", .verifier = ""});
    assert_false(credential_store_can_log_in(store, "user"));
    credential_store_free(store);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_password_yields_the_proof_of_rfc_7677),
        cmocka_unit_test(saslprep_is_applied_unless_it_fails),
        cmocka_unit_test(the_server_accepts_the_exchange_of_rfc_7677),
        cmocka_unit_test(the_server_rejects_any_other_final_message),
        cmocka_unit_test(the_passfile_is_matched_as_libpq_matches_it),
        cmocka_unit_test(a_passfile_with_group_access_has_no_entries),
        cmocka_unit_test(a_proof_is_kept_until_its_verifier_arrives),
        cmocka_unit_test(the_generation_changes_only_with_the_role),
        cmocka_unit_test(the_secrets_of_a_dropped_role_are_removed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

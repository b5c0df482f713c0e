/* Cases that a real PostgreSQL on loopback cannot produce: a server that fails SCRAM, a remote
 * client, unusual startup packets. */
#include "base/memory.h"
#include "frontend/admission.h"
#include "frontend/startup_packet.h"
#include "postgres/scram.h"

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define PAIRS(text) ((struct bytes){(text), sizeof(text)})

static bool accepts_challenge(struct scram *scram, const char *after_nonce)
{
    struct buffer challenge = {0};
    buffer_add_bytes(&challenge, bytes_skip(scram_get_first_message(scram), strlen("n,,n=,")));
    buffer_add_text(&challenge, after_nonce);
    bool is_accepted = scram_read_challenge(scram, buffer_bytes(&challenge));
    buffer_free(&challenge);
    return is_accepted;
}

static void malformed_challenges_are_refused(void **)
{
    static const char *const suffixes[] = {
        ",s=c2FsdA==,i=1", "x,s=,i=1",         "x,s=c2Fsd,i=1",     "x,s=!!!!,i=1",
        "x,s=c2FsdA==",    "x,s=c2FsdA==,i=0", "x,s=c2FsdA==,i=1x", "x,s=c2FsdA==,i=9999999999",
    };
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        struct scram *scram = scram_new(nullptr, false);
        if (accepts_challenge(scram, suffixes[i]))
            fail_msg("accepted %s", suffixes[i]);
        scram_free(scram);
    }
}

static void a_server_without_the_password_is_rejected(void **)
{
    struct scram *scram = scram_new(nullptr, false);
    assert_false(scram_read_challenge(
        scram, bytes_from_string("r=a-nonce-that-is-not-the-clients-own,s=c2FsdA==,i=1")));
    assert_false(scram_verify(scram, bytes_from_string("v=")));
    assert_true(accepts_challenge(scram, "x,s=c2FsdA==,i=1"));
    struct buffer response = {};
    scram_write_proof(scram, &(struct scram_keys){}, &response);
    buffer_free(&response);
    assert_false(scram_verify(scram, bytes_from_string("")));
    assert_false(
        scram_verify(scram, bytes_from_string("v=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=")));
    scram_free(scram);
}

static void names_are_parsed_as_postgres_parses_them(void **)
{
    struct startup_packet startup;
    assert_null(startup_packet_parse(
        &startup, PROTOCOL_3_0,
        PAIRS("user\0first\0database\0shop\0database\0\0replication\0No\0user\0"
              "a123456789b123456789c123456789d123456789e123456789f123456789g123456789\0")));
    assert_string_equal(startup.user,
                        "a123456789b123456789c123456789d123456789e123456789f123456789g12");
    assert_string_equal(startup.database, startup.user);
    assert_false(startup.is_replication);
    startup_packet_free(&startup);
}

static void unsupported_versions_and_extensions_are_not_forwarded(void **)
{
    struct startup_packet startup;
    struct buffer packet = {0};
    assert_null(
        startup_packet_parse(&startup, PROTOCOL_3_0 + 9, PAIRS("_pq_.zip\0on\0user\0app\0")));
    startup_packet_write(&startup, &packet);
    assert_true(bytes_equal(buffer_bytes(&packet), PAIRS("\0\0\0\x12\0\3\0\2user\0app\0")));
    buffer_free(&packet);
    startup_packet_free(&startup);
}

static bool allows_address(struct config *config, const char *text)
{
    struct socket_address peer = {0};
    struct sockaddr_in6 *address = (struct sockaddr_in6 *)&peer.socket;
    address->sin6_family = AF_INET6;
    assert_int_equal(inet_pton(AF_INET6, text, &address->sin6_addr), 1);
    return admission_allows_peer(config, &peer);
}

static void only_loopback_is_admitted_unless_allow_is_set(void **)
{
    struct config config = {0};
    assert_true(allows_address(&config, "::1"));
    assert_true(allows_address(&config, "::ffff:127.0.0.9"));
    assert_false(allows_address(&config, "2001:db8::1"));

    config.allow = (struct networks){&(struct network){{0x20, 0x01, 0x0d, 0xb8}, 32}, 1};
    config.deny = (struct networks){&(struct network){{0x20, 0x01, 0x0d, 0xb8, 0, 7}, 48}, 1};
    assert_true(allows_address(&config, "2001:db8::1"));
    assert_false(allows_address(&config, "2001:db8:7::1"));
    assert_false(allows_address(&config, "::1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_challenges_are_refused),
        cmocka_unit_test(a_server_without_the_password_is_rejected),
        cmocka_unit_test(names_are_parsed_as_postgres_parses_them),
        cmocka_unit_test(unsupported_versions_and_extensions_are_not_forwarded),
        cmocka_unit_test(only_loopback_is_admitted_unless_allow_is_set),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

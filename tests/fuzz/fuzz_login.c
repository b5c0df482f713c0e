/*
 * The input is a script for one login, with one command per line:
 *   p, c, C   the client sends a startup packet, a message, or raw bytes
 *   s, S      the server sends a message, or raw bytes
 *   h         the server disconnects
 *   k         a SCRAM challenge is parsed; the data is the part after its nonce
 *   v         a mock SCRAM exchange is run; the data is the initial response, "|", and the proof
 *
 * A login must finish exactly once, and be accepted only after the client has sent credentials and
 * the server has sent AuthenticationOk.
 */
#include "fixture.h"

#include "frontend/scram_server.h"
#include "postgres/scram.h"
#include "protocol/codec.h"
#include "protocol/message_types.h"

#include <stdlib.h>

struct attempt {
    struct buffer from_server;
    unsigned finish_count;
};

static void on_accepted(void *owner, struct login_result *login)
{
    static const char authentication_ok[] = {0, 0, 0, 0};
    struct attempt *attempt = owner;
    attempt->finish_count++;
    if (!login->is_console) {
        struct bytes server_output = buffer_bytes(&attempt->from_server);
        assert(memmem(server_output.data, server_output.size, authentication_ok,
                      sizeof authentication_ok));
        peer_receive(&stub_server);
        struct cursor server_input = cursor_from_bytes(buffer_bytes(&stub_server.received));
        cursor_read_bytes(&server_input, cursor_read_u32(&server_input) - 4);
        assert(cursor_read_byte(&server_input) == PqMsg_PasswordMessage);
    }
    assert(*login->database);
    stream_free(login->client);
    stream_free(login->server);
    free(login->label);
    free(login->database);
}

static void on_closed(void *owner)
{
    ((struct attempt *)owner)->finish_count++;
}

static void on_cancel_request(void *, struct bytes key)
{
    assert(key.size > 4);
}

static void send_packet(struct peer *client, struct bytes body)
{
    struct buffer packet = {};
    wire_add_u32(&packet, body.size + 4);
    buffer_add_bytes(&packet, body);
    peer_send(client, buffer_bytes(&packet));
    buffer_free(&packet);
}

/* The fixture has no verifier and no TLS, so both sides of SCRAM are called directly. */
static void run_scram_challenge(struct bytes rest)
{
    struct scram *scram = scram_new(nullptr, false);
    struct bytes first = scram_get_first_message(scram);
    const char *nonce = memmem(first.data, first.size, "r=", 2);
    struct buffer message = {};
    buffer_add_bytes(&message, bytes_skip(first, nonce - first.data));
    buffer_add_bytes(&message, rest);
    struct bytes text = buffer_bytes(&message);
    if (scram_read_challenge(scram, text)) {
        scram_write_proof(scram, &(struct scram_keys){}, &message);
        assert(!scram_verify(scram, rest));
    }
    buffer_free(&message);
    scram_free(scram);
}

static void run_mock_exchange(struct bytes data)
{
    const char *separator = memchr(data.data, '|', data.size);
    if (!separator)
        return;
    struct bytes initial_response = {data.data, separator - data.data};
    struct scram_verifier verifier = {.salt = {.size = 16, .iterations = 4096}};
    struct scram_server server;
    struct scram_keys keys;
    struct buffer reply = {};
    scram_server_start(&server, &verifier, nullptr, &reply);
    if (scram_server_read_initial_response(&server, initial_response, bytes_from_string("x"),
                                           &reply) == SCRAM_OUTCOME_OK)
        assert(scram_server_read_proof(&server, bytes_skip(data, initial_response.size + 1), &keys,
                                       &reply) != SCRAM_OUTCOME_OK);
    scram_server_free(&server);
    buffer_free(&reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct login_handler handler = {on_accepted, on_closed, on_cancel_request};
    struct attempt attempt = {};
    struct peer client;
    login_start(fixture.worker.loop, fixture.database, fixture.login_settings, peer_open(&client),
                false, &handler, &attempt);
    for (struct script script = script_from_input(data, size); script_read_line(&script);) {
        struct peer *peer = (script.command | 0x20) == 's' ? &stub_server : &client;
        if (peer != &client)
            buffer_add_bytes(&attempt.from_server, script.data);
        if (script.command == 'p')
            send_packet(peer, script.data);
        else if (script.command == 'c' || script.command == 's')
            peer_send_message(peer, script.data);
        else if (script.command == 'C' || script.command == 'S')
            peer_send(peer, script.data);
        else if (script.command == 'h')
            peer_close(&stub_server);
        else if (script.command == 'k')
            run_scram_challenge(script.data);
        else if (script.command == 'v')
            run_mock_exchange(script.data);
        fixture_run_loop();
    }
    peer_close(&client);
    fixture_run_loop();
    peer_close(&stub_server);
    fixture_reset();
    assert(attempt.finish_count == 1);
    buffer_free(&attempt.from_server);
    return 0;
}

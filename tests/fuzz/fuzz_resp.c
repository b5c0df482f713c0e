/*
 * The input is a script for one Redis client, with one command per line:
 *   r, l   the client sends raw bytes, or a line
 *   c      a new catalog is published
 *   x      the node starts to shut down
 *
 * Commands must parse identically however they are split. Each must get one well-formed reply,
 * which is an error unless the client has sent the password.
 */
#include "fixture.h"

#include "protocol/resp.h"
#include "resp/client.h"
#include "resp/codec.h"

#include <stdlib.h>

constexpr size_t MAX_INPUT_SIZE_BEFORE_AUTH = 16 * 1024;
constexpr size_t MAX_INPUT_SIZE = 8 << 20;

/* Parses `sent` in chunks and appends its commands to `out` as arrays. Returns the maximum number
 * of replies. */
static size_t reencode_commands(struct buffer *out, struct bytes sent, size_t chunk_size,
                                size_t limit)
{
    struct resp_command command = {};
    struct buffer input = {};
    size_t count = 0;
    enum resp_parse_status status = RESP_PARTIAL;
    while (sent.size > 0 && status == RESP_PARTIAL) {
        size_t size = sent.size < chunk_size ? sent.size : chunk_size;
        buffer_add(&input, sent.data, size);
        sent = bytes_skip(sent, size);
        for (; (status = resp_parse_command(&command, &input, limit)) == RESP_COMPLETE;
             resp_consume_command(&command, &input)) {
            count += command.count > 0;
            wire_add_resp_number(out, '*', command.count);
            for (size_t i = 0; i < command.count; i++)
                wire_add_resp_bulk(out, resp_get_argument(&command, &input, i));
        }
    }
    free(command.arguments);
    buffer_free(&input);
    return count + (status != RESP_PARTIAL);
}

static size_t check_parsing(struct bytes sent, size_t limit)
{
    struct buffer whole = {}, bytewise = {}, reencoded = {};
    size_t count = reencode_commands(&whole, sent, SIZE_MAX, limit);
    size_t bytewise_count = reencode_commands(&bytewise, sent, 1, limit);
    reencode_commands(&reencoded, buffer_bytes(&whole), SIZE_MAX, limit);
    assert(count == bytewise_count && bytes_equal(buffer_bytes(&whole), buffer_bytes(&bytewise)));
    assert(bytes_equal(buffer_bytes(&whole), buffer_bytes(&reencoded)));
    buffer_free(&whole);
    buffer_free(&bytewise);
    buffer_free(&reencoded);
    return count;
}

/* Consumes one reply and returns its type byte. */
static char consume_reply(struct bytes *received)
{
    const char *end = memmem(received->data, received->size, "\r\n", 2);
    assert(end && !memchr(received->data, '\n', end - received->data));
    char type = *received->data;
    assert(type && strchr("+-:$*%_", type));
    size_t number = strchr("$*%", type) ? strtoull(received->data + 1, nullptr, 10) : 0;
    *received = bytes_skip(*received, end + 2 - received->data);
    if (type == '$' && number != SIZE_MAX) {
        assert(received->size >= number + 2 && memcmp(received->data + number, "\r\n", 2) == 0);
        *received = bytes_skip(*received, number + 2);
    }
    for (size_t i = 0; type != '$' && i < (type == '%' ? 2 * number : number); i++)
        consume_reply(received);
    return type;
}

static void check_replies(const struct peer *client, size_t expected_count, bool knows_password)
{
    size_t count = 0;
    for (struct bytes received = buffer_bytes(&client->received); received.size > 0; count++) {
        char type = consume_reply(&received);
        bool is_quit_reply = type == '+' && received.size == 0 && client->is_disconnected;
        assert(knows_password || type == '-' || is_quit_reply);
    }
    assert(client->is_disconnected ? count <= expected_count : count == expected_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct peer client;
    struct buffer sent = {};
    struct resp_password password;
    resp_password_init(&password);
    resp_password_set(&password, "secret");
    struct resp_client_options options = {.id = 1,
                                          .settings = fixture.login_settings,
                                          .password = &password,
                                          .login_timeout = DURATION_NEVER};
    resp_client_accept(peer_open(&client), &options);
    for (struct script script = script_from_input(data, size); script_read_line(&script);) {
        size_t before = buffer_size(&sent);
        if (script.command == 'r' || script.command == 'l')
            buffer_add_bytes(&sent, script.data);
        if (script.command == 'l')
            buffer_add_text(&sent, "\r\n");
        else if (script.command == 'c')
            fixture_renew_catalog();
        fixture.worker.is_draining |= script.command == 'x';
        peer_send(&client, bytes_skip(buffer_bytes(&sent), before));
        do
            fixture_run_loop();
        while (peer_receive(&client));
    }
    /* A client that is still connected has not exceeded MAX_INPUT_SIZE_BEFORE_AUTH. */
    size_t expected_count = check_parsing(buffer_bytes(&sent), MAX_INPUT_SIZE);
    size_t expected_count_before_auth =
        check_parsing(buffer_bytes(&sent), MAX_INPUT_SIZE_BEFORE_AUTH);
    if (client.is_disconnected && expected_count_before_auth > expected_count)
        expected_count = expected_count_before_auth;
    struct buffer commands = {};
    reencode_commands(&commands, buffer_bytes(&sent), SIZE_MAX, MAX_INPUT_SIZE);
    struct bytes arguments = buffer_bytes(&commands);
    /* The start of a TLS handshake is refused without being a command. */
    if (buffer_size(&sent) > 0 && *sent.data != 0x16)
        check_replies(&client, expected_count,
                      memmem(arguments.data, arguments.size, "\nsecret\r", 8));
    buffer_free(&commands);
    buffer_free(&sent);
    peer_close(&client);
    fixture_reset();
    return 0;
}

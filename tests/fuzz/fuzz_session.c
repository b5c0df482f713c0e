/*
 * The input is a script for one session, with one command per line:
 *   c, C   the client sends a message, or raw bytes
 *   s, S   the server sends an unsolicited message, or raw bytes
 *   a      the server replies to all pending requests; a digit n makes the nth one fail
 *   t      the same, but the nth request fails with a statement timeout
 *   n      a new catalog is published
 *   k      the client's statement is cancelled
 *   x      the node starts to shut down
 *
 * While both peers follow the protocol, the client must receive only complete messages, and a
 * ReadyForQuery after each Sync.
 */
#include "fixture.h"

#include "base/memory.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"
#include "proxy/session.h"

#define PROCESS_ID "\0\0\0\7"

struct server {
    struct peer peer;
    struct buffer out;
    char status;
    bool is_skipping;      /* until a Sync */
    bool is_context_query; /* the statement that it last parsed */
    char next_status;      /* after that statement has been executed */
    const char *sqlstate;  /* of a request that fails */
};

static bool contains_text(struct bytes body, const char *text)
{
    return memmem(body.data, body.size, text, strlen(text));
}

static void parse_statement(struct server *server, struct bytes body)
{
    server->is_context_query = contains_text(body, "pg_backend_pid");
    server->next_status = server->status;
    if (contains_text(body, "BEGIN"))
        server->next_status = TRANSACTION_STATUS_OPEN;
    else if (contains_text(body, "COMMIT") || contains_text(body, "ROLLBACK"))
        server->next_status = TRANSACTION_STATUS_IDLE;
}

static void execute_statement(struct server *server)
{
    size_t length_offset = wire_begin_message(&server->out, PqMsg_DataRow);
    wire_add_u16(&server->out, 2);
    wire_add_value(&server->out, (struct bytes){PROCESS_ID, 4});
    wire_add_value(&server->out,
                   server->is_context_query ? fixture.context->text : bytes_from_string(""));
    wire_end_message(&server->out, length_offset);
    wire_add_command_complete(&server->out,
                              server->next_status < server->status ? "COMMIT" : "SELECT 1");
    server->status = server->next_status;
}

static void reply_to_request(struct server *server, const struct message *message, bool should_fail)
{
    static const char request_types[] = {PqMsg_Parse,        PqMsg_Bind,    PqMsg_Close,
                                         PqMsg_Describe,     PqMsg_Execute, PqMsg_Query,
                                         PqMsg_FunctionCall, PqMsg_Sync};
    struct buffer *out = &server->out;
    char type = message->type;
    if (type == PqMsg_Sync)
        server->is_skipping = false;
    if (server->is_skipping || !memchr(request_types, type, sizeof request_types))
        return;
    if (should_fail && type != PqMsg_Sync) {
        wire_add_error(out, &(struct wire_error){"ERROR", server->sqlstate, .message = "no"});
        server->status = server->status == TRANSACTION_STATUS_IDLE ? TRANSACTION_STATUS_IDLE
                                                                   : TRANSACTION_STATUS_FAILED;
        server->is_skipping = type != PqMsg_Query && type != PqMsg_FunctionCall;
    } else if (type == PqMsg_Parse || type == PqMsg_Bind || type == PqMsg_Close) {
        wire_add_empty_message(out, type == PqMsg_Parse  ? PqMsg_ParseComplete
                                    : type == PqMsg_Bind ? PqMsg_BindComplete
                                                         : PqMsg_CloseComplete);
    } else if (type == PqMsg_Describe) {
        stub_add_description(out,
                             message->body.size > 0 && *message->body.data == TARGET_STATEMENT);
    }
    if (!should_fail && (type == PqMsg_Parse || type == PqMsg_Query))
        parse_statement(server, message->body);
    if (!should_fail && (type == PqMsg_Execute || type == PqMsg_Query))
        execute_statement(server);
    if (type == PqMsg_Query || type == PqMsg_FunctionCall || type == PqMsg_Sync)
        wire_add_ready_for_query(out, server->status);
}

static void exchange_messages(struct server *server, struct peer *client, int failing_index)
{
    for (bool has_progressed = true; has_progressed;) {
        fixture_run_loop();
        has_progressed = peer_receive(client);
        peer_receive(&server->peer);
        struct buffer *in = &server->peer.received;
        for (struct message message; wire_peek(buffer_bytes(in), &message) == WIRE_COMPLETE;
             buffer_consume(in, message.size)) {
            reply_to_request(server, &message, failing_index-- == 0);
            has_progressed = true;
        }
        peer_send(&server->peer, buffer_bytes(&server->out));
        buffer_clear(&server->out);
    }
}

static void start_session(struct server *server, struct peer *client)
{
    struct event_loop *loop = fixture.worker.loop;
    struct worker_client login_client = {};
    worker_client_attach(&login_client, &fixture.worker);
    session_start(&fixture.proxy_worker, &login_client,
                  &(struct login_result){
                      .client = stream_new(loop, peer_open(client), nullptr, nullptr),
                      .server = stream_new(loop, peer_open(&server->peer), nullptr, nullptr),
                      .label = memory_copy_string("fuzz"),
                      .database = memory_copy_string("shop"),
                  });
    wire_add_message(&server->out, PqMsg_BackendKeyData, (struct bytes){PROCESS_ID "key!", 8});
    wire_add_ready_for_query(&server->out,
                             server->status = server->next_status = TRANSACTION_STATUS_IDLE);
    exchange_messages(server, client, -1);
}

static void assert_session_responds(struct server *server, struct peer *client)
{
    exchange_messages(server, client, -1);
    peer_send_message(client, (struct bytes){(char[]){PqMsg_Sync}, 1});
    size_t previous_size = buffer_size(&client->received);
    exchange_messages(server, client, -1);
    assert(client->is_disconnected || buffer_size(&client->received) > previous_size);
    struct message message = {};
    while (wire_peek(buffer_bytes(&client->received), &message) == WIRE_COMPLETE)
        buffer_consume(&client->received, message.size);
    assert(buffer_size(&client->received) == 0 &&
           (client->is_disconnected || message.type == PqMsg_ReadyForQuery));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct server server = {};
    struct peer client;
    bool follows_protocol = true;
    start_session(&server, &client);
    for (struct script script = script_from_input(data, size); script_read_line(&script);) {
        struct session *session = LIST_FIRST(&fixture.proxy_worker.sessions);
        struct peer *peer = (script.command | 0x20) == 's' ? &server.peer : &client;
        follows_protocol &= peer == &client && script.command != 'C';
        server.sqlstate = script.command == 't' ? SQLSTATE_QUERY_CANCELED : "42000";
        if (script.command == 'c' || script.command == 's')
            peer_send_message(peer, script.data);
        else if (script.command == 'C' || script.command == 'S')
            peer_send(peer, script.data);
        else if (script.command == 'a' || script.command == 't')
            exchange_messages(&server, &client,
                              script.data.size > 0 ? *script.data.data - '0' : -1);
        else if (script.command == 'n')
            fixture_renew_catalog();
        else if (script.command == 'k' && session)
            session_cancel(session);
        fixture.worker.is_draining |= script.command == 'x';
        /* Consecutive client messages arrive together. */
        if (script.command != 'c')
            fixture_run_loop();
    }
    if (follows_protocol)
        assert_session_responds(&server, &client);
    peer_close(&client);
    peer_close(&server.peer);
    buffer_free(&server.out);
    fixture_reset();
    return 0;
}

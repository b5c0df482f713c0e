#include "postgres/role_connection.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/string_set.h"
#include "postgres/cancel_request.h"
#include "postgres/internal_session.h"
#include "postgres/role_login.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"

#include <assert.h>
#include <stdio.h>
#include <sys/param.h>

static constexpr int64_t MIN_OPEN_TIMEOUT = 10 * SECOND;
static constexpr int64_t CANCEL_TIMEOUT = 5 * SECOND;
static constexpr size_t MIN_MESSAGE_LIMIT = 64 * 1024;
static constexpr uint32_t PROTOCOL_VERSION_3_0 = 3 << 16;
/* The role's own search path must not resolve names in the later set-up queries. */
static constexpr char FIRST_SETUP_SQL[] =
    "SET search_path = pg_catalog, pg_temp; SET default_transaction_read_only = on";

enum connection_state {
    CONNECTION_CLOSED,
    CONNECTION_LOGGING_IN,
    CONNECTION_CONFIGURING, /* until the session's settings are applied */
    CONNECTION_OPEN,
};

struct role_connection {
    const struct role_connection_environment *environment;
    const char *application_name;
    const struct role_connection_callbacks *callbacks;
    void *owner;
    enum connection_state state;
    struct event *timeout_timer; /* of opening, or of a cancel request */

    /* Kept between logins, because server_options_new reads certificate files. */
    struct config *config;
    struct server_options *server_options;
    char *options_error;

    char *role;
    uint64_t credential_generation;
    struct role_login *login;
    struct stream *stream;
    unsigned pending_ready_count; /* ReadyForQuery messages until it is open */
    unsigned setup_query_count;   /* pending_ready_count while FIRST_SETUP_SQL runs */
    char *server_id;
    struct buffer cancel_key;
    struct cancel_request *cancel_request;
    size_t message_limit;
};

static void set_state(struct role_connection *connection, enum connection_state state)
{
    assert(state == CONNECTION_CLOSED || state == connection->state + 1);
    connection->state = state;
}

void role_connection_close(struct role_connection *connection)
{
    if (connection->state == CONNECTION_OPEN) {
        wire_add_empty_message(&connection->stream->out, PqMsg_Terminate);
        stream_flush(connection->stream);
    }
    set_state(connection, CONNECTION_CLOSED);
    event_del(connection->timeout_timer);
    role_login_cancel(connection->login);
    cancel_request_abandon(connection->cancel_request);
    stream_free(connection->stream);
    free(connection->role);
    free(connection->server_id);
    buffer_free(&connection->cancel_key);
    connection->login = nullptr;
    connection->cancel_request = nullptr;
    connection->stream = nullptr;
    connection->role = connection->server_id = nullptr;
}

/* `reason` may point into the connection's buffers. */
static void fail_connection(struct role_connection *connection,
                            enum role_connection_failure failure, const char *reason)
{
    char *reason_copy = memory_copy_string(reason);
    role_connection_close(connection);
    connection->callbacks->on_failed(connection->owner, failure, reason_copy);
    free(reason_copy);
}

static void fail_with_broken_link(struct role_connection *connection, const char *reason)
{
    fail_connection(connection,
                    connection->state == CONNECTION_OPEN ? ROLE_CONNECTION_LOST
                                                         : ROLE_CONNECTION_UNREACHABLE,
                    reason);
}

/* A failed authentication, a missing CONNECT privilege, or the role's own connection limit. */
static bool is_role_refusal(struct bytes error_body)
{
    return string_set_contains(" 28000 28P01 42501 ",
                               wire_get_error_field(error_body, ERROR_FIELD_SQLSTATE)) ||
           strcmp(wire_get_error_field(error_body, ERROR_FIELD_ROUTINE),
                  "InitializeSessionUserId") == 0;
}

/* After authentication, any other error comes from the role's settings or a login event trigger. */
static bool affects_every_role(struct bytes error_body)
{
    /* Connection, missing database, resource, database state, operator and internal errors. */
    static const char SERVER_ERROR_CLASSES[] = " 08 3D 53 55 57 XX ";
    char class[3];
    snprintf(class, sizeof class, "%s", wire_get_error_field(error_body, ERROR_FIELD_SQLSTATE));
    return string_set_contains(SERVER_ERROR_CLASSES, class) && !is_role_refusal(error_body);
}

static void handle_fatal_error(struct role_connection *connection, struct bytes body)
{
    const char *reason = wire_get_error_field(body, ERROR_FIELD_MESSAGE);
    if (connection->state != CONNECTION_OPEN && !affects_every_role(body))
        fail_connection(connection, ROLE_CONNECTION_REFUSED, reason);
    else
        fail_with_broken_link(connection, reason);
}

static void finish_opening(struct role_connection *connection)
{
    if (!connection->server_id) {
        fail_with_broken_link(connection, "the session's settings could not be applied");
        return;
    }
    event_del(connection->timeout_timer);
    set_state(connection, CONNECTION_OPEN);
    connection->callbacks->on_opened(connection->owner);
}

static void handle_setup_message(struct role_connection *connection, const struct message *message)
{
    if (message->type == PqMsg_BackendKeyData) {
        buffer_add_bytes(&connection->cancel_key, message->body);
    } else if (message->type == PqMsg_DataRow && connection->pending_ready_count == 1) {
        struct cursor cursor = cursor_from_bytes(message->body);
        cursor_read_u16(&cursor);
        struct bytes value = cursor_read_value(&cursor);
        free(connection->server_id);
        connection->server_id = value.data ? memory_copy(value.data, value.size) : nullptr;
    } else if (message->type == PqMsg_ErrorResponse &&
               connection->pending_ready_count == connection->setup_query_count) {
        fail_with_broken_link(connection, wire_get_error_field(message->body, ERROR_FIELD_MESSAGE));
    } else if (message->type == PqMsg_ReadyForQuery && --connection->pending_ready_count == 0) {
        finish_opening(connection);
    }
}

static void handle_message(struct role_connection *connection, const struct message *message)
{
    if (message->type == PqMsg_ErrorResponse &&
        string_set_contains(" FATAL PANIC ",
                            wire_get_error_field(message->body, ERROR_FIELD_SEVERITY_NONLOCALIZED)))
        handle_fatal_error(connection, message->body);
    else if (connection->state == CONNECTION_OPEN)
        connection->callbacks->on_message(connection->owner, message);
    else
        handle_setup_message(connection, message);
}

/* A callback that closes the connection leaves `stream` nullptr until a later iteration. */
static void on_stream_event(void *owner)
{
    struct role_connection *connection = owner;
    struct message message;
    enum wire_peek_status status;
    while ((status = wire_peek(buffer_bytes(&connection->stream->in), &message)) == WIRE_COMPLETE) {
        handle_message(connection, &message);
        if (!connection->stream)
            return;
        buffer_consume(&connection->stream->in, message.size);
    }
    if (status == WIRE_PARTIAL && message.size > connection->message_limit)
        fail_connection(connection, ROLE_CONNECTION_MESSAGE_LIMIT, "a message is too large");
    else if (status == WIRE_MALFORMED)
        fail_with_broken_link(connection, "the server sent a malformed message");
    else if (connection->stream->end_reason)
        fail_with_broken_link(connection, connection->stream->end_reason);
    else
        stream_release_buffers(connection->stream);
}

static void queue_setup_query(struct role_connection *connection, const char *sql)
{
    wire_add_message(&connection->stream->out, PqMsg_Query, (struct bytes){sql, strlen(sql) + 1});
    connection->pending_ready_count++;
}

static void on_login_done(void *owner, const struct role_login_result *result)
{
    struct role_connection *connection = owner;
    connection->login = nullptr;
    if (!result->stream) {
        bool is_refused = result->lacks_credentials ||
                          (result->error_body.size > 0 && is_role_refusal(result->error_body));
        fail_connection(connection,
                        is_refused ? ROLE_CONNECTION_REFUSED : ROLE_CONNECTION_UNREACHABLE,
                        result->error);
        return;
    }
    set_state(connection, CONNECTION_CONFIGURING);
    connection->stream = result->stream;
    connection->stream->notify = on_stream_event;
    connection->stream->owner = connection;
    /* The first ReadyForQuery ends the start-up. The last query returns the server's identity. */
    connection->pending_ready_count = 1;
    queue_setup_query(connection, FIRST_SETUP_SQL);
    for (const char *const *sql = internal_session_optional_sql; *sql; sql++)
        queue_setup_query(connection, *sql);
    queue_setup_query(connection, internal_session_setup_sql);
    connection->setup_query_count = connection->pending_ready_count - 1;
    stream_flush(connection->stream);
    on_stream_event(connection);
}

static void on_timeout(void *argument)
{
    struct role_connection *connection = argument;
    fail_with_broken_link(connection, connection->options_error ? connection->options_error
                                                                : "the server does not answer");
}

struct role_connection *role_connection_new(const struct role_connection_environment *environment,
                                            const char *application_name,
                                            const struct role_connection_callbacks *callbacks,
                                            void *owner)
{
    struct role_connection *connection = memory_new(sizeof *connection);
    *connection = (struct role_connection){
        .environment = environment,
        .application_name = application_name,
        .callbacks = callbacks,
        .owner = owner,
        .timeout_timer = timer_new(environment->loop, on_timeout, connection),
    };
    return connection;
}

static void update_server_options(struct role_connection *connection, struct config *config)
{
    if (connection->server_options && connection->config == config)
        return;
    if (connection->config)
        config_release(connection->config);
    if (connection->server_options)
        server_options_free(connection->server_options);
    free(connection->options_error);
    connection->options_error = nullptr;
    connection->config = config_retain(config);
    connection->server_options = server_options_new(config->postgres, &connection->options_error);
    if (connection->server_options)
        connection->server_options->primary = connection->environment->primary;
}

/* Other settings are applied after the start-up, because they would affect login event triggers. */
static void build_startup_packet(struct buffer *out, const struct role_connection *connection,
                                 const char *database)
{
    const char *const parameters[][2] = {
        {"user", connection->role},
        {"database", database},
        {"application_name", connection->application_name},
        {"statement_timeout", "0"},
    };
    struct buffer body = {};
    wire_add_u32(&body, PROTOCOL_VERSION_3_0);
    for (size_t i = 0; i < COUNT_OF(parameters); i++) {
        wire_add_string(&body, parameters[i][0]);
        wire_add_string(&body, parameters[i][1]);
    }
    buffer_add_byte(&body, '\0');
    wire_add_u32(out, sizeof(uint32_t) + buffer_size(&body));
    buffer_add_bytes(out, buffer_bytes(&body));
    buffer_free(&body);
}

void role_connection_open(struct role_connection *connection, struct config *config,
                          const char *database, const char *role)
{
    const struct role_connection_environment *environment = connection->environment;
    set_state(connection, CONNECTION_LOGGING_IN);
    update_server_options(connection, config);
    if (!connection->server_options) {
        timer_set(connection->timeout_timer, 0);
        return;
    }
    connection->role = memory_copy_string(role);
    connection->credential_generation =
        credential_store_get_generation(environment->credentials, role);
    connection->message_limit = MIN_MESSAGE_LIMIT;
    struct buffer packet = {};
    build_startup_packet(&packet, connection, database);
    connection->login =
        role_login_start(environment->loop, connection->server_options, environment->credentials,
                         role, buffer_bytes(&packet), on_login_done, connection);
    buffer_free(&packet);
    timer_set(connection->timeout_timer,
              MAX(connection->server_options->connect_timeout, MIN_OPEN_TIMEOUT));
}

bool role_connection_is_open(const struct role_connection *connection)
{
    return connection->state == CONNECTION_OPEN;
}

bool role_connection_matches(const struct role_connection *connection, const char *role,
                             const char *server_id)
{
    return role_connection_is_open(connection) && strcmp(connection->role, role) == 0 &&
           strcmp(connection->server_id, server_id) == 0;
}

bool role_connection_is_outdated(const struct role_connection *connection)
{
    return connection->credential_generation !=
           credential_store_get_generation(connection->environment->credentials, connection->role);
}

struct buffer *role_connection_get_output(struct role_connection *connection)
{
    stream_prepare_output(connection->stream);
    return &connection->stream->out;
}

void role_connection_flush(struct role_connection *connection)
{
    stream_flush(connection->stream);
}

void role_connection_set_message_limit(struct role_connection *connection, size_t max_size)
{
    connection->message_limit = MAX(max_size, MIN_MESSAGE_LIMIT);
}

static void on_cancel_done(void *owner, const char *error)
{
    struct role_connection *connection = owner;
    connection->cancel_request = nullptr;
    event_del(connection->timeout_timer);
    if (error)
        fail_with_broken_link(connection, error);
    else if (connection->callbacks->on_cancelled)
        connection->callbacks->on_cancelled(connection->owner);
}

void role_connection_cancel(struct role_connection *connection)
{
    assert(role_connection_is_open(connection) && !connection->cancel_request);
    connection->cancel_request =
        cancel_request_start(connection->environment->loop, connection->server_options,
                             buffer_bytes(&connection->cancel_key), on_cancel_done, connection);
    timer_set(connection->timeout_timer, CANCEL_TIMEOUT);
}

bool role_connection_is_cancelling(const struct role_connection *connection)
{
    return connection->cancel_request;
}

/* One console connection, in the simple and extended query protocols. It belongs to the worker that
 * handled its login. While a command runs, the main thread owns `context` and no further message is
 * processed. */
#include "admin/console.h"

#include "admin/commands.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/version.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"

constexpr unsigned MAX_CONSOLES = 100;
constexpr int MAX_STATEMENTS = 256;
constexpr size_t MAX_MESSAGE_SIZE = 128 * 1024;
/* No message is processed while this much output is unsent. */
constexpr size_t MAX_OUTPUT_SIZE = 128 * 1024;

struct prepared_command {
    char *name;
    char *text;
};

struct console {
    struct console_server *server;
    struct worker *worker;
    struct stream *client;
    char *label;
    bool is_admin;
    enum {
        CONSOLE_READING,
        CONSOLE_SKIPPING, /* discarding messages until the next Sync, after an error */
        CONSOLE_RUNNING,
        CONSOLE_CLOSING,
    } state;
    struct map statements;
    struct task task;

    /* The only portal. Its rows are removed as they are sent. */
    struct command_context context;
    char *portal_name;
    struct buffer formats;
    size_t row_limit;
    bool is_simple_query; /* the current message is a Query */
};

static void process_io(void *owner);

static void close_portal(struct console *console)
{
    command_clear(&console->context);
    buffer_clear(&console->formats);
    free(console->portal_name);
    console->portal_name = nullptr;
}

static void finish_query_cycle(struct console *console)
{
    close_portal(console);
    wire_add_ready_for_query(&console->client->out, 'I');
    console->state = CONSOLE_READING;
}

static void add_error(struct console *console, const char *severity, const char *sqlstate,
                      const char *message)
{
    wire_add_error(
        &console->client->out,
        &(struct wire_error){.severity = severity, .sqlstate = sqlstate, .message = message});
}

static void send_error(struct console *console, const char *sqlstate, const char *message)
{
    add_error(console, "ERROR", sqlstate, message);
    console->state = CONSOLE_SKIPPING;
    if (console->is_simple_query)
        finish_query_cycle(console);
}

static void close_with_error(struct console *console, const char *sqlstate, const char *message)
{
    log_info("%s: closed: %s", console->label, message);
    add_error(console, "FATAL", sqlstate, message);
    console->state = CONSOLE_CLOSING;
}

static void send_row_description(struct console *console, const struct command_context *context,
                                 struct bytes formats)
{
    if (context->command && context->command->columns)
        result_set_write_description(&console->client->out, context->command->columns, formats);
    else if (!console->is_simple_query)
        wire_add_empty_message(&console->client->out, PqMsg_NoData);
}

static void send_rows(struct console *console)
{
    const struct console_command *command = console->context.command;
    struct buffer *out = &console->client->out;
    cJSON *rows = console->context.rows;
    for (size_t remaining = console->row_limit; rows->child && remaining > 0; remaining--) {
        result_set_write_row(out, rows->child, command->columns, buffer_bytes(&console->formats));
        cJSON_DeleteItemFromArray(rows, 0);
    }
    if (rows->child)
        wire_add_empty_message(out, PqMsg_PortalSuspended);
    else
        wire_add_command_complete(out, command->columns ? "SHOW" : command->name);
}

static void send_result(struct console *console)
{
    const struct command_context *context = &console->context;
    if (context->sqlstate) {
        send_error(console, context->sqlstate, context->error);
        return;
    }
    if (console->is_simple_query)
        send_row_description(console, context, bytes_from_string(""));
    if (context->command)
        send_rows(console);
    else
        wire_add_empty_message(&console->client->out, PqMsg_EmptyQueryResponse);
    if (console->is_simple_query)
        finish_query_cycle(console);
}

static void on_result(struct task *task)
{
    struct console *console = CONTAINER_OF(task, struct console, task);
    console->state = CONSOLE_READING;
    send_result(console);
    process_io(console);
}

/* Runs on the main thread. The arguments are not logged, because they may contain row keys. */
static void run_command(struct task *task)
{
    struct console *console = CONTAINER_OF(task, struct console, task);
    command_run(&console->context, console->server->daemon);
    if (console->context.command->requires_admin && !console->context.sqlstate)
        log_info("%s: ran %s", console->label, console->context.command->name);
    event_loop_post(console->worker->loop, task, on_result);
}

static void execute_portal(struct console *console, size_t row_limit)
{
    console->row_limit = row_limit > 0 ? row_limit : SIZE_MAX;
    if (console->context.sqlstate || !console->context.command || console->context.rows) {
        send_result(console);
        return;
    }
    console->state = CONSOLE_RUNNING;
    event_loop_post(console->server->daemon->loop, &console->task, run_command);
}

static void free_statement(void *object)
{
    struct prepared_command *statement = object;
    if (!statement)
        return;
    free(statement->name);
    free(statement->text);
    free(statement);
}

static const struct prepared_command *require_statement(struct console *console, struct bytes name)
{
    const struct prepared_command *statement = map_get(&console->statements, name);
    if (!statement)
        send_error(console, "26000", "that prepared statement does not exist");
    return statement;
}

static bool is_current_portal(const struct console *console, struct bytes name)
{
    return console->portal_name && bytes_equal_string(name, console->portal_name);
}

static bool require_portal(struct console *console, struct bytes name)
{
    bool found = is_current_portal(console, name);
    if (!found)
        send_error(console, "34000",
                   "that portal does not exist; the console keeps only the last one");
    return found;
}

/* Each message handler returns false if the message is malformed. */
static bool handle_query(struct console *console, struct bytes body)
{
    struct bytes text;
    if (!wire_read_query(body, &text))
        return false;
    close_portal(console);
    command_prepare(&console->context, text, console->is_admin);
    execute_portal(console, 0);
    return true;
}

static bool handle_parse(struct console *console, struct bytes body)
{
    struct wire_parse parse;
    struct command_context context = {};
    if (!wire_read_parse(body, &parse))
        return false;
    free_statement(map_remove(&console->statements, parse.name));
    command_prepare(&context, parse.sql, console->is_admin);
    if (console->statements.count == MAX_STATEMENTS)
        command_set_error(&context, "54000", "a console keeps at most %d prepared statements",
                          MAX_STATEMENTS);
    if (context.sqlstate) {
        send_error(console, context.sqlstate, context.error);
    } else {
        struct prepared_command *statement = memory_new(sizeof *statement);
        statement->name = memory_copy_string(parse.name.data);
        statement->text = memory_copy_string(context.text);
        map_put(&console->statements, bytes_from_string(statement->name), statement);
        wire_add_empty_message(&console->client->out, PqMsg_ParseComplete);
    }
    command_clear(&context);
    return true;
}

static bool handle_bind(struct console *console, struct bytes body)
{
    struct wire_bind bind;
    struct command_context *context = &console->context;
    if (!wire_read_bind(body, &bind))
        return false;
    const struct prepared_command *statement = require_statement(console, bind.statement);
    if (!statement)
        return true;
    close_portal(console);
    console->portal_name = memory_copy_string(bind.portal.data);
    buffer_add_bytes(&console->formats, bind.result_formats);
    command_prepare(context, bytes_from_string(statement->text), console->is_admin);
    const struct column_definition *columns =
        context->command ? context->command->columns : nullptr;
    if (bind.parameter_count > 0)
        send_error(console, "0A000", "console commands take no parameters");
    else if (columns &&
             !wire_formats_are_valid(bind.result_formats, result_set_count_columns(columns)))
        send_error(console, "08P01", "the result formats do not fit the command's columns");
    else
        wire_add_empty_message(&console->client->out, PqMsg_BindComplete);
    return true;
}

static bool handle_describe(struct console *console, struct bytes body)
{
    char kind;
    struct bytes name;
    if (!wire_read_target(body, &kind, &name))
        return false;
    if (kind == TARGET_PORTAL) {
        if (require_portal(console, name))
            send_row_description(console, &console->context, buffer_bytes(&console->formats));
        return true;
    }
    const struct prepared_command *statement = require_statement(console, name);
    if (statement) {
        struct command_context context = {};
        command_prepare(&context, bytes_from_string(statement->text), console->is_admin);
        wire_add_message(&console->client->out, PqMsg_ParameterDescription,
                         (struct bytes){(char[2]){}, 2});
        send_row_description(console, &context, bytes_from_string(""));
        command_clear(&context);
    }
    return true;
}

static bool handle_execute(struct console *console, struct bytes body)
{
    struct bytes name;
    size_t row_limit;
    if (!wire_read_execute(body, &name, &row_limit))
        return false;
    if (require_portal(console, name))
        execute_portal(console, row_limit);
    return true;
}

static bool handle_close(struct console *console, struct bytes body)
{
    char kind;
    struct bytes name;
    if (!wire_read_target(body, &kind, &name))
        return false;
    if (kind == TARGET_STATEMENT)
        free_statement(map_remove(&console->statements, name));
    else if (is_current_portal(console, name))
        close_portal(console);
    wire_add_empty_message(&console->client->out, PqMsg_CloseComplete);
    return true;
}

static void handle_message(struct console *console, const struct message *message)
{
    static bool (*const handlers[UINT8_MAX + 1])(struct console *, struct bytes) = {
        [PqMsg_Query] = handle_query,     [PqMsg_Parse] = handle_parse,
        [PqMsg_Bind] = handle_bind,       [PqMsg_Describe] = handle_describe,
        [PqMsg_Execute] = handle_execute, [PqMsg_Close] = handle_close,
    };
    uint8_t type = message->type;
    console->is_simple_query = type == PqMsg_Query;
    if (type == PqMsg_Terminate)
        console->state = CONSOLE_CLOSING;
    else if (type == PqMsg_Sync)
        finish_query_cycle(console);
    else if (type == PqMsg_Flush || console->state == CONSOLE_SKIPPING)
        return;
    else if (!handlers[type] || !handlers[type](console, message->body))
        close_with_error(console, "08P01", "the console cannot read this message");
}

static bool can_read(const struct console *console)
{
    return (console->state == CONSOLE_READING || console->state == CONSOLE_SKIPPING) &&
           buffer_size(&console->client->out) < MAX_OUTPUT_SIZE;
}

static bool process_next_message(struct console *console)
{
    struct buffer *in = &console->client->in;
    struct message message;
    enum wire_peek_status peek = wire_peek(buffer_bytes(in), &message);
    if (peek == WIRE_MALFORMED || (peek != WIRE_NO_HEADER && message.size > MAX_MESSAGE_SIZE)) {
        close_with_error(console, "08P01", "a message to the console may have at most 128 kB");
        return false;
    }
    if (peek != WIRE_COMPLETE)
        return false;
    handle_message(console, &message);
    buffer_consume(in, message.size);
    return true;
}

static void free_console(struct console *console)
{
    close_portal(console);
    buffer_free(&console->formats);
    map_clear(&console->statements, free_statement);
    stream_free(console->client);
    free(console->label);
    console->server->connection_count--;
    free(console);
}

static void process_io(void *owner)
{
    struct console *console = owner;
    struct stream *client = console->client;
    stream_flush(client);
    while (can_read(console) && process_next_message(console))
        stream_flush(client);
    if (client->end_reason && can_read(console))
        console->state = CONSOLE_CLOSING;
    stream_flush(client);
    if (console->state == CONSOLE_CLOSING && buffer_size(&client->out) == 0) {
        free_console(console);
        return;
    }
    stream_set_reading(client, buffer_size(&client->in) < MAX_MESSAGE_SIZE);
    stream_release_buffers(client);
}

static void add_startup_messages(struct buffer *out)
{
    static const char *const settings[][2] = {
        {"server_version", "15.0 (Seawall " SEAWALL_VERSION ")"},
        {"server_encoding", "UTF8"},
        {"client_encoding", "UTF8"},
        {"DateStyle", "ISO, MDY"},
        {"TimeZone", "UTC"},
        {"integer_datetimes", "on"},
        {"standard_conforming_strings", "on"},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        size_t message_start = wire_begin_message(out, PqMsg_ParameterStatus);
        wire_add_string(out, settings[i][0]);
        wire_add_string(out, settings[i][1]);
        wire_end_message(out, message_start);
    }
    /* Commands cannot be cancelled, so the cancel key is zero. */
    wire_add_message(out, PqMsg_BackendKeyData, (struct bytes){(char[8]){}, 8});
    wire_add_ready_for_query(out, 'I');
}

void console_open(void *server, struct worker *worker, struct login_result *login)
{
    struct console *console = memory_new(sizeof *console);
    *console = (struct console){.server = server,
                                .worker = worker,
                                .client = login->client,
                                .label = login->label,
                                .is_admin = login->is_console_admin};
    free(login->database);
    console->client->notify = process_io;
    console->client->owner = console;
    if (++console->server->connection_count > MAX_CONSOLES && !console->is_admin)
        close_with_error(console, "53300", "too many consoles are open");
    else
        add_startup_messages(&console->client->out);
    process_io(console);
}

#include "postgres/libpq_connection.h"

#include "base/clock.h"
#include "base/memory.h"
#include "postgres/internal_session.h"

#include <assert.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>

constexpr int64_t QUERY_TIMEOUT = 30 * SECOND;

constexpr int MIN_SERVER_VERSION = 140000;

/* One attempt to connect. It runs through event_loop_offload, because libpq blocks on DNS and
 * SCRAM. */
struct connect_attempt {
    struct libpq_connection *connection; /* nullptr once abandoned; accessed only by the loop */
    const struct libpq_connection_options *options;
    char *conninfo;
    PGconn *handle;
    char *server_id;
    char *error;
};

struct libpq_connection {
    struct event_loop *loop;
    const struct libpq_connection_options *options;
    void *owner;
    struct connect_attempt *connect_attempt;
    PGconn *handle;
    char *server_id;
    struct event *readable;
    struct event *writable;
    struct event *deadline;
    libpq_result_callback *on_result;
    PGresult *result;
};

static void ignore_notice(void *, const PGresult *)
{
}

static PGconn *connect_with_options(const struct libpq_connection_options *options,
                                    const char *conninfo)
{
    /* The conninfo may override the settings before dbname, but not those after it. */
    const char *const settings[][2] = {
        {"connect_timeout", "5"},
        {"keepalives_idle", "10"},
        {"keepalives_interval", "5"},
        {"tcp_user_timeout", "25000"},
        {"dbname", conninfo},
        {"application_name", options->name},
        {"replication", options->replication ? "database" : "off"},
    };
    const char *keys[COUNT_OF(settings) + 2] = {};
    const char *values[COUNT_OF(settings) + 2] = {};
    size_t count = 0;
    PQconninfoOption *conninfo_options = PQconninfoParse(conninfo, nullptr);
    for (const PQconninfoOption *option = conninfo_options; option && option->keyword; option++) {
        bool lists_hosts =
            strncmp(option->keyword, "host", 4) == 0 && option->val && strchr(option->val, ',');
        if (lists_hosts && count == 0) {
            keys[count] = "target_session_attrs";
            values[count++] = "primary";
        }
    }
    PQconninfoFree(conninfo_options);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        keys[count] = settings[i][0];
        values[count++] = settings[i][1];
    }
    return PQconnectdbParams(keys, values, 1);
}

static bool check_and_clear_result(PGresult *result)
{
    bool is_ok = result && PQresultStatus(result) != PGRES_FATAL_ERROR;
    PQclear(result);
    return is_ok;
}

static bool prepare_session(struct connect_attempt *connect_attempt)
{
    const struct libpq_connection_options *options = connect_attempt->options;
    PGresult *identity = PQexec(connect_attempt->handle, internal_session_setup_sql);
    if (PQntuples(identity) == 1)
        connect_attempt->server_id = memory_copy_string(PQgetvalue(identity, 0, 0));
    if (!check_and_clear_result(identity))
        return false;
    for (const char *const *sql = internal_session_optional_sql; *sql; sql++)
        PQclear(PQexec(connect_attempt->handle, *sql));
    if (options->settings &&
        !check_and_clear_result(PQexec(connect_attempt->handle, options->settings)))
        return false;
    for (unsigned i = 0; options->statements && options->statements[i]; i++) {
        char name[16];
        snprintf(name, sizeof name, "%u", i);
        if (!check_and_clear_result(
                PQprepare(connect_attempt->handle, name, options->statements[i], 0, nullptr)))
            return false;
    }
    return PQsetnonblocking(connect_attempt->handle, 1) == 0;
}

static void connect_blocking(void *argument)
{
    struct connect_attempt *connect_attempt = argument;
    connect_attempt->handle =
        connect_with_options(connect_attempt->options, connect_attempt->conninfo);
    PQsetNoticeReceiver(connect_attempt->handle, ignore_notice, nullptr);
    bool connected = PQstatus(connect_attempt->handle) == CONNECTION_OK;
    if (connected && PQserverVersion(connect_attempt->handle) < MIN_SERVER_VERSION)
        connect_attempt->error = memory_copy_string("caching needs PostgreSQL 14 or newer");
    else if (!connected || !prepare_session(connect_attempt))
        connect_attempt->error = memory_copy_string(PQerrorMessage(connect_attempt->handle));
}

static void collect_result(struct libpq_connection *connection)
{
    while (!PQisBusy(connection->handle)) {
        PGresult *result = PQgetResult(connection->handle);
        ExecStatusType status = PQresultStatus(result);
        if (result) {
            PQclear(connection->result);
            connection->result = result;
            if (status == PGRES_FATAL_ERROR) {
                libpq_connection_fail(connection, PQresultErrorMessage(result));
                return;
            }
            if (status != PGRES_COPY_OUT && status != PGRES_COPY_BOTH)
                continue;
        }
        libpq_result_callback *on_result = connection->on_result;
        PGresult *last_result = connection->result;
        connection->on_result = nullptr;
        connection->result = nullptr;
        event_del(connection->deadline);
        on_result(connection->owner, last_result);
        PQclear(last_result);
        return;
    }
}

/* libpq may leave the end of a large TLS record inside OpenSSL, where the loop cannot see it. */
static bool consume_input(PGconn *handle)
{
    bool consumed = PQconsumeInput(handle);
    for (SSL *tls; consumed && (tls = PQsslStruct(handle, "OpenSSL")) && SSL_pending(tls) > 0;)
        consumed = PQconsumeInput(handle);
    return consumed;
}

static void on_readable(evutil_socket_t, short, void *argument)
{
    struct libpq_connection *connection = argument;
    if (!consume_input(connection->handle))
        libpq_connection_fail(connection, PQerrorMessage(connection->handle));
    else if (connection->on_result)
        collect_result(connection);
    else if (connection->options->readable)
        connection->options->readable(connection->owner);
}

static void on_writable(evutil_socket_t socket, short what, void *argument)
{
    struct libpq_connection *connection = argument;
    if (PQflush(connection->handle) < 0) {
        libpq_connection_fail(connection, PQerrorMessage(connection->handle));
        return;
    }
    libpq_connection_flush(connection);
    /* PQflush also reads, so a result may be buffered in libpq. */
    on_readable(socket, what, connection);
}

static void finish_connect(void *argument)
{
    struct connect_attempt *connect_attempt = argument;
    struct libpq_connection *connection = connect_attempt->connection;
    if (connection && !connect_attempt->error) {
        struct event_base *base = event_loop_get_base(connection->loop);
        int socket = PQsocket(connect_attempt->handle);
        connection->connect_attempt = nullptr;
        connection->handle = connect_attempt->handle;
        connection->server_id = connect_attempt->server_id;
        connection->readable =
            event_new(base, socket, EV_READ | EV_PERSIST, on_readable, connection);
        connection->writable = event_new(base, socket, EV_WRITE, on_writable, connection);
        event_add(connection->readable, nullptr);
        connection->options->opened(connection->owner);
    } else {
        PQfinish(connect_attempt->handle);
        free(connect_attempt->server_id);
        if (connection)
            libpq_connection_fail(connection, connect_attempt->error);
    }
    free(connect_attempt->conninfo);
    free(connect_attempt->error);
    free(connect_attempt);
}

static void on_deadline(void *argument)
{
    libpq_connection_fail(argument, "PostgreSQL did not answer within 30 s");
}

struct libpq_connection *libpq_connection_new(struct event_loop *loop,
                                              const struct libpq_connection_options *options,
                                              void *owner)
{
    struct libpq_connection *connection = memory_new(sizeof *connection);
    *connection = (struct libpq_connection){.loop = loop, .options = options, .owner = owner};
    connection->deadline = timer_new(loop, on_deadline, connection);
    return connection;
}

void libpq_connection_open(struct libpq_connection *connection, const char *conninfo)
{
    assert(!connection->handle && !connection->connect_attempt);
    connection->connect_attempt = memory_new(sizeof *connection->connect_attempt);
    *connection->connect_attempt =
        (struct connect_attempt){.connection = connection,
                                 .options = connection->options,
                                 .conninfo = memory_copy_string(conninfo)};
    event_loop_offload(connection->loop, connect_blocking, finish_connect,
                       connection->connect_attempt);
}

void libpq_connection_close(struct libpq_connection *connection)
{
    if (connection->connect_attempt)
        connection->connect_attempt->connection = nullptr;
    if (connection->handle) {
        event_free(connection->readable);
        event_free(connection->writable);
        PQfinish(connection->handle);
    }
    event_del(connection->deadline);
    PQclear(connection->result);
    free(connection->server_id);
    *connection = (struct libpq_connection){.loop = connection->loop,
                                            .options = connection->options,
                                            .owner = connection->owner,
                                            .deadline = connection->deadline};
}

void libpq_connection_fail(struct libpq_connection *connection, const char *reason)
{
    /* Copies `reason` to a single line: libpq's messages span several lines and are freed with the
     * handle. */
    char *line = memory_copy_string(reason);
    size_t size = 0;
    for (const char *c = line; *c; c++) {
        if (!strchr(" \t\n", *c))
            line[size++] = *c;
        else if (c[1] && !strchr(" \t\n", c[1]))
            line[size++] = ' ';
    }
    line[size] = '\0';
    libpq_connection_close(connection);
    connection->options->lost(connection->owner, line);
    free(line);
}

PGconn *libpq_connection_get_handle(const struct libpq_connection *connection)
{
    return connection->handle;
}

const char *libpq_connection_get_server_id(const struct libpq_connection *connection)
{
    return connection->server_id;
}

bool libpq_connection_has_server_id(const struct libpq_connection *connection,
                                    const char *server_id)
{
    return strcmp(connection->server_id, server_id) == 0;
}

bool libpq_connection_is_idle(const struct libpq_connection *connection)
{
    return connection->handle && !connection->on_result;
}

void libpq_connection_flush(struct libpq_connection *connection)
{
    /* A failure is reported later from the loop, so `lost` never runs inside this call. */
    int pending = PQflush(connection->handle);
    if (pending > 0)
        event_add(connection->writable, nullptr);
    else if (pending < 0 || PQstatus(connection->handle) != CONNECTION_OK)
        event_active(connection->readable, EV_READ, 0);
}

void libpq_connection_send_prepared(struct libpq_connection *connection, unsigned statement_index,
                                    const char *const *values, libpq_result_callback *on_result)
{
    assert(libpq_connection_is_idle(connection));
    char name[16];
    snprintf(name, sizeof name, "%u", statement_index);
    int count = 0;
    while (values && values[count])
        count++;
    connection->on_result = on_result;
    timer_set(connection->deadline, QUERY_TIMEOUT);
    PQsendQueryPrepared(connection->handle, name, count, values, nullptr, nullptr, 0);
    libpq_connection_flush(connection);
}

void libpq_connection_send_query(struct libpq_connection *connection, const char *sql,
                                 libpq_result_callback *on_result)
{
    assert(libpq_connection_is_idle(connection));
    connection->on_result = on_result;
    PQsendQuery(connection->handle, sql);
    libpq_connection_flush(connection);
}

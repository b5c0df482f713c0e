#include "admin/http_server.h"

#include "base/clock.h"
#include "base/memory.h"
#include "net/listener.h"

#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/queue.h>

constexpr int64_t ACCEPT_RETRY_DELAY = 100 * MILLISECOND;
constexpr size_t MAX_HEADER_SIZE = 16 * 1024;
constexpr size_t MAX_INPUT_SIZE = 2 * MAX_HEADER_SIZE;
constexpr size_t MAX_CONNECTIONS = 128;
constexpr int IDLE_TIMEOUT_SECONDS = 10;

/* evhttp has no connection limit, and its connections share the process's file descriptors with the
 * proxy. They are tracked here so that the oldest can be closed. */
struct http_connection {
    TAILQ_ENTRY(http_connection) list_entry;
    struct http_server *server;
    struct bufferevent *stream; /* referenced until register_connection */
    struct evhttp_connection *handle;
};

struct http_server {
    struct evhttp *handle;
    TAILQ_HEAD(, http_connection) connections; /* oldest first */
    size_t connection_count;
};

static void on_connection_closed(struct evhttp_connection *, void *argument)
{
    struct http_connection *connection = argument;
    TAILQ_REMOVE(&connection->server->connections, connection, list_entry);
    connection->server->connection_count--;
    free(connection);
}

/* Runs before the connection's first read. By then evhttp has set its connection as the stream's
 * callback argument, or cleared that argument if it has closed the connection. */
static void register_connection(evutil_socket_t, short, void *argument)
{
    struct http_connection *connection = argument;
    struct http_server *server = connection->server;
    void *handle;
    bufferevent_getcb(connection->stream, nullptr, nullptr, nullptr, &handle);
    bufferevent_decref(connection->stream);
    if (!handle) {
        free(connection);
        return;
    }
    if (server->connection_count == MAX_CONNECTIONS)
        evhttp_connection_free(TAILQ_FIRST(&server->connections)->handle);
    connection->handle = handle;
    TAILQ_INSERT_TAIL(&server->connections, connection, list_entry);
    server->connection_count++;
    evhttp_connection_set_closecb(handle, on_connection_closed, connection);
}

static struct bufferevent *create_stream(struct event_base *base, void *server)
{
    struct bufferevent *stream = bufferevent_socket_new(base, -1, 0);
    bufferevent_setwatermark(stream, EV_READ, 0, MAX_INPUT_SIZE);
    bufferevent_incref(stream);
    struct http_connection *connection = memory_new(sizeof *connection);
    *connection = (struct http_connection){.server = server, .stream = stream};
    event_base_once(base, -1, EV_TIMEOUT, register_connection, connection, nullptr);
    return stream;
}

static void resume_accepting(evutil_socket_t, short, void *socket)
{
    evconnlistener_enable(socket);
}

static void pause_accepting(struct evconnlistener *socket, void *)
{
    evconnlistener_disable(socket);
    event_base_once(evconnlistener_get_base(socket), -1, EV_TIMEOUT, resume_accepting, socket,
                    &(struct timeval){.tv_usec = ACCEPT_RETRY_DELAY});
}

struct http_server *http_server_open(struct event_loop *loop,
                                     const struct listen_addresses *addresses,
                                     http_request_handler *handler, void *context)
{
    struct http_server *server = memory_new(sizeof *server);
    TAILQ_INIT(&server->connections);
    server->handle = evhttp_new(event_loop_get_base(loop));
    evhttp_set_allowed_methods(server->handle, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(server->handle, MAX_HEADER_SIZE);
    evhttp_set_max_body_size(server->handle, 0);
    evhttp_set_timeout(server->handle, IDLE_TIMEOUT_SECONDS);
    evhttp_set_bevcb(server->handle, create_stream, server);
    evhttp_set_gencb(server->handle, handler, context);
    for (size_t i = 0; i < addresses->count; i++) {
        struct evconnlistener *socket = listener_bind(loop, &addresses->items[i]);
        if (!socket) {
            evhttp_free(server->handle);
            free(server);
            return nullptr;
        }
        evconnlistener_set_error_cb(socket, pause_accepting);
        evhttp_bind_listener(server->handle, socket);
    }
    return server;
}

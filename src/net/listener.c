#include "net/listener.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/socket_address.h"

#include <errno.h>
#include <event2/listener.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr int64_t ACCEPT_RETRY_DELAY = 100 * MILLISECOND;
constexpr int64_t WARNING_INTERVAL = 10 * SECOND;

struct listen_socket {
    struct evconnlistener *socket;
    char *path; /* of a Unix socket */
};

struct listener {
    struct listen_socket *sockets;
    size_t count;
    void (*accept)(void *owner, int socket);
    void *owner;
    struct event *retry_timer;
    int64_t last_warning_at;
};

static void on_accept(struct evconnlistener *, evutil_socket_t socket, struct sockaddr *, int,
                      void *argument)
{
    const struct listener *listener = argument;
    listener->accept(listener->owner, socket);
}

static void resume_accepting(void *argument)
{
    const struct listener *listener = argument;
    for (size_t i = 0; i < listener->count; i++)
        evconnlistener_enable(listener->sockets[i].socket);
}

/* When the process is out of file descriptors, the socket stays readable, so it is disabled for
 * ACCEPT_RETRY_DELAY to avoid a busy loop. */
static void on_error(struct evconnlistener *source, void *argument)
{
    struct listener *listener = argument;
    if (listener->last_warning_at == 0 ||
        clock_now() - listener->last_warning_at > WARNING_INTERVAL) {
        log_warning("cannot accept a connection: %s", strerror(errno));
        listener->last_warning_at = clock_now();
    }
    evconnlistener_disable(source);
    timer_set(listener->retry_timer, ACCEPT_RETRY_DELAY);
}

/* A socket file that refuses connections was left by a process that crashed. */
static void remove_stale_socket_file(const struct socket_address *address, const char *path)
{
    struct stat status;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return;
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode) &&
        connect(probe, (const struct sockaddr *)&address->socket, address->size) != 0 &&
        errno == ECONNREFUSED)
        unlink(path);
    close(probe);
}

struct evconnlistener *listener_bind(struct event_loop *loop,
                                     const struct listen_address *listen_address)
{
    const struct socket_address *address = &listen_address->address;
    const char *path = socket_address_get_path(address);
    if (path)
        remove_stale_socket_file(address, path);
    unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE |
                     (address->socket.ss_family == AF_INET6 ? LEV_OPT_BIND_IPV6ONLY : 0);
    struct evconnlistener *socket =
        evconnlistener_new_bind(event_loop_get_base(loop), nullptr, nullptr, flags, SOMAXCONN,
                                (const struct sockaddr *)&address->socket, (int)address->size);
    if (!socket)
        log_error("cannot listen on %s: %s", listen_address->text, strerror(errno));
    /* As with PostgreSQL's socket, directory permissions and authentication control access. */
    if (socket && path)
        chmod(path, 0777);
    return socket;
}

static bool add_socket(struct listener *listener, struct event_loop *loop,
                       const struct listen_address *address)
{
    struct evconnlistener *socket = listener_bind(loop, address);
    if (!socket)
        return false;
    evconnlistener_set_cb(socket, on_accept, listener);
    evconnlistener_set_error_cb(socket, on_error);
    const char *path = socket_address_get_path(&address->address);
    *ARRAY_PUSH(listener->sockets, listener->count) =
        (struct listen_socket){socket, path ? memory_copy_string(path) : nullptr};
    return true;
}

struct listener *listener_open(struct event_loop *loop, const struct listen_addresses *addresses,
                               void (*accept)(void *owner, int socket), void *owner)
{
    struct listener *listener = memory_new(sizeof *listener);
    listener->accept = accept;
    listener->owner = owner;
    listener->retry_timer = timer_new(loop, resume_accepting, listener);
    for (size_t i = 0; i < addresses->count; i++) {
        if (!add_socket(listener, loop, &addresses->items[i])) {
            listener_close(listener);
            return nullptr;
        }
    }
    return listener;
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    for (size_t i = 0; i < listener->count; i++) {
        evconnlistener_free(listener->sockets[i].socket);
        if (listener->sockets[i].path)
            unlink(listener->sockets[i].path);
        free(listener->sockets[i].path);
    }
    event_free(listener->retry_timer);
    free(listener->sockets);
    free(listener);
}

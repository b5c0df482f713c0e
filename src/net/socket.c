#include "net/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

/* An unreachable peer is detected within two minutes, so that its session closes and releases its
 * locks. */
constexpr int KEEPALIVE_IDLE_SECONDS = 60;
constexpr int KEEPALIVE_INTERVAL_SECONDS = 10;
constexpr int KEEPALIVE_PROBES = 6;

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof value);
}

/* Disables Nagle's algorithm and enables keepalives. A Unix socket has neither. */
static void set_tcp_options(int socket, const struct socket_address *peer)
{
    if (peer->socket.ss_family == AF_UNIX)
        return;
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

struct socket_address socket_setup_accepted(int socket)
{
    struct socket_address peer = {.size = sizeof peer.socket};
    getpeername(socket, (struct sockaddr *)&peer.socket, &peer.size);
    set_tcp_options(socket, &peer);
    return peer;
}

int socket_connect(const struct socket_address *address)
{
    int descriptor =
        socket(address->socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    set_tcp_options(descriptor, address);
    if (connect(descriptor, (const struct sockaddr *)&address->socket, address->size) == 0 ||
        errno == EINPROGRESS)
        return descriptor;
    int error = errno;
    close(descriptor);
    errno = error;
    return -1;
}

bool socket_get_peer_user(int socket, uid_t *user_id)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    *user_id = peer.uid;
    return peer.uid != (uid_t)-1;
}

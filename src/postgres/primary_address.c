#include "postgres/primary_address.h"

#include "base/memory.h"

#include <stdio.h>

void primary_tracker_init(struct primary_tracker *tracker)
{
    *tracker = (struct primary_tracker){.lock = PTHREAD_MUTEX_INITIALIZER};
}

bool build_server_socket_address(const char *directory, const char *port,
                                 struct socket_address *address)
{
    char *path = memory_format("%s/.s.PGSQL.%s", directory, port);
    bool fits = socket_address_from_path(path, address);
    free(path);
    return fits;
}

static bool get_peer_address(const PGconn *connection, struct socket_address *peer)
{
    peer->size = sizeof peer->socket;
    if (getpeername(PQsocket(connection), (struct sockaddr *)&peer->socket, &peer->size) != 0)
        return false;
    /* getpeername returns a Unix socket's path as the server sees it, which may be inside a
     * container. */
    return peer->socket.ss_family != AF_UNIX ||
           build_server_socket_address(PQhost(connection), PQport(connection), peer);
}

void primary_tracker_record(struct primary_tracker *tracker, const PGconn *connection)
{
    struct primary_address server = {};
    struct socket_address peer = {};
    if (connection && get_peer_address(connection, &peer)) {
        server.address = peer;
        server.tls = PQsslInUse((PGconn *)connection);
        snprintf(server.host, sizeof server.host, "%s", PQhost(connection));
    }
    pthread_mutex_lock(&tracker->lock);
    tracker->current = server;
    pthread_mutex_unlock(&tracker->lock);
}

bool primary_tracker_get(struct primary_tracker *tracker, struct primary_address *server)
{
    if (!tracker)
        return false;
    pthread_mutex_lock(&tracker->lock);
    *server = tracker->current;
    pthread_mutex_unlock(&tracker->lock);
    return server->address.size > 0;
}

/*
 * The address of the current primary. Client connections go to the server that Seawall's own
 * connection reached, so both use the same one.
 */
#pragma once

#include "base/socket_address.h"

#include <libpq-fe.h>
#include <pthread.h>

struct primary_address {
    struct socket_address address;
    char host[256]; /* the name that a certificate is checked against */
    bool tls;
};

/* One for each database. It is thread-safe. */
struct primary_tracker {
    pthread_mutex_t lock;
    struct primary_address current; /* address.size is 0 if there is none */
};

void primary_tracker_init(struct primary_tracker *tracker);
/* Records the server that `connection` reached. nullptr clears the record. */
void primary_tracker_record(struct primary_tracker *tracker, const PGconn *connection);
/* Copies the recorded server to `server`. Returns false if there is none, or `tracker` is nullptr.
 */
bool primary_tracker_get(struct primary_tracker *tracker, struct primary_address *server);
/* Builds the address that libpq uses for `directory` and `port`. Returns false if the path is too
 * long. */
bool build_server_socket_address(const char *directory, const char *port,
                                 struct socket_address *address);

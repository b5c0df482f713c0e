/*
 * The parser for Redis URLs:
 *
 *     redis://[user[:password]@]host[:port][/database]
 *     redis+sentinel://[user[:password]@]host[:port][,host[:port]...]/master[/database]
 *     redis+cluster://[user[:password]@]host[:port][,host[:port]...]
 *     unix://[user[:password]@]/path[?db=database]
 *
 * `rediss` in place of `redis` asks for TLS. Options follow as ?name=value&name=value.
 * No error message repeats any part of the URL, since a mistyped password could be anywhere in it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum redis_topology {
    REDIS_SINGLE,
    REDIS_SENTINEL,
    REDIS_CLUSTER,
};

struct redis_endpoint {
    char *host;    /* a name, an address without brackets, or a socket's path */
    uint16_t port; /* 0 for a socket */
};

struct redis_credentials {
    char *user;     /* nullptr: Redis's default user */
    char *password; /* nullptr: no AUTH is sent */
    unsigned database;
};

struct redis_url {
    enum redis_topology topology;
    struct redis_endpoint *endpoints; /* the server, the Sentinels, or some nodes of the Cluster */
    size_t endpoint_count;
    struct redis_credentials credentials;
    char *master; /* the name by which the Sentinels know it */
    struct redis_credentials sentinel_credentials;
    bool tls;
    char *ca; /* nullptr: the system's trusted certificates */
    char *certificate;
    char *key;
};

/* On failure both return false and set *error, which the caller frees. */
bool redis_url_check(const char *url, char **error);
bool redis_url_parse(const char *text, struct redis_url *url, char **error);
void redis_url_free(struct redis_url *url);

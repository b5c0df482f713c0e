/*
 * The hosts and TLS options of a conninfo. The user, password and client certificate are omitted,
 * so a connection made with these options carries none of Seawall's credentials.
 */
#pragma once

#include <openssl/types.h>
#include <stddef.h>
#include <stdint.h>

enum sslmode {
    SSLMODE_DISABLE,
    SSLMODE_ALLOW,
    SSLMODE_PREFER,
    SSLMODE_REQUIRE,
    SSLMODE_VERIFY_CA,
    SSLMODE_VERIFY_FULL,
};

struct server_host {
    char *name;    /* what a certificate is checked against */
    char *address; /* a name, an address or a socket directory */
    char *port;
};

struct server_options {
    struct server_host *hosts;
    size_t host_count;
    struct primary_tracker *primary; /* optional; its address is tried in place of `hosts` */
    char *database;
    char *passfile;          /* its path; the file may not exist */
    int64_t connect_timeout; /* 0: not given */
    enum sslmode sslmode;
    SSL_CTX *tls; /* nullptr if TLS is never used */
    bool sends_sni;
    bool requires_channel_binding;
    bool requires_peer_user; /* `requirepeer` */
    unsigned peer_user_id;
};

/* Applies libpq's environment variables and service file. On failure returns nullptr and sets
 * *error, which the caller frees. */
struct server_options *server_options_new(const char *conninfo, char **error);
void server_options_free(struct server_options *server_options);

static inline bool server_host_is_socket(const struct server_host *host)
{
    return host->address[0] == '/' || host->address[0] == '@';
}

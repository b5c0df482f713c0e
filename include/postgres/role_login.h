/* Opens a connection to PostgreSQL, and authenticates as a role with a credential store's
 * secrets. */
#pragma once

#include "net/stream.h"
#include "postgres/credential_store.h"

struct role_login;

/* Everything but `stream` is valid only during the callback. */
struct role_login_result {
    /* Just past AuthenticationOk; nullptr on failure. The callback sets its `notify` and `owner`,
     * and must process the input that is already buffered. */
    struct stream *stream;
    enum auth_method method; /* what PostgreSQL asked for */
    /* The server asked for a secret that the store does not have, or rejected it. */
    bool lacks_credentials;
    bool is_unreachable;     /* `error` then starts with the address */
    struct bytes error_body; /* PostgreSQL's ErrorResponse, if any */
    const char *error;
};

typedef void role_login_callback(void *owner, const struct role_login_result *result);

/* Copies `role` and `startup_packet`, which includes its length field. `options` must outlive the
 * login. There is no timeout. `on_done` runs in a later iteration of `loop`, and the returned
 * object is freed after it. */
struct role_login *role_login_start(struct event_loop *loop, const struct server_options *options,
                                    struct credential_store *store, const char *role,
                                    struct bytes startup_packet, role_login_callback *on_done,
                                    void *owner);
/* For a client's own connection, directly after role_login_start: the login uses only the secret
 * that the client has proved, and never one from the store. One of the two is nullptr. */
void role_login_restrict_secret(struct role_login *login, const struct scram_keys *keys,
                                const struct md5_hash *md5_verifier);
/* Prevents `on_done` from running. Accepts nullptr. */
void role_login_cancel(struct role_login *login);

/* The state of one Redis client, shared by client.c, commands.c and prefetch.c. */
#pragma once

#include "frontend/worker.h"
#include "net/socket.h"
#include "net/stream.h"
#include "resp/codec.h"
#include "resp/key_lookup.h"
#include "resp/password.h"

struct resp_client {
    struct worker_client worker_client;
    struct stream *stream;
    struct key_lookup *key_lookup;
    struct cache_client cache_client;
    enum {
        CLIENT_PARSING,
        CLIENT_RUNNING, /* `command` is completely parsed */
        CLIENT_AWAITING_CACHE,
        CLIENT_CLOSING, /* the remaining output is being written */
    } state;
    const char *close_reason;
    struct resp_password *password;
    bool authenticated;
    unsigned auth_failure_count;
    bool resp3;
    uint64_t id;
    char *name;
    char *address;

    /* The current command. One that takes keys processes one key per step. */
    struct resp_command command;
    const struct resp_command_spec *spec;
    size_t processed_key_count;
    size_t found_key_count;
    struct buffer mget_reply; /* the values so far; sent only if every key succeeds */

    size_t last_input_size;
    struct event *deadline; /* login_timeout, or CLOSE_TIMEOUT once the client is closing */
    struct event *resume_timer;

    /* Used only until the client is admitted. */
    int socket;
    bool exceeds_max_clients;
    int64_t login_timeout;
    struct socket_address peer;
    struct login_settings *settings;
    struct event *first_byte_event;
};

/* Cancels any cache lookup and closes the client once its output is written. `reason` is logged,
 * and must outlive the client. */
void resp_client_begin_close(struct resp_client *client, const char *reason);

/* The fixture of all fuzz targets: a node on one thread, with a fixed catalog and no network. */
#pragma once

#include "cache/database.h"
#include "frontend/login.h"
#include "proxy/proxy_worker.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct fixture {
    struct config *config;
    struct login_settings *login_settings;
    struct session_context *context; /* of the role app */
    struct invalidation invalidation;
    struct database *database;
    struct worker worker;
    struct proxy_worker proxy_worker;
};

/* Initialized before the first input. */
extern struct fixture fixture;

struct database_state *fixture_get_state();
/* Runs the event loop until no event is ready. */
void fixture_run_loop();
/* Publishes the same catalog under a new generation. */
void fixture_renew_catalog();
/* Asserts that no client is connected, and empties the cache. */
void fixture_reset();

/*
 * Most inputs are scripts, so that seeds are readable. The first byte of a line is its command, and
 * the rest its data, in which %XX encodes a byte. `data` is a heap allocation of exactly that size,
 * so that the sanitizer detects overruns. The next call of script_read_line frees it, so callers
 * must read until it returns false.
 */
struct script {
    struct bytes rest;
    char command;
    struct bytes data;
};

struct script script_from_input(const uint8_t *data, size_t size);
bool script_read_line(struct script *script);

/* The fuzz target's end of a socket pair. */
struct peer {
    int socket;
    struct buffer received;
    bool is_disconnected; /* by Seawall */
};

/* Returns Seawall's end. */
int peer_open(struct peer *peer);
void peer_send(struct peer *peer, struct bytes data);
/* The first byte of `data` is a PostgreSQL message type, and the rest is the body. */
void peer_send_message(struct peer *peer, struct bytes data);
/* Returns whether it appended to `received`. */
bool peer_receive(struct peer *peer);
void peer_close(struct peer *peer);

/* stubs.c */

/* The server that a login connects to. Its socket is 0 until then. */
extern struct peer stub_server;
/* Appends the description that all statements have: one int4 parameter and one int4 column. */
void stub_add_description(struct buffer *out, bool with_parameters);
/* Parses `content` as a file named "conf". Opening any other file fails meanwhile. */
struct config *stub_load_config(struct bytes content, char **error);

/* The configuration and TLS state that new connections use. A reload creates a new instance. */
#pragma once

#include "config/config.h"
#include "postgres/server_options.h"

#include <openssl/types.h>
#include <stdatomic.h>

/* Immutable, reference-counted and thread-safe. */
struct login_settings {
    atomic_uint reference_count;
    struct config *config;
    struct server_options *server_options;
    SSL_CTX *tls; /* for client connections; nullptr if no certificate is configured */
};

/* Reads the certificates. On failure, returns nullptr and sets *error, which the caller frees. */
struct login_settings *login_settings_new(struct config *config, char **error);
struct login_settings *login_settings_retain(const struct login_settings *settings);
/* Accepts nullptr. */
void login_settings_release(struct login_settings *settings);
/* Returns a TLS object in accept state, or nullptr if no certificate is configured. */
SSL *login_settings_create_tls(const struct login_settings *settings);

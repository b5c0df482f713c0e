/* TLS for connections to Redis. The server's certificate is always verified. */
#pragma once

#include "config/redis_url.h"

#include <openssl/types.h>

/* `url` must outlive the context. On failure returns nullptr and sets *error, which the caller
 * frees. */
SSL_CTX *redis_tls_context_new(const struct redis_url *url, char **error);
/* Accepts a certificate for `host`, which must outlive the result, or for a host in the URL:
 * Sentinels and Clusters often name their servers by address alone. */
SSL *redis_tls_new_client(SSL_CTX *tls_context, const char *host);

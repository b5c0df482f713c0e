/* OpenSSL on a non-blocking socket, with the settings that all connections share. */
#pragma once

#include <openssl/ssl.h>

/* TLS 1.2 or later, without renegotiation or resumption, as in PostgreSQL. */
SSL_CTX *tls_context_new(const SSL_METHOD *method);
/* The caller keeps ownership of the socket, and *socket must outlive `tls`. Writes never raise
 * SIGPIPE. */
void tls_attach(SSL *tls, int *socket);
/* Returns this thread's oldest OpenSSL error as a static string, and clears the error queue. */
const char *tls_take_error(void);
/* Loads a certificate chain and its private key from PEM files. Returns nullptr, or an error
 * message that the caller frees. */
char *tls_load_certificate_and_key(SSL_CTX *context, const char *certificate, const char *key);
/* Returns an SSL object in connect state. `host` is sent as SNI, unless it is nullptr or an IP
 * address. */
SSL *tls_new_client(SSL_CTX *context, const char *host);
/* Whether `certificate`, which may be nullptr, is valid for the name or IP address `host`. */
bool tls_certificate_matches_host(X509 *certificate, const char *host);

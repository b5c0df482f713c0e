#include "redis/tls.h"

#include "base/memory.h"
#include "net/tls.h"

/* Runs during the handshake, so the password is never sent to a server whose certificate names
 * another host. */
static int verify_host_name(int is_trusted, X509_STORE_CTX *chain)
{
    if (!is_trusted || X509_STORE_CTX_get_error_depth(chain) > 0)
        return is_trusted;
    const SSL *tls = X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());
    const struct redis_url *url = SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls));
    X509 *certificate = X509_STORE_CTX_get_current_cert(chain);
    bool matches = tls_certificate_matches_host(certificate, SSL_get_app_data(tls));
    for (size_t i = 0; i < url->endpoint_count && !matches; i++)
        matches = tls_certificate_matches_host(certificate, url->endpoints[i].host);
    if (!matches)
        X509_STORE_CTX_set_error(chain, X509_V_ERR_HOSTNAME_MISMATCH);
    return matches;
}

SSL_CTX *redis_tls_context_new(const struct redis_url *url, char **error)
{
    SSL_CTX *tls_context = tls_context_new(TLS_client_method());
    SSL_CTX_set_app_data(tls_context, (void *)url);
    SSL_CTX_set_verify(tls_context, SSL_VERIFY_PEER, verify_host_name);
    char *load_error = nullptr;
    if (!url->ca)
        SSL_CTX_set_default_verify_paths(tls_context);
    else if (SSL_CTX_load_verify_file(tls_context, url->ca) != 1)
        load_error =
            memory_format("cannot load the authorities in %s: %s", url->ca, tls_take_error());
    if (!load_error && url->certificate)
        load_error = tls_load_certificate_and_key(tls_context, url->certificate, url->key);
    if (!load_error)
        return tls_context;
    *error = load_error;
    SSL_CTX_free(tls_context);
    return nullptr;
}

SSL *redis_tls_new_client(SSL_CTX *tls_context, const char *host)
{
    SSL *tls = tls_new_client(tls_context, host);
    SSL_set_app_data(tls, (void *)host);
    return tls;
}

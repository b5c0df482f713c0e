#include "frontend/login_settings.h"

#include "base/memory.h"
#include "net/tls.h"

#include <assert.h>

/* libpq may read only this many bytes of a TLS record. In asynchronous mode it then polls the
 * socket for the rest, which OpenSSL has already buffered, and hangs. */
constexpr long MAX_TLS_RECORD_SIZE = 8192;

/* The ALPN callback. libpq offers a protocol from version 17 on; Redis clients offer none. */
static int choose_protocol(SSL *, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned offered_size, void *)
{
    static const unsigned char supported[] = "\012postgresql";
    int outcome = SSL_select_next_proto((unsigned char **)chosen, chosen_size, supported,
                                        sizeof supported - 1, offered, offered_size);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool load_certificate(struct login_settings *settings, char **error)
{
    const struct config *config = settings->config;
    if (!config->tls_certificate)
        return true;
    settings->tls = tls_context_new(TLS_server_method());
    SSL_CTX_set_max_send_fragment(settings->tls, MAX_TLS_RECORD_SIZE);
    SSL_CTX_set_alpn_select_cb(settings->tls, choose_protocol, nullptr);
    char *load_error =
        tls_load_certificate_and_key(settings->tls, config->tls_certificate, config->tls_key);
    if (load_error)
        *error = load_error;
    return !load_error;
}

struct login_settings *login_settings_new(struct config *config, char **error)
{
    struct login_settings *settings = memory_new(sizeof *settings);
    settings->reference_count = 1;
    settings->config = config_retain(config);
    settings->server_options = server_options_new(config->postgres, error);
    if (settings->server_options && load_certificate(settings, error))
        return settings;
    login_settings_release(settings);
    return nullptr;
}

struct login_settings *login_settings_retain(const struct login_settings *settings)
{
    struct login_settings *retained = (struct login_settings *)settings;
    atomic_fetch_add(&retained->reference_count, 1);
    return retained;
}

void login_settings_release(struct login_settings *settings)
{
    if (!settings || atomic_fetch_sub(&settings->reference_count, 1) > 1)
        return;
    SSL_CTX_free(settings->tls);
    server_options_free(settings->server_options);
    config_release(settings->config);
    free(settings);
}

SSL *login_settings_create_tls(const struct login_settings *settings)
{
    if (!settings->tls)
        return nullptr;
    SSL *tls = SSL_new(settings->tls);
    assert(tls);
    SSL_set_accept_state(tls);
    return tls;
}

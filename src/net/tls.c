#include "net/tls.h"

#include "base/memory.h"

#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

static BIO_METHOD *socket_method;

static int read_socket(BIO *bio, char *data, int size)
{
    ssize_t count = recv(*(int *)BIO_get_data(bio), data, size, 0);
    BIO_clear_retry_flags(bio);
    if (count < 0 && errno == EAGAIN)
        BIO_set_retry_read(bio);
    return (int)count;
}

static int write_socket(BIO *bio, const char *data, int size)
{
    ssize_t count = send(*(int *)BIO_get_data(bio), data, size, MSG_NOSIGNAL);
    BIO_clear_retry_flags(bio);
    if (count < 0 && errno == EAGAIN)
        BIO_set_retry_write(bio);
    return (int)count;
}

static long control_socket(BIO *, int command, long, void *)
{
    return command == BIO_CTRL_FLUSH;
}

static void create_socket_method(void)
{
    socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
    assert(socket_method);
    BIO_meth_set_read(socket_method, read_socket);
    BIO_meth_set_write(socket_method, write_socket);
    BIO_meth_set_ctrl(socket_method, control_socket);
}

SSL_CTX *tls_context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    assert(context);
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                     SSL_OP_NO_COMPRESSION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

void tls_attach(SSL *tls, int *socket)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_socket_method);
    BIO *bio = BIO_new(socket_method);
    assert(bio);
    BIO_set_data(bio, socket);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                          SSL_MODE_RELEASE_BUFFERS);
}

const char *tls_take_error(void)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return reason ? reason : "unknown TLS failure";
}

char *tls_load_certificate_and_key(SSL_CTX *context, const char *certificate, const char *key)
{
    /* With an empty passphrase OpenSSL rejects an encrypted key instead of prompting for one. */
    static char no_passphrase[] = "";
    SSL_CTX_set_default_passwd_cb_userdata(context, no_passphrase);
    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
        return memory_format("cannot load the certificate %s: %s", certificate, tls_take_error());
    if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return memory_format("cannot load %s as the unencrypted key of %s: %s", key, certificate,
                             tls_take_error());
    return nullptr;
}

SSL *tls_new_client(SSL_CTX *context, const char *host)
{
    SSL *tls = SSL_new(context);
    assert(tls);
    SSL_set_connect_state(tls);
    if (host && *host && !strchr(host, ':') && inet_pton(AF_INET, host, &(struct in_addr){}) != 1)
        SSL_set_tlsext_host_name(tls, host);
    return tls;
}

bool tls_certificate_matches_host(X509 *certificate, const char *host)
{
    return certificate && *host &&
           (X509_check_ip_asc(certificate, host, 0) == 1 ||
            X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, nullptr) ==
                1);
}

#include "postgres/server_options.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/memory.h"
#include "config/conninfo.h"
#include "net/tls.h"

#include <openssl/err.h>
#include <pwd.h>
#include <unistd.h>

constexpr size_t PASSWD_BUFFER_SIZE = 4096;

/* Each read_* function returns an error message that the caller frees, or nullptr on success. */

static const char *get_option(const PQconninfoOption *options, const char *keyword,
                              const char *default_value)
{
    const char *value = conninfo_get(options, keyword);
    return value ? value : default_value;
}

static bool is_set_to(const PQconninfoOption *options, const char *keyword, const char *value)
{
    return strcmp(get_option(options, keyword, ""), value) == 0;
}

static size_t count_items(const char *list)
{
    size_t count = 1;
    for (; *list; list++)
        count += *list == ',';
    return count;
}

/* Copies item `index` of the comma-separated `list`, or `default_value` if it is empty or
 * missing. */
static char *copy_item(const char *list, size_t index, const char *default_value)
{
    for (; index > 0 && *list; list++)
        index -= *list == ',';
    size_t size = strcspn(list, ",");
    return size ? memory_copy(list, size) : memory_copy_string(default_value);
}

static char *read_hosts(struct server_options *server_options, const PQconninfoOption *options,
                        const char *default_value)
{
    const char *names = get_option(options, "host", "");
    const char *addresses = get_option(options, "hostaddr", "");
    const char *ports = get_option(options, "port", "");
    for (size_t i = 0; i < count_items(*addresses ? addresses : names); i++) {
        struct server_host *host = ARRAY_PUSH(server_options->hosts, server_options->host_count);
        host->name = copy_item(names, i, default_value);
        host->address = copy_item(addresses, i, host->name);
        host->port = copy_item(ports, count_items(ports) > 1 ? i : 0, "5432");
        char *end;
        long port = strtol(host->port, &end, 10);
        if (*end || port < 1 || port > UINT16_MAX)
            return memory_copy_string("port must be a number from 1 to 65535");
    }
    return nullptr;
}

static char *read_sslmode(struct server_options *server_options, const PQconninfoOption *options)
{
    static const char *const modes[] = {"disable", "allow",     "prefer",
                                        "require", "verify-ca", "verify-full"};
    if (is_set_to(options, "gssencmode", "require"))
        return memory_copy_string("clients cannot be relayed under gssencmode=require; use TLS");
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        server_options->sslmode = (enum sslmode)i;
        if (strcmp(get_option(options, "sslmode", "prefer"), modes[i]) == 0)
            return nullptr;
    }
    return memory_copy_string("sslmode must be disable, allow, prefer, require, verify-ca or "
                              "verify-full");
}

static char *read_requirepeer(struct server_options *server_options,
                              const PQconninfoOption *options)
{
    const char *name = conninfo_get(options, "requirepeer");
    if (!name)
        return nullptr;
    struct passwd entry, *found = nullptr;
    char storage[PASSWD_BUFFER_SIZE];
    getpwnam_r(name, &entry, storage, sizeof storage, &found);
    if (!found)
        return memory_format("requirepeer: there is no user \"%s\"", name);
    server_options->requires_peer_user = true;
    server_options->peer_user_id = found->pw_uid;
    return nullptr;
}

/* The path in option `keyword`, or ~/`name` if it is not set. */
static char *find_file(const PQconninfoOption *options, const char *keyword, const char *name)
{
    const char *configured_path = conninfo_get(options, keyword);
    if (configured_path)
        return memory_copy_string(configured_path);
    const char *home = getenv("HOME");
    struct passwd entry, *found = nullptr;
    char storage[PASSWD_BUFFER_SIZE];
    if (!home || !*home) {
        getpwuid_r(geteuid(), &entry, storage, sizeof storage, &found);
        home = found ? found->pw_dir : "/nonexistent";
    }
    return memory_format("%s/%s", home, name);
}

/* As in libpq, a revocation list that cannot be read is ignored. */
static void load_revocation_lists(SSL_CTX *tls, const PQconninfoOption *options)
{
    X509_STORE *store = SSL_CTX_get_cert_store(tls);
    const char *directory = conninfo_get(options, "sslcrldir");
    char *file = nullptr;
    if (!directory || conninfo_get(options, "sslcrl"))
        file = find_file(options, "sslcrl", ".postgresql/root.crl");
    if (X509_STORE_load_locations(store, file, directory) == 1)
        X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
    ERR_clear_error();
    free(file);
}

/* As in libpq, a root certificate that exists is used in every mode. */
static char *load_root_certificates(struct server_options *server_options,
                                    const PQconninfoOption *options)
{
    char *path = find_file(options, "sslrootcert", ".postgresql/root.crt");
    char *reason = nullptr;
    if (strcmp(path, "system") == 0) {
        SSL_CTX_set_verify(server_options->tls, SSL_VERIFY_PEER, nullptr);
        SSL_CTX_set_default_verify_paths(server_options->tls);
    } else if (server_options->sslmode >= SSLMODE_VERIFY_CA || access(path, F_OK) == 0) {
        SSL_CTX_set_verify(server_options->tls, SSL_VERIFY_PEER, nullptr);
        if (SSL_CTX_load_verify_file(server_options->tls, path) == 1)
            load_revocation_lists(server_options->tls, options);
        else
            reason = memory_format("cannot load sslrootcert %s: %s", path, tls_take_error());
    }
    free(path);
    return reason;
}

static char *read_tls(struct server_options *server_options, const PQconninfoOption *options)
{
    bool uses_tcp = false;
    for (size_t i = 0; i < server_options->host_count; i++)
        uses_tcp |= !server_host_is_socket(&server_options->hosts[i]);
    if (!uses_tcp || server_options->sslmode == SSLMODE_DISABLE)
        return nullptr;
    server_options->tls = tls_context_new(TLS_client_method());
    server_options->sends_sni = !is_set_to(options, "sslsni", "0");
    if (is_set_to(options, "ssl_min_protocol_version", "TLSv1.3"))
        SSL_CTX_set_min_proto_version(server_options->tls, TLS1_3_VERSION);
    if (is_set_to(options, "ssl_max_protocol_version", "TLSv1.2"))
        SSL_CTX_set_max_proto_version(server_options->tls, TLS1_2_VERSION);
    return load_root_certificates(server_options, options);
}

static char *read_options(struct server_options *server_options, const PGconn *handle,
                          const PQconninfoOption *options)
{
    if (!options || !conninfo_get(options, "dbname")) {
        const char *message = PQerrorMessage(handle);
        return memory_copy(message, strcspn(message, "\n"));
    }
    server_options->database = memory_copy_string(conninfo_get(options, "dbname"));
    server_options->passfile = find_file(options, "passfile", ".pgpass");
    long seconds = strtol(get_option(options, "connect_timeout", "0"), nullptr, 10);
    server_options->connect_timeout = seconds > 0 && seconds <= INT32_MAX ? seconds * SECOND : 0;
    char *reason = read_hosts(server_options, options, PQhost(handle));
    if (!reason)
        reason = read_sslmode(server_options, options);
    if (!reason)
        reason = read_requirepeer(server_options, options);
    return reason ? reason : read_tls(server_options, options);
}

static bool read_requires_channel_binding(const char *conninfo)
{
    PQconninfoOption *options = PQconninfoParse(conninfo, nullptr);
    const char *value = options ? conninfo_get(options, "channel_binding") : nullptr;
    value = value ? value : getenv("PGCHANNELBINDING");
    bool is_required = value && strcmp(value, "require") == 0;
    PQconninfoFree(options);
    return is_required;
}

struct server_options *server_options_new(const char *conninfo, char **error)
{
    /* libpq applies the service file and its defaults only when it starts connecting. The invalid
     * channel_binding value makes it stop after that step, before any I/O. */
    PGconn *handle = PQconnectStartParams((const char *[]){"dbname", "channel_binding", nullptr},
                                          (const char *[]){conninfo, "stop here", nullptr}, 1);
    PQconninfoOption *options = PQconninfo(handle);
    struct server_options *server_options = memory_new(sizeof *server_options);
    server_options->requires_channel_binding = read_requires_channel_binding(conninfo);
    char *reason = read_options(server_options, handle, options);
    PQconninfoFree(options);
    PQfinish(handle);
    if (!reason)
        return server_options;
    *error = memory_format("postgres: %s", reason);
    free(reason);
    server_options_free(server_options);
    return nullptr;
}

void server_options_free(struct server_options *server_options)
{
    if (!server_options)
        return;
    for (size_t i = 0; i < server_options->host_count; i++) {
        free(server_options->hosts[i].name);
        free(server_options->hosts[i].address);
        free(server_options->hosts[i].port);
    }
    free(server_options->hosts);
    free(server_options->database);
    free(server_options->passfile);
    SSL_CTX_free(server_options->tls);
    free(server_options);
}

#include "config/redis_url.h"

#include "base/bytes.h"
#include "base/memory.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>
#include <sys/un.h>

constexpr int DEFAULT_PORT = 6379;
constexpr int DEFAULT_SENTINEL_PORT = 26379;

/* Each read_* function returns a static error message, or nullptr on success. */

static bool skip_prefix(const char **text, const char *prefix)
{
    if (strncasecmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    return true;
}

static struct bytes consume_until(const char **text, const char *delimiters)
{
    struct bytes consumed = {*text, strcspn(*text, delimiters)};
    *text += consumed.size;
    return consumed;
}

static bool read_number(struct bytes digits, unsigned long maximum, unsigned long *number)
{
    if (digits.size == 0 || digits.size > 10 || strspn(digits.data, "0123456789") < digits.size)
        return false;
    *number = strtoul(digits.data, nullptr, 10);
    return *number <= maximum;
}

static const char *percent_decode(struct bytes text, char **result)
{
    char *out = *result = memory_new(text.size + 1);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '%') {
            *out++ = text.data[i];
            continue;
        }
        if (text.size - i < 3 || !isxdigit((unsigned char)text.data[i + 1]) ||
            !isxdigit((unsigned char)text.data[i + 2]))
            return "a % must be followed by two hexadecimal digits; write % itself as %25";
        *out = (char)strtoul((char[]){text.data[i + 1], text.data[i + 2], '\0'}, nullptr, 16);
        if (*out++ == '\0')
            return "%00 is not allowed";
        i += 2;
    }
    return nullptr;
}

static const char *read_credentials(const char **text, struct redis_credentials *credentials)
{
    const char *at_sign = memrchr(*text, '@', strcspn(*text, "/"));
    if (!at_sign)
        return nullptr;
    struct bytes user_info = {*text, at_sign - *text};
    *text = at_sign + 1;
    const char *colon = memchr(user_info.data, ':', user_info.size);
    struct bytes user = {user_info.data, colon ? (size_t)(colon - user_info.data) : user_info.size};
    struct bytes password = bytes_skip(user_info, colon ? user.size + 1 : user.size);
    const char *error = user.size > 0 ? percent_decode(user, &credentials->user) : nullptr;
    /* AUTH always takes a password. For a `nopass` user any value is accepted, so send an empty
     * one. */
    if (!error && (user.size > 0 || password.size > 0))
        error = percent_decode(password, &credentials->password);
    return error;
}

static const char *read_ipv6(const char **text, struct redis_endpoint *endpoint)
{
    const char *error = percent_decode(consume_until(text, "]"), &endpoint->host);
    if (error)
        return error;
    char *unscoped = memory_copy(endpoint->host, strcspn(endpoint->host, "%"));
    bool valid = inet_pton(AF_INET6, unscoped, &(struct in6_addr){}) == 1;
    free(unscoped);
    return valid && skip_prefix(text, "]") ? nullptr : "the brackets must hold an IPv6 address";
}

static const char *read_host(const char **text, struct redis_endpoint *endpoint)
{
    if (skip_prefix(text, "["))
        return read_ipv6(text, endpoint);
    struct bytes host = consume_until(text, ":/?,");
    if (host.size == 0)
        return "the host is missing; an IPv6 address goes in brackets, and a socket is unix:///path";
    for (size_t i = 0; i < host.size; i++) {
        if (!isalnum((unsigned char)host.data[i]) && !strchr("-._", host.data[i]))
            return "a host must be a name or an address";
    }
    endpoint->host = memory_copy(host.data, host.size);
    return nullptr;
}

static const char *read_endpoints(const char **text, struct redis_url *url)
{
    do {
        struct redis_endpoint *endpoint = ARRAY_PUSH(url->endpoints, url->endpoint_count);
        const char *error = read_host(text, endpoint);
        if (error)
            return error;
        unsigned long port = url->topology == REDIS_SENTINEL ? DEFAULT_SENTINEL_PORT : DEFAULT_PORT;
        if (skip_prefix(text, ":") &&
            (!read_number(consume_until(text, "/?,"), UINT16_MAX, &port) || port == 0))
            return "the port must be a number from 1 to 65535";
        endpoint->port = (uint16_t)port;
    } while (skip_prefix(text, ","));
    if (url->topology == REDIS_SINGLE && url->endpoint_count > 1)
        return "several hosts need redis+sentinel:// or redis+cluster://";
    return nullptr;
}

static const char *read_database(struct bytes text, struct redis_url *url)
{
    unsigned long number;
    if (!read_number(text, INT32_MAX, &number))
        return "the database must be a number";
    url->credentials.database = (unsigned)number;
    return number > 0 && url->topology == REDIS_CLUSTER ? "a Cluster has only database 0" : nullptr;
}

static const char *read_master(const char **text, struct redis_url *url)
{
    struct bytes name = skip_prefix(text, "/") ? consume_until(text, "/?") : bytes_from_string("");
    if (name.size == 0)
        return "the master's name must follow the Sentinels, as in redis+sentinel://a,b,c/mymaster";
    return percent_decode(name, &url->master);
}

static const char *read_tcp(const char **text, struct redis_url *url)
{
    if (strchr(*text, '@'))
        return "write a / in the user or password as %2F, and an @ after the host as %40";
    const char *error = read_endpoints(text, url);
    if (!error && url->topology == REDIS_SENTINEL)
        error = read_master(text, url);
    if (error || !skip_prefix(text, "/"))
        return error;
    struct bytes database = consume_until(text, "?");
    return database.size > 0 ? read_database(database, url) : nullptr;
}

static const char *read_unix(const char **text, struct redis_url *url)
{
    if (**text != '/')
        return "the socket's path must be absolute, as in unix:///run/redis/redis.sock";
    struct redis_endpoint *endpoint = ARRAY_PUSH(url->endpoints, url->endpoint_count);
    const char *error = percent_decode(consume_until(text, "?"), &endpoint->host);
    if (!error && strlen(endpoint->host) >= sizeof((struct sockaddr_un){}.sun_path))
        return "the socket's path is too long";
    return error;
}

static const char *read_option(const char **text, struct redis_url *url)
{
    const char *needs_tls = url->tls ? nullptr : "ca, certificate and key need rediss://";
    const char *needs_sentinel = url->topology == REDIS_SENTINEL
                                     ? nullptr
                                     : "sentinel_user and sentinel_password need redis+sentinel://";
    const struct {
        const char *name;
        char **value;
        const char *scheme_error;
    } options[] = {
        {"ca=", &url->ca, needs_tls},
        {"certificate=", &url->certificate, needs_tls},
        {"key=", &url->key, needs_tls},
        {"sentinel_user=", &url->sentinel_credentials.user, needs_sentinel},
        {"sentinel_password=", &url->sentinel_credentials.password, needs_sentinel},
    };
    if (skip_prefix(text, "db="))
        return read_database(consume_until(text, "&"), url);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (!skip_prefix(text, options[i].name))
            continue;
        if (options[i].scheme_error)
            return options[i].scheme_error;
        if (*options[i].value)
            return "an option is given twice";
        struct bytes value = consume_until(text, "&");
        return value.size ? percent_decode(value, options[i].value) : "an option has no value";
    }
    return "the options are db, ca, certificate, key, sentinel_user and sentinel_password";
}

static const char *read_options(const char *text, struct redis_url *url)
{
    if (!*text)
        return nullptr;
    if (!skip_prefix(&text, "?"))
        return "only /database and ?options may follow the host and port";
    do {
        const char *error = read_option(&text, url);
        if (error)
            return error;
    } while (skip_prefix(&text, "&"));
    if (!url->certificate != !url->key)
        return "certificate and key go together";
    if (url->sentinel_credentials.user && !url->sentinel_credentials.password)
        return "sentinel_user needs sentinel_password";
    return nullptr;
}

static bool read_tcp_scheme(const char **text, struct redis_url *url)
{
    if (!skip_prefix(text, "redis"))
        return false;
    url->tls = skip_prefix(text, "s");
    if (skip_prefix(text, "+sentinel"))
        url->topology = REDIS_SENTINEL;
    else if (skip_prefix(text, "+cluster"))
        url->topology = REDIS_CLUSTER;
    return skip_prefix(text, "://");
}

static const char *read_url(const char *text, struct redis_url *url)
{
    bool is_socket = skip_prefix(&text, "unix://");
    if (!is_socket && !read_tcp_scheme(&text, url))
        return "expected redis://[user[:password]@]host[:port][/database], or a URL that starts "
               "with rediss://, redis+sentinel://, redis+cluster:// or unix://";
    const char *error = read_credentials(&text, &url->credentials);
    if (!error)
        error = is_socket ? read_unix(&text, url) : read_tcp(&text, url);
    return error ? error : read_options(text, url);
}

bool redis_url_parse(const char *text, struct redis_url *url, char **error)
{
    *url = (struct redis_url){};
    const char *reason = read_url(text, url);
    if (reason) {
        redis_url_free(url);
        *error = memory_copy_string(reason);
    }
    return !reason;
}

bool redis_url_check(const char *url, char **error)
{
    struct redis_url parsed;
    bool valid = redis_url_parse(url, &parsed, error);
    redis_url_free(&parsed);
    return valid;
}

static void free_credentials(struct redis_credentials *credentials)
{
    if (credentials->password)
        explicit_bzero(credentials->password, strlen(credentials->password));
    free(credentials->password);
    free(credentials->user);
}

void redis_url_free(struct redis_url *url)
{
    for (size_t i = 0; i < url->endpoint_count; i++)
        free(url->endpoints[i].host);
    free(url->endpoints);
    free_credentials(&url->credentials);
    free_credentials(&url->sentinel_credentials);
    free(url->master);
    free(url->ca);
    free(url->certificate);
    free(url->key);
    *url = (struct redis_url){};
}

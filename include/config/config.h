/* The parsed configuration file: immutable and reference-counted. Durations are in microseconds. */
#pragma once

#include "base/socket_address.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

enum rebuild {
    REBUILD_MUTEX,
    REBUILD_LOGICAL_EXPIRY,
};

enum consistency {
    CONSISTENCY_STRICT,
    CONSISTENCY_FRESH,
    CONSISTENCY_UNTIL_EXPIRY,
};

/* Which entries a cache tier stores. */
enum admission {
    ADMIT_ALL,
    ADMIT_HOT,
    ADMIT_OFF,
};

enum priority {
    PRIORITY_LOW,
    PRIORITY_NORMAL,
    PRIORITY_HIGH,
};

/* What a read gets when its load is refused. */
enum fallback {
    FALLBACK_ERROR,
    FALLBACK_STALE,
    FALLBACK_EMPTY,
    FALLBACK_ROW,
};

/* `ttl = never`. Adding a time to it does not overflow. */
constexpr int64_t DURATION_NEVER = INT64_MAX / 4;

/* `count` events per `period`. A `count` of 0 means that the option is off. */
struct rate {
    unsigned count;
    int64_t period;
};

struct range {
    bool is_set;
    int64_t minimum;
    int64_t maximum;
};

/* Values as written in the file, without their quotes. */
struct string_list {
    char **items;
    size_t count;
};

/* A PCRE2 pattern, compiled for bytes and anchored at both ends. With none, `code` is nullptr. */
struct regex {
    char *text;
    struct pcre2_real_code_8 *code;
};

/* SQL names: case-folded unless they were written in double quotes. */
struct names {
    char **items;
    size_t count;
};

struct table_name {
    char *schema; /* nullptr if it was not given */
    char *name;
};

struct table_names {
    struct table_name *items;
    size_t count;
};

/* A fraction of the TTL, or a fixed duration; the other field is zero. */
struct jitter {
    double ratio;
    int64_t duration;
};

/* A TCP or Unix socket address, resolved when the file is read. */
struct listen_address {
    char *text;
    struct socket_address address;
};

struct listen_addresses {
    struct listen_address *items;
    size_t count;
};

/* IPv4 networks are held as IPv4-mapped IPv6. */
struct network {
    unsigned char address[16];
    unsigned bits;
};

struct networks {
    struct network *items;
    size_t count;
};

struct prefix {
    char *name;
    struct table_name table;
    struct names key; /* empty: the prefix has no key */
    struct table_names joins;
    enum consistency consistency;
    enum rebuild rebuild;
    enum admission local;
    int64_t ttl;
    struct jitter jitter;
    int64_t null_ttl;
    struct jitter null_jitter;
    int64_t max_stale; /* how long past its expiry an entry may be served while it is renewed */
    size_t max_entry_size;
    bool bloom;
    double bloom_false_positives;
    int64_t bloom_rebuild; /* 0: only when the filter is full or many keys were deleted */
    double verify;         /* the fraction of hits that is compared with a load */
    enum admission redis;
    struct names columns; /* what a Redis client gets; empty: all */

    struct range key_range;  /* for each integer key column */
    unsigned key_max_length; /* in bytes, of the whole key; 0: none */
    struct regex key_pattern;
    struct string_list key_deny;
    struct rate client_misses;
    unsigned ban_after; /* consecutive periods over `client_misses` */
    int64_t ban;        /* 0: never */

    struct rate hot;
    int64_t hot_ttl;

    char *warm_query; /* returns the key columns; nullptr: none */
    struct string_list warm_keys;
    struct rate warm_rate;
    int64_t refresh; /* 0: off */

    unsigned load_limit; /* 0: three quarters of load_connections */
    struct rate load_rate;
    unsigned load_queue;
    int64_t load_deadline; /* 0: none */
    int64_t slow_load;
    enum priority priority;
    struct rate breaker;
    int64_t breaker_pause;
    enum fallback fallback;
    struct cJSON *fallback_row; /* an object of strings and nulls, by column name; nullptr: none */
};

struct resp_config {
    struct listen_addresses listen; /* empty: off */
    char *password;
    char *role;
};

struct config {
    atomic_uint references;

    struct listen_addresses listen;
    struct networks allow;
    bool allow_trust; /* accept logins that PostgreSQL let in without a challenge */
    char *tls_certificate;
    char *tls_key;
    char *postgres;
    struct names roles;
    char *publication;
    char *redis; /* nullptr: none */
    int64_t redis_timeout;
    struct listen_addresses http;
    unsigned workers; /* `auto` is already resolved */
    unsigned max_clients;
    int64_t login_timeout;
    size_t local_memory;
    int64_t max_lag;
    size_t max_wal_retention; /* 0: four times the server's max_wal_size */
    unsigned load_connections;
    struct networks deny;
    struct names admin_users;
    struct names stats_users;
    char *http_password; /* nullptr: the status page shows no keys */
    char *state_file;    /* nullptr: no state is kept across restarts */
    int64_t startup_timeout;
    int64_t shutdown_timeout;

    struct resp_config resp;

    struct prefix *prefixes;
    size_t prefix_count;
};

constexpr int CONFIG_MAX_KEY_COLUMNS = 8;
constexpr int CONFIG_MAX_WORKERS = 64;

/* On failure returns nullptr and sets *error to "file:line: message", which the caller frees. */
struct config *config_load(const char *path, char **error);
struct config *config_retain(struct config *config);
void config_release(struct config *config);

bool names_contain(const struct names *names, const char *name);
bool networks_contain(const struct networks *networks, const struct sockaddr *address);

static inline bool admission_accepts(enum admission admission, bool is_hot)
{
    return admission == ADMIT_ALL || (admission == ADMIT_HOT && is_hot);
}

/* Whether a refused load is answered with a reply that Seawall composes. */
static inline bool prefix_has_synthetic_fallback(const struct prefix *prefix)
{
    return prefix->fallback == FALLBACK_EMPTY || prefix->fallback == FALLBACK_ROW;
}

static inline bool prefix_has_warm_keys(const struct prefix *prefix)
{
    return prefix->warm_query || prefix->warm_keys.count > 0;
}

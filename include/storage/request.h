/* A read as a frontend passes it to the cache, and the cache key under which its reply is kept. */
#pragma once

#include "base/buffer.h"
#include "sql/cache_plan.h"
#include "sql/key_extraction.h"
#include "sql/statement_arguments.h"
#include "stats/counters.h"

/* The values are part of the cache key and of the state file's format. */
enum request_kind : char {
    REQUEST_QUERY = 'Q',
    REQUEST_BIND = 'B',
    REQUEST_DESCRIBE = 'D',
};

/* It borrows everything that it points to. */
struct request {
    enum request_kind kind;
    const struct cache_plan *plan;
    struct statement_arguments arguments;
    struct bytes result_formats; /* of a REQUEST_BIND */
    struct bytes columns;        /* the statement's RowDescription body, which a load must match */
};

/* The row keys that one request reads. */
struct row_key_list {
    const uint64_t *hashes;
    size_t count;
    struct bytes texts; /* each in canonical form, prefixed with its length */
};

/* A statement key is a cache key without the row keys. It stores what all row keys share. */
enum statement_key_kind : char {
    STATEMENT_KEY_EMPTY_RESULT = 'A', /* the reply when no row has the key */
    STATEMENT_KEY_COLUMNS = 'C',      /* the RowDescription, for a fallback reply */
};

/* Each replaces the content of `out`. */
void request_build_cache_key(struct buffer *out, const struct request *request);
void request_build_statement_key(struct buffer *out, const struct request *request,
                                 enum statement_key_kind kind);

/* Extracts the row keys into `keys`. A Describe has no parameter values yet, so only its literals
 * are checked. */
static inline enum key_extraction_status request_read_row_keys(const struct request *request,
                                                               struct row_keys *keys)
{
    return (request->kind == REQUEST_DESCRIBE ? row_keys_check_literals : row_keys_extract)(
        keys, request->plan, &request->arguments);
}

/* The result borrows from `keys`. */
static inline struct row_key_list row_key_list_from_keys(const struct row_keys *keys)
{
    return (struct row_key_list){row_keys_get_hashes(keys), keys->count,
                                 buffer_bytes(&keys->texts)};
}

static inline const struct prefix *request_get_prefix(const struct request *request)
{
    return request->plan->resolved_prefix->prefix;
}

static inline void request_increment_counter(const struct request *request,
                                             enum prefix_counter counter)
{
    counters_add(request->plan->resolved_prefix->counters, counter);
}

/* Extracts the row keys that one execution of a statement reads. */
#pragma once

#include "sql/row_key.h"
#include "sql/statement_arguments.h"

constexpr size_t MAX_KEYS_PER_READ = 1000;

/* A zeroed struct is ready for use, and can be reused. */
struct row_keys {
    size_t count;
    struct buffer hashes; /* a uint64_t for each */
    struct buffer texts;  /* each with a 32-bit length prefix */
    int64_t min_integer;  /* of all integer parts */
    int64_t max_integer;

    /* Working storage. */
    struct buffer literals;   /* a struct bytes for each */
    struct buffer parameters; /* likewise */
    struct buffer parts;
    struct buffer scratch;
};

enum key_extraction_status {
    KEYS_EXTRACTED,
    KEYS_UNDETERMINED, /* the keys cannot be determined, so the statement is relayed */
    KEYS_MALFORMED,    /* a value is not valid for its column's type */
};

/* Yields no keys for a prefix without key columns. */
enum key_extraction_status row_keys_extract(struct row_keys *keys, const struct cache_plan *plan,
                                            const struct statement_arguments *arguments);
/* For a statement whose parameters are not bound yet: validates its literals, and yields no keys.
 */
enum key_extraction_status row_keys_check_literals(struct row_keys *keys,
                                                   const struct cache_plan *plan,
                                                   const struct statement_arguments *arguments);
void row_keys_free(struct row_keys *keys);

static inline const uint64_t *row_keys_get_hashes(const struct row_keys *keys)
{
    return (const void *)keys->hashes.data;
}

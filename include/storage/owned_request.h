/* An immutable, reference-counted copy of a request, which can be queued and cross threads. */
#pragma once

#include "storage/request.h"

#include <stdatomic.h>

struct owned_request {
    atomic_uint references;
    struct request request;
    struct bytes cache_key;
    uint64_t statement_hash; /* equal for requests that differ only in their row keys */
    struct row_key_list row_keys;
    uint64_t data[]; /* what the fields above point to */
};

/* Returns nullptr if the row keys cannot be read, or an argument is not deterministic. */
struct owned_request *owned_request_new(const struct request *request);
/* The same, for a caller that already has the request's `row_keys` and `cache_key`. */
struct owned_request *owned_request_copy(const struct request *request,
                                         struct row_key_list row_keys, struct bytes cache_key);
/* Returns the same request planned with `catalog`, or nullptr if it is not cacheable there. */
struct owned_request *owned_request_replan(const struct owned_request *owned,
                                           const struct catalog *catalog);
struct owned_request *owned_request_retain(const struct owned_request *owned);
/* Accepts nullptr. */
void owned_request_release(struct owned_request *owned);

static inline const struct prefix *owned_request_get_prefix(const struct owned_request *owned)
{
    return request_get_prefix(&owned->request);
}

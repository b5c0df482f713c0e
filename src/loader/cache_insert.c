#include "loader/cache_insert.h"

#include "storage/expiry.h"

static constexpr int64_t OVERSIZED_MARKER_TTL = 60 * SECOND;

/* Stores the part of the entry's reply that holds for every row key of its statement. */
static void insert_statement_entry(struct local_cache *local_cache, const struct request *request,
                                   enum statement_key_kind kind, const struct entry *entry)
{
    static thread_local struct buffer statement_key;
    request_build_statement_key(&statement_key, request, kind);
    if (local_cache_find(local_cache, buffer_bytes(&statement_key)))
        return;
    struct bytes reply = entry_get_reply(entry);
    if (kind == STATEMENT_KEY_COLUMNS)
        reply.size = entry->description_size;
    struct entry *statement_entry =
        entry_new(buffer_bytes(&statement_key), reply, entry->description_size, 0);
    local_cache_insert(local_cache, statement_entry);
    entry_release(statement_entry);
}

void cache_insert_local(struct local_cache *local_cache, const struct pending_fetch *fetch,
                        struct entry *entry)
{
    const struct request *request = &fetch->owned->request;
    const struct prefix *prefix = request_get_prefix(request);
    if (admission_accepts(prefix->local, fetch->is_hot))
        local_cache_insert(local_cache, entry);
    if (entry->row_count == 0 && request->plan->is_empty_if_key_absent && prefix->bloom)
        insert_statement_entry(local_cache, request, STATEMENT_KEY_EMPTY_RESULT, entry);
    if (request->kind == REQUEST_QUERY && prefix_has_synthetic_fallback(prefix))
        insert_statement_entry(local_cache, request, STATEMENT_KEY_COLUMNS, entry);
}

void cache_insert_loaded(struct local_cache *local_cache, struct pending_fetch *fetch,
                         struct entry *entry)
{
    entry->validity = fetch->validity;
    if (!fetch->is_storable) {
        entry->validity.expires_at = 0;
    } else if (pending_fetch_is_describe(fetch)) {
        local_cache_insert(local_cache, entry);
    } else {
        entry->validity.expires_at = expiry_compute(pending_fetch_get_prefix(fetch), entry);
        cache_insert_local(local_cache, fetch, entry);
        if (redis_cache_admits(fetch->redis_lookup.cache, &fetch->owned->request, fetch->is_hot))
            redis_lookup_store(&fetch->redis_lookup, entry);
    }
}

void cache_insert_oversized_marker(struct local_cache *local_cache,
                                   const struct pending_fetch *fetch)
{
    struct entry *marker = entry_new(fetch->owned->cache_key, bytes_from_string(""), 0, 0);
    marker->is_oversized = true;
    marker->exceeded_size = (uint32_t)pending_fetch_get_prefix(fetch)->max_entry_size;
    marker->validity = fetch->validity;
    marker->validity.expires_at = clock_wall() + OVERSIZED_MARKER_TTL;
    local_cache_insert(local_cache, marker);
    entry_release(marker);
}

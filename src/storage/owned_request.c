#include "storage/owned_request.h"

#include "base/hash.h"
#include "base/memory.h"

static uint64_t hash_statement(const struct request *request)
{
    static thread_local struct buffer statement_key;
    request_build_statement_key(&statement_key, request, STATEMENT_KEY_COLUMNS);
    return hash_seeded(buffer_bytes(&statement_key));
}

struct owned_request *owned_request_copy(const struct request *request,
                                         struct row_key_list row_keys, struct bytes cache_key)
{
    if (!arguments_are_deterministic(&request->arguments, request->plan))
        return nullptr;
    struct owned_request header = {.references = 1,
                                   .request = *request,
                                   .cache_key = cache_key,
                                   .statement_hash = hash_statement(request),
                                   .row_keys = row_keys};
    struct statement_arguments *arguments = &header.request.arguments;
    /* The hashes come first, where they are aligned. */
    struct bytes hashes = {(const char *)row_keys.hashes, row_keys.count * sizeof(uint64_t)};
    struct bytes *parts[] = {&hashes,
                             &header.cache_key,
                             &header.row_keys.texts,
                             &arguments->literals,
                             &arguments->types,
                             &arguments->formats,
                             &arguments->parameters,
                             &header.request.result_formats,
                             &header.request.columns};
    size_t size = sizeof header;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        size += parts[i]->size;

    struct owned_request *owned = memory_resize(nullptr, size);
    char *destination = (char *)owned->data;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i]->size > 0)
            memcpy(destination, parts[i]->data, parts[i]->size);
        parts[i]->data = destination;
        destination += parts[i]->size;
    }
    header.row_keys.hashes = owned->data;
    header.request.plan = cache_plan_retain(request->plan);
    memcpy(owned, &header, sizeof header);
    return owned;
}

struct owned_request *owned_request_new(const struct request *request)
{
    static thread_local struct row_keys keys;
    static thread_local struct buffer cache_key;
    if (request_read_row_keys(request, &keys) != KEYS_EXTRACTED)
        return nullptr;
    request_build_cache_key(&cache_key, request);
    return owned_request_copy(request, row_key_list_from_keys(&keys), buffer_bytes(&cache_key));
}

struct owned_request *owned_request_replan(const struct owned_request *owned,
                                           const struct catalog *catalog)
{
    struct request request = owned->request;
    struct cache_plan *plan =
        cache_plan_new(request.plan->normalized_sql, request.plan->context, catalog);
    request.plan = plan;
    struct owned_request *replanned =
        plan->reason == RELAY_NONE ? owned_request_new(&request) : nullptr;
    cache_plan_release(plan);
    return replanned;
}

struct owned_request *owned_request_retain(const struct owned_request *owned)
{
    struct owned_request *retained = (struct owned_request *)owned;
    retained->references++;
    return retained;
}

void owned_request_release(struct owned_request *owned)
{
    if (!owned || --owned->references > 0)
        return;
    cache_plan_release((struct cache_plan *)owned->request.plan);
    free(owned);
}

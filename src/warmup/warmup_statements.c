/*
 * Each enabled template costs one load for every key to warm. So after the first few, a template is
 * enabled only when its statement recurs with another key, and it then keeps its slot while in use.
 */
#include "warmup/warmup_statements.h"

#include "base/clock.h"
#include "base/memory.h"
#include "warmup/key_substitution.h"
#include "warmup/serialized_request.h"

static constexpr int64_t HOUR = 3600 * SECOND;
/* An enabled template that is unused for this long can be replaced by another. */
static constexpr int64_t TEMPLATE_PROTECTION_PERIOD = HOUR;
static constexpr int64_t TEMPLATE_TTL = 7 * 24 * HOUR;
static constexpr int64_t REFRESH_REQUEST_TTL = HOUR;
static constexpr int MAX_IMMEDIATELY_ENABLED = 4;
static constexpr size_t MAX_REFRESH_REQUESTS = 1000;
static constexpr size_t MAX_REQUEST_SIZE = 16 << 10;

struct refresh_request {
    struct buffer serialized;
    int64_t last_used_at;
};

uint32_t warmup_statements_get_usable_mask(const struct warmup_statements *statements)
{
    uint32_t mask = 0;
    for (size_t i = 0; i < MAX_STATEMENT_TEMPLATES; i++)
        mask |= (uint32_t)statements->templates[i].is_usable << i;
    return mask;
}

static int count_enabled(const struct warmup_statements *statements)
{
    int count = 0;
    for (size_t i = 0; i < MAX_STATEMENT_TEMPLATES; i++)
        count += statements->templates[i].is_enabled;
    return count;
}

void statement_template_clear(struct statement_template *template)
{
    owned_request_release(template->owned);
    *template = (struct statement_template){};
}

/* Entries that `refresh` reloads cause no misses, so their statements look unused. They are kept
 * for at least the prefix's TTL; after their entries expire, a miss records them again. */
static bool is_unused(const struct prefix *prefix, int64_t last_used_at, int64_t period)
{
    return clock_wall() - last_used_at >
           (prefix->refresh > 0 && prefix->ttl > period ? prefix->ttl : period);
}

/* A disabled template is replaced before an enabled one, and an older before a newer. */
static bool is_replaced_first(const struct statement_template *a,
                              const struct statement_template *b)
{
    return a->is_enabled == b->is_enabled ? a->last_used_at < b->last_used_at : b->is_enabled;
}

/* Finds or creates the request's template. Returns nullptr if no slot can be replaced. */
static struct statement_template *intern_template(struct warmup_statements *statements,
                                                  const struct owned_request *owned)
{
    struct statement_template *victim = nullptr;
    for (size_t i = 0; i < MAX_STATEMENT_TEMPLATES; i++) {
        struct statement_template *template = &statements->templates[i];
        if (template->owned && template->owned->statement_hash == owned->statement_hash)
            return template;
        if (template->is_enabled && !is_unused(owned_request_get_prefix(owned),
                                               template->last_used_at, TEMPLATE_PROTECTION_PERIOD))
            continue;
        if (!victim || is_replaced_first(template, victim))
            victim = template;
    }
    if (victim) {
        statement_template_clear(victim);
        victim->owned = owned_request_retain(owned);
    }
    return victim;
}

static void record_template(struct warmup_statements *statements, const struct owned_request *owned,
                            int64_t time, bool was_enabled)
{
    struct statement_template *template =
        key_substitution_is_possible(owned) ? intern_template(statements, owned) : nullptr;
    if (!template)
        return;
    template->last_used_at = time;
    if (template->is_enabled)
        return;
    bool has_recurred = template->owned->row_keys.hashes[0] != owned->row_keys.hashes[0];
    template->is_enabled =
        was_enabled || has_recurred || count_enabled(statements) < MAX_IMMEDIATELY_ENABLED;
}

static void free_refresh_request(struct refresh_request *request)
{
    if (request)
        buffer_free(&request->serialized);
    free(request);
}

static void record_refresh_request(struct map *requests, const struct owned_request *owned,
                                   int64_t time)
{
    struct refresh_request *request = memory_new(sizeof *request);
    request->last_used_at = time;
    serialized_request_write(&request->serialized, &owned->request);
    struct bytes key = buffer_bytes(&request->serialized);
    bool fits = requests->count < MAX_REFRESH_REQUESTS || map_get(requests, key);
    free_refresh_request(fits ? map_put(requests, key, request) : request);
}

void warmup_statements_record(struct warmup_statements *statements,
                              const struct owned_request *owned, int64_t time)
{
    const struct prefix *prefix = owned_request_get_prefix(owned);
    if (owned->cache_key.size + strlen(owned->request.plan->normalized_sql) > MAX_REQUEST_SIZE)
        return;
    record_template(statements, owned, time, false);
    if (prefix->refresh > 0 && !prefix_has_warm_keys(prefix))
        record_refresh_request(&statements->refresh_requests, owned, time);
}

void warmup_statements_restore(struct warmup_statements *statements,
                               const struct owned_request *owned, int64_t time)
{
    record_template(statements, owned, time, true);
}

/* It goes through the serialized form, which also moves the context to the catalog's server. */
static void replan_template(struct statement_template *template, const struct catalog *catalog)
{
    struct buffer serialized = {};
    serialized_request_write(&serialized, &template->owned->request);
    struct owned_request *replanned = serialized_request_read(buffer_bytes(&serialized), catalog);
    buffer_free(&serialized);
    if (replanned && key_substitution_is_possible(replanned) &&
        strcmp(owned_request_get_prefix(replanned)->name,
               owned_request_get_prefix(template->owned)->name) == 0) {
        owned_request_release(template->owned);
        template->owned = replanned;
    } else {
        owned_request_release(replanned);
        statement_template_clear(template);
    }
}

void warmup_statements_update(struct warmup_statements *statements, const struct catalog *catalog,
                              struct credential_store *credentials)
{
    for (size_t i = 0; i < MAX_STATEMENT_TEMPLATES; i++) {
        struct statement_template *template = &statements->templates[i];
        if (!template->owned)
            continue;
        if (is_unused(owned_request_get_prefix(template->owned), template->last_used_at,
                      TEMPLATE_TTL))
            statement_template_clear(template);
        else if (template->owned->request.plan->catalog != catalog)
            replan_template(template, catalog);
        bool was_usable = template->is_usable;
        template->is_usable =
            template->is_enabled &&
            credential_store_can_log_in(credentials, template->owned->request.plan->context->login);
        if (template->is_usable && !was_usable)
            statements->new_template_mask |= 1U << i;
    }
}

void warmup_statements_for_each_refresh_request(struct warmup_statements *statements,
                                                const struct prefix *prefix,
                                                refresh_request_visitor *visit, void *context)
{
    struct map previous = statements->refresh_requests;
    statements->refresh_requests = (struct map){};
    size_t cursor = 0;
    for (struct refresh_request *request; (request = map_next(&previous, &cursor));) {
        if (is_unused(prefix, request->last_used_at, REFRESH_REQUEST_TTL)) {
            free_refresh_request(request);
            continue;
        }
        map_put(&statements->refresh_requests, buffer_bytes(&request->serialized), request);
        visit(context, buffer_bytes(&request->serialized), request->last_used_at);
    }
    map_clear(&previous, nullptr);
}

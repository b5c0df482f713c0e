#include "sql/statement_cache.h"

#include "base/memory.h"

static constexpr size_t MAX_CACHE_SIZE = 8 << 20;
static constexpr size_t MAX_PLANS_PER_STATEMENT = 64;
/* The estimated bytes of a statement or a plan, besides its copies of the SQL. */
static constexpr size_t FIXED_OVERHEAD = 512;

static void update_classification(struct statement_info *info, const struct catalog *catalog)
{
    struct classification classification = classify_statement(info->normalized_sql, catalog);
    info->catalog_generation = catalog->generation;
    info->kind = classification.kind;
    info->effects = classification.effects;
    info->reason = classification.reason;
    info->command_tag = classification.command_tag;
}

static size_t estimate_plan_size(const struct statement_info *info)
{
    return FIXED_OVERHEAD + 4 * info->normalized_sql.size;
}

static void drop_plans(struct statement_cache *cache, struct statement_info *info)
{
    cache->estimated_size -= info->plan_count * estimate_plan_size(info);
    while (info->plan_count > 0)
        cache_plan_release(info->plans[--info->plan_count]);
    free(info->plans);
    info->plans = nullptr;
}

static void evict_to_limit(struct statement_cache *cache)
{
    while (cache->estimated_size > MAX_CACHE_SIZE) {
        struct statement_info *info = map_get_random(&cache->by_normalized_sql);
        map_remove(&cache->by_normalized_sql, info->normalized_sql);
        drop_plans(cache, info);
        cache->estimated_size -= FIXED_OVERHEAD + info->normalized_sql.size;
        info->is_in_cache = false;
        statement_info_release(info);
    }
}

/* A plan retains its catalog, so all plans are dropped as soon as there is a new one. */
static void switch_catalog(struct statement_cache *cache, const struct catalog *catalog)
{
    cache->catalog_generation = catalog->generation;
    size_t cursor = 0;
    for (struct statement_info *info; (info = map_next(&cache->by_normalized_sql, &cursor));)
        drop_plans(cache, info);
}

static struct statement_info *add_statement(struct statement_cache *cache, struct bytes sql)
{
    struct statement_info *info = memory_new(sizeof *info);
    info->normalized_sql = (struct bytes){memory_copy(sql.data, sql.size), sql.size};
    info->reference_count = 1;
    info->is_in_cache = true;
    map_put(&cache->by_normalized_sql, info->normalized_sql, info);
    cache->estimated_size += FIXED_OVERHEAD + sql.size;
    return info;
}

struct statement_info *statement_cache_intern(struct statement_cache *cache,
                                              struct bytes normalized_sql,
                                              const struct catalog *catalog)
{
    if (cache->catalog_generation != catalog->generation)
        switch_catalog(cache, catalog);
    evict_to_limit(cache);
    if (parse_deallocated_name(normalized_sql).data)
        normalized_sql = bytes_from_string("DEALLOCATE name");
    struct statement_info *info = map_get(&cache->by_normalized_sql, normalized_sql);
    if (!info)
        info = add_statement(cache, normalized_sql);
    if (info->catalog_generation != catalog->generation)
        update_classification(info, catalog);
    return info;
}

void statement_cache_refresh(struct statement_cache *cache, struct statement_info **info,
                             const struct catalog *catalog)
{
    struct statement_info *previous = *info;
    if (previous->is_in_cache && previous->catalog_generation == catalog->generation)
        return;
    *info = statement_info_retain(statement_cache_intern(cache, previous->normalized_sql, catalog));
    statement_info_release(previous);
}

const struct cache_plan *statement_cache_get_plan(struct statement_cache *cache,
                                                  struct statement_info *info,
                                                  struct session_context *context,
                                                  const struct catalog *catalog)
{
    size_t index = 0;
    while (index < info->plan_count && info->plans[index]->context != context)
        index++;
    if (index == MAX_PLANS_PER_STATEMENT) {
        cache_plan_release(info->plans[--index]);
        info->plans[index] = cache_plan_new(info->normalized_sql.data, context, catalog);
    } else if (index == info->plan_count) {
        *ARRAY_PUSH(info->plans, info->plan_count) =
            cache_plan_new(info->normalized_sql.data, context, catalog);
        cache->estimated_size += estimate_plan_size(info);
    }
    struct cache_plan *plan = info->plans[index];
    for (; index > 0; index--)
        info->plans[index] = info->plans[index - 1];
    return info->plans[0] = plan;
}

struct statement_info *statement_info_retain(struct statement_info *info)
{
    info->reference_count++;
    return info;
}

void statement_info_release(struct statement_info *info)
{
    if (!info || --info->reference_count > 0)
        return;
    free((char *)info->normalized_sql.data);
    free(info);
}

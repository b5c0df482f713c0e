#include "sql/scope.h"

#include "base/string_set.h"

/* Stars over nested subqueries multiply columns exponentially, and lookups are linear. */
static constexpr size_t MAX_COLUMNS = 100'000;
static constexpr size_t MAX_COMPARISONS = 10'000'000;

bool lookup_budget_is_exceeded(const struct lookup_budget *budget)
{
    return budget->column_count > MAX_COLUMNS || budget->comparison_count > MAX_COMPARISONS;
}

static bool charge_comparisons(struct lookup_budget *budget, size_t count)
{
    budget->comparison_count += count;
    return !lookup_budget_is_exceeded(budget);
}

struct column_list *column_list_new(struct lookup_budget *budget, size_t capacity)
{
    budget->column_count += capacity;
    if (lookup_budget_is_exceeded(budget))
        return nullptr;
    struct column_list *list = arena_allocate(budget->arena, 1, sizeof *list);
    list->items = arena_allocate(budget->arena, capacity, sizeof *list->items);
    return list;
}

/* Returns the number of matches, and sets `*match` to the last one if there is any. */
static size_t match_columns(struct lookup_budget *budget, const struct column_list *list,
                            const char *name, bool includes_merged, struct query_column **match)
{
    size_t match_count = 0;
    if (!charge_comparisons(budget, 1 + list->count))
        return 0;
    for (size_t i = 0; i < list->count; i++) {
        struct query_column *column = &list->items[i];
        if ((includes_merged || !column->is_merged) && strcmp(column->name, name) == 0) {
            *match = column;
            match_count++;
        }
    }
    return match_count;
}

const struct column_list *column_list_filter(struct lookup_budget *budget,
                                             const struct column_list *list, const char *name)
{
    struct query_column *match;
    size_t match_count = match_columns(budget, list, name, true, &match);
    struct column_list *matches = match_count > 0 ? column_list_new(budget, match_count) : nullptr;
    for (size_t i = 0; matches && i < list->count; i++)
        if (strcmp(list->items[i].name, name) == 0)
            matches->items[matches->count++] = list->items[i];
    return matches;
}

size_t scope_match_column(struct lookup_budget *budget, const struct scope *scope, const char *name,
                          struct query_column **match)
{
    size_t match_count = 0;
    for (size_t i = 0; i < scope->range_count; i++)
        match_count += match_columns(budget, &scope->ranges[i].columns, name, false, match);
    return match_count;
}

static const struct column_list *wrap_column(struct lookup_budget *budget,
                                             struct query_column column)
{
    struct column_list *list = column_list_new(budget, 1);
    if (list)
        list->items[list->count++] = column;
    return list;
}

/* An opaque range is assumed to have any column that no other range has. */
static const struct column_list *assume_column(struct lookup_budget *budget,
                                               const struct scope_range *range, const char *name)
{
    return wrap_column(budget, (struct query_column){.name = name, .reference = range->reference});
}

/* A schema-qualified name finds only a table that has no alias. */
static bool is_in_schema(const struct scope_range *range, const char *schema)
{
    const struct table_reference *reference = range->reference;
    if (!reference || reference->relation->relation.alias)
        return false;
    return !reference->table || strcmp(reference->table->schema, schema) == 0;
}

/* Returns the range of that name in the innermost scope that has one, unless it has several. */
static const struct scope_range *find_range(struct lookup_budget *budget, const struct scope *scope,
                                            const char *schema, const char *name)
{
    const struct scope_range *match = nullptr;
    for (; scope && !match && charge_comparisons(budget, scope->range_count);
         scope = scope->outer) {
        for (size_t i = 0; i < scope->range_count; i++) {
            const struct scope_range *range = &scope->ranges[i];
            if (!range->name || strcmp(range->name, name) != 0 ||
                (schema && !is_in_schema(range, schema)))
                continue;
            if (match)
                return nullptr;
            match = range;
        }
    }
    return match;
}

/* With `includes_merged` false, it omits the columns that USING has replaced. */
static struct column_list *expand_ranges(struct lookup_budget *budget,
                                         const struct scope_range *ranges, size_t range_count,
                                         bool includes_merged)
{
    size_t capacity = 0;
    if (!charge_comparisons(budget, range_count))
        return nullptr;
    for (size_t i = 0; i < range_count; i++)
        capacity += ranges[i].columns.count;
    struct column_list *list = column_list_new(budget, capacity);
    for (size_t i = 0; list && i < range_count; i++)
        for (size_t j = 0; j < ranges[i].columns.count; j++)
            if (includes_merged || !ranges[i].columns.items[j].is_merged)
                list->items[list->count++] = ranges[i].columns.items[j];
    return list;
}

/* `name` is nullptr for a star. */
static const struct column_list *resolve_in_range(struct lookup_budget *budget,
                                                  const struct scope_range *range, const char *name)
{
    struct query_column *match;
    if (!range)
        return nullptr;
    if (!name)
        return expand_ranges(budget, range, 1, true);
    if (range->is_opaque)
        return assume_column(budget, range, name);
    return match_columns(budget, &range->columns, name, true, &match) == 1
               ? wrap_column(budget, *match)
               : nullptr;
}

/* A column of any scope takes precedence over a range's whole row. */
static const struct column_list *
resolve_unqualified(struct lookup_budget *budget, const struct scope *innermost, const char *name)
{
    for (const struct scope *scope = innermost; scope; scope = scope->outer) {
        struct query_column *match;
        size_t match_count = scope_match_column(budget, scope, name, &match);
        if (match_count > 0 || lookup_budget_is_exceeded(budget))
            return match_count == 1 ? wrap_column(budget, *match) : nullptr;
        const struct scope_range *opaque_range = nullptr;
        for (size_t i = 0; i < scope->range_count; i++) {
            if (scope->ranges[i].is_opaque && opaque_range)
                return nullptr;
            if (scope->ranges[i].is_opaque)
                opaque_range = &scope->ranges[i];
        }
        if (opaque_range)
            return assume_column(budget, opaque_range, name);
    }
    const struct scope_range *range = find_range(budget, innermost, nullptr, name);
    struct column_list *whole_row = range ? expand_ranges(budget, range, 1, true) : nullptr;
    if (whole_row)
        whole_row->is_whole_row = true;
    return whole_row;
}

bool scope_is_system_column(const char *name)
{
    return string_set_contains(" ctid xmin xmax cmin cmax tableoid ", name);
}

const struct column_list *scope_resolve(struct lookup_budget *budget, const struct scope *scope,
                                        struct identifiers name)
{
    const char *column_name = identifiers_get_from_end(name, 0);
    const char *range_name = identifiers_get_from_end(name, 1);
    const char *schema = identifiers_get_from_end(name, 2);
    /* A table's system column would shadow a column of that name in an outer scope. */
    if (scope_is_system_column(column_name))
        return nullptr;
    if (range_name)
        return resolve_in_range(budget, find_range(budget, scope, schema, range_name), column_name);
    return column_name ? resolve_unqualified(budget, scope, column_name)
                       : expand_ranges(budget, scope->ranges, scope->range_count, false);
}

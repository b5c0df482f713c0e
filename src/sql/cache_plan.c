#include "sql/cache_plan.h"

#include "base/json.h"
#include "base/memory.h"
#include "protocol/codec.h"
#include "sql/analyzer.h"
#include "sql/key_lookup_query.h"
#include "sql/predicates.h"

#include <inttypes.h>

static bool contains_table(const struct table *const *tables, size_t count,
                           const struct table *table)
{
    for (size_t i = 0; i < count; i++)
        if (tables[i] == table)
            return true;
    return false;
}

static bool covers_tables(const struct resolved_prefix *resolved_prefix,
                          const struct name_resolution *names)
{
    bool reads_prefix_table = false;
    for (size_t i = 0; i < names->reference_count; i++) {
        const struct table *table = names->references[i].table;
        reads_prefix_table |= table == resolved_prefix->table;
        if (table != resolved_prefix->table &&
            !contains_table(resolved_prefix->joins, resolved_prefix->join_count, table))
            return false;
    }
    return reads_prefix_table;
}

/* Returns the first reference to the prefix's table whose key columns are all constrained, and
 * fills in plan->key_predicates. Returns nullptr if there is none. */
static const struct table_reference *
find_keyed_reference(struct cache_plan *plan, const struct resolved_prefix *resolved_prefix,
                     const struct name_resolution *names, const struct predicate *predicates,
                     const struct normalized_statement *lexed)
{
    for (size_t i = 0; i < names->reference_count; i++)
        if (names->references[i].table == resolved_prefix->table &&
            key_predicates_find(plan->key_predicates, predicates, &names->references[i],
                                resolved_prefix, lexed))
            return &names->references[i];
    return nullptr;
}

/* Every reference but `keyed_reference`, which may be nullptr, depends on its whole table. */
static enum relay_reason list_dependencies(struct cache_plan *plan,
                                           const struct name_resolution *names,
                                           const struct table_reference *keyed_reference)
{
    for (size_t i = 0; i < names->reference_count; i++) {
        const struct table *table = names->references[i].table;
        if (table->unpublished_reason &&
            plan->resolved_prefix->prefix->consistency != CONSISTENCY_UNTIL_EXPIRY)
            return RELAY_NO_FEED;
        if (&names->references[i] != keyed_reference &&
            !contains_table(plan->tables, plan->table_count, table))
            *ARRAY_PUSH(plan->tables, plan->table_count) = table;
    }
    return RELAY_NONE;
}

/* Chooses the first prefix that covers the statement's tables and whose key it constrains. */
static enum relay_reason choose_prefix(struct cache_plan *plan, const struct name_resolution *names,
                                       const struct predicate *predicates,
                                       const struct normalized_statement *lexed)
{
    enum relay_reason reason = RELAY_NO_PREFIX;
    for (size_t i = 0; i < plan->catalog->resolved_prefix_count; i++) {
        const struct resolved_prefix *resolved_prefix = &plan->catalog->resolved_prefixes[i];
        if (resolved_prefix->uncacheable_reason || !covers_tables(resolved_prefix, names))
            continue;
        reason = RELAY_KEY;
        const struct table_reference *keyed_reference =
            resolved_prefix->key_column_count > 0
                ? find_keyed_reference(plan, resolved_prefix, names, predicates, lexed)
                : nullptr;
        if (resolved_prefix->key_column_count == 0 || keyed_reference) {
            plan->resolved_prefix = resolved_prefix;
            return list_dependencies(plan, names, keyed_reference);
        }
    }
    return reason;
}

static void add_to_mask(struct key_value_mask *mask, size_t index)
{
    while (mask->count <= index)
        ARRAY_PUSH(mask->is_key_value, mask->count);
    mask->is_key_value[index] = true;
}

/* Fills in the key value masks. Returns false if a key parameter also occurs outside the key
 * predicates, in which case no parameter counts as a key value. */
static bool build_key_value_masks(struct cache_plan *plan, const struct sql_node *select)
{
    size_t operand_count = 0;
    for (size_t i = 0; i < plan->resolved_prefix->key_column_count; i++) {
        for (size_t j = 0; j < plan->key_predicates[i].count; j++) {
            const struct operand *operand = &plan->key_predicates[i].operands[j];
            bool is_parameter = operand->source == OPERAND_PARAMETER;
            add_to_mask(is_parameter ? &plan->key_parameters : &plan->key_literals, operand->index);
            operand_count += is_parameter;
        }
    }
    size_t occurrence_count = 0;
    NODE_FOR_EACH (node, select)
        occurrence_count +=
            node->kind == NODE_PARAMETER &&
            key_value_mask_contains(&plan->key_parameters, node->parameter_number - 1);
    if (occurrence_count != operand_count)
        plan->key_parameters.count = 0;
    return occurrence_count == operand_count;
}

/* A partition that is attached and detached again between two catalog polls leaves no trace in the
 * catalog. A load that read it still holds its lock, so it can detect it by counting children. */
static void add_partition_check(struct buffer *sql, const struct table *table)
{
    if (cJSON_GetArraySize(table->parents) == 0)
        return;
    buffer_add_text(sql, buffer_size(sql) == 0 ? "SELECT " : " AND ");
    buffer_format(sql, "%zu = (SELECT count(*) FROM pg_inherits WHERE inhparent IN (0",
                  table->child_count);
    const cJSON *parent;
    cJSON_ArrayForEach (parent, table->parents)
        buffer_format(sql, ", %" PRId64, json_to_integer(parent));
    buffer_add_text(sql, "))");
}

static const struct table *get_dependency(const struct cache_plan *plan, size_t index)
{
    return index < plan->table_count ? plan->tables[index] : plan->resolved_prefix->table;
}

/* Returns nullptr if no table has children. */
static char *build_partition_check(const struct cache_plan *plan)
{
    struct buffer sql = {};
    for (size_t i = 0; i <= plan->table_count; i++)
        add_partition_check(&sql, get_dependency(plan, i));
    if (buffer_size(&sql) > 0)
        buffer_string(&sql);
    return sql.data;
}

static struct digest compute_digest(const struct cache_plan *plan)
{
    struct buffer input = {};
    wire_add_u64(&input, plan->catalog->server_instance_id);
    buffer_add_bytes(&input, digest_bytes(&plan->context->settings_digest));
    wire_add_string(&input, plan->resolved_prefix->prefix->name);
    /* An entry that was loaded under until_expiry may have missed invalidations. */
    buffer_add_byte(&input,
                    (char)(plan->resolved_prefix->prefix->consistency == CONSISTENCY_UNTIL_EXPIRY));
    wire_add_string(&input, plan->sql);
    for (size_t i = 0; i <= plan->table_count; i++)
        buffer_add_bytes(&input, digest_bytes(&get_dependency(plan, i)->fingerprint));
    struct digest digest = hash_digest(buffer_bytes(&input));
    buffer_free(&input);
    return digest;
}

/* A schema name may have added text that the lexer rejects, or that needs UTF-8. */
static enum relay_reason check_load_sql(const struct cache_plan *plan,
                                        struct normalized_statement *lexed)
{
    if (!lexer_normalize(lexed, bytes_from_string(plan->sql)))
        return RELAY_NOT_UNDERSTOOD;
    return lexed->has_non_ascii && !plan->context->is_utf8 ? RELAY_CONTEXT : RELAY_NONE;
}

static enum relay_reason plan_select(struct cache_plan *plan, struct parse_tree *tree,
                                     struct sql_node *select)
{
    struct analysis analysis = analyze_select(tree, select, plan->context, plan->catalog);
    enum relay_reason reason = analysis.reason;
    struct normalized_statement lexed = {};
    if (reason == RELAY_NONE && !lexer_normalize(&lexed, bytes_from_string(tree->sql)))
        reason = RELAY_NOT_UNDERSTOOD;
    if (reason == RELAY_NONE)
        reason = choose_prefix(plan, &analysis.names, predicates_extract(tree, select), &lexed);
    if (reason == RELAY_NONE) {
        bool are_keys_exclusive = build_key_value_masks(plan, select);
        plan->is_empty_if_key_absent = plan->resolved_prefix->key_column_count > 0 &&
                                       are_keys_exclusive && !analysis.may_synthesize_row;
        plan->sql = search_path_qualify(&analysis.search_path, tree->sql);
        reason = check_load_sql(plan, &lexed);
    }
    lexer_free(&lexed);
    analysis_free(&analysis);
    return reason;
}

static enum relay_reason plan_client_statement(struct cache_plan *plan)
{
    struct parse_tree *tree = parse_tree_new(plan->normalized_sql);
    if (!tree)
        return RELAY_NOT_UNDERSTOOD;
    struct sql_node *select = parse_tree_get_statement(tree, NODE_SELECT);
    enum relay_reason reason = select ? plan_select(plan, tree, select) : RELAY_NOT_A_READ;
    parse_tree_free(tree);
    return reason;
}

/* Accepts an unpublished table too: its entries are never fresh, so every read of it loads. */
static enum relay_reason plan_key_lookup(struct cache_plan *plan, const char *prefix)
{
    const struct resolved_prefix *resolved_prefix = catalog_find_prefix(plan->catalog, prefix);
    if (!resolved_prefix)
        return RELAY_NO_PREFIX;
    char *error = key_lookup_query_check(resolved_prefix, plan->context);
    if (error) {
        free(error);
        return RELAY_TABLE;
    }
    plan->resolved_prefix = resolved_prefix;
    plan->sql = key_lookup_query_build_sql(resolved_prefix);
    plan->is_empty_if_key_absent = true;
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
        *ARRAY_PUSH(plan->key_predicates[i].operands, plan->key_predicates[i].count) =
            (struct operand){.source = OPERAND_PARAMETER, .index = i};
        add_to_mask(&plan->key_parameters, i);
    }
    return RELAY_NONE;
}

struct cache_plan *cache_plan_new(const char *normalized_sql, struct session_context *context,
                                  const struct catalog *catalog)
{
    struct cache_plan *plan = memory_new(sizeof *plan);
    plan->reference_count = 1;
    plan->catalog = catalog_retain(catalog);
    plan->context = session_context_retain(context);
    plan->normalized_sql = memory_copy_string(normalized_sql);
    plan->reason = session_context_check_cacheable(context, catalog);
    const char *prefix = key_lookup_query_parse_id(normalized_sql);
    if (plan->reason == RELAY_NONE)
        plan->reason = prefix ? plan_key_lookup(plan, prefix) : plan_client_statement(plan);
    if (plan->reason == RELAY_NONE) {
        plan->partition_check_sql = build_partition_check(plan);
        plan->digest = compute_digest(plan);
    }
    return plan;
}

struct cache_plan *cache_plan_retain(const struct cache_plan *plan)
{
    struct cache_plan *retained = (struct cache_plan *)plan;
    retained->reference_count++;
    return retained;
}

void cache_plan_release(struct cache_plan *plan)
{
    if (!plan || --plan->reference_count > 0)
        return;
    catalog_release(plan->catalog);
    session_context_release(plan->context);
    for (size_t i = 0; i < COUNT_OF(plan->key_predicates); i++)
        key_predicate_clear(&plan->key_predicates[i]);
    free(plan->normalized_sql);
    free(plan->sql);
    free(plan->partition_check_sql);
    free(plan->tables);
    free(plan->key_literals.is_key_value);
    free(plan->key_parameters.is_key_value);
    free(plan);
}

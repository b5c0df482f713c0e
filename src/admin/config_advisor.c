#include "admin/config_advisor.h"

#include "admin/result_set.h"
#include "base/memory.h"
#include "config/names.h"
#include "config/prefix_name.h"
#include "sql/determinism.h"
#include "sql/key_predicates.h"
#include "sql/predicates.h"

static constexpr size_t MAX_SUGGESTED_TABLES = 32;

/* A prefix that would cache a statement. The catalog describes only the tables that are already
 * configured, so the others are known only from the statement's text. */
struct candidate_prefix {
    const struct catalog *catalog;
    const struct table_reference *tables[MAX_SUGGESTED_TABLES]; /* `table`, then `joins` */
    size_t table_count;
    const char *key[CONFIG_MAX_KEY_COLUMNS];
    size_t key_count;
    const char *fallback_key;       /* a compared column whose type may not be a key type */
    const char *uncacheable_reason; /* that no configuration can remove */
};

static const char *const reason_descriptions[] = {
#define X(constant, label, description) [RELAY_##constant] = (description),
    RELAY_REASONS(X)
#undef X
};

static const struct table *find_table(void *argument, const struct sql_node *relation)
{
    const struct candidate_prefix *candidate = argument;
    return catalog_find_table(candidate->catalog, relation->relation.schema,
                              relation->relation.name);
}

static bool has_table(const struct candidate_prefix *candidate, const char *name)
{
    for (size_t i = 0; i < candidate->table_count; i++)
        if (strcmp(candidate->tables[i]->relation->relation.name, name) == 0)
            return true;
    return false;
}

static void add_table(struct candidate_prefix *candidate, const struct table_reference *reference)
{
    const char *name = reference->relation->relation.name;
    const char *schema = reference->relation->relation.schema;
    if (reference->table && reference->table->uncacheable_reason)
        candidate->uncacheable_reason = reference->table->uncacheable_reason;
    else if ((schema && strcmp(schema, "information_schema") == 0) || strncmp(name, "pg_", 3) == 0)
        candidate->uncacheable_reason = "it reads a system catalog";
    else if (candidate->table_count == MAX_SUGGESTED_TABLES)
        candidate->uncacheable_reason = reason_descriptions[RELAY_NO_PREFIX];
    else if (!has_table(candidate, name))
        candidate->tables[candidate->table_count++] = reference;
}

/* The tables of the statement's own FROM clause come first, since only they can have a key. */
static void add_tables(struct candidate_prefix *candidate, const struct name_resolution *names,
                       const struct sql_node *select)
{
    for (size_t i = 0; i < names->reference_count; i++)
        if (names->references[i].select == select)
            add_table(candidate, &names->references[i]);
    for (size_t i = 0; i < names->reference_count; i++)
        if (names->references[i].select != select)
            add_table(candidate, &names->references[i]);
}

static bool calls_unknown_function(const struct sql_node *select)
{
    NODE_FOR_EACH (node, select)
        if (node->kind == NODE_FUNCTION && node_get_function_class(node) == FUNCTION_UNKNOWN)
            return true;
    return false;
}

static void add_key_column(struct candidate_prefix *candidate, const char *name)
{
    for (size_t i = 0; i < candidate->key_count; i++)
        if (strcmp(candidate->key[i], name) == 0)
            return;
    if (candidate->key_count < CONFIG_MAX_KEY_COLUMNS)
        candidate->key[candidate->key_count++] = name;
}

static bool is_key_predicate(const struct predicate *predicate, enum key_type type,
                             const struct normalized_statement *statement)
{
    struct key_predicate key_predicate = {};
    bool is_usable =
        type != KEY_NONE && key_predicate_build(&key_predicate, predicate, type, statement);
    key_predicate_clear(&key_predicate);
    return is_usable;
}

/* A column of unknown type is assumed to have a key type if it is compared with an integer, or if
 * its name is id or ends with _id. */
static bool is_likely_key(const struct predicate *predicate)
{
    const struct sql_node *value = predicate->values.items[0];
    if (value->kind == NODE_CAST)
        value = value->cast.value;
    const char *name = predicate->column->name;
    const char *underscore = strrchr(name, '_');
    return (value->kind == NODE_CONSTANT && value->constant.kind == CONSTANT_INTEGER) ||
           strcmp(underscore ? underscore + 1 : name, "id") == 0;
}

static void add_key_candidate(struct candidate_prefix *candidate, const struct predicate *predicate,
                              const struct normalized_statement *statement)
{
    const struct column *column = predicate->column->origin;
    if (column) {
        if (is_key_predicate(predicate, column->key_type, statement))
            add_key_column(candidate, column->name);
    } else if (is_key_predicate(predicate, KEY_INT8, statement) ||
               is_key_predicate(predicate, KEY_UUID, statement) ||
               is_key_predicate(predicate, KEY_TEXT, statement)) {
        if (is_likely_key(predicate))
            add_key_column(candidate, predicate->column->name);
        else if (!candidate->fallback_key)
            candidate->fallback_key = predicate->column->name;
    }
}

static void choose_key(struct candidate_prefix *candidate, struct parse_tree *tree,
                       const struct sql_node *select)
{
    struct normalized_statement statement = {};
    const struct predicate *predicate = lexer_normalize(&statement, bytes_from_string(tree->sql))
                                            ? predicates_extract(tree, select)
                                            : nullptr;
    for (; predicate; predicate = predicate->next)
        if (predicate->column->reference == candidate->tables[0])
            add_key_candidate(candidate, predicate, &statement);
    if (candidate->key_count == 0 && candidate->fallback_key)
        add_key_column(candidate, candidate->fallback_key);
    lexer_free(&statement);
}

static void write_section_header(struct buffer *suggestion,
                                 const struct candidate_prefix *candidate)
{
    const struct config *config = candidate->catalog->config;
    struct names used_names = {};
    for (size_t i = 0; i < config->prefix_count; i++)
        *ARRAY_PUSH(used_names.items, used_names.count) = config->prefixes[i].name;
    char *name = prefix_name_generate(candidate->tables[0]->relation->relation.name, &used_names);
    buffer_format(suggestion, "[prefix %s]", name);
    free(name);
    free(used_names.items);
}

static void write_prefix(struct buffer *suggestion, const struct candidate_prefix *candidate)
{
    write_section_header(suggestion, candidate);
    for (size_t i = 0; i < candidate->table_count; i++) {
        const struct sql_node *node = candidate->tables[i]->relation;
        buffer_add_text(suggestion, i == 0 ? "\ntable = " : i == 1 ? "\njoins = " : ", ");
        names_write_table(suggestion, node->relation.schema, node->relation.name);
    }
    for (size_t i = 0; i < candidate->key_count; i++) {
        buffer_add_text(suggestion, i == 0 ? "\nkey = " : ", ");
        names_write(suggestion, candidate->key[i]);
    }
}

/* Writes a prefix section and returns nullptr, or returns why no prefix caches the statement. */
static const char *advise_prefix(struct buffer *suggestion, const struct cache_plan *plan)
{
    struct parse_tree *tree = parse_tree_new(plan->normalized_sql);
    struct sql_node *select = parse_tree_get_statement(tree, NODE_SELECT);
    struct candidate_prefix candidate = {.catalog = plan->catalog};
    if (select) {
        struct name_resolution names = names_resolve(tree, select, find_table, &candidate);
        add_tables(&candidate, &names, select);
        if (names.exceeds_limits)
            candidate.uncacheable_reason = reason_descriptions[RELAY_OVERSIZED];
    }
    if (calls_unknown_function(select))
        candidate.uncacheable_reason = reason_descriptions[RELAY_UNSTEADY];
    if (candidate.table_count == 0 && !candidate.uncacheable_reason)
        candidate.uncacheable_reason = "it reads no table";
    if (!candidate.uncacheable_reason) {
        choose_key(&candidate, tree, select);
        write_prefix(suggestion, &candidate);
    }
    parse_tree_free(tree);
    return candidate.uncacheable_reason;
}

static const char *advise_role(struct buffer *suggestion, const struct cache_plan *plan)
{
    const struct names *roles = &plan->catalog->config->roles;
    const char *role = plan->context->role;
    if (catalog_has_role(plan->catalog, role))
        return "its role may not read one of its tables or columns";
    if (names_contain(roles, role))
        return "its role does not exist";
    buffer_add_text(suggestion, "[seawall]\nroles = ");
    for (size_t i = 0; i < roles->count; i++) {
        names_write(suggestion, roles->items[i]);
        buffer_add_text(suggestion, ", ");
    }
    names_write(suggestion, role);
    return "its role is not in roles";
}

void advisor_explain_relay(cJSON *row, enum relay_reason reason, const struct cache_plan *plan)
{
    struct buffer suggestion = {};
    const char *description = nullptr;
    enum relay_reason plan_reason = plan && plan->reason == reason ? reason : RELAY_NONE;
    if (plan_reason == RELAY_NO_PREFIX || plan_reason == RELAY_KEY || plan_reason == RELAY_TABLE)
        description = advise_prefix(&suggestion, plan);
    else if (plan_reason == RELAY_ROLE)
        description = advise_role(&suggestion, plan);
    row_set_text(row, "reason", description ? description : reason_descriptions[reason]);
    if (buffer_size(&suggestion) > 0)
        row_set_text(row, "conf", buffer_string(&suggestion));
    buffer_free(&suggestion);
}

struct session_context *advisor_create_default_context(const struct catalog *catalog,
                                                       const char *role)
{
    if (!role)
        role = catalog->config->roles.count > 0 ? catalog->config->roles.items[0] : "";
    cJSON *json = cJSON_Parse("{\"isolation\": \"read committed\", \"conforming\": \"on\","
                              " \"messages\": \"notice\", \"settings\": {\"client_encoding\":"
                              " \"UTF8\", \"gin_fuzzy_search_limit\": \"0\"}}");
    cJSON_AddItemToObject(
        json, "path", cJSON_CreateStringArray((const char *[]){"pg_catalog", role, "public"}, 3));
    return session_context_create_synthetic(json, catalog, role);
}

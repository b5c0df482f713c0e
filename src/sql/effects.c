#include "sql/effects.h"

#include "base/string_set.h"
#include "protocol/codec.h"
#include "sql/determinism.h"
#include "sql/parse_tree.h"

static constexpr uint32_t FIRST_USER_OID = 16384;

static unsigned get_write_effects(const struct sql_node *node, const struct catalog *catalog)
{
    if (catalog->writes_may_run_ddl)
        return EFFECT_ANY;
    const struct sql_node *relation = node->write.relation;
    bool updates_settings = relation && strcmp(relation->relation.name, "pg_settings") == 0;
    return catalog->writes_may_change_settings || updates_settings ? EFFECT_ROWS | EFFECT_CONTEXT
                                                                   : EFFECT_ROWS;
}

static bool is_safe_type(const struct sql_node *type, const struct catalog *catalog)
{
    return node_get_builtin_type(type) ||
           string_set_contains(" regclass regtype timetz ",
                               identifiers_get_builtin(type->type.name)) ||
           catalog_has_enum(catalog, nullptr, identifiers_get_from_end(type->type.name, 0));
}

/* `name` may be empty. */
static bool is_user_operator(struct identifiers name, const struct catalog *catalog)
{
    return name.count > 0 && catalog_get_routine_safety(
                                 catalog, identifiers_get_from_end(name, 0)) == NAME_RUNS_USER_CODE;
}

static bool may_run_user_code(const struct sql_node *node, const struct catalog *catalog)
{
    switch (node->kind) {
    case NODE_RELATION:
        return catalog_get_relation_safety(catalog, node->relation.name) != NAME_SAFE &&
               !node_find_cte(node);
    case NODE_FUNCTION:
        return catalog_get_routine_safety(
                   catalog, identifiers_get_from_end(node->function.name, 0)) != NAME_SAFE;
    case NODE_OPERATION:
        return is_user_operator(node->operation.operator_name, catalog);
    case NODE_SUBQUERY:
        return is_user_operator(node->subquery.operator_name, catalog);
    case NODE_SORT_KEY:
        return is_user_operator(node->sort_key.operator_name, catalog);
    case NODE_IDENTIFIER: /* (x).f may be a call of f(x) */
        return node->parent->kind == NODE_INDIRECTION &&
               catalog_get_routine_safety(catalog, node->identifier) == NAME_RUNS_USER_CODE;
    case NODE_COLUMN_REF: /* and so may x.f */
        return node->column_ref.count > 1 && !node_is_star(node) &&
               catalog_has_row_function(catalog, identifiers_get_from_end(node->column_ref, 0));
    case NODE_TYPE:
        return !is_safe_type(node, catalog);
    default:
        return false;
    }
}

/* The effects of `node` apart from those of its children. */
static unsigned get_node_effects(const struct sql_node *node, const struct catalog *catalog)
{
    switch (node->kind) {
    case NODE_UNSUPPORTED:
    case NODE_INTO:
        return EFFECT_ANY;
    case NODE_SET:
        return EFFECT_CONTEXT;
    case NODE_WRITE:
        return get_write_effects(node, catalog);
    case NODE_COPY:
        return node->write.is_copy_from ? get_write_effects(node, catalog) : 0;
    case NODE_TRANSACTION:
        return node->transaction.kind == TRANSACTION_KIND_COMMIT_PREPARED ? EFFECT_ANY : 0;
    default:
        return may_run_user_code(node, catalog) ? EFFECT_ANY : 0;
    }
}

unsigned effects_analyze(const struct parse_tree *tree, const struct catalog *catalog)
{
    unsigned effects = 0;
    NODE_FOR_EACH (node, tree->root)
        effects |= get_node_effects(node, catalog);
    return effects;
}

unsigned effects_analyze_parameter_types(struct bytes types, const struct catalog *catalog)
{
    struct cursor cursor = cursor_from_bytes(types);
    for (size_t count = cursor_read_u16(&cursor); count > 0; count--) {
        uint32_t type = cursor_read_u32(&cursor);
        if (type >= FIRST_USER_OID && !(catalog && catalog_is_enum(catalog, type)))
            return EFFECT_ANY;
    }
    return 0;
}

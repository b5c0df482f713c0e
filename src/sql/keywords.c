#include "sql/keywords.h"

#include "base/string_set.h"

/* From pg_get_keywords() of PostgreSQL 18, less those of 15. Unreserved words are still names. */
#define RESERVED_KEYWORDS " system_user "
/* These may name a column or a table, but not a function or a type. The keyword json is omitted:
 * it denotes the same type in every version, and there is no built-in function of that name. */
#define COLUMN_NAME_KEYWORDS                                                                       \
    " json_array json_arrayagg json_exists json_object json_objectagg json_query json_scalar"      \
    " json_serialize json_table json_value merge_action "

static const char *get_unqualified_name(struct identifiers name)
{
    return name.count == 1 ? name.items[0] : nullptr;
}

static bool is_keyword(const struct sql_node *node)
{
    switch (node->kind) {
    case NODE_COLUMN_REF:
        return string_set_contains(RESERVED_KEYWORDS, get_unqualified_name(node->column_ref));
    case NODE_RELATION:
        return !node->relation.schema &&
               string_set_contains(RESERVED_KEYWORDS, node->relation.name);
    case NODE_FUNCTION:
        return string_set_contains(RESERVED_KEYWORDS COLUMN_NAME_KEYWORDS,
                                   get_unqualified_name(node->function.name));
    case NODE_TYPE:
        return string_set_contains(RESERVED_KEYWORDS COLUMN_NAME_KEYWORDS,
                                   get_unqualified_name(node->type.name));
    default:
        return false;
    }
}

bool node_is_newer_keyword(const struct parse_tree *tree, const struct sql_node *node)
{
    return is_keyword(node) && tree->sql[node->offset] != '"';
}

#include "sql/node.h"

#include <string.h>

const struct sql_node *node_get_next(const struct sql_node *node, const struct sql_node *root)
{
    if (node->first_child)
        return node->first_child;
    while (node != root && !node->next_sibling)
        node = node->parent;
    return node == root ? nullptr : node->next_sibling;
}

/* Searches the queries of `with` that precede `end`, or all of them if `end` is nullptr. */
static const struct sql_node *search_ctes(const struct sql_node *with, const struct sql_node *end,
                                          const char *name)
{
    for (size_t i = 0; i < with->with.ctes.count && with->with.ctes.items[i] != end; i++)
        if (strcmp(with->with.ctes.items[i]->cte.name, name) == 0)
            return with->with.ctes.items[i];
    return nullptr;
}

static const struct sql_node *get_with_clause(const struct sql_node *node)
{
    if (node->kind == NODE_SELECT)
        return node->select.with;
    return node->kind == NODE_WRITE ? node->write.with : nullptr;
}

const struct sql_node *node_find_cte(const struct sql_node *relation)
{
    bool is_write_target =
        node_is(relation->parent, NODE_WRITE) && relation->parent->write.relation == relation;
    if (relation->relation.schema || is_write_target)
        return nullptr;
    const char *name = relation->relation.name;
    const struct sql_node *cte = nullptr;
    for (const struct sql_node *child = relation; !cte && child->parent; child = child->parent) {
        const struct sql_node *parent = child->parent;
        const struct sql_node *with = get_with_clause(parent);
        if (parent->kind == NODE_WITH)
            cte = search_ctes(parent, parent->with.is_recursive ? nullptr : child, name);
        else if (with && with != child)
            cte = search_ctes(with, nullptr, name);
    }
    return cte;
}

const char *identifiers_get_from_end(struct identifiers name, size_t index)
{
    return index < name.count ? name.items[name.count - 1 - index] : nullptr;
}

const char *identifiers_get_builtin(struct identifiers name)
{
    const char *schema = identifiers_get_from_end(name, 1);
    if (name.count > 2 || (schema && strcmp(schema, "pg_catalog") != 0))
        return nullptr;
    return identifiers_get_from_end(name, 0);
}

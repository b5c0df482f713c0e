#include "sql/classifier.h"

#include "sql/effects.h"
#include "sql/parse_tree.h"

#include <strings.h>

/* A longer statement that is no read, such as a bulk INSERT, is not parsed. */
static constexpr size_t MAX_NON_READ_SIZE = 8 * 1024;
static constexpr size_t MAX_IDENTIFIER_SIZE = 63;

static bool skip_word(struct bytes *text, const char *word)
{
    size_t size = strlen(word);
    if (text->size < size || strncasecmp(text->data, word, size) != 0)
        return false;
    *text = bytes_skip(*text, size);
    return true;
}

struct bytes parse_deallocated_name(struct bytes normalized_sql)
{
    const struct bytes none = {nullptr, 0};
    struct bytes name = normalized_sql;
    if (!skip_word(&name, "deallocate "))
        return none;
    skip_word(&name, "prepare ");
    if (name.size == 3 && skip_word(&name, "all"))
        return name;
    if (name.size > 2 && name.data[0] == '"' && name.data[name.size - 1] == '"')
        name = (struct bytes){name.data + 1, name.size - 2};
    else if (name.size == 0 || (name.data[0] >= '0' && name.data[0] <= '9') ||
             strspn(name.data, "abcdefghijklmnopqrstuvwxyz0123456789_") != name.size)
        return none;
    bool is_verbatim = name.size <= MAX_IDENTIFIER_SIZE && !memchr(name.data, '"', name.size) &&
                       bytes_are_ascii(name);
    return is_verbatim ? name : none;
}

static bool can_defer_begin(struct node_list options, const struct catalog *catalog)
{
    for (size_t i = 0; i < options.count; i++) {
        /* Of the transaction modes, only the isolation level has a string value. */
        const struct sql_node *value = options.items[i]->option.value;
        const char *level = node_is(value, NODE_CONSTANT) ? value->constant.string : nullptr;
        if (level && strncmp(level, "read ", 5) != 0)
            return false;
    }
    /* A standby rejects READ WRITE. */
    return options.count == 0 || !catalog->is_standby;
}

static enum statement_kind classify_transaction(const struct sql_node *node,
                                                const struct catalog *catalog)
{
    if (node->transaction.is_chained)
        return STATEMENT_KIND_OTHER;
    switch (node->transaction.kind) {
    case TRANSACTION_KIND_BEGIN:
    case TRANSACTION_KIND_START:
        return can_defer_begin(node->transaction.options, catalog) ? STATEMENT_KIND_BEGIN
                                                                   : STATEMENT_KIND_OTHER;
    case TRANSACTION_KIND_COMMIT:
        return STATEMENT_KIND_COMMIT;
    case TRANSACTION_KIND_ROLLBACK:
        return STATEMENT_KIND_ROLLBACK;
    default:
        return STATEMENT_KIND_OTHER;
    }
}

static bool names_configured_table(const struct sql_node *select, const struct catalog *catalog)
{
    NODE_FOR_EACH (node, select)
        if (node->kind == NODE_RELATION &&
            catalog_find_table(catalog, node->relation.schema, node->relation.name))
            return true;
    return false;
}

static struct classification classify_tree(const struct parse_tree *tree,
                                           const struct catalog *catalog)
{
    const struct sql_node *select = parse_tree_get_statement(tree, NODE_SELECT);
    const struct sql_node *transaction = parse_tree_get_statement(tree, NODE_TRANSACTION);
    struct classification result = {
        .kind =
            names_configured_table(select, catalog) ? STATEMENT_KIND_READ : STATEMENT_KIND_OTHER,
        .effects = effects_analyze(tree, catalog),
        .reason = select ? RELAY_NO_PREFIX : RELAY_NOT_A_READ,
    };
    if (transaction && !parse_tree_contains(tree, NODE_UNSUPPORTED)) {
        result.kind = classify_transaction(transaction, catalog);
        result.command_tag =
            transaction->transaction.kind == TRANSACTION_KIND_START ? "START TRANSACTION" : "BEGIN";
    }
    return result;
}

static bool should_parse(struct bytes sql)
{
    return sql.size <= MAX_NON_READ_SIZE || skip_word(&sql, "select") || skip_word(&sql, "with") ||
           skip_word(&sql, "(");
}

struct classification classify_statement(struct bytes normalized_sql, const struct catalog *catalog)
{
    struct classification result = {.effects = EFFECT_ANY, .reason = RELAY_NOT_UNDERSTOOD};
    struct parse_tree *tree =
        should_parse(normalized_sql) ? parse_tree_new(normalized_sql.data) : nullptr;
    if (tree)
        result = classify_tree(tree, catalog);
    if (parse_deallocated_name(normalized_sql).data)
        result.kind = STATEMENT_KIND_DEALLOCATE;
    parse_tree_free(tree);
    return result;
}

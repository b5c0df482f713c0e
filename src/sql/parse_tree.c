#include "sql/parse_tree.h"

#include "base/json.h"
#include "base/memory.h"
#include "sql/node_specs.h"

#include <ctype.h>
#include <pg_query.h>

/* The parser's time is quadratic in the length of a run of operator characters. */
static constexpr size_t MAX_OPERATOR_LENGTH = 63;

/* The state of one node's conversion. */
struct builder {
    struct arena *arena;
    struct sql_node *node;
    struct sql_node **next_child; /* where the next child is linked */
};

static struct sql_node *add_child(struct builder *parent, enum node_kind kind)
{
    struct sql_node *child = arena_allocate(parent->arena, 1, sizeof *child);
    child->kind = kind;
    child->parent = parent->node;
    *parent->next_child = child;
    parent->next_child = &child->next_sibling;
    return child;
}

static void convert_field(struct builder *builder, const struct node_spec *spec, const cJSON *json);

/* `json` is {"TypeName": {fields}}, or {fields} where the name of its field implies the type.
 * Returns nullptr for the empty object that stands for a null pointer in a list. */
static struct sql_node *convert_node(struct builder *parent, const cJSON *json)
{
    if (!cJSON_IsObject(json))
        return add_child(parent, NODE_UNSUPPORTED);
    if (!json->child && !json->string)
        return nullptr;
    const struct node_spec *spec = nullptr;
    if (json->child && isupper((unsigned char)json->child->string[0])) {
        json = json->child;
        spec = node_specs_find(json->string);
    } else if (json->string) {
        spec = node_specs_find_by_field(json->string);
    }
    if (!spec)
        return add_child(parent, NODE_UNSUPPORTED);

    struct sql_node *node = add_child(parent, spec->kind);
    struct builder builder = {parent->arena, node, &node->first_child};
    for (const cJSON *field = json->child; field; field = field->next)
        convert_field(&builder, spec, field);
    return node;
}

static struct node_list convert_list(struct builder *parent, const cJSON *json)
{
    struct node_list list = {};
    list.items = arena_allocate(parent->arena, cJSON_GetArraySize(json), sizeof *list.items);
    for (const cJSON *item = json->child; item; item = item->next) {
        struct sql_node *node = convert_node(parent, item);
        if (node)
            list.items[list.count++] = node;
    }
    return list;
}

static void convert_children(struct builder *parent, const cJSON *json)
{
    if (cJSON_IsArray(json))
        convert_list(parent, json);
    else if (cJSON_IsObject(json))
        convert_node(parent, json);
}

/* `json` is a string, or the fields of a String node. */
static const char *convert_string(struct builder *builder, const cJSON *json)
{
    const char *text = cJSON_IsObject(json) ? json_get_string(json, "sval") : json_to_string(json);
    return arena_copy_string(builder->arena, text ? text : "");
}

static struct identifiers convert_identifiers(struct builder *builder, const cJSON *json)
{
    struct identifiers names = {};
    names.items = arena_allocate(builder->arena, cJSON_GetArraySize(json), sizeof *names.items);
    for (const cJSON *item = json->child; item; item = item->next, names.count++) {
        if (json_get(item, "String"))
            names.items[names.count] = convert_string(builder, json_get(item, "String"));
        else if (!json_get(item, "A_Star"))
            add_child(builder, NODE_UNSUPPORTED);
    }
    return names;
}

static int convert_enum(struct builder *builder, const char *const *labels, const cJSON *json)
{
    for (int i = 0; labels[i]; i++)
        if (json_equals_string(json, labels[i]))
            return i;
    add_child(builder, NODE_UNSUPPORTED);
    return 0;
}

static void store_field(struct builder *builder, const struct field_spec *field, const cJSON *json)
{
    void *member = (char *)builder->node + field->member_offset;
    switch (field->type) {
    case FIELD_IGNORED:
        break;
    case FIELD_CHILDREN:
        convert_children(builder, json);
        break;
    case FIELD_NODE:
        *(struct sql_node **)member = convert_node(builder, json);
        break;
    case FIELD_LIST:
        *(struct node_list *)member = convert_list(builder, json);
        break;
    case FIELD_IDENTIFIERS:
        *(struct identifiers *)member = convert_identifiers(builder, json);
        break;
    case FIELD_STRING:
        *(const char **)member = convert_string(builder, json);
        break;
    case FIELD_NUMBER:
        *(size_t *)member = json_to_integer(json);
        break;
    case FIELD_FLAG:
        *(bool *)member = !cJSON_IsFalse(json);
        break;
    case FIELD_ENUM:
        *(int *)member = convert_enum(builder, field->labels, json);
        break;
    case FIELD_TAG:
        *(int *)member = field->tag;
        break;
    }
}

static void convert_field(struct builder *builder, const struct node_spec *spec, const cJSON *json)
{
    if (strcmp(json->string, "location") == 0) {
        builder->node->offset = json_to_integer(json) > 0 ? json_to_integer(json) : 0;
        return;
    }
    bool is_listed = false;
    for (const struct field_spec *field = spec->fields; field->name; field++) {
        if (strcmp(field->name, json->string) == 0) {
            store_field(builder, field, json);
            is_listed = true;
        }
    }
    if (is_listed)
        return;
    if (spec->allows_other_fields)
        convert_children(builder, json);
    else
        add_child(builder, NODE_UNSUPPORTED);
}

struct parse_tree *parse_tree_from_json(const char *sql, const char *json)
{
    cJSON *document = cJSON_Parse(json);
    if (!document)
        return nullptr;
    struct parse_tree *tree = memory_new(sizeof *tree);
    tree->sql = sql;
    tree->root = arena_allocate(&tree->arena, 1, sizeof *tree->root);
    tree->root->kind = NODE_LIST;

    const cJSON *statements = json_get(document, "stmts");
    struct node_list *list = &tree->root->elements;
    list->items = arena_allocate(&tree->arena, cJSON_GetArraySize(statements), sizeof *list->items);
    struct builder builder = {&tree->arena, tree->root, &tree->root->first_child};
    const cJSON *statement;
    cJSON_ArrayForEach (statement, statements)
        list->items[list->count++] = convert_node(&builder, json_get(statement, "stmt"));
    cJSON_Delete(document);
    return tree;
}

static bool has_long_operator(const char *sql)
{
    static const char symbols[] = "~!@#^&|`?+-*/%<>=";
    for (size_t length = 0; *sql; sql += length) {
        sql += strcspn(sql, symbols);
        length = strspn(sql, symbols);
        if (length > MAX_OPERATOR_LENGTH)
            return true;
    }
    return false;
}

struct parse_tree *parse_tree_new(const char *sql)
{
    if (has_long_operator(sql))
        return nullptr;
    PgQueryParseResult result = pg_query_parse(sql);
    struct parse_tree *tree = result.error ? nullptr : parse_tree_from_json(sql, result.parse_tree);
    pg_query_free_parse_result(result);
    return tree;
}

void parse_tree_free(struct parse_tree *tree)
{
    if (tree)
        arena_free(&tree->arena);
    free(tree);
}

struct sql_node *parse_tree_get_statement(const struct parse_tree *tree, enum node_kind kind)
{
    if (!tree || tree->root->elements.count != 1)
        return nullptr;
    return node_is(tree->root->first_child, kind) ? tree->root->first_child : nullptr;
}

bool parse_tree_contains(const struct parse_tree *tree, enum node_kind kind)
{
    const struct sql_node *root = tree ? tree->root : nullptr;
    NODE_FOR_EACH (node, root)
        if (node->kind == kind)
            return true;
    return false;
}

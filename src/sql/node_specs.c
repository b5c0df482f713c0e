#include "sql/node_specs.h"

#include "base/memory.h"

#include <string.h>

// clang-format off
/* The type of `member` selects the conversion. */
#define FIELD(json_name, member)                                                                   \
    {.name = (json_name), .member_offset = offsetof(struct sql_node, member),                      \
     .type = _Generic(((struct sql_node *)nullptr)->member,                                        \
                      struct sql_node *: FIELD_NODE, struct node_list: FIELD_LIST,                 \
                      struct identifiers: FIELD_IDENTIFIERS, const char *: FIELD_STRING,           \
                      size_t: FIELD_NUMBER, bool: FIELD_FLAG)}
#define ENUM(json_name, member, label_array)                                                       \
    {.name = (json_name), .type = FIELD_ENUM, .member_offset = offsetof(struct sql_node, member),  \
     .labels = (label_array)}
#define TAG(json_name, member, value)                                                              \
    {.name = (json_name), .type = FIELD_TAG, .member_offset = offsetof(struct sql_node, member),   \
     .tag = (value)}
#define CHILDREN(json_name) {.name = (json_name), .type = FIELD_CHILDREN}
#define IGNORED(json_name) {.name = (json_name), .type = FIELD_IGNORED}

#define FIELDS(...) (const struct field_spec[]){__VA_ARGS__ __VA_OPT__(,) {}}
/* A node that may be part of a cached statement lists all of its fields. */
#define NODE(type_name, kind, ...) {type_name, kind, FIELDS(__VA_ARGS__), false}
#define PARTIAL_NODE(type_name, kind, ...) {type_name, kind, FIELDS(__VA_ARGS__), true}

static const char *const set_operations[] = {
    [SET_NONE] = "SETOP_NONE", [SET_UNION] = "SETOP_UNION", [SET_INTERSECT] = "SETOP_INTERSECT",
    [SET_EXCEPT] = "SETOP_EXCEPT", nullptr};
static const char *const join_kinds[] = {
    [JOIN_INNER] = "JOIN_INNER", [JOIN_LEFT] = "JOIN_LEFT", [JOIN_RIGHT] = "JOIN_RIGHT",
    [JOIN_FULL] = "JOIN_FULL", nullptr};
static const char *const boolean_kinds[] = {
    [BOOLEAN_AND] = "AND_EXPR", [BOOLEAN_OR] = "OR_EXPR", [BOOLEAN_NOT] = "NOT_EXPR", nullptr};
static const char *const min_max_kinds[] = {
    [MIN_MAX_GREATEST] = "IS_GREATEST", [MIN_MAX_LEAST] = "IS_LEAST", nullptr};
static const char *const row_syntaxes[] = {
    [ROW_KEYWORD] = "COERCE_EXPLICIT_CALL", [ROW_PARENTHESES] = "COERCE_IMPLICIT_CAST", nullptr};
static const char *const subquery_kinds[] = {
    [SUBQUERY_SCALAR] = "EXPR_SUBLINK", [SUBQUERY_EXISTS] = "EXISTS_SUBLINK",
    [SUBQUERY_ANY] = "ANY_SUBLINK", [SUBQUERY_ALL] = "ALL_SUBLINK",
    [SUBQUERY_ARRAY] = "ARRAY_SUBLINK", nullptr};
static const char *const operation_kinds[] = {
    [OPERATION_PLAIN] = "AEXPR_OP",
    [OPERATION_ANY] = "AEXPR_OP_ANY",
    [OPERATION_ALL] = "AEXPR_OP_ALL",
    [OPERATION_IN] = "AEXPR_IN",
    [OPERATION_DISTINCT] = "AEXPR_DISTINCT",
    [OPERATION_NOT_DISTINCT] = "AEXPR_NOT_DISTINCT",
    [OPERATION_NULLIF] = "AEXPR_NULLIF",
    [OPERATION_LIKE] = "AEXPR_LIKE",
    [OPERATION_ILIKE] = "AEXPR_ILIKE",
    [OPERATION_SIMILAR] = "AEXPR_SIMILAR",
    [OPERATION_BETWEEN] = "AEXPR_BETWEEN",
    [OPERATION_NOT_BETWEEN] = "AEXPR_NOT_BETWEEN",
    [OPERATION_BETWEEN_SYMMETRIC] = "AEXPR_BETWEEN_SYM",
    [OPERATION_NOT_BETWEEN_SYMMETRIC] = "AEXPR_NOT_BETWEEN_SYM",
    nullptr};
static const char *const transaction_kinds[] = {
    [TRANSACTION_KIND_BEGIN] = "TRANS_STMT_BEGIN",
    [TRANSACTION_KIND_START] = "TRANS_STMT_START",
    [TRANSACTION_KIND_COMMIT] = "TRANS_STMT_COMMIT",
    [TRANSACTION_KIND_ROLLBACK] = "TRANS_STMT_ROLLBACK",
    [TRANSACTION_KIND_SAVEPOINT] = "TRANS_STMT_SAVEPOINT",
    [TRANSACTION_KIND_RELEASE] = "TRANS_STMT_RELEASE",
    [TRANSACTION_KIND_ROLLBACK_TO] = "TRANS_STMT_ROLLBACK_TO",
    [TRANSACTION_KIND_PREPARE] = "TRANS_STMT_PREPARE",
    [TRANSACTION_KIND_COMMIT_PREPARED] = "TRANS_STMT_COMMIT_PREPARED",
    [TRANSACTION_KIND_ROLLBACK_PREPARED] = "TRANS_STMT_ROLLBACK_PREPARED",
    nullptr};

#define WRITE_FIELDS FIELD("relation", write.relation), FIELD("withClause", write.with)

static const struct node_spec specs[] = {
    /* Expressions. */
    NODE("ColumnRef", NODE_COLUMN_REF, FIELD("fields", column_ref)),
    NODE("A_Const", NODE_CONSTANT,
         TAG("isnull", constant.kind, CONSTANT_NULL), TAG("ival", constant.kind, CONSTANT_INTEGER),
         TAG("fval", constant.kind, CONSTANT_DECIMAL),
         TAG("sval", constant.kind, CONSTANT_STRING), FIELD("sval", constant.string),
         TAG("bsval", constant.kind, CONSTANT_BIT_STRING),
         TAG("boolval", constant.kind, CONSTANT_BOOLEAN)),
    NODE("ParamRef", NODE_PARAMETER, FIELD("number", parameter_number)),
    NODE("A_Expr", NODE_OPERATION,
         ENUM("kind", operation.kind, operation_kinds), FIELD("name", operation.operator_name),
         FIELD("lexpr", operation.left), FIELD("rexpr", operation.right)),
    NODE("BoolExpr", NODE_BOOLEAN,
         ENUM("boolop", boolean.kind, boolean_kinds), FIELD("args", boolean.operands)),
    NODE("NullTest", NODE_TEST, CHILDREN("arg"), IGNORED("nulltesttype")),
    NODE("BooleanTest", NODE_TEST, CHILDREN("arg"), IGNORED("booltesttype")),
    NODE("FuncCall", NODE_FUNCTION,
         FIELD("funcname", function.name), FIELD("args", function.arguments),
         FIELD("agg_within_group", function.has_within_group), FIELD("over", function.window),
         CHILDREN("agg_order"), CHILDREN("agg_filter"), IGNORED("agg_star"),
         IGNORED("agg_distinct"), IGNORED("func_variadic"), IGNORED("funcformat")),
    NODE("TypeCast", NODE_CAST, FIELD("arg", cast.value), FIELD("typeName", cast.type)),
    NODE("TypeName", NODE_TYPE,
         FIELD("names", type.name), FIELD("typmods", type.modifiers),
         FIELD("arrayBounds", type.is_array), IGNORED("typemod")),
    NODE("CollateClause", NODE_COLLATE,
         FIELD("arg", collate.value), FIELD("collname", collate.name)),
    NODE("CaseExpr", NODE_CASE,
         FIELD("arg", case_expression.operand), CHILDREN("args"),
         FIELD("defresult", case_expression.else_value)),
    NODE("CaseWhen", NODE_WHEN, CHILDREN("expr"), CHILDREN("result")),
    NODE("CoalesceExpr", NODE_COALESCE, CHILDREN("args")),
    NODE("MinMaxExpr", NODE_MIN_MAX, ENUM("op", min_max, min_max_kinds), CHILDREN("args")),
    NODE("SubLink", NODE_SUBQUERY,
         ENUM("subLinkType", subquery.kind, subquery_kinds), CHILDREN("testexpr"),
         FIELD("operName", subquery.operator_name), FIELD("subselect", subquery.query)),
    NODE("A_ArrayExpr", NODE_ARRAY, FIELD("elements", elements)),
    NODE("RowExpr", NODE_ROW,
         FIELD("args", row.fields), ENUM("row_format", row.syntax, row_syntaxes)),
    NODE("A_Indirection", NODE_INDIRECTION,
         FIELD("arg", indirection.value), FIELD("indirection", indirection.steps)),
    NODE("A_Indices", NODE_SUBSCRIPT, CHILDREN("lidx"), CHILDREN("uidx"), IGNORED("is_slice")),
    NODE("String", NODE_IDENTIFIER, FIELD("sval", identifier)),
    NODE("List", NODE_LIST, FIELD("items", elements)),

    /* SELECT and its clauses. */
    NODE("SelectStmt", NODE_SELECT,
         FIELD("withClause", select.with), FIELD("targetList", select.targets),
         FIELD("valuesLists", select.values), FIELD("fromClause", select.from),
         FIELD("whereClause", select.where), FIELD("groupClause", select.group_by),
         FIELD("havingClause", select.having), FIELD("windowClause", select.windows),
         FIELD("distinctClause", select.is_distinct), FIELD("distinctClause", select.distinct_on),
         FIELD("sortClause", select.order_by), FIELD("limitCount", select.limit),
         FIELD("limitOffset", select.offset), ENUM("op", select.set_operation, set_operations),
         FIELD("larg", select.left), FIELD("rarg", select.right), CHILDREN("intoClause"),
         CHILDREN("lockingClause"), IGNORED("groupDistinct"), IGNORED("limitOption"),
         IGNORED("all")),
    NODE("ResTarget", NODE_TARGET,
         FIELD("name", target.alias), FIELD("val", target.value), CHILDREN("indirection")),
    NODE("RangeVar", NODE_RELATION,
         FIELD("schemaname", relation.schema), FIELD("relname", relation.name),
         FIELD("alias", relation.alias), IGNORED("catalogname"), IGNORED("inh"),
         IGNORED("relpersistence")),
    NODE("RangeSubselect", NODE_DERIVED_TABLE,
         FIELD("subquery", derived_table.query), FIELD("alias", derived_table.alias),
         FIELD("lateral", derived_table.is_lateral)),
    NODE("JoinExpr", NODE_JOIN,
         ENUM("jointype", join.kind, join_kinds), FIELD("isNatural", join.is_natural),
         FIELD("larg", join.left), FIELD("rarg", join.right), FIELD("quals", join.condition),
         FIELD("usingClause", join.using_names), FIELD("join_using_alias", join.using_alias),
         FIELD("alias", join.alias)),
    NODE("Alias", NODE_ALIAS,
         FIELD("aliasname", alias.name), FIELD("colnames", alias.column_names)),
    NODE("WithClause", NODE_WITH, FIELD("ctes", with.ctes), FIELD("recursive", with.is_recursive)),
    NODE("CommonTableExpr", NODE_CTE,
         FIELD("ctename", cte.name), FIELD("aliascolnames", cte.column_names),
         FIELD("ctequery", cte.query), CHILDREN("search_clause"), CHILDREN("cycle_clause"),
         IGNORED("ctematerialized")),
    NODE("GroupingSet", NODE_GROUPING_SET, FIELD("content", elements), IGNORED("kind")),
    NODE("WindowDef", NODE_WINDOW,
         CHILDREN("partitionClause"), CHILDREN("orderClause"), CHILDREN("startOffset"),
         CHILDREN("endOffset"), IGNORED("name"), IGNORED("refname"), IGNORED("frameOptions")),
    NODE("SortBy", NODE_SORT_KEY,
         FIELD("node", sort_key.value), FIELD("useOp", sort_key.operator_name),
         IGNORED("sortby_dir"), IGNORED("sortby_nulls")),
    PARTIAL_NODE("IntoClause", NODE_INTO),

    /* Other statements. DDL is left unsupported, which implies every effect. */
    PARTIAL_NODE("InsertStmt", NODE_WRITE, WRITE_FIELDS),
    PARTIAL_NODE("UpdateStmt", NODE_WRITE, WRITE_FIELDS),
    PARTIAL_NODE("DeleteStmt", NODE_WRITE, WRITE_FIELDS),
    PARTIAL_NODE("MergeStmt", NODE_WRITE, WRITE_FIELDS),
    PARTIAL_NODE("CopyStmt", NODE_COPY,
                 FIELD("relation", write.relation), FIELD("is_from", write.is_copy_from)),
    PARTIAL_NODE("TransactionStmt", NODE_TRANSACTION,
                 ENUM("kind", transaction.kind, transaction_kinds),
                 FIELD("options", transaction.options), FIELD("chain", transaction.is_chained)),
    PARTIAL_NODE("DefElem", NODE_OPTION, FIELD("arg", option.value)),
    PARTIAL_NODE("VariableSetStmt", NODE_SET),
    PARTIAL_NODE("DiscardStmt", NODE_SET),
    PARTIAL_NODE("CheckPointStmt", NODE_UTILITY),
    PARTIAL_NODE("ClosePortalStmt", NODE_UTILITY),
    PARTIAL_NODE("DeallocateStmt", NODE_UTILITY),
    PARTIAL_NODE("DeclareCursorStmt", NODE_UTILITY),
    PARTIAL_NODE("ExplainStmt", NODE_UTILITY),
    PARTIAL_NODE("ListenStmt", NODE_UTILITY),
    PARTIAL_NODE("LockStmt", NODE_UTILITY),
    PARTIAL_NODE("NotifyStmt", NODE_UTILITY),
    PARTIAL_NODE("PrepareStmt", NODE_UTILITY),
    PARTIAL_NODE("UnlistenStmt", NODE_UTILITY),
    PARTIAL_NODE("VariableShowStmt", NODE_UTILITY),

    PARTIAL_NODE("A_Star", NODE_UNCACHEABLE),
    PARTIAL_NODE("Boolean", NODE_UNCACHEABLE),
    PARTIAL_NODE("ColumnDef", NODE_UNCACHEABLE),
    PARTIAL_NODE("CTECycleClause", NODE_UNCACHEABLE),
    PARTIAL_NODE("CTESearchClause", NODE_UNCACHEABLE),
    PARTIAL_NODE("CurrentOfExpr", NODE_UNCACHEABLE),
    PARTIAL_NODE("Float", NODE_UNCACHEABLE),
    PARTIAL_NODE("GroupingFunc", NODE_UNCACHEABLE),
    PARTIAL_NODE("IndexElem", NODE_UNCACHEABLE),
    PARTIAL_NODE("InferClause", NODE_UNCACHEABLE),
    PARTIAL_NODE("Integer", NODE_UNCACHEABLE),
    PARTIAL_NODE("LockingClause", NODE_UNCACHEABLE),
    PARTIAL_NODE("MergeWhenClause", NODE_UNCACHEABLE),
    PARTIAL_NODE("MultiAssignRef", NODE_UNCACHEABLE),
    PARTIAL_NODE("NamedArgExpr", NODE_UNCACHEABLE),
    PARTIAL_NODE("OnConflictClause", NODE_UNCACHEABLE),
    PARTIAL_NODE("RangeFunction", NODE_UNCACHEABLE),
    PARTIAL_NODE("RangeTableFunc", NODE_UNCACHEABLE),
    PARTIAL_NODE("RangeTableFuncCol", NODE_UNCACHEABLE),
    PARTIAL_NODE("RangeTableSample", NODE_UNCACHEABLE),
    PARTIAL_NODE("SetToDefault", NODE_UNCACHEABLE),
    PARTIAL_NODE("SQLValueFunction", NODE_UNCACHEABLE),
    PARTIAL_NODE("XmlExpr", NODE_UNCACHEABLE),
    PARTIAL_NODE("XmlSerialize", NODE_UNCACHEABLE),
};
// clang-format on

static const struct {
    const char *field_name;
    const char *type_name;
} field_types[] = {
    {"alias", "Alias"},
    {"collClause", "CollateClause"},
    {"cycle_clause", "CTECycleClause"},
    {"infer", "InferClause"},
    {"intoClause", "IntoClause"},
    {"join_using_alias", "Alias"},
    {"larg", "SelectStmt"},
    {"onConflictClause", "OnConflictClause"},
    {"over", "WindowDef"},
    {"rarg", "SelectStmt"},
    {"rel", "RangeVar"},
    {"relation", "RangeVar"},
    {"search_clause", "CTESearchClause"},
    {"typeName", "TypeName"},
    {"withClause", "WithClause"},
};

const struct node_spec *node_specs_find(const char *type_name)
{
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        if (strcmp(specs[i].type_name, type_name) == 0)
            return &specs[i];
    return nullptr;
}

const struct node_spec *node_specs_find_by_field(const char *field_name)
{
    for (size_t i = 0; i < COUNT_OF(field_types); i++)
        if (strcmp(field_types[i].field_name, field_name) == 0)
            return node_specs_find(field_types[i].type_name);
    return nullptr;
}

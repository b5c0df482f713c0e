/* Tables that map libpg_query's JSON node types and fields to struct sql_node. */
#pragma once

#include "sql/node.h"

enum field_type {
    FIELD_IGNORED,
    FIELD_CHILDREN, /* its nodes become children, and no member points to them */
    FIELD_NODE,
    FIELD_LIST,
    FIELD_IDENTIFIERS,
    FIELD_STRING,
    FIELD_NUMBER,
    FIELD_FLAG, /* true if the field is present */
    FIELD_ENUM, /* the index of the field's value in `labels` */
    FIELD_TAG,  /* `tag`, if the field is present */
};

struct field_spec {
    const char *name;
    enum field_type type;
    size_t member_offset;      /* in struct sql_node */
    const char *const *labels; /* ends with nullptr */
    int tag;
};

struct node_spec {
    const char *type_name;
    enum node_kind kind;
    /* Ends with a nullptr name. Several entries may have one name. */
    const struct field_spec *fields;
    /* Whether an unlisted field is FIELD_CHILDREN. Otherwise it yields a NODE_UNSUPPORTED. */
    bool allows_other_fields;
};

/* Returns nullptr if `type_name` is unknown. */
const struct node_spec *node_specs_find(const char *type_name);
/* libpg_query omits the type of a node whose field can hold only one. Returns the spec of that
 * type, or nullptr if `field_name` is no such field. */
const struct node_spec *node_specs_find_by_field(const char *field_name);

/* Encoders and decoders for the PostgreSQL protocol messages that Seawall handles. */
#pragma once

#include "protocol/codec.h"

struct wire_error {
    const char *severity; /* ERROR, FATAL, or NOTICE, which makes it a NoticeResponse */
    const char *sqlstate;
    const char *message;
    const char *hint;    /* optional */
    const char *routine; /* optional; some drivers recognise an error by it */
};

struct wire_parse {
    struct bytes name;
    struct bytes sql;
    struct bytes types; /* type OIDs preceded by their count, as in a ParameterDescription */
};

struct wire_bind {
    struct bytes portal;
    struct bytes statement;
    struct bytes parameter_formats; /* two bytes each */
    size_t parameter_count;
    struct bytes parameters; /* each prefixed by its length */
    struct bytes result_formats;
};

/* One field of a RowDescription. */
struct wire_field {
    struct bytes name;
    uint32_t table;
    uint16_t column;
    uint32_t type;
    uint16_t size;
    uint32_t modifier;
    uint16_t format;
};

void wire_add_error(struct buffer *out, const struct wire_error *error);
void wire_add_ready_for_query(struct buffer *out, char status);
void wire_add_command_complete(struct buffer *out, const char *tag);
/* The CommandComplete of a SELECT. */
void wire_add_select_complete(struct buffer *out, size_t row_count);
void wire_add_parse(struct buffer *out, const struct wire_parse *parse);
void wire_add_bind_message(struct buffer *out, const struct wire_bind *bind);
/* Parse, Bind and Execute of the unnamed statement, with parameters and results in binary format.
 */
void wire_add_unnamed_query(struct buffer *out, const char *sql, const struct bytes *parameters,
                            size_t parameter_count);
/* A Bind without parameters that requests every result column in binary format. */
void wire_add_bind(struct buffer *out, const char *portal, const char *statement);
void wire_add_execute(struct buffer *out, const char *portal);
/* `type` is PqMsg_Describe or PqMsg_Close. `kind` is TARGET_STATEMENT or TARGET_PORTAL. */
void wire_add_target(struct buffer *out, char type, char kind, const char *name);
void wire_add_field(struct buffer *out, const struct wire_field *field);
/* Appends the RowDescription whose body is `columns`, with its format codes set from a Bind's
 * result `formats`. */
void wire_add_row_description(struct buffer *out, struct bytes columns, struct bytes formats);

/* Each returns false for a malformed body. */
bool wire_read_parse(struct bytes body, struct wire_parse *parse);
bool wire_read_bind(struct bytes body, struct wire_bind *bind);
bool wire_read_target(struct bytes body, char *kind, struct bytes *name);
bool wire_read_execute(struct bytes body, struct bytes *portal, size_t *row_limit);
bool wire_read_query(struct bytes body, struct bytes *sql);
struct wire_field wire_read_field(struct cursor *cursor);
/* Returns the field `code` of an ErrorResponse body, or "" if it is absent. */
const char *wire_get_error_field(struct bytes body, char code);

/* Whether two RowDescription bodies have the same column names and types, which a prepared
 * statement must keep between executions. */
bool wire_columns_match(struct bytes a, struct bytes b);
/* Whether a Bind's format list is one that PostgreSQL accepts for `count` values. */
bool wire_formats_are_valid(struct bytes formats, size_t count);

static inline bool wire_is_binary(struct bytes formats, size_t index)
{
    return formats.size > 0 && formats.data[formats.size == 2 ? 1 : index * 2 + 1] == 1;
}

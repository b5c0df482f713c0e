#include "protocol/messages.h"

#include "protocol/message_types.h"

#include <stdio.h>

static void add_error_field(struct buffer *out, char code, const char *value)
{
    if (!value)
        return;
    buffer_add_byte(out, code);
    wire_add_string(out, value);
}

void wire_add_error(struct buffer *out, const struct wire_error *error)
{
    size_t length_offset = wire_begin_message(
        out, strcmp(error->severity, "NOTICE") == 0 ? PqMsg_NoticeResponse : PqMsg_ErrorResponse);
    add_error_field(out, ERROR_FIELD_SEVERITY, error->severity);
    add_error_field(out, ERROR_FIELD_SEVERITY_NONLOCALIZED, error->severity);
    add_error_field(out, ERROR_FIELD_SQLSTATE, error->sqlstate);
    add_error_field(out, ERROR_FIELD_MESSAGE, error->message);
    add_error_field(out, ERROR_FIELD_HINT, error->hint);
    add_error_field(out, ERROR_FIELD_ROUTINE, error->routine);
    buffer_add_byte(out, '\0');
    wire_end_message(out, length_offset);
}

void wire_add_ready_for_query(struct buffer *out, char status)
{
    buffer_add(out, (char[]){PqMsg_ReadyForQuery, 0, 0, 0, 5, status}, WIRE_HEADER_SIZE + 1);
}

void wire_add_command_complete(struct buffer *out, const char *tag)
{
    wire_add_message(out, PqMsg_CommandComplete, (struct bytes){tag, strlen(tag) + 1});
}

void wire_add_select_complete(struct buffer *out, size_t row_count)
{
    char tag[32];
    snprintf(tag, sizeof tag, "SELECT %zu", row_count);
    wire_add_command_complete(out, tag);
}

void wire_add_parse(struct buffer *out, const struct wire_parse *parse)
{
    size_t length_offset = wire_begin_message(out, PqMsg_Parse);
    buffer_add_bytes(out, parse->name);
    buffer_add_byte(out, '\0');
    buffer_add_bytes(out, parse->sql);
    buffer_add_byte(out, '\0');
    if (parse->types.size > 0)
        buffer_add_bytes(out, parse->types);
    else
        wire_add_u16(out, 0);
    wire_end_message(out, length_offset);
}

void wire_add_bind_message(struct buffer *out, const struct wire_bind *bind)
{
    size_t length_offset = wire_begin_message(out, PqMsg_Bind);
    buffer_add_bytes(out, bind->portal);
    buffer_add_byte(out, '\0');
    buffer_add_bytes(out, bind->statement);
    buffer_add_byte(out, '\0');
    wire_add_u16(out, bind->parameter_formats.size / 2);
    buffer_add_bytes(out, bind->parameter_formats);
    wire_add_u16(out, bind->parameter_count);
    buffer_add_bytes(out, bind->parameters);
    wire_add_u16(out, bind->result_formats.size / 2);
    buffer_add_bytes(out, bind->result_formats);
    wire_end_message(out, length_offset);
}

static const struct bytes ALL_BINARY = {"\0\1", 2};

void wire_add_bind(struct buffer *out, const char *portal, const char *statement)
{
    wire_add_bind_message(out, &(struct wire_bind){.portal = bytes_from_string(portal),
                                                   .statement = bytes_from_string(statement),
                                                   .result_formats = ALL_BINARY});
}

void wire_add_unnamed_query(struct buffer *out, const char *sql, const struct bytes *parameters,
                            size_t parameter_count)
{
    struct buffer values = {};
    for (size_t i = 0; i < parameter_count; i++)
        wire_add_value(&values, parameters[i]);
    wire_add_parse(out, &(struct wire_parse){.sql = bytes_from_string(sql)});
    wire_add_bind_message(out, &(struct wire_bind){.parameter_formats = ALL_BINARY,
                                                   .parameter_count = parameter_count,
                                                   .parameters = buffer_bytes(&values),
                                                   .result_formats = ALL_BINARY});
    wire_add_execute(out, "");
    buffer_free(&values);
}

void wire_add_execute(struct buffer *out, const char *portal)
{
    size_t length_offset = wire_begin_message(out, PqMsg_Execute);
    wire_add_string(out, portal);
    wire_add_u32(out, 0);
    wire_end_message(out, length_offset);
}

void wire_add_target(struct buffer *out, char type, char kind, const char *name)
{
    size_t length_offset = wire_begin_message(out, type);
    buffer_add_byte(out, kind);
    wire_add_string(out, name);
    wire_end_message(out, length_offset);
}

void wire_add_field(struct buffer *out, const struct wire_field *field)
{
    buffer_add_bytes(out, field->name);
    buffer_add_byte(out, '\0');
    wire_add_u32(out, field->table);
    wire_add_u16(out, field->column);
    wire_add_u32(out, field->type);
    wire_add_u16(out, field->size);
    wire_add_u32(out, field->modifier);
    wire_add_u16(out, field->format);
}

bool wire_read_parse(struct bytes body, struct wire_parse *parse)
{
    struct cursor cursor = cursor_from_bytes(body);
    parse->name = cursor_read_string(&cursor);
    parse->sql = cursor_read_string(&cursor);
    parse->types = cursor.rest;
    cursor_read_bytes(&cursor, (size_t)cursor_read_u16(&cursor) * 4);
    return cursor_is_finished(&cursor);
}

bool wire_read_bind(struct bytes body, struct wire_bind *bind)
{
    struct cursor cursor = cursor_from_bytes(body);
    bind->portal = cursor_read_string(&cursor);
    bind->statement = cursor_read_string(&cursor);
    bind->parameter_formats = cursor_read_bytes(&cursor, (size_t)cursor_read_u16(&cursor) * 2);
    bind->parameter_count = cursor_read_u16(&cursor);
    bind->parameters = cursor.rest;
    for (size_t i = 0; i < bind->parameter_count && !cursor.failed; i++)
        cursor_read_value(&cursor);
    bind->parameters.size -= cursor.rest.size;
    bind->result_formats = cursor_read_bytes(&cursor, (size_t)cursor_read_u16(&cursor) * 2);
    return cursor_is_finished(&cursor);
}

bool wire_read_target(struct bytes body, char *kind, struct bytes *name)
{
    struct cursor cursor = cursor_from_bytes(body);
    *kind = cursor_read_byte(&cursor);
    *name = cursor_read_string(&cursor);
    return cursor_is_finished(&cursor) && (*kind == TARGET_STATEMENT || *kind == TARGET_PORTAL);
}

bool wire_read_execute(struct bytes body, struct bytes *portal, size_t *row_limit)
{
    struct cursor cursor = cursor_from_bytes(body);
    *portal = cursor_read_string(&cursor);
    int32_t limit = (int32_t)cursor_read_u32(&cursor);
    *row_limit = limit > 0 ? (size_t)limit : SIZE_MAX;
    return cursor_is_finished(&cursor);
}

bool wire_read_query(struct bytes body, struct bytes *sql)
{
    struct cursor cursor = cursor_from_bytes(body);
    *sql = cursor_read_string(&cursor);
    return cursor_is_finished(&cursor);
}

struct wire_field wire_read_field(struct cursor *cursor)
{
    struct wire_field field;
    field.name = cursor_read_string(cursor);
    field.table = cursor_read_u32(cursor);
    field.column = cursor_read_u16(cursor);
    field.type = cursor_read_u32(cursor);
    field.size = cursor_read_u16(cursor);
    field.modifier = cursor_read_u32(cursor);
    field.format = cursor_read_u16(cursor);
    return field;
}

const char *wire_get_error_field(struct bytes body, char code)
{
    struct cursor cursor = cursor_from_bytes(body);
    for (char field_code; (field_code = cursor_read_byte(&cursor)) != '\0';) {
        struct bytes value = cursor_read_string(&cursor);
        if (field_code == code)
            return value.data;
    }
    return "";
}

bool wire_formats_are_valid(struct bytes formats, size_t count)
{
    if (formats.size > 2 && formats.size != count * 2)
        return false;
    for (struct cursor cursor = cursor_from_bytes(formats); cursor.rest.size > 0;)
        if (cursor_read_u16(&cursor) > 1)
            return false;
    return true;
}

bool wire_columns_match(struct bytes a, struct bytes b)
{
    struct cursor first = cursor_from_bytes(a);
    struct cursor second = cursor_from_bytes(b);
    size_t count = cursor_read_u16(&first);
    if (count != cursor_read_u16(&second))
        return false;
    for (; count > 0; count--) {
        struct wire_field first_field = wire_read_field(&first);
        struct wire_field second_field = wire_read_field(&second);
        if (!bytes_equal(first_field.name, second_field.name) ||
            first_field.type != second_field.type || first_field.modifier != second_field.modifier)
            return false;
    }
    return cursor_is_finished(&first) && cursor_is_finished(&second);
}

void wire_add_row_description(struct buffer *out, struct bytes columns, struct bytes formats)
{
    if (formats.size == 0 || (formats.size == 2 && !wire_is_binary(formats, 0))) {
        wire_add_message(out, PqMsg_RowDescription, columns);
        return;
    }
    struct cursor cursor = cursor_from_bytes(columns);
    size_t count = cursor_read_u16(&cursor);
    size_t length_offset = wire_begin_message(out, PqMsg_RowDescription);
    wire_add_u16(out, count);
    for (size_t i = 0; i < count; i++) {
        struct wire_field field = wire_read_field(&cursor);
        field.format = wire_is_binary(formats, i);
        wire_add_field(out, &field);
    }
    wire_end_message(out, length_offset);
}

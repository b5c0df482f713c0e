#include "admin/result_set.h"

#include "base/memory.h"
#include "config/text.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"

#include <math.h>
#include <stdio.h>

struct sortable_row {
    double sort_key;
    cJSON *row;
};

cJSON *result_set_add_row(cJSON *rows)
{
    cJSON *row = cJSON_CreateObject();
    cJSON_AddItemToArray(rows, row);
    return row;
}

static void set_escaped_text(cJSON *row, const char *column, struct bytes value,
                             bool preserves_newlines)
{
    struct buffer text = {};
    while (value.size > 0) {
        const char *start = value.data;
        long character = text_next_character(&value);
        if (character == ' ' || (character == '\n' && preserves_newlines) ||
            !text_is_invisible(character))
            buffer_add(&text, start, value.data - start);
        else
            for (; start < value.data; start++)
                buffer_format(&text, "\\x%02x", (unsigned char)*start);
    }
    cJSON_AddStringToObject(row, column, buffer_string(&text));
    buffer_free(&text);
}

void row_set_bytes(cJSON *row, const char *column, struct bytes value)
{
    set_escaped_text(row, column, value, false);
}

void row_set_text(cJSON *row, const char *column, const char *value)
{
    if (value)
        set_escaped_text(row, column, bytes_from_string(value), true);
}

void row_set_number(cJSON *row, const char *column, double value)
{
    cJSON_AddNumberToObject(row, column, value);
}

static int compare_rows_descending(const void *a, const void *b)
{
    double first = ((const struct sortable_row *)a)->sort_key;
    double second = ((const struct sortable_row *)b)->sort_key;
    return (first < second) - (first > second);
}

void result_set_sort_and_limit(cJSON *rows, const char *column, size_t max_rows)
{
    struct sortable_row *sorted = nullptr;
    size_t count = 0;
    for (cJSON *row; (row = cJSON_DetachItemFromArray(rows, 0));)
        *ARRAY_PUSH(sorted, count) = (struct sortable_row){json_get(row, column)->valuedouble, row};
    if (count > 1)
        qsort(sorted, count, sizeof *sorted, compare_rows_descending);
    for (size_t i = 0; i < count; i++) {
        if (i < max_rows)
            cJSON_AddItemToArray(rows, sorted[i].row);
        else
            cJSON_Delete(sorted[i].row);
    }
    free(sorted);
}

size_t result_set_count_columns(const struct column_definition *columns)
{
    size_t count = 0;
    while (columns[count].name)
        count++;
    return count;
}

void result_set_write_description(struct buffer *out, const struct column_definition *columns,
                                  struct bytes formats)
{
    static const uint32_t oids[] = {[RESULT_TEXT] = 25, [RESULT_INTEGER] = 20, [RESULT_REAL] = 701};
    size_t message_start = wire_begin_message(out, PqMsg_RowDescription);
    wire_add_u16(out, result_set_count_columns(columns));
    for (size_t i = 0; columns[i].name; i++)
        wire_add_field(out, &(struct wire_field){
                                .name = bytes_from_string(columns[i].name),
                                .type = oids[columns[i].type],
                                .size = columns[i].type == RESULT_TEXT ? UINT16_MAX : 8,
                                .modifier = UINT32_MAX,
                                .format = wire_is_binary(formats, i),
                            });
    wire_end_message(out, message_start);
}

static void write_number(struct buffer *out, double value, enum result_type type, bool is_binary)
{
    uint64_t bits = llround(value);
    char text[32];
    if (type == RESULT_REAL)
        memcpy(&bits, &value, sizeof bits);
    if (is_binary) {
        wire_add_u32(out, sizeof bits);
        wire_add_u64(out, bits);
    } else {
        snprintf(text, sizeof text, "%.16g", type == RESULT_REAL ? value : round(value));
        wire_add_value(out, bytes_from_string(text));
    }
}

void result_set_write_row(struct buffer *out, const cJSON *row,
                          const struct column_definition *columns, struct bytes formats)
{
    size_t message_start = wire_begin_message(out, PqMsg_DataRow);
    wire_add_u16(out, result_set_count_columns(columns));
    for (size_t i = 0; columns[i].name; i++) {
        const cJSON *cell = json_get(row, columns[i].name);
        if (cJSON_IsNumber(cell))
            write_number(out, cell->valuedouble, columns[i].type, wire_is_binary(formats, i));
        else
            wire_add_value(out, cell ? bytes_from_string(cell->valuestring)
                                     : (struct bytes){nullptr, 0});
    }
    wire_end_message(out, message_start);
}

/* A result set, stored as a JSON array of objects keyed by column name. A missing member is SQL
 * NULL. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

enum result_type {
    RESULT_TEXT,
    RESULT_INTEGER,
    RESULT_REAL,
};

/* An array of these is terminated by a null `name`. */
struct column_definition {
    const char *name;
    enum result_type type;
};

cJSON *result_set_add_row(cJSON *rows);
/* Bytes that are not printable UTF-8 are written as \xNN. */
void row_set_bytes(cJSON *row, const char *column, struct bytes value);
/* Like row_set_bytes, but preserves newlines. Does nothing if `value` is nullptr. */
void row_set_text(cJSON *row, const char *column, const char *value);
void row_set_number(cJSON *row, const char *column, double value);
/* Sorts `rows` by the numeric `column`, descending, and keeps the first `max_rows`. */
void result_set_sort_and_limit(cJSON *rows, const char *column, size_t max_rows);

size_t result_set_count_columns(const struct column_definition *columns);
/* These write a RowDescription and a DataRow. `formats` holds the result formats of a Bind. */
void result_set_write_description(struct buffer *out, const struct column_definition *columns,
                                  struct bytes formats);
void result_set_write_row(struct buffer *out, const cJSON *row,
                          const struct column_definition *columns, struct bytes formats);

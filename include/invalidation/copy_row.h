/* Decodes a row of COPY's text format into a row key. */
#pragma once

#include "base/buffer.h"

/* `row` has the key columns and ends with a newline. Replaces the content of `key`. Returns false
 * if a column is NULL. It unescapes `row` in place. */
[[nodiscard]] bool copy_row_read_key(struct buffer *key, char *row, size_t row_size);

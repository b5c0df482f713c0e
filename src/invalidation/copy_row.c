#include "invalidation/copy_row.h"

#include "sql/row_key.h"

/* COPY TO writes no octal or hexadecimal escapes. */
static char decode_escape(char letter)
{
    static const char letters[] = "bfnrtv";
    static const char characters[] = "\b\f\n\r\t\v";
    const char *match = memchr(letters, letter, sizeof letters);
    return match ? characters[match - letters] : letter;
}

bool copy_row_read_key(struct buffer *key, char *row, size_t row_size)
{
    buffer_clear(key);
    size_t column_index = 0;
    size_t value_size = 0;
    for (size_t i = 0; i < row_size; i++) {
        if (row[i] == '\t' || row[i] == '\n') {
            row_key_append(key, column_index++, (struct bytes){row, value_size});
            value_size = 0;
        } else if (row[i] != '\\' || i + 1 == row_size) {
            row[value_size++] = row[i];
        } else if (row[++i] == 'N') {
            return false;
        } else {
            row[value_size++] = decode_escape(row[i]);
        }
    }
    return true;
}

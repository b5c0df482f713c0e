#include "protocol/resp.h"

void wire_add_resp_number(struct buffer *out, char type, size_t number)
{
    char line[24];
    char *first = line + sizeof line;
    *--first = '\n';
    *--first = '\r';
    do
        *--first = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    *--first = type;
    buffer_add(out, first, line + sizeof line - first);
}

void wire_add_resp_bulk(struct buffer *out, struct bytes value)
{
    wire_add_resp_number(out, '$', value.size);
    buffer_add_bytes(out, value);
    buffer_add(out, "\r\n", 2);
}

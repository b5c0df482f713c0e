/* The parts of the Redis protocol that commands and replies share. */
#pragma once

#include "base/buffer.h"

/* Appends the `type` byte, `number` and CRLF, as in ":3", "*2" or "$40". */
void wire_add_resp_number(struct buffer *out, char type, size_t number);
void wire_add_resp_bulk(struct buffer *out, struct bytes value);

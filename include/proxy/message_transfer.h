/* Moves one message from an input buffer to an output buffer as its bytes arrive, or discards it.
 */
#pragma once

#include "base/buffer.h"

struct message_transfer {
    size_t remaining_size; /* 0 between messages */
    bool is_discarded;
};

/* Returns the number of bytes consumed. `out` is not accessed if the message is discarded. */
static inline size_t message_transfer_continue(struct message_transfer *transfer, struct buffer *in,
                                               struct buffer *out)
{
    size_t size =
        buffer_size(in) < transfer->remaining_size ? buffer_size(in) : transfer->remaining_size;
    if (!transfer->is_discarded)
        buffer_add(out, in->data + in->start, size);
    buffer_consume(in, size);
    transfer->remaining_size -= size;
    return size;
}

/* The file that carries warm-up statements and hot entries from one run to the next. Its format is
 * a header line with the version, the records, and a 64-bit checksum of the records. */
#pragma once

#include "base/buffer.h"
#include "base/event_loop.h"

enum state_record_kind : char {
    STATE_TEMPLATE = 'S',
    STATE_REFRESH_REQUEST = 'R',
    STATE_HOT_REQUEST = 'H',
};

struct state_record {
    enum state_record_kind kind;
    struct bytes prefix_name; /* followed by a NUL */
    int64_t last_used_at;
    struct bytes serialized_request;
};

/* Does nothing once `records` has reached the size limit. */
void state_record_append(struct buffer *records, const struct state_record *record);
/* Removes the first record from `records`. Returns false at the end. */
bool state_record_take(struct bytes *records, struct state_record *record);

struct state_file;

/* `records` is empty if the file is missing or unusable. */
typedef void state_file_callback(void *context, struct bytes records);

/* Its functions are called on `loop`, and do their I/O on another thread. */
struct state_file *state_file_new(struct event_loop *loop);
void state_file_read(struct state_file *file, const char *path, state_file_callback *on_read,
                     void *context);
/* Replaces the file atomically. Does nothing while an earlier write is in progress. */
void state_file_write(struct state_file *file, const char *path, struct bytes records);
/* Writes on the calling thread, after the loop has stopped. No earlier write can replace it. */
void state_file_write_final(struct state_file *file, const char *path, struct bytes records);

/*
 * A non-blocking socket with an input and an output buffer, in plaintext or over TLS. The buffers
 * hold memory only while they hold data, so an idle stream is small.
 */
#pragma once

#include "base/buffer.h"
#include "base/event_loop.h"

#include <openssl/types.h>

struct stream {
    struct buffer in;
    struct buffer out;
    /* The reason that input ended (EOF or an error), or nullptr. `in` may still hold earlier
     * data. */
    const char *end_reason;
    /* Called when input arrived, blocked output drained, a handshake finished or the stream ended.
     * It may close the stream and free its owner. Both fields may be changed at any time. */
    void (*notify)(void *owner);
    void *owner;
    SSL *tls;

    int socket;
    struct event *readable;
    struct event *writable;
    bool reading;
    bool blocked; /* `out` holds data that the socket would not accept */
    bool handshaking;
    /* Whether `readable` is added to the loop. To save system calls, it is removed only if it fires
     * while `reading` is false. */
    bool read_event_added;
    const char *write_error;
};

/* Takes ownership of a non-blocking `socket`, which may still be connecting, and starts reading. */
struct stream *stream_new(struct event_loop *loop, int socket, void (*notify)(void *owner),
                          void *owner);
/* Closes at once; unsent output is dropped. Accepts nullptr. */
void stream_free(struct stream *stream);

/* Takes ownership of `tls`, which is in connect or accept state. Both buffers must be empty. */
void stream_start_tls(struct stream *stream, SSL *tls);
void stream_set_reading(struct stream *stream, bool reading);
/* Gives `out` a pooled block, to avoid repeated reallocation. Call it before appending. */
void stream_prepare_output(struct stream *stream);
/* Writes as much of `out` as the socket accepts, and the rest when it becomes writable. A write
 * error discards the output. Later in the same iteration, even if `reading` is false, the remaining
 * input is read, `end_reason` is set and `notify` is called. */
void stream_flush(struct stream *stream);
/* Returns the memory of empty buffers to the pool. */
void stream_release_buffers(struct stream *stream);
/* Whether the first byte, which is left unread, begins a TLS handshake. */
bool stream_peek_tls_handshake(const struct stream *stream);

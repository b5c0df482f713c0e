#include "net/stream.h"

#include "base/memory.h"
#include "net/buffer_pool.h"
#include "net/tls.h"

#include <assert.h>
#include <errno.h>
#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

constexpr int TLS_HANDSHAKE_RECORD = 0x16;
constexpr size_t MIN_READ_SIZE = 16 * 1024; /* a whole TLS record */
constexpr int MAX_FINAL_READS = 16;         /* reads of the remaining input after a failed write */

static const char CLOSED_REASON[] = "connection closed";

static void set_read_event(struct stream *stream, bool enabled)
{
    if (stream->read_event_added == enabled)
        return;
    stream->read_event_added = enabled;
    if (enabled)
        event_add(stream->readable, nullptr);
    else
        event_del(stream->readable);
}

static void end_input(struct stream *stream, const char *reason)
{
    stream->end_reason = reason;
    set_read_event(stream, false);
}

/* Returns the error if a TLS call failed permanently. Otherwise schedules a retry and returns
 * nullptr. */
static const char *handle_tls_error(struct stream *stream, int result)
{
    int saved_errno = errno;
    switch (SSL_get_error(stream->tls, result)) {
    case SSL_ERROR_WANT_READ:
        return nullptr;
    case SSL_ERROR_WANT_WRITE:
        event_add(stream->writable, nullptr);
        return nullptr;
    case SSL_ERROR_ZERO_RETURN:
        return CLOSED_REASON;
    case SSL_ERROR_SYSCALL:
        SSL_set_quiet_shutdown(stream->tls, 1);
        ERR_clear_error();
        return saved_errno ? strerror(saved_errno) : CLOSED_REASON;
    default:
        SSL_set_quiet_shutdown(stream->tls, 1);
        return tls_take_error();
    }
}

/* SSL_get_error reads the error queue and errno, so both must be clear before a TLS call. */
static void clear_errors(void)
{
    if (ERR_peek_error())
        ERR_clear_error();
    errno = 0;
}

static size_t reserve_input(struct buffer *in)
{
    buffer_pool_acquire(in);
    buffer_reserve(in, MIN_READ_SIZE);
    size_t free_size = in->capacity - in->end;
    return free_size < POOLED_BUFFER_SIZE ? free_size : POOLED_BUFFER_SIZE;
}

static void receive_plain(struct stream *stream)
{
    size_t free_size = reserve_input(&stream->in);
    ssize_t count = recv(stream->socket, stream->in.data + stream->in.end, free_size, 0);
    if (count > 0)
        stream->in.end += count;
    else if (count == 0)
        end_input(stream, CLOSED_REASON);
    else if (errno != EAGAIN)
        end_input(stream, strerror(errno));
}

/* Leaves no complete record buffered in OpenSSL, where it would trigger no read event. Read-ahead
 * saves a system call per record. It stops after POOLED_BUFFER_SIZE bytes, so that a fast peer
 * cannot monopolize the loop. */
static void receive_tls(struct stream *stream)
{
    size_t total = 0;
    do {
        size_t free_size = reserve_input(&stream->in);
        SSL_set_read_ahead(stream->tls, total < POOLED_BUFFER_SIZE);
        clear_errors();
        int count = SSL_read(stream->tls, stream->in.data + stream->in.end, (int)free_size);
        if (count <= 0) {
            const char *error = handle_tls_error(stream, count);
            if (error)
                end_input(stream, error);
            return;
        }
        stream->in.end += count;
        total += count;
    } while (SSL_has_pending(stream->tls));
}

/* Returns whether input arrived or ended, so that `notify` must be called. */
static bool receive_input(struct stream *stream)
{
    size_t previous_size = buffer_size(&stream->in);
    if (stream->tls)
        receive_tls(stream);
    else
        receive_plain(stream);
    if (buffer_size(&stream->in) == 0)
        buffer_pool_release(&stream->in);
    return stream->end_reason || buffer_size(&stream->in) > previous_size;
}

static const char *send_plain(struct stream *stream)
{
    struct bytes output = buffer_bytes(&stream->out);
    ssize_t count = send(stream->socket, output.data, output.size, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN)
        return strerror(errno);
    if (count > 0)
        buffer_consume(&stream->out, count);
    if (buffer_size(&stream->out) > 0)
        event_add(stream->writable, nullptr);
    return nullptr;
}

static const char *send_tls(struct stream *stream)
{
    while (buffer_size(&stream->out) > 0) {
        struct bytes output = buffer_bytes(&stream->out);
        size_t count;
        clear_errors();
        if (!SSL_write_ex(stream->tls, output.data, output.size, &count))
            return handle_tls_error(stream, 0);
        buffer_consume(&stream->out, count);
    }
    return nullptr;
}

static void send_output(struct stream *stream)
{
    if (!stream->write_error) {
        stream->write_error = stream->tls ? send_tls(stream) : send_plain(stream);
        if (stream->write_error)
            event_active(stream->writable, EV_WRITE, 0);
    }
    if (stream->write_error)
        buffer_clear(&stream->out);
    stream->blocked = buffer_size(&stream->out) > 0;
}

/* Reads the remaining input first, because a peer often sends an error before it disconnects. */
static void end_after_write_failure(struct stream *stream)
{
    if (stream->end_reason)
        return;
    for (int i = 0; i < MAX_FINAL_READS && !stream->end_reason; i++) {
        if (!receive_input(stream))
            break;
    }
    end_input(stream, stream->write_error);
}

static void continue_handshake(struct stream *stream)
{
    clear_errors();
    int result = SSL_do_handshake(stream->tls);
    const char *error = result == 1 ? nullptr : handle_tls_error(stream, result);
    if (result != 1 && !error)
        return;
    stream->handshaking = false;
    if (error) {
        long verify_result = SSL_get_verify_result(stream->tls);
        if (verify_result != X509_V_OK && SSL_get_verify_mode(stream->tls) != SSL_VERIFY_NONE)
            error = X509_verify_cert_error_string(verify_result);
        stream->write_error = error;
        end_input(stream, error);
    } else if (SSL_has_pending(stream->tls)) {
        receive_input(stream);
    }
    stream_flush(stream);
    stream->notify(stream->owner);
}

static void on_readable(evutil_socket_t, short, void *argument)
{
    struct stream *stream = argument;
    if (stream->handshaking) {
        continue_handshake(stream);
        return;
    }
    if (!stream->reading) {
        set_read_event(stream, false);
        return;
    }
    /* A TLS write can be waiting for input. */
    if (stream->tls && stream->blocked)
        event_add(stream->writable, nullptr);
    if (receive_input(stream))
        stream->notify(stream->owner);
}

static void on_writable(evutil_socket_t, short, void *argument)
{
    struct stream *stream = argument;
    if (stream->handshaking) {
        continue_handshake(stream);
        return;
    }
    if (stream->write_error) {
        end_after_write_failure(stream);
    } else if (stream->blocked) {
        send_output(stream);
        if (stream->blocked || stream->write_error)
            return;
    } else if (stream->end_reason || !receive_input(stream)) {
        /* The event was for a TLS read that needed to write, and that read produced no input. */
        return;
    }
    stream->notify(stream->owner);
}

struct stream *stream_new(struct event_loop *loop, int socket, void (*notify)(void *owner),
                          void *owner)
{
    size_t event_size = event_get_struct_event_size();
    struct stream *stream = memory_new(sizeof *stream + 2 * event_size);
    stream->notify = notify;
    stream->owner = owner;
    stream->socket = socket;
    stream->readable = (struct event *)(stream + 1);
    stream->writable = (struct event *)((char *)stream->readable + event_size);
    struct event_base *base = event_loop_get_base(loop);
    event_assign(stream->readable, base, socket, EV_READ | EV_PERSIST, on_readable, stream);
    event_assign(stream->writable, base, socket, EV_WRITE, on_writable, stream);
    stream_set_reading(stream, true);
    return stream;
}

void stream_free(struct stream *stream)
{
    if (!stream)
        return;
    event_del(stream->readable);
    event_del(stream->writable);
    if (stream->tls) {
        if (SSL_is_init_finished(stream->tls) && !stream->blocked)
            SSL_shutdown(stream->tls);
        SSL_free(stream->tls);
        ERR_clear_error();
    }
    close(stream->socket);
    buffer_pool_release(&stream->in);
    buffer_pool_release(&stream->out);
    free(stream);
}

bool stream_peek_tls_handshake(const struct stream *stream)
{
    char first = 0;
    recv(stream->socket, &first, 1, MSG_PEEK);
    return first == TLS_HANDSHAKE_RECORD;
}

void stream_start_tls(struct stream *stream, SSL *tls)
{
    assert(!stream->tls && buffer_size(&stream->in) == 0 && buffer_size(&stream->out) == 0);
    stream->tls = tls;
    stream->handshaking = true;
    tls_attach(tls, &stream->socket);
    set_read_event(stream, !stream->end_reason);
    event_active(stream->writable, EV_WRITE, 0);
}

void stream_set_reading(struct stream *stream, bool reading)
{
    stream->reading = reading;
    if (reading && !stream->end_reason)
        set_read_event(stream, true);
}

void stream_prepare_output(struct stream *stream)
{
    buffer_pool_acquire(&stream->out);
}

void stream_flush(struct stream *stream)
{
    if (buffer_size(&stream->out) > 0 && !stream->blocked && !stream->handshaking)
        send_output(stream);
}

void stream_release_buffers(struct stream *stream)
{
    if (stream->in.data && buffer_size(&stream->in) == 0)
        buffer_pool_release(&stream->in);
    if (stream->out.data && buffer_size(&stream->out) == 0)
        buffer_pool_release(&stream->out);
}

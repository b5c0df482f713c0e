#include "postgres/cancel_request.h"

#include "base/memory.h"
#include "postgres/connector.h"
#include "protocol/codec.h"

struct cancel_request {
    struct connector *connector;
    struct stream *stream;
    struct buffer packet;
    cancel_request_callback *on_done;
    void *owner;
};

void cancel_request_abandon(struct cancel_request *request)
{
    if (!request)
        return;
    connector_cancel(request->connector);
    stream_free(request->stream);
    buffer_free(&request->packet);
    free(request);
}

static void finish_request(struct cancel_request *request, const char *error)
{
    cancel_request_callback *on_done = request->on_done;
    void *owner = request->owner;
    cancel_request_abandon(request);
    on_done(owner, error);
}

/* The server closes the connection after it has signalled the backend. */
static void on_stream_event(void *owner)
{
    struct cancel_request *request = owner;
    if (request->stream->end_reason)
        finish_request(request, nullptr);
}

static void on_connected(void *owner, struct stream *stream, const char *error)
{
    struct cancel_request *request = owner;
    request->connector = nullptr;
    if (!stream) {
        finish_request(request, error);
        return;
    }
    request->stream = stream;
    stream->notify = on_stream_event;
    stream->owner = request;
    buffer_add_bytes(&stream->out, buffer_bytes(&request->packet));
    stream_flush(stream);
}

struct cancel_request *cancel_request_start(struct event_loop *loop,
                                            const struct server_options *options,
                                            struct bytes cancel_key,
                                            cancel_request_callback *on_done, void *owner)
{
    struct cancel_request *request = memory_new(sizeof *request);
    *request = (struct cancel_request){.on_done = on_done, .owner = owner};
    wire_add_u32(&request->packet, 2 * sizeof(uint32_t) + cancel_key.size);
    wire_add_u32(&request->packet, CANCEL_REQUEST_CODE);
    buffer_add_bytes(&request->packet, cancel_key);
    request->connector = connector_start(loop, options, false, on_connected, request);
    return request;
}

/*
 * A null server, the benchmark's target "floor": it measures the cost of the client and the kernel
 * alone. It listens on loopback, accepts any login, and replies to every statement with one fixed
 * row, using one recv() and one send() per batch of messages.
 */
#include <arpa/inet.h>
#include <err.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "protocol/message_types.h"

constexpr int MAX_WORKERS = 64;
constexpr size_t BUFFER_SIZE = 16384;
constexpr size_t PAYLOAD_SIZE = 200;

constexpr size_t TYPE_SIZE = 1;   /* the type byte, which startup packets lack */
constexpr size_t LENGTH_SIZE = 4; /* the length field, which counts itself */
constexpr size_t HEADER_SIZE = TYPE_SIZE + LENGTH_SIZE;
constexpr size_t MIN_STARTUP_PACKET_SIZE = LENGTH_SIZE + sizeof(uint32_t);
constexpr uint32_t PROTOCOL_3_0 = 3 << 16;
constexpr uint32_t AUTH_REQ_OK = 0;
constexpr uint32_t INT4OID = 23;
constexpr uint32_t TEXTOID = 25;

struct buffer {
    size_t size;
    char data[BUFFER_SIZE];
};

/* Built before the workers start, and read-only afterwards. */
struct replies {
    struct buffer by_request_type[UINT8_MAX + 1];
    struct buffer login_accepted;
    struct buffer encryption_refused;
};

enum client_state {
    CLIENT_STARTUP,
    CLIENT_READY
};

struct client {
    int socket;
    enum client_state state;
    struct event *read_event;
    const struct replies *replies;
    struct buffer input;
};

struct worker {
    struct event_base *base;
    const struct replies *replies;
    int socket_pipe[2]; /* carries accepted sockets from the main thread */
};

static void append_bytes(struct buffer *buffer, const void *data, size_t size)
{
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

static void append_u16(struct buffer *buffer, uint16_t value)
{
    append_bytes(buffer, &(uint16_t){htons(value)}, sizeof value);
}

static void append_u32(struct buffer *buffer, uint32_t value)
{
    append_bytes(buffer, &(uint32_t){htonl(value)}, sizeof value);
}

static void append_string(struct buffer *buffer, const char *string)
{
    append_bytes(buffer, string, strlen(string) + 1);
}

static void append_header(struct buffer *buffer, char type, size_t body_size)
{
    append_bytes(buffer, &type, TYPE_SIZE);
    append_u32(buffer, (uint32_t)(LENGTH_SIZE + body_size));
}

static void append_message(struct buffer *buffer, char type, const void *body, size_t body_size)
{
    append_header(buffer, type, body_size);
    append_bytes(buffer, body, body_size);
}

static void append_column_description(struct buffer *body, const char *name, uint32_t type_oid,
                                      int16_t type_size)
{
    append_string(body, name);
    append_u32(body, 0); /* table OID */
    append_u16(body, 0); /* column number */
    append_u32(body, type_oid);
    append_u16(body, type_size);
    append_u32(body, UINT32_MAX); /* no type modifier */
    append_u16(body, 0);          /* text format */
}

static void append_row_description(struct buffer *buffer)
{
    struct buffer body = {};

    append_u16(&body, 2); /* column count */
    append_column_description(&body, "id", INT4OID, sizeof(int32_t));
    append_column_description(&body, "payload", TEXTOID, -1);
    append_message(buffer, PqMsg_RowDescription, body.data, body.size);
}

static void append_column_value(struct buffer *body, const char *value, uint32_t size)
{
    append_u32(body, size);
    append_bytes(body, value, size);
}

static void append_result(struct buffer *buffer)
{
    static const char id[] = "5000";
    static const char command_tag[] = "SELECT 1";
    char payload[PAYLOAD_SIZE];
    struct buffer body = {};

    memset(payload, 'x', sizeof payload);
    append_u16(&body, 2); /* column count */
    append_column_value(&body, id, sizeof id - 1);
    append_column_value(&body, payload, sizeof payload);
    append_message(buffer, PqMsg_DataRow, body.data, body.size);
    append_message(buffer, PqMsg_CommandComplete, command_tag, sizeof command_tag);
}

static void append_ready_for_query(struct buffer *buffer)
{
    append_message(buffer, PqMsg_ReadyForQuery, &(char){TRANSACTION_STATUS_IDLE}, 1);
}

static void append_login_reply(struct buffer *buffer)
{
    static const char encoding[] = "client_encoding\0UTF8";

    append_header(buffer, PqMsg_AuthenticationRequest, sizeof AUTH_REQ_OK);
    append_u32(buffer, AUTH_REQ_OK);
    append_message(buffer, PqMsg_ParameterStatus, encoding, sizeof encoding);
    append_ready_for_query(buffer);
}

static void build_replies(struct replies *replies)
{
    struct buffer *by_type = replies->by_request_type;

    append_login_reply(&replies->login_accepted);
    append_bytes(&replies->encryption_refused, "N", 1);

    append_header(&by_type[PqMsg_Parse], PqMsg_ParseComplete, 0);
    append_header(&by_type[PqMsg_Bind], PqMsg_BindComplete, 0);
    append_header(&by_type[PqMsg_Close], PqMsg_CloseComplete, 0);
    append_row_description(&by_type[PqMsg_Describe]);
    append_result(&by_type[PqMsg_Execute]);
    append_ready_for_query(&by_type[PqMsg_Sync]);

    append_row_description(&by_type[PqMsg_Query]);
    append_result(&by_type[PqMsg_Query]);
    append_ready_for_query(&by_type[PqMsg_Query]);
}

static uint32_t read_u32(const char *data)
{
    uint32_t value;

    memcpy(&value, data, sizeof value);
    return ntohl(value);
}

/* The socket is blocking, which is safe because benchmark clients always read their replies. */
static bool flush_output(const struct client *client, struct buffer *output)
{
    ssize_t size = (ssize_t)output->size;

    output->size = 0;
    return size == 0 || send(client->socket, output->data, size, MSG_NOSIGNAL) == size;
}

/* Returns the reply to `message`. A startup packet of any other version than 3.0 is treated as an
 * SSLRequest or a GSSENCRequest. */
static const struct buffer *handle_message(struct client *client, const char *message)
{
    if (client->state == CLIENT_READY)
        return &client->replies->by_request_type[(uint8_t)message[0]];
    if (read_u32(message + LENGTH_SIZE) != PROTOCOL_3_0)
        return &client->replies->encryption_refused;
    client->state = CLIENT_READY;
    return &client->replies->login_accepted;
}

/* Replies to every complete message in the input buffer, and keeps the remaining bytes. Returns
 * false if the connection must be closed. */
static bool process_input(struct client *client)
{
    struct buffer *input = &client->input;
    struct buffer output;
    size_t offset = 0;

    output.size = 0;
    while (input->size - offset >= HEADER_SIZE) {
        const char *message = input->data + offset;
        bool is_startup = client->state == CLIENT_STARTUP;
        size_t type_size = is_startup ? 0 : TYPE_SIZE;
        size_t size = type_size + read_u32(message + type_size);

        if (size < (is_startup ? MIN_STARTUP_PACKET_SIZE : HEADER_SIZE) || size > BUFFER_SIZE)
            return false;
        if (size > input->size - offset)
            break;

        const struct buffer *reply = handle_message(client, message);

        if (output.size + reply->size > BUFFER_SIZE && !flush_output(client, &output))
            return false;
        append_bytes(&output, reply->data, reply->size);
        offset += size;
    }
    input->size -= offset;
    memmove(input->data, input->data + offset, input->size);
    return flush_output(client, &output);
}

static void on_readable(evutil_socket_t socket, short, void *argument)
{
    struct client *client = argument;
    struct buffer *input = &client->input;
    ssize_t size = recv(socket, input->data + input->size, BUFFER_SIZE - input->size, 0);

    if (size > 0) {
        input->size += size;
        if (process_input(client))
            return;
    }
    event_free(client->read_event);
    close(socket);
    free(client);
}

static struct event *add_read_event(struct event_base *base, int descriptor,
                                    event_callback_fn callback, void *argument)
{
    struct event *event = event_new(base, descriptor, EV_READ | EV_PERSIST, callback, argument);

    if (!event || event_add(event, nullptr) != 0)
        errx(1, "cannot add a read event for descriptor %d", descriptor);
    return event;
}

static void on_socket_assigned(evutil_socket_t pipe_fd, short, void *argument)
{
    struct worker *worker = argument;
    struct client *client = calloc(1, sizeof *client);

    if (!client || read(pipe_fd, &client->socket, sizeof client->socket) < 0)
        err(1, "cannot receive an accepted socket");
    client->replies = worker->replies;
    client->read_event = add_read_event(worker->base, client->socket, on_readable, client);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;

    add_read_event(worker->base, worker->socket_pipe[0], on_socket_assigned, worker);
    event_base_dispatch(worker->base);
    return nullptr;
}

static void start_worker(struct worker *worker, const struct replies *replies)
{
    pthread_t thread;

    worker->replies = replies;
    worker->base = event_base_new();
    if (!worker->base || pipe(worker->socket_pipe) != 0 ||
        pthread_create(&thread, nullptr, run_worker, worker) != 0)
        errx(1, "cannot start a worker");
}

/* Accepted sockets inherit TCP_NODELAY. */
static int open_listener(uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int enabled = 1;

    if (listener < 0 ||
        setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled) != 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        err(1, "cannot listen on port %u", port);
    return listener;
}

int main(int argc, char **argv)
{
    static struct replies replies;
    static struct worker workers[MAX_WORKERS];
    long port = argc == 3 ? strtol(argv[1], nullptr, 10) : 0;
    long worker_count = argc == 3 ? strtol(argv[2], nullptr, 10) : 0;

    if (port < 1 || port > UINT16_MAX || worker_count < 1 || worker_count > MAX_WORKERS)
        errx(2, "usage: null_server PORT WORKERS");
    build_replies(&replies);
    for (long i = 0; i < worker_count; i++)
        start_worker(&workers[i], &replies);

    int listener = open_listener((uint16_t)port);

    for (long index = 0;; index = (index + 1) % worker_count) {
        int socket = accept(listener, nullptr, nullptr);

        if (socket < 0 || write(workers[index].socket_pipe[1], &socket, sizeof socket) < 0)
            err(1, "cannot accept a client");
    }
}

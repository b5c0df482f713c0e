/* The linker substitutes these for the functions that use another thread, a file or the network. */
#include "fixture.h"

#include "base/memory.h"
#include "invalidation/credential_poller.h"
#include "loader/waiter.h"
#include "postgres/connector.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>

#define STUB_FOR(name) __asm__("__wrap_" #name)

void complete_fetch(struct fetch_coordinator *coordinator, struct waiter *waiter)
    STUB_FOR(fetch_coordinator_submit);
void assign_to_fixture(struct worker_pool *, struct worker_client *client)
    STUB_FOR(worker_pool_assign);
struct connector *start_connection(struct event_loop *loop, const struct server_options *, bool,
                                   connector_callback *on_done, void *owner)
    STUB_FOR(connector_start);
void cancel_connection(struct connector *connector) STUB_FOR(connector_cancel);
struct credential_refresh *start_refresh(struct credential_poller *, struct event_loop *loop,
                                         void (*on_done)(void *owner), void *owner)
    STUB_FOR(credential_refresh_start);
void cancel_refresh(struct credential_refresh *refresh) STUB_FOR(credential_refresh_cancel);
FILE *open_config(const char *path, const char *mode) STUB_FOR(fopen);
[[gnu::alias("__wrap_fopen")]] FILE *open_config64(const char *path, const char *mode)
    STUB_FOR(fopen64);
FILE *real_fopen(const char *path, const char *mode) __asm__("__real_fopen");
int resolve_numeric_host(const char *host, const char *port, const struct addrinfo *hints,
                         struct addrinfo **addresses) STUB_FOR(getaddrinfo);
int real_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                     struct addrinfo **addresses) __asm__("__real_getaddrinfo");

struct connector {
    struct task task;
    connector_callback *on_done;
    void *owner;
};

struct credential_refresh {
    struct task task;
    void (*on_done)(void *owner);
    void *owner;
};

static struct bytes config_text;
struct peer stub_server;

void stub_add_description(struct buffer *out, bool with_parameters)
{
    if (with_parameters)
        wire_add_message(out, PqMsg_ParameterDescription,
                         (struct bytes){(char[]){0, 1, 0, 0, 0, 23}, 6});
    size_t length_offset = wire_begin_message(out, PqMsg_RowDescription);
    wire_add_u16(out, 1);
    wire_add_field(out, &(struct wire_field){.name = bytes_from_string("id"), .type = 23});
    wire_end_message(out, length_offset);
}

static struct entry *create_entry(const struct owned_request *owned, size_t row_count)
{
    struct buffer reply = {};
    enum request_kind kind = owned->request.kind;
    if (kind != REQUEST_BIND)
        stub_add_description(&reply, kind == REQUEST_DESCRIBE);
    struct message description = {};
    wire_peek(buffer_bytes(&reply), &description);
    row_count = kind == REQUEST_DESCRIBE ? 0 : row_count;
    for (size_t i = 0; i < row_count; i++)
        wire_add_message(&reply, PqMsg_DataRow, (struct bytes){(char[]){0, 1, 0, 0, 0, 1, '7'}, 7});
    if (kind != REQUEST_DESCRIBE)
        wire_add_select_complete(&reply, row_count);
    struct entry *entry =
        entry_new(owned->cache_key, buffer_bytes(&reply), description.size, row_count);
    entry->validity.load_started_at = clock_wall();
    entry->validity.expires_at = DURATION_NEVER;
    buffer_free(&reply);
    return entry;
}

/* The result depends only on the row keys, so that an input always takes the same path. */
void complete_fetch(struct fetch_coordinator *coordinator, struct waiter *waiter)
{
    uint64_t outcome = hash_stable(waiter->owned->row_keys.texts, 0) % 8;
    if (waiter->owned->row_keys.count == 0 || outcome < 6) {
        waiter->result = FETCH_RESULT_ENTRY;
        waiter->source = COUNT_ANSWER_LOAD;
        waiter->entry = create_entry(waiter->owned, outcome % 3);
        local_cache_insert(coordinator->local_cache, waiter->entry);
    } else {
        waiter->result = outcome == 6 ? FETCH_RESULT_RELAY : FETCH_RESULT_REFUSED;
        waiter->refusal_rule = COUNT_REFUSED_QUEUE;
        waiter->relay_reason = RELAY_LOAD_FAILED;
    }
    waiter_complete(waiter);
}

void assign_to_fixture(struct worker_pool *, struct worker_client *client)
{
    worker_client_attach(client, &fixture.worker);
    client->start(client);
}

static void finish_connection(struct task *task)
{
    struct connector *connector = CONTAINER_OF(task, struct connector, task);
    if (connector->on_done) {
        peer_close(&stub_server);
        int socket = peer_open(&stub_server);
        connector->on_done(connector->owner,
                           stream_new(fixture.worker.loop, socket, nullptr, nullptr), nullptr);
    }
    free(connector);
}

struct connector *start_connection(struct event_loop *loop, const struct server_options *, bool,
                                   connector_callback *on_done, void *owner)
{
    struct connector *connector = memory_new(sizeof *connector);
    *connector = (struct connector){.on_done = on_done, .owner = owner};
    event_loop_post(loop, &connector->task, finish_connection);
    return connector;
}

void cancel_connection(struct connector *connector)
{
    if (connector)
        connector->on_done = nullptr;
}

static void finish_refresh(struct task *task)
{
    struct credential_refresh *refresh = CONTAINER_OF(task, struct credential_refresh, task);
    if (refresh->on_done)
        refresh->on_done(refresh->owner);
    free(refresh);
}

struct credential_refresh *start_refresh(struct credential_poller *, struct event_loop *loop,
                                         void (*on_done)(void *owner), void *owner)
{
    struct credential_refresh *refresh = memory_new(sizeof *refresh);
    *refresh = (struct credential_refresh){.on_done = on_done, .owner = owner};
    event_loop_post(loop, &refresh->task, finish_refresh);
    return refresh;
}

void cancel_refresh(struct credential_refresh *refresh)
{
    if (refresh)
        refresh->on_done = nullptr;
}

/* libFuzzer's own calls of fopen also reach this stub. */
FILE *open_config(const char *path, const char *mode)
{
    if (!config_text.data)
        return real_fopen(path, mode);
    if (strcmp(path, "conf") == 0)
        return fmemopen((char *)config_text.data, config_text.size, mode);
    errno = ENOENT;
    return nullptr;
}

struct config *stub_load_config(struct bytes content, char **error)
{
    config_text = content;
    struct config *config = config_load("conf", error);
    config_text.data = nullptr;
    return config;
}

int resolve_numeric_host(const char *host, const char *port, const struct addrinfo *hints,
                         struct addrinfo **addresses)
{
    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    return real_getaddrinfo(host, port, &numeric, addresses);
}

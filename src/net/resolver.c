#include "net/resolver.h"

#include "base/memory.h"

#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>

struct dns_query {
    struct task task;
    char *host;
    char port[8];
    struct dns_result result;
    dns_callback *done;
    atomic_bool is_cancelled;
    void *owner;
};

static void resolve_host(struct dns_query *query, int flags)
{
    struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    struct dns_result *result = &query->result;
    int status = getaddrinfo(query->host, query->port, &hints, &found);
    result->error = status ? gai_strerror(status) : nullptr;
    if (status)
        return;
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next)
        *ARRAY_PUSH(result->addresses, result->count) =
            socket_address_from_sockaddr(entry->ai_addr, entry->ai_addrlen);
    freeaddrinfo(found);
}

static void resolve_blocking(void *argument)
{
    struct dns_query *query = argument;
    if (!query->is_cancelled)
        resolve_host(query, 0);
}

static void finish_query(void *argument)
{
    struct dns_query *query = argument;
    if (!query->is_cancelled)
        query->done(query->owner, query->result);
    else
        free(query->result.addresses);
    free(query->host);
    free(query);
}

static void on_finish_task(struct task *task)
{
    finish_query(CONTAINER_OF(task, struct dns_query, task));
}

struct dns_query *dns_query_start(struct event_loop *loop, const char *host, uint16_t port,
                                  dns_callback *done, void *owner)
{
    struct dns_query *query = memory_new(sizeof *query);
    *query = (struct dns_query){.host = memory_copy_string(host), .done = done, .owner = owner};
    snprintf(query->port, sizeof query->port, "%u", port);
    resolve_host(query, AI_NUMERICHOST);
    if (query->result.error)
        event_loop_offload(loop, resolve_blocking, finish_query, query);
    else
        event_loop_post(loop, &query->task, on_finish_task);
    return query;
}

void dns_query_cancel(struct dns_query *query)
{
    if (query)
        query->is_cancelled = true;
}

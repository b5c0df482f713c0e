#include "proxy/proxy.h"

#include "base/memory.h"
#include "proxy/session.h"

/* A connection from accept until its login has finished. */
struct accepted_socket {
    struct worker_client worker_client;
    struct proxy *proxy;
    struct login_settings *settings;
    int socket;
    bool is_over_limit;
};

struct cancel_task {
    struct task task;
    struct proxy_worker *proxy_worker;
    size_t key_size;
    char key[];
};

struct proxy *proxy_new(struct worker_pool *pool, console_opener *open_console,
                        void *console_context)
{
    struct proxy *proxy = memory_new(sizeof *proxy);
    proxy->pool = pool;
    proxy->open_console = open_console;
    proxy->console_context = console_context;
    for (unsigned i = 0; i < pool->worker_count; i++) {
        proxy->workers[i] = memory_new(sizeof *proxy->workers[i]);
        proxy->workers[i]->worker = pool->workers[i];
    }
    return proxy;
}

static void on_login_accepted(void *owner, struct login_result *login)
{
    struct accepted_socket *accepted = owner;
    struct worker *worker = accepted->worker_client.worker;
    if (login->is_console) {
        /* A console does not count towards max_clients. */
        worker_client_detach(&accepted->worker_client);
        accepted->proxy->open_console(accepted->proxy->console_context, worker, login);
    } else {
        session_start(accepted->proxy->workers[worker->index], &accepted->worker_client, login);
    }
    free(accepted);
}

static void on_login_closed(void *owner)
{
    struct accepted_socket *accepted = owner;
    worker_client_detach(&accepted->worker_client);
    free(accepted);
}

static void run_cancel_task(struct task *task)
{
    struct cancel_task *cancel = CONTAINER_OF(task, struct cancel_task, task);
    struct session *session = map_get(&cancel->proxy_worker->sessions_by_cancel_key,
                                      (struct bytes){cancel->key, cancel->key_size});
    if (session)
        session_cancel(session);
    free(cancel);
}

/* The session can be on any worker, so each one looks the key up. */
static void on_cancel_request(void *owner, struct bytes key)
{
    const struct proxy *proxy = ((struct accepted_socket *)owner)->proxy;
    for (unsigned i = 0; i < proxy->pool->worker_count; i++) {
        struct cancel_task *cancel = memory_new(sizeof *cancel + key.size);
        cancel->proxy_worker = proxy->workers[i];
        cancel->key_size = key.size;
        memcpy(cancel->key, key.data, key.size);
        event_loop_post(proxy->pool->workers[i]->loop, &cancel->task, run_cancel_task);
    }
}

static void start_login(struct worker_client *client)
{
    static const struct login_handler handler = {on_login_accepted, on_login_closed,
                                                 on_cancel_request};
    struct accepted_socket *accepted = CONTAINER_OF(client, struct accepted_socket, worker_client);
    login_start(client->worker->loop, client->worker->cache_context->database, accepted->settings,
                accepted->socket, accepted->is_over_limit, &handler, accepted);
    login_settings_release(accepted->settings);
    accepted->settings = nullptr;
}

void proxy_accept(struct proxy *proxy, int socket, const struct login_settings *settings,
                  bool is_over_limit)
{
    struct accepted_socket *accepted = memory_new(sizeof *accepted);
    *accepted = (struct accepted_socket){.worker_client.start = start_login,
                                         .proxy = proxy,
                                         .settings = login_settings_retain(settings),
                                         .socket = socket,
                                         .is_over_limit = is_over_limit};
    worker_pool_assign(proxy->pool, &accepted->worker_client);
}

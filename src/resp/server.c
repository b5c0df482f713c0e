#include "resp/server.h"

#include "base/log.h"
#include "net/listener.h"
#include "resp/client.h"

static void accept_client(void *owner, int socket)
{
    struct resp_server *server = owner;
    struct resp_client_options options = {
        .id = ++server->last_client_id,
        .worker_pool = server->worker_pool,
        .settings = server->settings,
        .password = &server->password,
        .login_timeout = server->login_timeout,
        .exceeds_max_clients =
            worker_pool_count_clients(server->worker_pool) >= server->max_clients,
    };
    resp_client_accept(socket, &options);
}

static void apply_config(struct resp_server *server, const struct config *config,
                         const struct login_settings *settings)
{
    login_settings_release(server->settings);
    server->settings = login_settings_retain(settings);
    server->max_clients = config->max_clients;
    server->login_timeout = config->login_timeout;
    resp_password_set(&server->password, config->resp.password);
}

bool resp_server_open(struct resp_server *server, struct event_loop *loop,
                      struct worker_pool *worker_pool, const struct config *config,
                      const struct login_settings *settings)
{
    if (config->resp.listen.count == 0)
        return true;
    server->worker_pool = worker_pool;
    resp_password_init(&server->password);
    apply_config(server, config, settings);
    server->listener = listener_open(loop, &config->resp.listen, accept_client, server);
    if (!server->listener)
        return false;
    log_info("Redis clients are served on %s", config->resp.listen.items[0].text);
    return true;
}

void resp_server_reconfigure(struct resp_server *server, const struct config *config,
                             const struct login_settings *settings)
{
    if (server->listener)
        apply_config(server, config, settings);
}

void resp_server_close(struct resp_server *server)
{
    listener_close(server->listener);
    login_settings_release(server->settings);
    server->listener = nullptr;
    server->settings = nullptr;
}

/* The main thread starts the other threads, accepts connections and handles signals. */
#include "daemon/daemon.h"

#include "admin/console.h"
#include "admin/health_check.h"
#include "admin/http_routes.h"
#include "admin/http_server.h"
#include "admin/sync_call.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/version.h"
#include "config/config_dump.h"
#include "daemon/database_lifecycle.h"
#include "daemon/watchdog.h"
#include "invalidation/invalidation_thread.h"
#include "net/listener.h"
#include "proxy/proxy.h"
#include "resp/server.h"

#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

constexpr int64_t TICK_INTERVAL = 10 * MILLISECOND;

struct daemon {
    const char *config_path;
    struct login_settings *login_settings;
    struct daemon_handle handle;
    struct listener *listener;
    struct resp_server resp_server;
    struct http_server *http_server;
    struct console_server console_server;
    struct health_check *health_check;
    struct watchdog *watchdog;
    struct event *tick_timer;
    struct event *signals[3];
    enum {
        DAEMON_STARTING,
        DAEMON_RUNNING,
        DAEMON_STOPPING,
    } state;
    int64_t deadline; /* of start-up or of shutdown, depending on `state` */
};

static bool is_ready(const struct daemon_handle *handle)
{
    const struct daemon *daemon = CONTAINER_OF(handle, struct daemon, handle);
    return daemon->state == DAEMON_RUNNING && health_check_can_relay(daemon->health_check);
}

static unsigned count_clients(const struct daemon *daemon)
{
    return worker_pool_count_clients(daemon->handle.worker_pool);
}

static struct login_settings *create_login_settings(const struct daemon *daemon,
                                                    struct config *config, char **error)
{
    struct login_settings *settings = login_settings_new(config, error);
    if (settings)
        settings->server_options->primary = &daemon->handle.database->invalidation->primary;
    return settings;
}

static void accept_client(void *argument, int socket)
{
    const struct daemon *daemon = argument;
    proxy_accept(daemon->handle.proxy, socket, daemon->login_settings,
                 count_clients(daemon) >= daemon->handle.config->max_clients);
}

/* An event loop runs its tasks in order, so by now reads wait for the catalog of the new
 * configuration. */
static void log_reload(void *argument)
{
    const struct daemon *daemon = argument;
    log_info("reloaded %s", daemon->config_path);
}

/* The file and the certificates are read before any state changes, so a failure has no effect.
 * Returns nullptr, or an error message that the caller frees. */
static char *replace_config(struct daemon *daemon)
{
    char *error = nullptr;
    struct config *config = config_load(daemon->config_path, &error);
    char *restart_option = config ? config_needs_restart(daemon->handle.config, config) : nullptr;
    if (restart_option)
        error = memory_format("a change to %s needs a restart", restart_option);
    struct login_settings *login_settings =
        error ? nullptr : create_login_settings(daemon, config, &error);
    free(restart_option);
    if (!login_settings) {
        if (config)
            config_release(config);
        return error;
    }
    login_settings_release(daemon->login_settings);
    config_release(daemon->handle.config);
    daemon->login_settings = login_settings;
    daemon->handle.config = config;
    invalidation_thread_reconfigure(daemon->handle.database->invalidation, config);
    event_loop_call_sync(daemon->handle.database->invalidation->loop, log_reload, daemon);
    resp_server_reconfigure(&daemon->resp_server, config, login_settings);
    return nullptr;
}

static char *reload_daemon(struct daemon *daemon)
{
    if (daemon->state == DAEMON_STOPPING)
        return memory_copy_string("Seawall is stopping");
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%lld", (long long)clock_read(CLOCK_MONOTONIC));
    char *error = replace_config(daemon);
    daemon->handle.reload_failed = error != nullptr;
    if (error)
        log_error("the old configuration stays in force: %s", error);
    sd_notify(0, "READY=1");
    return error;
}

static char *reload_config(struct daemon_handle *handle)
{
    return reload_daemon(CONTAINER_OF(handle, struct daemon, handle));
}

static void on_tick(void *argument)
{
    struct daemon *daemon = argument;
    bool is_past_deadline = clock_now() > daemon->deadline;
    if (daemon->state == DAEMON_STARTING &&
        (is_past_deadline || database_lifecycle_has_started(daemon->handle.database))) {
        daemon->state = DAEMON_RUNNING;
        log_info(is_past_deadline ? "ready, though start-up is not over after startup_timeout"
                                  : "ready");
    }
    if (daemon->state == DAEMON_STOPPING && (is_past_deadline || count_clients(daemon) == 0))
        event_base_loopbreak(event_loop_get_base(daemon->handle.loop));
    if (daemon->state != DAEMON_RUNNING)
        timer_set(daemon->tick_timer, TICK_INTERVAL);
}

static void begin_shutdown(struct daemon *daemon)
{
    log_info("stopping once open transactions are over");
    sd_notify(0, "STOPPING=1");
    daemon->state = DAEMON_STOPPING;
    daemon->deadline = clock_now() + daemon->handle.config->shutdown_timeout;
    listener_close(daemon->listener);
    resp_server_close(&daemon->resp_server);
    daemon->listener = nullptr;
    worker_pool_drain(daemon->handle.worker_pool);
    timer_set(daemon->tick_timer, 0);
}

static void on_signal(evutil_socket_t signal_number, short, void *argument)
{
    struct daemon *daemon = argument;
    if (signal_number == SIGHUP) {
        free(reload_daemon(daemon));
    } else if (daemon->state == DAEMON_STOPPING) {
        event_base_loopbreak(event_loop_get_base(daemon->handle.loop));
    } else {
        begin_shutdown(daemon);
    }
}

static void install_signal_handlers(struct daemon *daemon)
{
    static const int signal_numbers[] = {SIGHUP, SIGINT, SIGTERM};
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++) {
        daemon->signals[i] = evsignal_new(event_loop_get_base(daemon->handle.loop),
                                          signal_numbers[i], on_signal, daemon);
        event_add(daemon->signals[i], nullptr);
    }
}

static void raise_file_limit()
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static bool open_listeners(struct daemon *daemon)
{
    char *error = nullptr;
    if (!(daemon->login_settings = create_login_settings(daemon, daemon->handle.config, &error))) {
        log_error("%s", error);
        free(error);
        return false;
    }
    daemon->listener =
        listener_open(daemon->handle.loop, &daemon->handle.config->listen, accept_client, daemon);
    if (!daemon->listener ||
        !resp_server_open(&daemon->resp_server, daemon->handle.loop, daemon->handle.worker_pool,
                          daemon->handle.config, daemon->login_settings))
        return false;
    daemon->http_server = http_server_open(daemon->handle.loop, &daemon->handle.config->http,
                                           http_route_request, &daemon->handle);
    return daemon->http_server != nullptr;
}

static int run_daemon(struct daemon *daemon, const char *path, struct config *config)
{
    daemon->config_path = path;
    daemon->handle = (struct daemon_handle){.loop = event_loop_new("main"),
                                            .worker_pool = worker_pool_new(config->workers),
                                            .database = database_lifecycle_create(config),
                                            .config = config,
                                            .started_at = clock_wall(),
                                            .is_ready = is_ready,
                                            .reload = reload_config};
    daemon->handle.proxy =
        proxy_new(daemon->handle.worker_pool, console_open, &daemon->console_server);
    daemon->console_server.daemon = &daemon->handle;
    daemon->deadline = clock_now() + config->startup_timeout;
    daemon->tick_timer = timer_new(daemon->handle.loop, on_tick, daemon);
    install_signal_handlers(daemon);
    raise_file_limit();
    if (!open_listeners(daemon))
        return EXIT_FAILURE;

    database_lifecycle_start(daemon->handle.database, config);
    worker_pool_start(daemon->handle.worker_pool, daemon->handle.database);
    daemon->health_check = health_check_start(&daemon->handle);
    daemon->watchdog =
        watchdog_start(daemon->handle.loop, daemon->handle.database, daemon->handle.worker_pool);
    log_info("seawall " SEAWALL_VERSION " is listening on %s, with %u workers",
             config->listen.items[0].text, config->workers);
    /* Clients can be relayed from here on, so dependent systemd units may start. */
    sd_notify(0, "READY=1");
    timer_set(daemon->tick_timer, 0);
    event_base_dispatch(event_loop_get_base(daemon->handle.loop));

    if (count_clients(daemon) > 0)
        log_warning("closing %u clients that have not finished", count_clients(daemon));
    listener_close(daemon->listener);
    resp_server_close(&daemon->resp_server);
    worker_pool_stop(daemon->handle.worker_pool);
    database_lifecycle_stop(daemon->handle.database);
    log_info("stopped");
    return EXIT_SUCCESS;
}

int daemon_run(const char *path, struct config *config)
{
    /* Static storage, because what it owns is not freed before the process exits. */
    static struct daemon daemon;
    return run_daemon(&daemon, path, config);
}

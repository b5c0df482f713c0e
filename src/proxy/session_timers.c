#include "proxy/session_timers.h"

#include "base/clock.h"
#include "base/event_loop.h"
#include "base/memory.h"
#include "proxy/internal_query.h"
#include "proxy/local_reply.h"
#include "stats/counters.h"

/* Returns the shortest of the timeouts that apply to a read, or 0 if none is set. */
static int64_t get_read_timeout(const struct session_context *context)
{
    const int64_t timeouts[] = {context->transaction_timeout, context->statement_timeout,
                                context->lock_timeout};
    int64_t shortest = 0;
    for (size_t i = 0; i < COUNT_OF(timeouts); i++)
        if (timeouts[i] > 0 && (shortest == 0 || timeouts[i] < shortest))
            shortest = timeouts[i];
    return shortest;
}

static void on_read_timeout(void *argument)
{
    struct session *session = argument;
    if (session->state != SESSION_AWAITING_CACHE)
        return;
    const struct session_context *context = session->context_tracker.context;
    int64_t timeout = get_read_timeout(context);
    session_await_server(session); /* a keepalive may be outstanding */
    if (timeout == context->transaction_timeout) {
        cache_client_abort(&session->cache_client);
        session_close_with_error(session, "25P04",
                                 "terminating connection due to transaction timeout");
    } else if (timeout == context->statement_timeout) {
        local_reply_cancel_message(session, "canceling statement due to statement timeout");
    } else {
        /* lock_timeout: only PostgreSQL knows whether the load is waiting for a lock. */
        cache_client_abort(&session->cache_client);
        session->current.is_relayed = true;
        counters_add_relayed(nullptr, RELAY_LOAD_FAILED);
    }
    session->timers.resume(session);
}

static bool can_send_keepalive(const struct session *session)
{
    return (session->state == SESSION_RUNNING || session->state == SESSION_AWAITING_CACHE) &&
           session->client.request_transfer.remaining_size == 0 && session->server &&
           server_connection_is_idle(session->server);
}

static void on_keepalive(void *argument)
{
    struct session *session = argument;
    if (can_send_keepalive(session)) {
        internal_query_send_sync(session);
        if (session->state == SESSION_RUNNING)
            session_await_server(session);
        session->timers.local_count_at_ready = session->local_count;
    }
    session->timers.resume(session);
}

/* Whether the client is active in a way that the server cannot see. */
static bool is_locally_active(const struct session *session)
{
    return session->local_count != session->timers.local_count_at_ready ||
           deferred_transaction_is_active(&session->transaction) ||
           session->batch.state != BATCH_NONE || session->state == SESSION_AWAITING_CACHE;
}

/* Creates `*timer` if necessary. Returns whether it is stopped. */
static bool ensure_timer(struct session *session, struct event **timer, void (*fire)(void *session))
{
    if (!*timer)
        *timer = timer_new(session->worker_client.worker->loop, fire, session);
    return !evtimer_pending(*timer, nullptr);
}

void session_timers_update(struct session *session)
{
    struct session_timers *timers = &session->timers;
    const struct session_context *context = session->context_tracker.context;
    if (!context)
        return;
    int64_t timeout = session->state == SESSION_AWAITING_CACHE ? get_read_timeout(context) : 0;
    if (timeout > 0 && ensure_timer(session, &timers->read_timer, on_read_timeout))
        timer_set(timers->read_timer, timeout);
    if (context->idle_session_timeout > 0 && is_locally_active(session) &&
        can_send_keepalive(session) &&
        ensure_timer(session, &timers->keepalive_timer, on_keepalive))
        timer_set(timers->keepalive_timer,
                  timers->last_ready_at + context->idle_session_timeout / 2 - clock_wall());
}

void session_timers_record_ready(struct session *session)
{
    const struct session_context *context = session->context_tracker.context;
    if (context && context->idle_session_timeout > 0)
        session->timers.local_count_at_ready = session->local_count;
    session->timers.last_ready_at = clock_wall();
}

void session_timers_free(struct session_timers *timers)
{
    if (timers->read_timer)
        event_free(timers->read_timer);
    if (timers->keepalive_timer)
        event_free(timers->keepalive_timer);
}

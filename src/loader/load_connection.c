#include "loader/load_connection.h"

#include "base/log.h"
#include "loader/load_results.h"
#include "protocol/message_types.h"

static constexpr int64_t CONNECT_RETRY_DELAY = SECOND;
/* An idle connection counts against its role's CONNECTION LIMIT, so it is not kept for ever. */
static constexpr int64_t IDLE_TIMEOUT = 300 * SECOND;
/* PostgreSQL ignores a cancel request that arrives between two statements, so it is repeated. Each
 * request costs the server a process, so the interval also limits their rate. */
static constexpr int64_t CANCEL_INTERVAL = 250 * MILLISECOND;

static const struct cache_plan *get_batch_plan(const struct load_connection *connection)
{
    return connection->batch.fetches[0]->owned->request.plan;
}

static void close_connection(struct load_connection *connection)
{
    role_connection_close(connection->connection);
    load_batch_reset(&connection->batch);
    connection->group->open_count -= connection->is_open;
    connection->is_open = false;
}

/* Loads that have an entry are done, the one at `failed_index` gets `outcome`, and the others are
 * skipped. The callbacks may start the next batch on this connection, so they run last. */
static void finish_batch(struct load_connection *connection, size_t failed_index,
                         enum load_outcome outcome, bool closes)
{
    struct load_connection_group *group = connection->group;
    struct load_batch finished = connection->batch;
    connection->last_used_at = clock_now();
    batch_sizer_record(&group->batch_sizer, finished.fetches[0]->owned->statement_hash,
                       connection->last_used_at - finished.fetches[0]->started_at,
                       outcome != LOAD_DONE && outcome != LOAD_PREEMPTED);
    if (connection->is_batch_cancelled && load_outcome_is_transient_error(outcome))
        outcome = LOAD_CANCELLED;
    load_batch_clear(&connection->batch);
    event_del(connection->flush_event);
    connection->free_batch_slots = 0;
    connection->is_batch_cancelled = false;
    if (closes)
        close_connection(connection);

    if (finished.is_catalog_outdated)
        group->callbacks->on_catalog_outdated(group->callback_context);
    for (size_t i = 0; i < finished.fetch_count; i++) {
        if (i < finished.entry_count)
            group->callbacks->on_load_finished(finished.fetches[i], LOAD_DONE, finished.entries[i]);
        else
            group->callbacks->on_load_finished(finished.fetches[i],
                                               i == failed_index ? outcome : LOAD_SKIPPED, nullptr);
    }
}

void load_connection_abort(struct load_connection *connection, size_t index,
                           enum load_outcome outcome)
{
    finish_batch(connection, index, outcome, true);
}

static void send_batch(void *argument)
{
    struct load_connection *connection = argument;
    connection->free_batch_slots = 0;
    event_del(connection->flush_event);
    wire_add_empty_message(role_connection_get_output(connection->connection), PqMsg_Sync);
    role_connection_flush(connection->connection);
}

static void start_last_load(struct load_connection *connection)
{
    struct load_batch *batch = &connection->batch;
    struct pending_fetch *fetch = batch->fetches[batch->fetch_count - 1];
    if (batch->fetch_count == 1) {
        connection->free_batch_slots =
            batch_sizer_get_size(&connection->group->batch_sizer, fetch->owned->statement_hash);
        role_connection_set_message_limit(connection->connection,
                                          pending_fetch_get_prefix(fetch)->max_entry_size);
    }
    connection->group->callbacks->on_load_started(fetch);
    load_batch_encode_last(batch, role_connection_get_output(connection->connection));
    if (--connection->free_batch_slots == 0)
        send_batch(connection);
    else
        event_active(connection->flush_event, EV_TIMEOUT, 0);
}

bool load_connection_has_login(const struct load_connection *connection,
                               const struct cache_plan *plan)
{
    return role_connection_matches(connection->connection, plan->context->login,
                                   plan->catalog->server_id);
}

static void on_opened(void *owner)
{
    struct load_connection *connection = owner;
    struct load_connection_group *group = connection->group;
    const struct cache_plan *plan = get_batch_plan(connection);
    connection->is_open = true;
    group->open_count++;
    group->has_logged_connect_error = false;
    login_backoff_record_success(&group->login_backoff, plan->context->login);
    if (pending_fetch_is_cancellable(connection->batch.fetches[0]))
        finish_batch(connection, 0, LOAD_CANCELLED, false);
    else if (load_connection_has_login(connection, plan))
        start_last_load(connection);
    else
        finish_batch(connection, 0, LOAD_REJECTED, false);
}

static void on_message(void *owner, const struct message *message)
{
    struct load_connection *connection = owner;
    struct load_batch *batch = &connection->batch;
    if (batch->fetch_count > 0 && load_results_handle_message(batch, message))
        finish_batch(connection, batch->entry_count, batch->outcome,
                     batch->outcome == LOAD_LOST || batch->outcome == LOAD_OVERSIZED);
}

static void on_connection_freed(void *owner)
{
    const struct load_connection_group *group = ((struct load_connection *)owner)->group;
    group->callbacks->on_connection_freed(group->callback_context);
}

static void on_failed(void *owner, enum role_connection_failure failure, const char *reason)
{
    struct load_connection *connection = owner;
    struct load_connection_group *group = connection->group;
    const struct load_batch *batch = &connection->batch;
    enum load_outcome outcome = LOAD_LOST;
    if (failure == ROLE_CONNECTION_UNREACHABLE) {
        connection->retry_at = clock_now() + CONNECT_RETRY_DELAY;
        if (!group->has_logged_connect_error)
            log_warning("cannot open a connection for loads: %s", reason);
        group->has_logged_connect_error = true;
    } else if (failure == ROLE_CONNECTION_REFUSED) {
        login_backoff_record_refusal(&group->login_backoff,
                                     get_batch_plan(connection)->context->login, reason);
        outcome = LOAD_NO_LOGIN;
    } else if (failure == ROLE_CONNECTION_MESSAGE_LIMIT) {
        /* After a rejected load, the message belongs to a later one, which is skipped. */
        outcome = batch->outcome == LOAD_DONE ? LOAD_OVERSIZED : batch->outcome;
    }
    if (batch->fetch_count > 0) {
        load_connection_abort(connection, batch->entry_count, outcome);
    } else {
        close_connection(connection);
        on_connection_freed(connection);
    }
}

void load_connection_init(struct load_connection *connection, struct load_connection_group *group)
{
    static const struct role_connection_callbacks callbacks = {on_opened, on_message, on_failed,
                                                               on_connection_freed};
    *connection = (struct load_connection){
        .group = group,
        .connection =
            role_connection_new(group->environment, "seawall load", &callbacks, connection),
        .flush_event = timer_new(group->environment->loop, send_batch, connection),
    };
}

bool load_connection_is_busy(const struct load_connection *connection)
{
    return connection->batch.fetch_count > 0 ||
           role_connection_is_cancelling(connection->connection);
}

bool load_connection_is_free(const struct load_connection *connection)
{
    return !load_connection_is_busy(connection) &&
           (connection->is_open || connection->retry_at == 0 ||
            connection->retry_at <= clock_now());
}

void load_connection_run(struct load_connection *connection, struct pending_fetch *fetch)
{
    const struct cache_plan *plan = fetch->owned->request.plan;
    struct load_batch *batch = &connection->batch;
    if (batch->fetch_count == 0 && connection->is_open &&
        (!load_connection_has_login(connection, plan) ||
         role_connection_is_outdated(connection->connection)))
        close_connection(connection);
    batch->fetches[batch->fetch_count++] = fetch;
    if (connection->is_open)
        start_last_load(connection);
    else
        role_connection_open(connection->connection, plan->catalog->config, plan->catalog->database,
                             plan->context->login);
}

/* A cancel request aborts the batch's transaction, so none of its fetches may be needed. */
static bool is_batch_cancellable(const struct load_connection *connection)
{
    const struct load_batch *batch = &connection->batch;
    for (size_t i = 0; i < batch->fetch_count; i++)
        if (!pending_fetch_is_cancellable(batch->fetches[i]))
            return false;
    return connection->free_batch_slots == 0;
}

void load_connection_on_tick(struct load_connection *connection)
{
    int64_t now = clock_now();
    if (!connection->is_open || role_connection_is_cancelling(connection->connection))
        return;
    if (connection->batch.fetch_count == 0) {
        if (now - connection->last_used_at > IDLE_TIMEOUT)
            close_connection(connection);
    } else if (now - connection->cancel_sent_at > CANCEL_INTERVAL &&
               is_batch_cancellable(connection)) {
        connection->cancel_sent_at = now;
        connection->is_batch_cancelled = true;
        role_connection_cancel(connection->connection);
    }
}

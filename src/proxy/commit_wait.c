#include "proxy/commit_wait.h"

#include "base/memory.h"
#include "protocol/message_types.h"
#include "sql/effects.h"

#include <assert.h>

static void set_state(struct commit_wait *wait, enum commit_wait_state state)
{
    assert(state != COMMIT_WAIT_WAITING || wait->state == COMMIT_WAIT_IDLE);
    assert(state != COMMIT_WAIT_FINISHED || wait->state == COMMIT_WAIT_WAITING);
    wait->state = state;
}

static struct barrier_set *get_barriers(const struct commit_wait *wait)
{
    return database_get_barriers(wait->cache_context->database);
}

static void on_barriers(struct barrier_waiter *waiter, unsigned passed_barriers)
{
    struct commit_wait *wait = CONTAINER_OF(waiter, struct commit_wait, barrier_waiter);
    barriers_require(get_barriers(wait), wait->awaited_barriers & ~passed_barriers);
    set_state(wait, COMMIT_WAIT_FINISHED);
    wait->on_finished(wait);
}

void commit_wait_init(struct commit_wait *wait, struct cache_thread_context *cache_context,
                      void (*on_finished)(struct commit_wait *wait))
{
    wait->cache_context = cache_context;
    wait->barrier_waiter.done = on_barriers;
    wait->on_finished = on_finished;
}

void commit_wait_cancel(struct commit_wait *wait)
{
    barrier_wait_cancel(&wait->barrier_waiter);
    set_state(wait, COMMIT_WAIT_IDLE);
}

static bool is_commit_tag(struct bytes body)
{
    struct cursor cursor = cursor_from_bytes(body);
    struct bytes tag = cursor_read_string(&cursor);
    return strncmp(tag.data, "COMMIT", strlen("COMMIT")) == 0 || bytes_equal_string(tag, "CALL") ||
           bytes_equal_string(tag, "DO");
}

/* Returns 0 if `reply` cannot tell the client that a commit has happened. */
static unsigned get_required_barriers(const struct commit_wait *wait, const struct message *reply,
                                      bool is_cached_database)
{
    unsigned barriers = (wait->effects & EFFECT_ROWS ? BARRIER_ROWS : 0) |
                        (wait->effects & EFFECT_CATALOG ? BARRIER_CATALOG : 0);
    switch (reply->type) {
    case PqMsg_NotificationResponse: /* reports a commit of any session, with unknown effects */
        return is_cached_database ? BARRIER_BOTH : 0;
    case PqMsg_ReadyForQuery:
        return reply->body.size == 1 && *reply->body.data == TRANSACTION_STATUS_IDLE ? barriers : 0;
    case PqMsg_CommandComplete:
        return barriers && is_commit_tag(reply->body) ? barriers : 0;
    case PqMsg_ErrorResponse: /* a procedure can commit and then fail */
        return barriers & BARRIER_CATALOG ? barriers : 0;
    default:
        return 0;
    }
}

bool commit_wait_delay_reply(struct commit_wait *wait, const struct message *reply,
                             size_t received_size, bool is_cached_database)
{
    if (wait->state == COMMIT_WAIT_FINISHED) {
        set_state(wait, COMMIT_WAIT_IDLE);
        return false;
    }
    unsigned required = get_required_barriers(wait, reply, is_cached_database);
    unsigned covered = wait->covered_size > 0 ? wait->covered_barriers : 0;
    if ((required & ~covered) == 0)
        return false;
    barriers_record_write(get_barriers(wait));
    /* Waiting has no benefit while no client reads from cache, or while a barrier is overdue. */
    unsigned awaited =
        database_has_recent_reads(wait->cache_context->database)
            ? required & ~barriers_get_overdue(get_barriers(wait), required, BARRIER_TIMEOUT)
            : 0;
    barriers_require_lazily(get_barriers(wait), required & ~awaited & BARRIER_ROWS);
    barriers_require(get_barriers(wait), required & ~awaited & BARRIER_CATALOG);
    if (awaited == 0)
        return false;
    wait->awaited_barriers = awaited;
    wait->covered_barriers = required;
    wait->covered_size = received_size;
    set_state(wait, COMMIT_WAIT_WAITING);
    barrier_wait_start(wait->cache_context->barrier_wait_queue, &wait->barrier_waiter, awaited,
                       BARRIER_TIMEOUT);
    return true;
}

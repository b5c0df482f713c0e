#include "proxy/context_tracker.h"

#include "base/hash.h"
#include "protocol/message_types.h"
#include "sql/effects.h"

#include <assert.h>
#include <strings.h>

static void set_state(struct context_tracker *tracker, enum context_state state)
{
    assert(state != CONTEXT_QUERY_CANCELLED || !tracker->context);
    tracker->state = state;
}

static void discard_context(struct context_tracker *tracker)
{
    session_context_release(tracker->context);
    tracker->context = nullptr;
}

void context_tracker_free(struct context_tracker *tracker)
{
    discard_context(tracker);
}

void context_tracker_begin_query(struct context_tracker *tracker, const struct catalog *catalog)
{
    tracker->catalog_generation = catalog->generation;
    set_state(tracker, CONTEXT_QUERIED);
}

void context_tracker_complete_query(struct context_tracker *tracker, struct bytes text)
{
    if (tracker->context && bytes_equal(text, tracker->context->text))
        return;
    discard_context(tracker);
    tracker->context = session_context_intern(text);
    if (tracker->context && tracker->context->lacks_temporary_names &&
        !tracker->has_temporary_schema) {
        tracker->has_temporary_schema = true;
        set_state(tracker, CONTEXT_STALE);
    }
}

void context_tracker_fail_query(struct context_tracker *tracker, bool is_cancelled)
{
    discard_context(tracker);
    if (is_cancelled && tracker->state == CONTEXT_QUERIED)
        set_state(tracker, CONTEXT_QUERY_CANCELLED);
}

static bool mentions_transaction_timeout(struct bytes text)
{
    const struct bytes name = bytes_from_string("transaction_timeout");
    for (size_t i = 0; i + name.size <= text.size; i++)
        if (strncasecmp(text.data + i, name.data, name.size) == 0)
            return true;
    return false;
}

/* A BEGIN is deferred on the basis of a stale context, which is wrong if transaction_timeout has
 * been set since. Without a context, the BEGIN queries it first. */
static void check_transaction_timeout(struct context_tracker *tracker,
                                      const struct message *request)
{
    if (!mentions_transaction_timeout(request->body))
        return;
    discard_context(tracker);
    set_state(tracker, CONTEXT_STALE);
}

/* Returns 0 unless `request` is a Query that only assigns settings, and whose meaning depends on
 * neither the client encoding nor standard_conforming_strings. */
static uint64_t hash_assignment(const struct message *request, unsigned effects)
{
    bool is_assignment = request->type == PqMsg_Query && effects == EFFECT_CONTEXT &&
                         bytes_are_ascii(request->body) &&
                         !memchr(request->body.data, '\\', request->body.size);
    return is_assignment ? hash_seeded(request->body) : 0;
}

void context_tracker_record_request(struct context_tracker *tracker, const struct message *request,
                                    unsigned effects, bool is_server_idle)
{
    if (tracker->state == CONTEXT_QUERY_CANCELLED &&
        (request->type == PqMsg_Query || request->type == PqMsg_Sync))
        set_state(tracker, CONTEXT_STALE);
    if (!(effects & EFFECT_CONTEXT))
        return;
    if (request->type == PqMsg_Parse) {
        check_transaction_timeout(tracker, request);
        return;
    }
    uint64_t hash = hash_assignment(request, effects);
    if (hash != 0 && hash == tracker->last_set_hash)
        return;
    tracker->last_set_hash = 0;
    tracker->pending_set_hash = is_server_idle ? hash : 0;
    set_state(tracker, CONTEXT_STALE);
    if (request->type == PqMsg_Query)
        check_transaction_timeout(tracker, request);
}

void context_tracker_record_error(struct context_tracker *tracker)
{
    /* A repetition of the last assignment may have failed partway. */
    if (tracker->last_set_hash)
        set_state(tracker, CONTEXT_STALE);
    tracker->last_set_hash = tracker->pending_set_hash = 0;
}

void context_tracker_record_ready(struct context_tracker *tracker, char transaction_status)
{
    if (tracker->pending_set_hash && transaction_status == TRANSACTION_STATUS_IDLE)
        tracker->last_set_hash = tracker->pending_set_hash;
    tracker->pending_set_hash = 0;
}

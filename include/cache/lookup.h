/* The cache as a frontend sees it: a request goes in, and an entry or a decision comes out. */
#pragma once

#include "cache/cache_client.h"
#include "storage/entry.h"
#include "storage/request.h"

enum lookup_status {
    LOOKUP_ENTRY,
    LOOKUP_WAIT,   /* repeat the call after the client's `resume` */
    LOOKUP_REPLAN, /* the plan is of an older catalog: repeat the call with a new one */
    LOOKUP_RELAY,
    LOOKUP_REFUSED,
};

struct lookup_result {
    const struct entry *entry; /* of LOOKUP_ENTRY; valid until cache_end_read */
    enum relay_reason reason;  /* of LOOKUP_RELAY */
    const char *sqlstate;      /* of LOOKUP_REFUSED */
    const char *refusing_rule; /* of LOOKUP_REFUSED: the option's name */
    /* The error of LOOKUP_REFUSED, or a NOTICE that must accompany the entry, or nullptr. Valid
     * until the thread's next lookup. */
    const char *message;
};

/* Between cache_begin_read and cache_end_read. */
enum lookup_status cache_read(struct cache_client *client, const struct request *request,
                              struct lookup_result *result);
/* Runs the steps of cache_read that precede the tiers, without waiting or counting. LOOKUP_ENTRY
 * means that the read is cacheable, and comes without an entry. The row keys are left in `thread`,
 * if they could be read. */
enum lookup_status cache_explain(struct cache_thread_context *thread, const struct request *request,
                                 struct lookup_result *result);

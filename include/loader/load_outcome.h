/* How a load ended. */
#pragma once

enum load_outcome {
    LOAD_DONE,
    LOAD_OVERSIZED, /* its reply exceeds max_entry_size */
    LOAD_SKIPPED,   /* PostgreSQL did not run it, because another load of its batch failed */
    LOAD_CANCELLED, /* by Seawall, because nobody waited for it */
    LOAD_PREEMPTED, /* by Seawall, to free its connection for another prefix */
    LOAD_NO_LOGIN,  /* PostgreSQL refused to let Seawall log in as the role */
    LOAD_REJECTED,  /* with an error that the statement caused */
    LOAD_FAILED,    /* with an error that the server's condition caused */
    LOAD_LOST,      /* with its connection */
};

/* Whether the same load might succeed later. */
static inline bool load_outcome_is_transient_error(enum load_outcome outcome)
{
    return outcome == LOAD_FAILED || outcome == LOAD_LOST || outcome == LOAD_PREEMPTED;
}

static inline bool load_outcome_is_error(enum load_outcome outcome)
{
    return outcome == LOAD_REJECTED || outcome == LOAD_NO_LOGIN ||
           load_outcome_is_transient_error(outcome);
}

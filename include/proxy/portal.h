/* The unnamed portal, while the Bind that created it has been answered locally. */
#pragma once

#include "proxy/prepared_statement.h"
#include "storage/entry.h"

enum portal_state {
    PORTAL_NONE,
    PORTAL_ROWS,    /* its rows come from a cache entry */
    PORTAL_COMMAND, /* a local command, whose Execute is already in the input buffer */
    PORTAL_COMMAND_EXECUTED,
    /* PORTAL_ROWS, after an empty placeholder portal has been created on the server. Execute and
     * Describe are relayed, and the placeholder's replies are replaced from the entry. */
    PORTAL_PLACEHOLDER,
    PORTAL_PLACEHOLDER_REPLACED, /* the client has dropped it, but such replies may be pending */
};

/* A zeroed struct is no portal. */
struct portal {
    enum portal_state state; /* changed only by portal_set_state */
    struct prepared_statement *statement;
    const struct entry *entry;
    bool is_entry_retained; /* otherwise it is borrowed until cache_end_read */
    struct buffer result_formats;
    size_t reply_offset; /* of the next row, in the entry's reply */
    size_t remaining_row_count;
};

void portal_set_state(struct portal *portal, enum portal_state state);
/* `entry` is nullptr for a command. */
void portal_bind(struct portal *portal, struct prepared_statement *statement,
                 const struct entry *entry, struct bytes result_formats);
/* Append the reply to a Describe and to an Execute. */
void portal_describe(const struct portal *portal, struct buffer *out);
void portal_execute(struct portal *portal, struct buffer *out, size_t row_limit);
/* Call before cache_end_read. */
void portal_retain_entry(struct portal *portal);
void portal_close(struct portal *portal);
void portal_free(struct portal *portal);

static inline bool portal_has_placeholder(const struct portal *portal)
{
    return portal->state == PORTAL_PLACEHOLDER || portal->state == PORTAL_PLACEHOLDER_REPLACED;
}

#include "proxy/portal.h"

#include "protocol/message_types.h"

#include <assert.h>

void portal_set_state(struct portal *portal, enum portal_state state)
{
    static const enum portal_state predecessors[] = {
        [PORTAL_ROWS] = PORTAL_NONE,
        [PORTAL_COMMAND] = PORTAL_NONE,
        [PORTAL_COMMAND_EXECUTED] = PORTAL_COMMAND,
        [PORTAL_PLACEHOLDER] = PORTAL_ROWS,
        [PORTAL_PLACEHOLDER_REPLACED] = PORTAL_PLACEHOLDER,
    };
    assert(state == PORTAL_NONE || portal->state == predecessors[state]);
    portal->state = state;
}

void portal_bind(struct portal *portal, struct prepared_statement *statement,
                 const struct entry *entry, struct bytes result_formats)
{
    portal_close(portal);
    portal_set_state(portal, entry ? PORTAL_ROWS : PORTAL_COMMAND);
    portal->statement = prepared_statement_retain(statement);
    portal->entry = entry;
    portal->reply_offset = 0;
    portal->remaining_row_count = entry ? entry->row_count : 0;
    buffer_clear(&portal->result_formats);
    buffer_add_bytes(&portal->result_formats, result_formats);
}

void portal_describe(const struct portal *portal, struct buffer *out)
{
    if (portal->entry)
        wire_add_row_description(out, prepared_statement_get_columns(portal->statement),
                                 buffer_bytes(&portal->result_formats));
    else
        wire_add_empty_message(out, PqMsg_NoData);
}

/* PostgreSQL sends PortalSuspended whenever it has sent `row_limit` rows, even if none remain. */
void portal_execute(struct portal *portal, struct buffer *out, size_t row_limit)
{
    struct bytes unsent = bytes_skip(entry_get_reply(portal->entry), portal->reply_offset);
    if (portal->reply_offset == 0 && row_limit > portal->remaining_row_count) {
        buffer_add_bytes(out, unsent);
        portal->reply_offset = unsent.size;
        portal->remaining_row_count = 0;
        return;
    }
    size_t row_count =
        row_limit < portal->remaining_row_count ? row_limit : portal->remaining_row_count;
    size_t size = 0;
    struct message row;
    for (size_t i = 0; i < row_count && wire_peek(bytes_skip(unsent, size), &row) == WIRE_COMPLETE;
         i++)
        size += row.size;
    buffer_add(out, unsent.data, size);
    portal->reply_offset += size;
    portal->remaining_row_count -= row_count;
    if (row_count == row_limit)
        wire_add_empty_message(out, PqMsg_PortalSuspended);
    else
        wire_add_select_complete(out, row_count);
}

void portal_retain_entry(struct portal *portal)
{
    if (portal->entry && !portal->is_entry_retained) {
        entry_retain(portal->entry);
        portal->is_entry_retained = true;
    }
}

void portal_close(struct portal *portal)
{
    if (portal->state == PORTAL_NONE)
        return;
    if (portal->is_entry_retained)
        entry_release((struct entry *)portal->entry);
    prepared_statement_release(portal->statement);
    portal->statement = nullptr;
    portal->entry = nullptr;
    portal->is_entry_retained = false;
    portal_set_state(portal, PORTAL_NONE);
}

void portal_free(struct portal *portal)
{
    portal_close(portal);
    buffer_free(&portal->result_formats);
}

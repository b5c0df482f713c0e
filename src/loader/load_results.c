#include "loader/load_results.h"

#include "base/string_set.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"

#include <stdio.h>

static enum load_step get_current_step(const struct load_batch *batch)
{
    return *buffer_bytes(&batch->steps).data;
}

/* The request whose replies are arriving. */
static const struct owned_request *get_current_request(const struct load_batch *batch)
{
    return batch->fetches[batch->entry_count]->owned;
}

/* The first failure determines the outcome. */
static void fail_load(struct load_batch *batch, enum load_outcome outcome)
{
    if (batch->outcome == LOAD_DONE)
        batch->outcome = outcome;
}

static void fail_with_outdated_catalog(struct load_batch *batch)
{
    batch->is_catalog_outdated = true;
    fail_load(batch, LOAD_REJECTED);
}

static void append_to_reply(struct load_batch *batch, const struct message *message)
{
    wire_add_message(&batch->reply, message->type, message->body);
}

static void finish_step(struct load_batch *batch)
{
    buffer_consume(&batch->steps, 1);
    if (get_current_step(batch) != STEP_END_OF_LOAD)
        return;
    buffer_consume(&batch->steps, 1);
    struct entry *entry =
        entry_new(get_current_request(batch)->cache_key, buffer_bytes(&batch->reply),
                  batch->description_size, batch->row_count);
    batch->entries[batch->entry_count++] = entry;
    batch->description_size = batch->row_count = 0;
    buffer_clear(&batch->reply);
}

static void handle_description_message(struct load_batch *batch, const struct message *message)
{
    if (message->type == PqMsg_ParameterDescription) {
        append_to_reply(batch, message);
        batch->description_size = message->size;
    } else if (message->type == PqMsg_RowDescription) {
        append_to_reply(batch, message);
        finish_step(batch);
    }
}

static void handle_rows_message(struct load_batch *batch, const struct message *message)
{
    const struct request *request = &get_current_request(batch)->request;
    if (message->type == PqMsg_RowDescription && request->kind == REQUEST_QUERY) {
        append_to_reply(batch, message);
        batch->description_size = message->size;
    } else if (message->type == PqMsg_RowDescription) {
        /* The client was told its statement's columns earlier, so the rows must still have them. */
        if (!wire_columns_match(message->body, request->columns))
            fail_with_outdated_catalog(batch);
    } else if (message->type == PqMsg_DataRow) {
        batch->row_count++;
        if (buffer_size(&batch->reply) + message->size >
            request_get_prefix(request)->max_entry_size)
            fail_load(batch, LOAD_OVERSIZED);
        else
            append_to_reply(batch, message);
    } else if (message->type == PqMsg_CommandComplete) {
        append_to_reply(batch, message);
        finish_step(batch);
    }
}

/* Whether a DataRow's only value is true, in binary format. */
static bool is_true_row(struct bytes body)
{
    struct cursor cursor = cursor_from_bytes(body);
    return cursor_read_u16(&cursor) == 1 &&
           bytes_equal(cursor_read_value(&cursor), (struct bytes){"\1", 1});
}

static void handle_error(struct load_batch *batch, struct bytes body)
{
    /* A changed result type, a missing column, function or table, or a view in place of a table. */
    static const char OUTDATED_CATALOG_STATES[] = " 0A000 42703 42883 42P01 55000 ";
    /* Connection, rollback, resource, lock, operator, system and internal errors. */
    static const char TRANSIENT_CLASSES[] = " 08 40 53 55 57 58 XX ";
    /* Exceeding a limit that was set for the role, such as temp_file_limit. */
    static const char CONFIGURATION_LIMIT_STATE[] = "53400";
    const char *sqlstate = wire_get_error_field(body, ERROR_FIELD_SQLSTATE);
    char class[3];
    snprintf(class, sizeof class, "%s", sqlstate);
    if (string_set_contains(OUTDATED_CATALOG_STATES, sqlstate))
        fail_with_outdated_catalog(batch);
    else if (string_set_contains(TRANSIENT_CLASSES, class) &&
             strcmp(sqlstate, CONFIGURATION_LIMIT_STATE) != 0)
        fail_load(batch, LOAD_FAILED);
    else
        fail_load(batch, LOAD_REJECTED);
    load_batch_forget_session_changes(batch);
}

static void handle_step_message(struct load_batch *batch, const struct message *message)
{
    enum load_step step = get_current_step(batch);
    if (step == STEP_DESCRIBE)
        handle_description_message(batch, message);
    else if (step == STEP_ROWS)
        handle_rows_message(batch, message);
    else if (message->type == PqMsg_CommandComplete)
        finish_step(batch);
    else if (step == STEP_PARTITION_CHECK && message->type == PqMsg_DataRow &&
             !is_true_row(message->body))
        fail_with_outdated_catalog(batch);
}

bool load_results_handle_message(struct load_batch *batch, const struct message *message)
{
    bool expects_replies = batch->outcome == LOAD_DONE && batch->entry_count < batch->fetch_count;
    if (message->type == PqMsg_ErrorResponse)
        handle_error(batch, message->body);
    else if (expects_replies && message->type == PqMsg_NoticeResponse)
        fail_load(batch, LOAD_REJECTED); /* an entry holds no notices */
    else if (expects_replies && message->type == PqMsg_ReadyForQuery)
        fail_load(batch, LOAD_LOST);
    else if (expects_replies)
        handle_step_message(batch, message);
    return message->type == PqMsg_ReadyForQuery || batch->outcome == LOAD_OVERSIZED;
}

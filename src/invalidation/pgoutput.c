#include "invalidation/pgoutput.h"

static bool change_state(struct pgoutput_decoder *decoder, enum pgoutput_state expected,
                         enum pgoutput_state next)
{
    bool is_expected = decoder->state == expected;
    decoder->state = next;
    return is_expected;
}

static void read_commit(struct cursor *cursor, struct pgoutput_message *message)
{
    cursor_read_byte(cursor); /* flags */
    message->commit_lsn = cursor_read_u64(cursor);
    message->end_lsn = cursor_read_u64(cursor);
}

static bool read_change(const struct pgoutput_decoder *decoder, struct cursor *cursor,
                        struct pgoutput_message *message)
{
    if (decoder->state == PGOUTPUT_IN_STREAM_BLOCK)
        cursor_read_u32(cursor); /* the subtransaction's xid */
    if (message->type == LOGICAL_REP_MSG_TRUNCATE) {
        size_t relation_count = cursor_read_u32(cursor);
        cursor_read_byte(cursor); /* options */
        message->payload = cursor_read_bytes(cursor, relation_count * sizeof(uint32_t));
    } else {
        message->relation_oid = cursor_read_u32(cursor);
        if (message->type == LOGICAL_REP_MSG_RELATION) {
            cursor_read_string(cursor); /* schema */
            cursor_read_string(cursor); /* name */
            cursor_read_byte(cursor);   /* replica identity setting */
            cursor_read_u16(cursor);    /* column count */
        }
        message->payload = cursor->rest;
    }
    return decoder->state != PGOUTPUT_IDLE;
}

static bool read_body(struct pgoutput_decoder *decoder, struct cursor *cursor,
                      struct pgoutput_message *message)
{
    switch (message->type) {
    case LOGICAL_REP_MSG_BEGIN:
        cursor_read_u64(cursor); /* commit LSN */
        cursor_read_u64(cursor); /* commit time */
        decoder->xid = cursor_read_u32(cursor);
        return change_state(decoder, PGOUTPUT_IDLE, PGOUTPUT_IN_TRANSACTION);
    case LOGICAL_REP_MSG_COMMIT:
        read_commit(cursor, message);
        return change_state(decoder, PGOUTPUT_IN_TRANSACTION, PGOUTPUT_IDLE);
    case LOGICAL_REP_MSG_STREAM_START:
        decoder->xid = cursor_read_u32(cursor);
        return change_state(decoder, PGOUTPUT_IDLE, PGOUTPUT_IN_STREAM_BLOCK);
    case LOGICAL_REP_MSG_STREAM_STOP:
        return change_state(decoder, PGOUTPUT_IN_STREAM_BLOCK, PGOUTPUT_IDLE);
    case LOGICAL_REP_MSG_STREAM_COMMIT:
        decoder->xid = cursor_read_u32(cursor);
        read_commit(cursor, message);
        return decoder->state == PGOUTPUT_IDLE;
    case LOGICAL_REP_MSG_STREAM_ABORT:
        decoder->xid = cursor_read_u32(cursor);
        message->is_subtransaction = cursor_read_u32(cursor) != decoder->xid;
        return decoder->state == PGOUTPUT_IDLE;
    case LOGICAL_REP_MSG_RELATION:
    case LOGICAL_REP_MSG_INSERT:
    case LOGICAL_REP_MSG_UPDATE:
    case LOGICAL_REP_MSG_DELETE:
    case LOGICAL_REP_MSG_TRUNCATE:
        return read_change(decoder, cursor, message);
    case LOGICAL_REP_MSG_ORIGIN:
    case LOGICAL_REP_MSG_TYPE:
    case LOGICAL_REP_MSG_MESSAGE:
        return true;
    }
    return false;
}

bool pgoutput_decode_message(struct pgoutput_decoder *decoder, struct bytes input,
                             struct pgoutput_message *message)
{
    struct cursor cursor = cursor_from_bytes(input);
    *message = (struct pgoutput_message){.type = cursor_read_byte(&cursor)};
    bool is_valid = read_body(decoder, &cursor, message);
    message->xid = decoder->xid;
    return is_valid && !cursor.failed;
}

static bool read_tuple(struct cursor *cursor, struct pgoutput_tuple *tuple)
{
    tuple->column_count = cursor_read_u16(cursor);
    if (tuple->column_count > PGOUTPUT_MAX_COLUMNS)
        return false;
    for (size_t i = 0; i < tuple->column_count; i++) {
        enum pgoutput_value_kind kind = tuple->kinds[i] = cursor_read_byte(cursor);
        if (kind == LOGICALREP_COLUMN_TEXT)
            tuple->values[i] = cursor_read_bytes(cursor, cursor_read_u32(cursor));
        else if (kind != LOGICALREP_COLUMN_NULL && kind != LOGICALREP_COLUMN_UNCHANGED)
            return false;
    }
    return !cursor->failed;
}

bool pgoutput_decode_tuples(struct bytes payload, struct pgoutput_tuple *old_tuple,
                            struct pgoutput_tuple *new_tuple)
{
    constexpr char NEW_TUPLE_TAG = 'N';
    old_tuple->column_count = new_tuple->column_count = 0;
    for (struct cursor cursor = cursor_from_bytes(payload); cursor.rest.size > 0;)
        if (!read_tuple(&cursor,
                        cursor_read_byte(&cursor) == NEW_TUPLE_TAG ? new_tuple : old_tuple))
            return false;
    return true;
}

bool pgoutput_read_column(struct cursor *cursor, struct pgoutput_column *column)
{
    column->is_replica_identity = cursor_read_byte(cursor) & 1;
    column->name = cursor_read_string(cursor);
    column->type_oid = cursor_read_u32(cursor);
    cursor_read_u32(cursor); /* type modifier */
    return !cursor->failed;
}

/* Decodes pgoutput messages: protocol version 2, text values. Results point into the input. */
#pragma once

#include "protocol/codec.h"

constexpr size_t PGOUTPUT_MAX_COLUMNS = 1664;

enum pgoutput_type : char {
    LOGICAL_REP_MSG_BEGIN = 'B',
    LOGICAL_REP_MSG_COMMIT = 'C',
    LOGICAL_REP_MSG_ORIGIN = 'O',
    LOGICAL_REP_MSG_INSERT = 'I',
    LOGICAL_REP_MSG_UPDATE = 'U',
    LOGICAL_REP_MSG_DELETE = 'D',
    LOGICAL_REP_MSG_TRUNCATE = 'T',
    LOGICAL_REP_MSG_RELATION = 'R',
    LOGICAL_REP_MSG_TYPE = 'Y',
    LOGICAL_REP_MSG_MESSAGE = 'M',
    LOGICAL_REP_MSG_STREAM_START = 'S',
    LOGICAL_REP_MSG_STREAM_STOP = 'E',
    LOGICAL_REP_MSG_STREAM_COMMIT = 'c',
    LOGICAL_REP_MSG_STREAM_ABORT = 'A',
};

enum pgoutput_value_kind : char {
    LOGICALREP_COLUMN_NULL = 'n',
    LOGICALREP_COLUMN_UNCHANGED = 'u', /* a TOASTed value that is not sent */
    LOGICALREP_COLUMN_TEXT = 't',
};

enum pgoutput_state {
    PGOUTPUT_IDLE,
    PGOUTPUT_IN_TRANSACTION,  /* between Begin and Commit */
    PGOUTPUT_IN_STREAM_BLOCK, /* between Stream Start and Stream Stop */
};

/* A zeroed struct is at the start of a replication stream. */
struct pgoutput_decoder {
    enum pgoutput_state state;
    uint32_t xid; /* of the last Begin, Stream Start, Stream Commit or Stream Abort */
};

struct pgoutput_message {
    enum pgoutput_type type;
    uint32_t xid;           /* of the top-level transaction */
    bool is_subtransaction; /* Stream Abort: the top-level transaction continues */
    uint64_t commit_lsn;    /* Commit, Stream Commit */
    uint64_t end_lsn;
    uint32_t relation_oid; /* Relation, Insert, Update, Delete */
    /* Relation: its columns. Insert, Update, Delete: the tuples. Truncate: 32-bit OIDs. */
    struct bytes payload;
};

struct pgoutput_column {
    struct bytes name;
    uint32_t type_oid;
    bool is_replica_identity;
};

struct pgoutput_tuple {
    size_t column_count; /* 0 if the message has no such tuple */
    enum pgoutput_value_kind kinds[PGOUTPUT_MAX_COLUMNS];
    struct bytes values[PGOUTPUT_MAX_COLUMNS];
};

/* Returns false if `input` is malformed, or is not valid in the decoder's state. */
[[nodiscard]] bool pgoutput_decode_message(struct pgoutput_decoder *decoder, struct bytes input,
                                           struct pgoutput_message *message);
/* Returns false if the `payload` of an Insert, Update or Delete is malformed. */
[[nodiscard]] bool pgoutput_decode_tuples(struct bytes payload, struct pgoutput_tuple *old_tuple,
                                          struct pgoutput_tuple *new_tuple);
/* `cursor` is over a Relation's payload. Returns false after the last column. */
bool pgoutput_read_column(struct cursor *cursor, struct pgoutput_column *column);

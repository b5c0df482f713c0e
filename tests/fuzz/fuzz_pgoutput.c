/*
 * The input is a script, with one command per line:
 *   m      a pgoutput message arrives
 *   s      a snapshot or an LSN is parsed
 *   c, f   a new catalog is published, or a new Bloom filter
 *   p      the checked transaction streams a row whose name is the data
 *   k      the same, and then it commits
 *
 * After the commit, every key of that transaction must be invalidated, and be in the Bloom filter
 * unless that was dropped.
 */
#include "fixture.h"

#include "base/memory.h"
#include "invalidation/invalidator.h"
#include "invalidation/pgoutput.h"
#include "invalidation/visible_lsn.h"
#include "sql/row_key.h"

constexpr uint32_t PRODUCTS_OID = 100;
constexpr size_t NAME_PREFIX_INDEX = 3; /* the prefix whose key is the name */
constexpr char CHECKED_XID[4] = {'x', 'i', 'd', '!'};
/* Low enough for a short script to reach. */
constexpr struct invalidator_limits LIMITS = {
    .keys_per_transaction = 3, .streamed_keys = 5, .relations = 3};

struct receiver {
    struct invalidator *invalidator;
    struct visible_lsn_tracker tracker;
    _Atomic uint64_t visible_lsn;
    uint64_t lsn;
    uint64_t *expected_keys; /* of the checked transaction */
    size_t expected_key_count;
};

static void on_catalog_outdated(void *)
{
    barriers_require(&fixture.invalidation.barriers, BARRIER_CATALOG);
}

static void on_commit_applied(void *owner, const struct pgoutput_message *commit)
{
    struct receiver *receiver = owner;
    visible_lsn_record_commit(&receiver->tracker, commit->xid, commit->commit_lsn, commit->end_lsn);
}

/* Resets after an invalid message, as the replication stream does. */
static bool send_message(struct receiver *receiver, struct bytes message)
{
    if (invalidator_handle_message(receiver->invalidator, fixture_get_state(), message))
        return true;
    invalidator_reset(receiver->invalidator);
    receiver->expected_key_count = 0;
    return false;
}

static struct buffer begin_message(enum pgoutput_type type)
{
    struct buffer message = {};
    buffer_add_byte(&message, type);
    if (type != LOGICAL_REP_MSG_STREAM_STOP)
        buffer_add(&message, CHECKED_XID, sizeof CHECKED_XID);
    return message;
}

static void send_valid_message(struct receiver *receiver, struct buffer *message)
{
    bool is_accepted = send_message(receiver, buffer_bytes(message));
    assert(is_accepted);
    buffer_free(message);
}

static void replace_filter()
{
    struct keyspace_state *keyspace = &fixture_get_state()->keyspaces[NAME_PREFIX_INDEX];
    keyspace_state_drop_filter(keyspace);
    keyspace->filter = memory_new(sizeof(struct bloom_filter));
    bool is_allocated = bloom_filter_allocate(keyspace->filter, 0, 0.01);
    assert(is_allocated);
}

static void stream_insert(struct receiver *receiver, struct bytes name)
{
    const struct database_state *database_state = fixture_get_state();
    if (!database_state->keyspaces[NAME_PREFIX_INDEX].filter)
        replace_filter();

    /* The first attempt fails if the script has left a transaction or a stream block open. */
    struct buffer message = begin_message(LOGICAL_REP_MSG_STREAM_START);
    if (send_message(receiver, buffer_bytes(&message)))
        buffer_free(&message);
    else
        send_valid_message(receiver, &message);

    message = begin_message(LOGICAL_REP_MSG_RELATION);
    wire_add_u32(&message, PRODUCTS_OID);
    buffer_add(&message, "public\0products\0f\0\1\1name", 25);
    wire_add_u32(&message, 25);
    wire_add_u32(&message, UINT32_MAX);
    send_valid_message(receiver, &message);

    message = begin_message(LOGICAL_REP_MSG_INSERT);
    wire_add_u32(&message, PRODUCTS_OID);
    buffer_add(&message, "N\0\1t", 4);
    wire_add_value(&message, name);
    send_valid_message(receiver, &message);

    message = begin_message(LOGICAL_REP_MSG_STREAM_STOP);
    send_valid_message(receiver, &message);
    *ARRAY_PUSH(receiver->expected_keys, receiver->expected_key_count) =
        row_key_hash(&database_state->catalog->resolved_prefixes[NAME_PREFIX_INDEX], name);
}

static void commit_and_check(struct receiver *receiver)
{
    struct database_state *database_state = fixture_get_state();
    const struct resolved_prefix *resolved_prefix =
        &database_state->catalog->resolved_prefixes[NAME_PREFIX_INDEX];
    struct keyspace_state *keyspace = &database_state->keyspaces[NAME_PREFIX_INDEX];
    keyspace->tracked_since_lsn = 0;

    struct buffer message = begin_message(LOGICAL_REP_MSG_STREAM_COMMIT);
    buffer_add_byte(&message, 0);
    wire_add_u64(&message, ++receiver->lsn);
    wire_add_u64(&message, receiver->lsn + 1);
    send_valid_message(receiver, &message);

    for (size_t i = 0; i < receiver->expected_key_count; i++) {
        const uint64_t *key = &receiver->expected_keys[i];
        assert(!keyspace->filter || bloom_filter_may_contain(keyspace->filter, *key));
        assert(database_state_get_required_lsn(database_state, resolved_prefix, key, 1, nullptr,
                                               0) == receiver->lsn + 1);
    }
    receiver->expected_key_count = 0;
}

static void handle_snapshot(struct receiver *receiver, struct bytes data)
{
    char *text = memory_copy(data.data, data.size);
    if (visible_lsn_record_snapshot(&receiver->tracker, text))
        xid_snapshot_has_ended(&receiver->tracker.snapshot, (uint32_t)receiver->lsn);
    lsn_parse(text);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct invalidator_callbacks callbacks = {on_catalog_outdated, on_commit_applied};
    static struct receiver receiver;
    if (!receiver.invalidator)
        receiver.invalidator = invalidator_new(LIMITS, &callbacks, &receiver);
    visible_lsn_start(&receiver.tracker, 0, &receiver.visible_lsn);
    for (struct script script = script_from_input(data, size); script_read_line(&script);) {
        struct bytes line = script.data;
        if (script.command == 'm' && !memmem(line.data, line.size, CHECKED_XID, sizeof CHECKED_XID))
            send_message(&receiver, line);
        else if (script.command == 's')
            handle_snapshot(&receiver, line);
        else if (script.command == 'c')
            fixture_renew_catalog();
        else if (script.command == 'f')
            replace_filter();
        else if (script.command == 'p' || script.command == 'k')
            stream_insert(&receiver, line);
        if (script.command == 'k')
            commit_and_check(&receiver);
    }
    invalidator_reset(receiver.invalidator);
    receiver.expected_key_count = 0;
    visible_lsn_stop(&receiver.tracker);
    keyspace_state_drop_filter(&fixture_get_state()->keyspaces[NAME_PREFIX_INDEX]);
    fixture_reset();
    return 0;
}

/* The visible LSN and the awaited commits, against a model of PostgreSQL's commit sequence. */
#include "invalidation/visible_lsn.h"

#include "base/buffer.h"
#include "invalidation/awaited_commits.h"
#include "invalidation/lsn.h"
#include "seeded_random.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

constexpr size_t TRANSACTION_COUNT = 60;
constexpr uint64_t SEED_COUNT = 300;
constexpr uint64_t START_LSN = 1000;
constexpr uint64_t RECORD_SIZE = 10;

/* A transaction writes its commit record. After that it ends and is delivered, in either order. */
struct transaction {
    uint64_t commit_lsn; /* 0 until the record is written */
    bool has_ended;
    bool is_delivered;
    bool has_ended_in_snapshot;
    bool has_ended_in_epoch_snapshot;
};

struct model {
    uint64_t random_state;
    uint64_t first_xid; /* of transactions[0] */
    struct transaction transactions[TRANSACTION_COUNT];
    size_t begun_count;
    size_t commit_order[TRANSACTION_COUNT];
    size_t committed_count;
    size_t delivered_count;
    size_t ended_count;

    struct visible_lsn_tracker tracker;
    _Atomic uint64_t visible_lsn;
    struct awaited_commits awaited;
};

static void take_snapshot(struct model *model)
{
    size_t end_index = 0;
    for (size_t i = 0; i < model->begun_count; i++) {
        model->transactions[i].has_ended_in_snapshot = model->transactions[i].has_ended;
        if (model->transactions[i].has_ended)
            end_index = i + 1;
    }
    size_t first_running_index = 0;
    while (first_running_index < end_index && model->transactions[first_running_index].has_ended)
        first_running_index++;
    struct buffer text = {};
    buffer_format(&text, "%" PRIu64 ":%" PRIu64 ":", model->first_xid + first_running_index,
                  model->first_xid + end_index);
    for (size_t i = first_running_index; i < end_index; i++)
        if (!model->transactions[i].has_ended)
            buffer_format(&text, "%s%" PRIu64, i > first_running_index ? "," : "",
                          model->first_xid + i);
    assert_true(visible_lsn_record_snapshot(&model->tracker, buffer_string(&text)));
    buffer_free(&text);
}

static void begin_epoch(struct model *model)
{
    take_snapshot(model);
    for (size_t i = 0; i < model->begun_count; i++)
        model->transactions[i].has_ended_in_epoch_snapshot = model->transactions[i].has_ended;
    awaited_commits_begin_epoch(&model->awaited, &model->tracker.snapshot);
}

static void begin_transaction(struct model *model)
{
    if (model->begun_count < TRANSACTION_COUNT)
        model->begun_count++;
}

static void advance_random_transaction(struct model *model)
{
    if (model->begun_count == 0)
        return;
    size_t index = get_random_below(&model->random_state, model->begun_count);
    struct transaction *transaction = &model->transactions[index];
    if (transaction->commit_lsn == 0) {
        transaction->commit_lsn = START_LSN + model->committed_count * RECORD_SIZE;
        model->commit_order[model->committed_count++] = index;
    } else if (!transaction->has_ended) {
        transaction->has_ended = true;
        model->ended_count++;
    }
}

static void deliver_commit(struct model *model)
{
    if (model->delivered_count == model->committed_count)
        return;
    size_t index = model->commit_order[model->delivered_count++];
    struct transaction *transaction = &model->transactions[index];
    uint32_t xid = (uint32_t)(model->first_xid + index);
    transaction->is_delivered = true;
    awaited_commits_record_delivery(&model->awaited, xid);
    visible_lsn_record_commit(&model->tracker, xid, transaction->commit_lsn,
                              transaction->commit_lsn + RECORD_SIZE);
}

static struct model *create_model(uint64_t seed, uint64_t first_xid)
{
    struct model *model = memory_new(sizeof *model);
    model->random_state = seed;
    model->first_xid = first_xid;
    visible_lsn_start(&model->tracker, START_LSN, &model->visible_lsn);
    return model;
}

static void free_model(struct model *model)
{
    visible_lsn_stop(&model->tracker);
    awaited_commits_reset(&model->awaited);
    free(model);
}

static bool is_complete(const struct model *model)
{
    return model->ended_count == TRANSACTION_COUNT && model->delivered_count == TRANSACTION_COUNT;
}

static void run_random_step(struct model *model)
{
    static void (*const steps[])(struct model *) = {
        begin_transaction,
        advance_random_transaction,
        advance_random_transaction,
        advance_random_transaction,
        deliver_commit,
        take_snapshot,
    };
    RANDOM_ELEMENT(&model->random_state, steps)(model);
}

/* The LSN of the first commit that is undelivered, or has not ended in the latest snapshot. */
static uint64_t compute_expected_lsn(const struct model *model)
{
    size_t count = 0;
    while (count < model->delivered_count &&
           model->transactions[model->commit_order[count]].has_ended_in_snapshot)
        count++;
    return START_LSN + count * RECORD_SIZE;
}

static void check_visible_lsn(uint64_t first_xid)
{
    size_t lagging_step_count = 0;
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        struct model *model = create_model(seed, first_xid);
        while (!is_complete(model)) {
            run_random_step(model);
            assert_int_equal(model->visible_lsn, compute_expected_lsn(model));
            bool is_lagging = model->visible_lsn < model->tracker.delivered_lsn;
            assert_int_equal(visible_lsn_needs_snapshot(&model->tracker), is_lagging);
            lagging_step_count += is_lagging;
        }
        take_snapshot(model);
        assert_int_equal(model->visible_lsn, START_LSN + TRANSACTION_COUNT * RECORD_SIZE);
        free_model(model);
    }
    assert_true(lagging_step_count > SEED_COUNT);
}

static bool is_epoch_delivered(const struct model *model)
{
    for (size_t i = 0; i < model->begun_count; i++)
        if (model->transactions[i].has_ended_in_epoch_snapshot &&
            !model->transactions[i].is_delivered)
            return false;
    return true;
}

static void check_awaited_commits(uint64_t first_xid)
{
    size_t waiting_step_count = 0;
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        struct model *model = create_model(seed, first_xid);
        begin_epoch(model);
        assert_false(awaited_commits_are_delivered(&model->awaited));
        begin_epoch(model);
        while (!is_complete(model)) {
            run_random_step(model);
            bool is_delivered = is_epoch_delivered(model);
            assert_int_equal(awaited_commits_are_delivered(&model->awaited), is_delivered);
            waiting_step_count += !is_delivered;
            if (is_delivered && get_random_below(&model->random_state, 4) == 0)
                begin_epoch(model);
        }
        free_model(model);
    }
    assert_true(waiting_step_count > SEED_COUNT);
}

static void test_visible_lsn_matches_model(void **)
{
    check_visible_lsn(700);
}

static void test_visible_lsn_matches_model_across_xid_wraparound(void **)
{
    check_visible_lsn((UINT64_C(1) << 31) - TRANSACTION_COUNT / 2);
    check_visible_lsn((UINT64_C(3) << 32) - TRANSACTION_COUNT / 2);
}

static void test_awaited_commits_match_model(void **)
{
    check_awaited_commits(700);
    check_awaited_commits((UINT64_C(1) << 31) - TRANSACTION_COUNT / 2);
}

static void test_awaited_commits_span_xid_wraparound(void **)
{
    struct model *model = create_model(0, 0);
    const char *const snapshots[] = {"4294967294:4294967295:4294967294", "4294967300:4294967300:"};
    for (size_t i = 0; i < COUNT_OF(snapshots); i++) {
        assert_true(visible_lsn_record_snapshot(&model->tracker, snapshots[i]));
        awaited_commits_begin_epoch(&model->awaited, &model->tracker.snapshot);
    }
    for (uint32_t xid = UINT32_MAX; xid != 4; xid++)
        awaited_commits_record_delivery(&model->awaited, xid);
    assert_false(awaited_commits_are_delivered(&model->awaited));
    awaited_commits_record_delivery(&model->awaited, UINT32_MAX - 1);
    assert_true(awaited_commits_are_delivered(&model->awaited));
    free_model(model);
}

static void test_progress_does_not_pass_unconfirmed_commit(void **)
{
    struct model *model = create_model(0, 0);
    visible_lsn_record_commit(&model->tracker, 7, 2000, 2010);
    visible_lsn_record_progress(&model->tracker, 3000);
    visible_lsn_record_progress(&model->tracker, 2500);
    assert_int_equal(model->visible_lsn, 2000);
    assert_false(visible_lsn_record_snapshot(&model->tracker, "malformed"));
    assert_int_equal(model->visible_lsn, 2000);
    assert_true(visible_lsn_record_snapshot(&model->tracker, "8:8:"));
    assert_int_equal(model->visible_lsn, 3000);

    visible_lsn_stop(&model->tracker);
    visible_lsn_record_progress(&model->tracker, 4000);
    assert_int_equal(model->visible_lsn, 3000);
    free_model(model);
}

static void test_lsn_is_parsed(void **)
{
    assert_int_equal(lsn_parse("16/B374D848"), 0x16B374D848);
    assert_int_equal(lsn_parse("16"), 0);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_visible_lsn_matches_model),
        cmocka_unit_test(test_visible_lsn_matches_model_across_xid_wraparound),
        cmocka_unit_test(test_awaited_commits_match_model),
        cmocka_unit_test(test_awaited_commits_span_xid_wraparound),
        cmocka_unit_test(test_progress_does_not_pass_unconfirmed_commit),
        cmocka_unit_test(test_lsn_is_parsed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

#include "admin/show_keys.h"

#include "admin/sync_call.h"
#include "base/clock.h"
#include "base/memory.h"
#include "protocol/codec.h"
#include "warmup/hot_refresher.h"

#include <sys/param.h>

constexpr size_t MAX_ROWS = 100;
constexpr size_t MAX_KEY_SIZE = 256;
constexpr size_t MAX_STATEMENT_SIZE = 1024;

struct hot_entry {
    struct owned_request *owned;
    int64_t hot_until;
};

struct hot_entries {
    const struct hot_refresher *refresher;
    struct hot_entry *items;
    size_t count;
};

static void collect_hot_entry(void *argument, const struct owned_request *owned, int64_t hot_until)
{
    struct hot_entries *entries = argument;
    *ARRAY_PUSH(entries->items, entries->count) =
        (struct hot_entry){owned_request_retain(owned), hot_until};
}

static void collect_hot_entries(void *entries)
{
    hot_refresher_for_each(((struct hot_entries *)entries)->refresher, collect_hot_entry, entries);
}

static int compare_hot_entries(const void *a, const void *b)
{
    int64_t first = ((const struct hot_entry *)a)->hot_until;
    int64_t second = ((const struct hot_entry *)b)->hot_until;
    return (first < second) - (first > second);
}

static void set_hot_entry_columns(cJSON *row, const struct hot_entry *entry)
{
    const struct owned_request *owned = entry->owned;
    const char *normalized_sql = owned->request.plan->normalized_sql;
    struct cursor keys = cursor_from_bytes(owned->row_keys.texts);
    struct bytes key = cursor_read_value(&keys);
    row_set_text(row, "prefix", owned_request_get_prefix(owned)->name);
    if (owned->row_keys.count > 0)
        row_set_bytes(row, "key", (struct bytes){key.data, MIN(key.size, MAX_KEY_SIZE)});
    row_set_number(row, "seconds_left", (double)MAX(entry->hot_until - clock_wall(), 0) / SECOND);
    row_set_bytes(row, "statement",
                  (struct bytes){normalized_sql, strnlen(normalized_sql, MAX_STATEMENT_SIZE)});
}

/* The loader thread only collects the entries. They are sorted and formatted here, so that loads
 * are not delayed. */
void show_hot_keys(struct command_context *context)
{
    struct hot_entries entries = {.refresher = context->daemon->database->hot_refresher};
    event_loop_call_sync(context->daemon->database->shard->loop, collect_hot_entries, &entries);
    if (entries.count > 1)
        qsort(entries.items, entries.count, sizeof *entries.items, compare_hot_entries);
    for (size_t i = 0; i < entries.count; i++) {
        if (i < MAX_ROWS)
            set_hot_entry_columns(result_set_add_row(context->rows), &entries.items[i]);
        owned_request_release(entries.items[i].owned);
    }
    free(entries.items);
}

static void add_key_count(void *rows, const char *prefix, struct bytes key, uint64_t count)
{
    cJSON *row = result_set_add_row(rows);
    row_set_text(row, "prefix", prefix);
    row_set_bytes(row, "key", key);
    row_set_number(row, "reads", (double)count);
}

static void show_top_keys(struct command_context *context, struct top_keys *keys)
{
    top_keys_for_each(keys, add_key_count, context->rows);
    result_set_sort_and_limit(context->rows, "reads", MAX_ROWS);
}

void show_absent_keys(struct command_context *context)
{
    show_top_keys(context, context->daemon->database->absent_keys);
}

void show_refused_keys(struct command_context *context)
{
    show_top_keys(context, context->daemon->database->refused_keys);
}

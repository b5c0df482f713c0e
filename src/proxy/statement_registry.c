#include "proxy/statement_registry.h"

#include <assert.h>

constexpr size_t MAX_MEMORY_SIZE = 8 << 20;
constexpr size_t STATEMENT_OVERHEAD = 768;

static size_t estimate_size(const struct prepared_statement *statement)
{
    return STATEMENT_OVERHEAD + 3 * buffer_size(&statement->body);
}

void statement_registry_set_state(struct statement_registry *registry,
                                  struct prepared_statement *statement, enum prepare_state state)
{
    if (!prepared_statement_is_unnamed(statement)) {
        assert(statement->state != PREPARE_DEFERRED || registry->deferred_count > 0);
        registry->deferred_count -= statement->state == PREPARE_DEFERRED;
        registry->deferred_count += state == PREPARE_DEFERRED;
    }
    statement->state = state;
}

static void unregister_statement(struct statement_registry *registry,
                                 struct prepared_statement *statement)
{
    statement_registry_set_state(registry, statement, PREPARE_NONE);
    if (!prepared_statement_is_unnamed(statement))
        registry->memory_size -= estimate_size(statement);
    prepared_statement_release(statement);
}

void statement_registry_free(struct statement_registry *registry)
{
    assert(registry->pending_change_count == 0);
    statement_registry_remove_all_named(registry);
    statement_registry_remove(registry, UNNAMED);
}

struct prepared_statement *statement_registry_find(const struct statement_registry *registry,
                                                   struct bytes name)
{
    return name.size == 0 ? registry->unnamed
                          : map_get(&registry->named, truncate_identifier(name));
}

bool statement_registry_has_capacity(const struct statement_registry *registry)
{
    return registry->memory_size < MAX_MEMORY_SIZE;
}

void statement_registry_add(struct statement_registry *registry,
                            struct prepared_statement *statement, enum prepare_state state)
{
    prepared_statement_retain(statement);
    statement_registry_remove(registry, statement->parse.name);
    if (prepared_statement_is_unnamed(statement)) {
        registry->unnamed = statement;
    } else if (state == PREPARE_CONFIRMED && !statement_registry_has_capacity(registry)) {
        registry->has_unknown_names = true;
        prepared_statement_release(statement);
        return;
    } else {
        map_put(&registry->named, truncate_identifier(statement->parse.name), statement);
        registry->memory_size += estimate_size(statement);
    }
    statement_registry_set_state(registry, statement, state);
}

void statement_registry_remove(struct statement_registry *registry, struct bytes name)
{
    struct prepared_statement *statement =
        name.size == 0 ? registry->unnamed
                       : map_remove(&registry->named, truncate_identifier(name));
    if (name.size == 0)
        registry->unnamed = nullptr;
    if (statement)
        unregister_statement(registry, statement);
}

bool statement_registry_is_unnamed_on_server(const struct statement_registry *registry)
{
    const struct prepared_statement *unnamed = registry->unnamed;
    return unnamed && (unnamed->state == PREPARE_CONFIRMED || unnamed->state == PREPARE_OUTDATED);
}

void statement_registry_drop_unnamed_locally(struct statement_registry *registry)
{
    registry->has_stale_unnamed |= statement_registry_is_unnamed_on_server(registry);
    statement_registry_remove(registry, UNNAMED);
}

void statement_registry_remove_all_named(struct statement_registry *registry)
{
    size_t cursor = 0;
    for (struct prepared_statement *statement; (statement = map_next(&registry->named, &cursor));)
        unregister_statement(registry, statement);
    map_clear(&registry->named, nullptr);
    assert(registry->memory_size == 0 && registry->deferred_count == 0);
}

void statement_registry_begin_change(struct statement_registry *registry,
                                     struct prepared_statement *parsed)
{
    registry->pending_change_count++;
    if (parsed) {
        registry->pending_parse_effects |= prepared_statement_get_effects(parsed);
        registry->pending_parse = parsed;
    }
}

void statement_registry_end_change(struct statement_registry *registry,
                                   const struct prepared_statement *parsed)
{
    assert(registry->pending_change_count > 0);
    if (parsed == registry->pending_parse)
        registry->pending_parse = nullptr;
    if (--registry->pending_change_count == 0)
        registry->pending_parse_effects = 0;
}

bool statement_registry_begin_reconcile(struct statement_registry *registry)
{
    if (!registry->needs_reconcile)
        return false;
    size_t cursor = 0;
    for (struct prepared_statement *statement; (statement = map_next(&registry->named, &cursor));)
        statement->is_missing_on_server = statement->state == PREPARE_CONFIRMED;
    registry->needs_reconcile = registry->named.count > registry->deferred_count;
    return registry->needs_reconcile;
}

void statement_registry_mark_present(struct statement_registry *registry, struct bytes name)
{
    struct prepared_statement *statement = statement_registry_find(registry, name);
    if (statement)
        statement->is_missing_on_server = false;
}

void statement_registry_end_reconcile(struct statement_registry *registry)
{
    size_t cursor = 0;
    for (struct prepared_statement *statement; (statement = map_next(&registry->named, &cursor));)
        if (statement->is_missing_on_server)
            prepared_statement_discard_analysis(statement);
    registry->needs_reconcile = false;
}

#include "admin/control_commands.h"

#include "admin/prefix_state.h"
#include "base/clock.h"
#include "base/epoch.h"
#include "base/log.h"
#include "base/memory.h"
#include "config/parse_units.h"
#include "config/suggestion.h"
#include "net/socket.h"
#include "sql/key_extraction.h"
#include "storage/purge_table.h"
#include "warmup/warmup.h"

#include <netdb.h>

constexpr int64_t DEFAULT_BAN_DURATION = 600 * SECOND;

/* What a command applies to: all prefixes, one prefix, or canonical row keys of one prefix. */
struct target {
    const struct prefix *prefix; /* nullptr for all prefixes */
    struct prefix_runtime *runtime;
    struct string_list keys;
};

/* Call inside an epoch critical section. On failure it records an error, and the result's `prefix`
 * is nullptr. */
static struct prefix_state find_prefix(struct command_context *context, const char *name)
{
    const struct config *config = context->daemon->config;
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < config->prefix_count; i++)
        if (strcmp(config->prefixes[i].name, name) == 0)
            return prefix_state_get(context->daemon->database, config, i);
    for (size_t i = 0; i < config->prefix_count; i++)
        suggestion_add_candidate(&suggestion, config->prefixes[i].name);
    if (suggestion.nearest && suggestion_is_close(&suggestion))
        command_set_error(context, "42704", "there is no prefix %s; did you mean %s?", name,
                          suggestion.nearest);
    command_set_error(context, "42704", "there is no prefix %s; SHOW PREFIXES lists them", name);
    return (struct prefix_state){};
}

static void add_key(struct command_context *context, struct target *target,
                    const struct prefix_state *state, const char *key_text)
{
    const char *name = state->prefix->name;
    struct buffer key = {};
    if (state->prefix->key.count == 0)
        command_set_error(context, "22023", "prefix %s has no key", name);
    else if (!state->resolved_prefix || state->resolved_prefix->uncacheable_reason)
        command_set_error(context, "55000",
                          "the key types of prefix %s are unknown; see SHOW PREFIXES", name);
    else if (!row_key_canonicalize(&key, state->resolved_prefix, bytes_from_string(key_text)))
        command_set_error(context, "22023", "%s does not fit the key columns of prefix %s",
                          key_text, name);
    else
        *ARRAY_PUSH(target->keys.items, target->keys.count) =
            memory_copy_string(buffer_string(&key));
    buffer_free(&key);
}

static void add_to_target(struct command_context *context, struct target *target, char *argument)
{
    const char *name = strsep(&argument, ":");
    struct prefix_state state = find_prefix(context, name);
    if (!state.prefix)
        return;
    if (target->prefix && (state.prefix != target->prefix || !argument || target->keys.count == 0))
        command_set_error(context, "42601", "name one prefix, or keys of one prefix");
    target->prefix = state.prefix;
    target->runtime = state.runtime;
    if (argument)
        add_key(context, target, &state, argument);
}

static struct target parse_target(struct command_context *context, size_t max_arguments)
{
    struct target target = {};
    if (command_consume_keyword(context, "ALL"))
        return target;
    epoch_enter();
    for (char *argument; max_arguments-- > 0 && (argument = command_consume_argument(context));
         free(argument))
        add_to_target(context, &target, argument);
    epoch_leave();
    return target;
}

static void free_target(struct target *target)
{
    for (size_t i = 0; i < target->keys.count; i++)
        free(target->keys.items[i]);
    free(target->keys.items);
}

static void purge_target(struct purge_table *purges, const struct target *target)
{
    if (!target->prefix)
        purge_table_purge_all(purges);
    else if (target->keys.count == 0)
        purge_table_purge_prefix(purges, target->runtime->name_hash);
    else
        for (size_t i = 0; i < target->keys.count; i++)
            purge_table_purge_key(purges, target->runtime->name_hash,
                                  bytes_from_string(target->keys.items[i]));
}

void control_purge(struct command_context *context)
{
    struct target target = parse_target(context, SIZE_MAX);
    if (command_finish_arguments(context))
        purge_target(context->daemon->database->purges, &target);
    free_target(&target);
}

void control_warm(struct command_context *context)
{
    struct target target = parse_target(context, SIZE_MAX);
    const struct prefix *prefix = target.prefix;
    if (prefix && target.keys.count == 0 && !prefix_has_warm_keys(prefix))
        command_set_error(context, "55000",
                          "prefix %s has no warm_query or warm_keys; name its keys", prefix->name);
    if (command_finish_arguments(context))
        warmup_request(context->daemon->database->warmup, prefix ? prefix->name : nullptr,
                       (const char *const *)target.keys.items, target.keys.count);
    free_target(&target);
}

static void set_prefix_switch(struct command_context *context, enum prefix_switch kind)
{
    struct prefix_registry *registry = context->daemon->database->prefixes;
    const char *name = context->command->name;
    struct target target = parse_target(context, 1);
    bool is_on = command_consume_keyword(context, "ON");
    if (target.keys.count > 0 || !(is_on || command_consume_keyword(context, "OFF")))
        command_set_usage_error(context);
    if (target.prefix && !is_on && registry->switches[kind])
        command_set_error(context, "55000", "%s is on for all prefixes; use %s ALL OFF", name,
                          name);
    if (command_finish_arguments(context)) {
        if (target.prefix)
            target.runtime->switches[kind] = is_on;
        else
            prefix_registry_set_switch(registry, kind, is_on);
        log_warning("%s is %s for %s", name, is_on ? "on" : "off",
                    target.prefix ? target.prefix->name : "all prefixes");
    }
    free_target(&target);
}

void control_bypass(struct command_context *context)
{
    set_prefix_switch(context, SWITCH_BYPASS);
}

void control_fallback(struct command_context *context)
{
    set_prefix_switch(context, SWITCH_FALLBACK);
}

/* Returns the address in the format that sessions use for their clients' addresses. */
static struct socket_text parse_address(struct command_context *context)
{
    struct socket_address address = {.socket.ss_family = AF_UNIX};
    if (command_consume_keyword(context, "local"))
        return socket_format_host(&address);
    char *argument = command_consume_argument(context);
    struct addrinfo *resolved;
    if (argument && getaddrinfo(argument, nullptr, &(struct addrinfo){.ai_flags = AI_NUMERICHOST},
                                &resolved) == 0) {
        address.size = resolved->ai_addrlen;
        memcpy(&address.socket, resolved->ai_addr, address.size);
        freeaddrinfo(resolved);
    } else {
        command_set_error(context, "22023", "expected an IP address, or local for Unix sockets");
    }
    free(argument);
    return socket_format_host(&address);
}

void control_ban(struct command_context *context)
{
    static const struct option_spec option = {
        .name = "duration", .minimum = "1s", .maximum = "365d"};
    struct socket_text address = parse_address(context);
    int64_t duration = DEFAULT_BAN_DURATION;
    char *error = context->arguments.size > 0
                      ? type_duration.parse(&option, context->arguments.data, &duration)
                      : nullptr;
    if (error)
        command_set_error(context, "22023", "%s", error);
    free(error);
    if (!context->sqlstate &&
        !client_limiter_ban(context->daemon->database->client_limiter, address.text, duration))
        command_set_error(context, "54000",
                          "too many addresses are banned; use deny in the configuration");
}

void control_unban(struct command_context *context)
{
    struct socket_text address = parse_address(context);
    if (!client_limiter_is_banned(context->daemon->database->client_limiter, address.text))
        command_set_error(context, "42704", "%s is not banned", address.text);
    if (command_finish_arguments(context))
        client_limiter_ban(context->daemon->database->client_limiter, address.text, 0);
}

void control_reload(struct command_context *context)
{
    char *error = context->daemon->reload(context->daemon);
    if (error)
        command_set_error(context, "F0000", "the old configuration stays in force: %s", error);
    free(error);
}

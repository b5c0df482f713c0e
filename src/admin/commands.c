#include "admin/commands.h"

#include "admin/control_commands.h"
#include "admin/explain.h"
#include "admin/show.h"
#include "admin/show_keys.h"
#include "admin/show_statements.h"
#include "base/memory.h"
#include "config/suggestion.h"

#define COLUMNS(...) ((const struct column_definition[]){__VA_ARGS__, {}})
/* clang-format off */
#define TEXT(name) {name, RESULT_TEXT}
#define INTEGER(name) {name, RESULT_INTEGER}
#define REAL(name) {name, RESULT_REAL}
/* clang-format on */

static void show_help(struct command_context *context);
static void ignore_set(struct command_context *context);

static const struct console_command commands[] = {
    {"SHOW HELP", nullptr, COLUMNS(TEXT("command"), TEXT("users"), TEXT("meaning")), false,
     show_help, "These commands"},
    {"SHOW STATS", nullptr, COLUMNS(TEXT("prefix"), TEXT("metric"), TEXT("label"), REAL("value")),
     false, show_stats, "The node's metrics, and those of each prefix that are not zero"},
    {"SHOW PREFIXES", nullptr,
     COLUMNS(TEXT("prefix"), TEXT("state"), INTEGER("hits"), INTEGER("loads"), INTEGER("relayed"),
             INTEGER("refused"), INTEGER("queued"), TEXT("breaker"), INTEGER("filter_keys"),
             TEXT("problem")),
     false, show_prefixes, "Each prefix, and what keeps it from being cached"},
    {"SHOW CLIENTS", nullptr,
     COLUMNS(TEXT("client"), TEXT("role"), TEXT("state"), INTEGER("seconds"), INTEGER("answered"),
             INTEGER("relayed")),
     false, show_clients, "The PostgreSQL clients that are logged in"},
    {"SHOW STATEMENTS", nullptr,
     COLUMNS(TEXT("statement"), INTEGER("cached"), INTEGER("relayed"), TEXT("prefix"),
             TEXT("reason"), TEXT("conf")),
     false, show_statements,
     "The most frequent statements, why they are relayed, and the configuration that would cache them"},
    {"SHOW HOTKEYS", nullptr,
     COLUMNS(TEXT("prefix"), TEXT("key"), INTEGER("seconds_left"), TEXT("statement")), false,
     show_hot_keys, "The entries that are kept fresh because they are hot"},
    {"SHOW ABSENT", nullptr, COLUMNS(TEXT("prefix"), TEXT("key"), INTEGER("reads")), false,
     show_absent_keys, "The most requested keys that have no row"},
    {"SHOW REFUSED", nullptr, COLUMNS(TEXT("prefix"), TEXT("key"), INTEGER("reads")), false,
     show_refused_keys, "The keys that key rules and client limits refused most"},
    {"SHOW BANS", nullptr, COLUMNS(TEXT("address"), INTEGER("seconds_left")), false, show_bans,
     "The addresses that are banned"},
    {"SHOW CONFIG", nullptr, COLUMNS(TEXT("section"), TEXT("option"), TEXT("value")), false,
     show_config, "Every active option, with its secrets masked"},
    {"EXPLAIN", "[AS role] statement",
     COLUMNS(TEXT("verdict"), TEXT("prefix"), TEXT("keys"), TEXT("reason"), TEXT("conf"),
             TEXT("role"), TEXT("search_path")),
     false, explain_statement, "What Seawall would do with a statement, without running it"},
    {"PURGE", "ALL | prefix | prefix:key ...", nullptr, true, control_purge,
     "Invalidate entries in both tiers"},
    {"WARM", "ALL | prefix | prefix:key ...", nullptr, true, control_warm,
     "Start loading keys, or a prefix's warm_query and warm_keys"},
    {"BYPASS", "{ALL | prefix} {ON | OFF}", nullptr, true, control_bypass,
     "Relay reads instead of using the cache"},
    {"FALLBACK", "{ALL | prefix} {ON | OFF}", nullptr, true, control_fallback,
     "Stop loads, so that misses get the prefix's fallback"},
    {"BAN", "address [duration]", nullptr, true, control_ban,
     "Refuse an address's reads of prefixes, for 10m by default"},
    {"UNBAN", "address", nullptr, true, control_unban, "Remove a ban"},
    {"RELOAD", nullptr, nullptr, true, control_reload,
     "Reload the configuration and the certificates"},
    {"SET", "name = value", nullptr, false, ignore_set,
     "Nothing; drivers send it when they connect"},
};

static void show_help(struct command_context *context)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        cJSON *row = result_set_add_row(context->rows);
        char *usage = command_format_usage(&commands[i]);
        row_set_text(row, "command", usage);
        row_set_text(row, "users", commands[i].requires_admin ? "admin" : "all");
        row_set_text(row, "meaning", commands[i].help);
        free(usage);
    }
}

static void ignore_set(struct command_context *context)
{
    if (memchr(context->arguments.data, ';', context->arguments.size))
        command_set_usage_error(context);
}

static void report_unknown_command(struct command_context *context)
{
    if (command_consume_keyword(context, "BEGIN") ||
        command_consume_keyword(context, "START TRANSACTION")) {
        command_set_error(context, "0A000", "the console has no transactions; turn on autocommit");
        return;
    }
    bool is_show = command_consume_keyword(context, "SHOW");
    char *word = command_consume_argument(context);
    char *typed_name = memory_format("%s%.40s", is_show ? "SHOW " : "", word ? word : "");
    struct suggestion suggestion = {.typed = typed_name};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        suggestion_add_candidate(&suggestion, commands[i].name);
    if (suggestion_is_close(&suggestion))
        command_set_error(context, "42601", "no such console command; did you mean %s?",
                          suggestion.nearest);
    command_set_error(context, "42601", "no such console command; SHOW HELP lists them");
    free(word);
    free(typed_name);
}

void command_prepare(struct command_context *context, struct bytes text, bool is_admin)
{
    command_set_text(context, text);
    for (size_t i = 0; i < COUNT_OF(commands) && !context->command; i++)
        if (command_consume_keyword(context, commands[i].name))
            context->command = &commands[i];
    if (!context->command) {
        if (context->arguments.size > 0)
            report_unknown_command(context);
    } else if (context->command->requires_admin && !is_admin) {
        command_set_error(context, "42501", "%s is for admin_users", context->command->name);
    } else if ((context->command->syntax != nullptr) != (context->arguments.size > 0)) {
        command_set_usage_error(context);
    }
}

void command_run(struct command_context *context, struct daemon_handle *daemon)
{
    context->daemon = daemon;
    context->rows = cJSON_CreateArray();
    context->command->run(context);
}

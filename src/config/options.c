/* A new option needs a field in config.h, a row here and a row in docs/configuration.md. */
#include "config/options.h"

#include "base/memory.h"
#include "config/address.h"
#include "config/config.h"
#include "config/names.h"
#include "config/parse_enum.h"
#include "config/parse_json_row.h"
#include "config/parse_key_rules.h"
#include "config/parse_string.h"
#include "config/parse_units.h"

#include <strings.h>

#define SEAWALL(field) #field, SCOPE_SEAWALL, offsetof(struct config, field)
#define RESP(field) #field, SCOPE_RESP, offsetof(struct config, resp.field)
#define PREFIX(field) #field, SCOPE_PREFIX, offsetof(struct prefix, field)
#define POLICY(field) #field, SCOPE_POLICY, offsetof(struct prefix, field)
#define RANGE(low, high) .minimum = (low), .maximum = (high)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, nullptr})
#define OFF .zero_keyword = "off"
#define AUTO .zero_keyword = "auto"
#define RESTART .needs_restart = true

const struct option_spec option_specs[] = {
    {SEAWALL(listen), &type_addresses, "127.0.0.1:6543", RESTART},
    {SEAWALL(allow), .type = &type_networks},
    {SEAWALL(deny), .type = &type_networks},
    {SEAWALL(allow_trust), &type_bool, .default_value = "off"},
    {SEAWALL(tls_certificate), .type = &type_path},
    {SEAWALL(tls_key), .type = &type_path},
    {SEAWALL(max_clients), &type_count, "10000", RANGE("1", "1000000")},
    {SEAWALL(login_timeout), &type_duration, "1m", RANGE("10ms", "1h")},
    {SEAWALL(postgres), &type_conninfo, RESTART},
    {SEAWALL(roles), .type = &type_names},
    {SEAWALL(publication), &type_name, "seawall", RESTART},
    {SEAWALL(max_lag), &type_duration, "1s", RANGE("10ms", "1h")},
    {SEAWALL(max_wal_retention), &type_size, RANGE("1MB", "1000TB"), AUTO},
    {SEAWALL(load_connections), &type_count, "8", RANGE("1", "1000"), RESTART},
    {SEAWALL(redis), &type_redis_url, OFF, RESTART},
    {SEAWALL(redis_timeout), &type_duration, "250ms", RANGE("1ms", "1m"), RESTART},
    {SEAWALL(local_memory), &type_size, "256MB", RANGE("64kB", "1TB")},
    {SEAWALL(workers), &type_count, RANGE("1", "64"), AUTO, RESTART},
    {SEAWALL(http), &type_addresses, OFF, RESTART},
    {SEAWALL(http_password), .type = &type_password},
    {SEAWALL(admin_users), .type = &type_names},
    {SEAWALL(stats_users), .type = &type_names},
    {SEAWALL(state_file), &type_string, OFF},
    {SEAWALL(startup_timeout), &type_duration, "1m", RANGE("0", "1d")},
    {SEAWALL(shutdown_timeout), &type_duration, "30s", RANGE("0", "1d")},

    {RESP(listen), &type_addresses, RESTART},
    {RESP(password), .type = &type_password},
    {RESP(role), .type = &type_name},

    {PREFIX(table), .type = &type_table},
    {PREFIX(key), .type = &type_names},
    {PREFIX(joins), .type = &type_tables},
    {PREFIX(columns), .type = &type_names},
    {PREFIX(warm_query), &type_string, OFF},
    {PREFIX(warm_keys), &type_keys, OFF},
    {PREFIX(fallback_row), .type = &type_json_row},

    {POLICY(consistency), &type_enum, "fresh", CHOICES("strict", "fresh", "until_expiry")},
    {POLICY(rebuild), &type_enum, "mutex", CHOICES("mutex", "logical_expiry")},
    {POLICY(local), &type_enum, "all", CHOICES("all", "hot", "off")},
    {POLICY(redis), &type_enum, "all", CHOICES("all", "hot", "off")},
    {POLICY(ttl), &type_ttl, "30m", RANGE("1ms", "365d")},
    {POLICY(jitter), &type_jitter, "20%", RANGE("0", "365d")},
    {POLICY(null_ttl), &type_duration, "1m", RANGE("1ms", "365d")},
    {POLICY(null_jitter), &type_jitter, "30s", RANGE("0", "365d")},
    {POLICY(max_stale), &type_duration, "1h", RANGE("0", "365d")},
    {POLICY(max_entry_size), &type_size, "1MB", RANGE("64B", "256MB")},
    {POLICY(verify), &type_ratio, "0%", RANGE("0%", "100%")},

    {POLICY(bloom), &type_bool, .default_value = "on"},
    {POLICY(bloom_false_positives), &type_ratio, "1%", RANGE("0.0001%", "50%")},
    {POLICY(bloom_rebuild), &type_duration, "1d", RANGE("100ms", "365d"), .zero_keyword = "never"},
    {POLICY(key_range), &type_range, OFF},
    {POLICY(key_max_length), &type_count, RANGE("1", "1000000"), OFF},
    {POLICY(key_pattern), &type_regex, OFF},
    {POLICY(key_deny), &type_keys, OFF},
    {POLICY(client_misses), &type_rate, RANGE("1ms", "1d"), OFF},
    {POLICY(ban), &type_duration, RANGE("1ms", "365d"), OFF},
    {POLICY(ban_after), &type_count, "3", RANGE("1", "1000000")},

    {POLICY(hot), &type_rate, RANGE("1ms", "1h"), OFF},
    {POLICY(hot_ttl), &type_duration, "10m", RANGE("1ms", "365d")},
    {POLICY(warm_rate), &type_rate, "1000/1s", RANGE("1ms", "1d")},
    {POLICY(refresh), &type_duration, RANGE("10ms", "365d"), OFF},

    {POLICY(load_limit), &type_count, RANGE("1", "1000"), AUTO},
    {POLICY(load_rate), &type_rate, RANGE("1ms", "1d"), OFF},
    {POLICY(load_queue), &type_count, "10000000", RANGE("0", "10000000")},
    {POLICY(load_deadline), &type_duration, RANGE("1ms", "1d"), OFF},
    {POLICY(slow_load), &type_duration, "1s", RANGE("1ms", "1d")},
    {POLICY(priority), &type_enum, "normal", CHOICES("low", "normal", "high")},
    {POLICY(breaker), &type_rate, RANGE("1ms", "1d"), OFF},
    {POLICY(breaker_pause), &type_duration, "5s", RANGE("1ms", "1d")},
    {POLICY(fallback), &type_enum, "error", CHOICES("error", "stale", "empty", "row")},
};

const size_t option_count = COUNT_OF(option_specs);

const struct option_spec *option_find(const char *name, unsigned scopes)
{
    for (size_t i = 0; i < option_count; i++) {
        const struct option_spec *option = &option_specs[i];
        if ((scopes & SCOPE_BIT(option->scope)) && strcasecmp(option->name, name) == 0)
            return option;
    }
    return nullptr;
}

/* As in postgresql.conf, quotes around a whole value are not part of it. */
static char *strip_quotes(const struct option_spec *option, const char *text)
{
    const char *significant_quotes = option->type->significant_quotes;
    size_t size = strlen(text);
    bool starts_with_quote = (text[0] == '\'' || text[0] == '"') &&
                             !(significant_quotes && strchr(significant_quotes, text[0]));
    if (starts_with_quote && strchr(text + 1, text[0]) == text + size - 1)
        return memory_copy(text + 1, size - 2);
    return memory_copy_string(text);
}

static char *parse_value(const struct option_spec *option, const char *value, void *field)
{
    if (!*value)
        return memory_copy_string("the value is missing; give one or remove the line");
    if (option->zero_keyword && strcasecmp(value, option->zero_keyword) == 0)
        return nullptr;
    char *error = option->type->parse(option, value, field);
    if (!error || !option->zero_keyword || !option->minimum)
        return error;
    char *extended_error = memory_format("%s (or write \"%s\")", error, option->zero_keyword);
    free(error);
    return extended_error;
}

char *option_set(const struct option_spec *option, const char *text, void *target)
{
    char *value = strip_quotes(option, text);
    char *error = parse_value(option, value, (char *)target + option->offset);
    free(value);
    return error;
}

char *option_format_value(const struct option_spec *option, const void *target, bool masked)
{
    struct buffer text = {};
    option_formatter *format =
        masked && option->type->mask ? option->type->mask : option->type->show;
    format(option, (const char *)target + option->offset, &text);
    if (buffer_size(&text) == 0 && option->zero_keyword)
        buffer_add_text(&text, option->zero_keyword);
    char *copy = memory_copy_string(buffer_string(&text));
    buffer_free(&text);
    return copy;
}

void option_release(const struct option_spec *option, void *target)
{
    char *field = (char *)target + option->offset;
    if (option->type->release)
        option->type->release(field);
    memset(field, 0, option->type->size);
}

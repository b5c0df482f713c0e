#include "config/validate.h"

#include "base/memory.h"
#include "config/address.h"
#include "config/options.h"

/* The line of an option, or of its section's heading if it is not written there. */
static unsigned find_line(const struct ini_section *section, const char *name)
{
    const struct ini_setting *setting = ini_section_find(section, name);
    return setting ? setting->line : section->line;
}

static bool require_option(struct ini_file *file, const struct ini_section *section,
                           const char *name, const char *example)
{
    return ini_section_find(section, name) ||
           ini_file_fail(file, section->line, "[%s] needs %s, as in %s = %s", section->title, name,
                         name, example);
}

static bool check_dependency(struct ini_file *file, const struct ini_section *section,
                             const char *name, const char *required_name)
{
    return !ini_section_find(section, name) || ini_section_find(section, required_name) ||
           ini_file_fail(file, find_line(section, name), "%s needs %s", name, required_name);
}

static bool check_allow_list(struct ini_file *file, const struct ini_section *section,
                             const struct config *config, const struct listen_addresses *listen)
{
    for (size_t i = 0; i < listen->count && config->allow.count == 0; i++) {
        if (!socket_is_local(&listen->items[i].address))
            return ini_file_fail(file, find_line(section, "listen"),
                                 "listen: %s is beyond loopback, and PostgreSQL sees only "
                                 "Seawall's address; list the clients' networks under [seawall], "
                                 "as in allow = 10.0.0.0/8",
                                 listen->items[i].text);
    }
    return true;
}

static bool check_no_overlap(struct ini_file *file, const struct ini_section *section,
                             const char *name, const struct listen_addresses *addresses,
                             const struct listen_addresses *used_addresses)
{
    for (size_t i = 0; i < addresses->count; i++) {
        if (addresses_contain(used_addresses, &addresses->items[i]))
            return ini_file_fail(file, find_line(section, name),
                                 "%s: another option already takes %s; choose another port", name,
                                 addresses->items[i].text);
    }
    return true;
}

static bool check_resp(struct ini_file *file, const struct ini_section *section,
                       const struct config *config)
{
    const struct resp_config *resp = &config->resp;
    if (!require_option(file, section, "listen", "127.0.0.1:6380") ||
        !require_option(file, section, "password", "file:/etc/seawall/resp-password") ||
        !require_option(file, section, "role", "app") ||
        !check_allow_list(file, section, config, &resp->listen) ||
        !check_no_overlap(file, section, "listen", &resp->listen, &config->listen) ||
        !check_no_overlap(file, section, "listen", &resp->listen, &config->http))
        return false;
    if (names_contain(&config->roles, resp->role))
        return true;
    return ini_file_fail(file, find_line(section, "role"),
                         "role: %s must also be listed in roles, under [seawall]", resp->role);
}

bool validate_node_options(struct ini_file *file, const struct sections *sections,
                           const struct config *config)
{
    const struct ini_section *section = sections->seawall;
    return require_option(file, section, "postgres", "host=127.0.0.1 dbname=shop user=seawall") &&
           (sections->prefix_count == 0 || require_option(file, section, "roles", "app")) &&
           check_dependency(file, section, "tls_certificate", "tls_key") &&
           check_dependency(file, section, "tls_key", "tls_certificate") &&
           check_dependency(file, section, "http_password", "http") &&
           check_allow_list(file, section, config, &config->listen) &&
           check_no_overlap(file, section, "http", &config->http, &config->listen) &&
           (!sections->resp || check_resp(file, sections->resp, config));
}

/* The action for a violated constraint on an option that the prefix inherits from [defaults] or the
 * built-in defaults. If the prefix sets the option itself, it is always an error. */
enum inherited_action {
    INHERITED_DISABLE,
    INHERITED_KEEP,
    INHERITED_REJECT,
};

struct constraint {
    const char *option;
    bool is_violated;
    enum inherited_action if_inherited;
    const char *message; /* follows the option's name */
};

static bool handle_violation(struct ini_file *file, const struct ini_section *section,
                             const struct ini_section *defaults,
                             const struct constraint *constraint, struct prefix *prefix)
{
    const struct ini_setting *setting = ini_section_find(section, constraint->option);
    if (setting)
        return ini_file_fail(file, setting->line, "%s %s", constraint->option, constraint->message);
    if (constraint->if_inherited == INHERITED_REJECT)
        return ini_file_fail(file, find_line(defaults ? defaults : section, constraint->option),
                             "%s %s, in [%s]", constraint->option, constraint->message,
                             section->title);
    if (constraint->if_inherited == INHERITED_DISABLE)
        option_release(option_find(constraint->option, PREFIX_SCOPES), prefix);
    return true;
}

static bool check_constraints(struct ini_file *file, const struct ini_section *section,
                              const struct ini_section *defaults, const struct config *config,
                              struct prefix *prefix)
{
    static const char needs_key[] = "needs a key; add one, or remove this line";
    static const char needs_hot[] = "= hot needs a rate that makes a key hot, as in hot = 10/5s";
    bool keyless = prefix->key.count == 0;
    bool never_hot = prefix->hot.count == 0;
    bool has_jitter = prefix->jitter.ratio > 0 || prefix->jitter.duration > 0;
    const struct constraint constraints[] = {
        {"bloom", prefix->bloom && keyless, INHERITED_DISABLE, needs_key},
        {"bloom", prefix->bloom && prefix->consistency == CONSISTENCY_UNTIL_EXPIRY,
         INHERITED_DISABLE,
         "contradicts consistency = until_expiry, which does not learn of new keys"},
        {"verify", prefix->verify > 0 && prefix->consistency == CONSISTENCY_UNTIL_EXPIRY,
         INHERITED_DISABLE,
         "contradicts consistency = until_expiry, whose hits may differ from a load"},
        {"key_range", prefix->key_range.is_set && keyless, INHERITED_DISABLE, needs_key},
        {"key_max_length", prefix->key_max_length > 0 && keyless, INHERITED_DISABLE, needs_key},
        {"key_pattern", prefix->key_pattern.code && keyless, INHERITED_DISABLE, needs_key},
        {"key_deny", prefix->key_deny.count > 0 && keyless, INHERITED_DISABLE, needs_key},
        {"columns", prefix->columns.count > 0 && keyless, INHERITED_DISABLE, needs_key},
        {"warm_query", prefix->warm_query && keyless, INHERITED_DISABLE, needs_key},
        {"warm_keys", prefix->warm_keys.count > 0 && keyless, INHERITED_DISABLE, needs_key},
        {"jitter", has_jitter && prefix->ttl == DURATION_NEVER, INHERITED_DISABLE,
         "contradicts ttl = never"},
        {"ban", prefix->ban > 0 && prefix->client_misses.count == 0, INHERITED_DISABLE,
         "needs a limit for clients to exceed, as in client_misses = 100/1s"},
        {"ban_after", prefix->ban == 0, INHERITED_KEEP,
         "needs the length of the ban, as in ban = 5m"},
        {"hot", prefix->hot.count > UINT16_MAX, INHERITED_REJECT,
         "counts up to 65535 reads; use a shorter period"},
        {"hot_ttl", never_hot, INHERITED_KEEP,
         "needs a rate that makes a key hot, as in hot = 10/5s"},
        {"breaker_pause", prefix->breaker.count == 0, INHERITED_KEEP,
         "needs a breaker, as in breaker = 5/10s"},
        {"local", prefix->local == ADMIT_HOT && never_hot, INHERITED_REJECT, needs_hot},
        {"redis", prefix->redis == ADMIT_HOT && never_hot, INHERITED_REJECT, needs_hot},
        {"load_limit", prefix->load_limit > config->load_connections, INHERITED_REJECT,
         "is more than load_connections"},
        {"fallback", prefix->fallback == FALLBACK_STALE && prefix->max_stale == 0, INHERITED_REJECT,
         "= stale contradicts max_stale = 0"},
        {"fallback", prefix->fallback == FALLBACK_ROW && !prefix->fallback_row, INHERITED_REJECT,
         "= row needs the row, as in fallback_row = {\"name\": \"Unavailable\"}"},
        {"fallback_row", prefix->fallback_row && prefix->fallback != FALLBACK_ROW, INHERITED_KEEP,
         "needs fallback = row"},
    };
    for (size_t i = 0; i < COUNT_OF(constraints); i++) {
        if (constraints[i].is_violated &&
            !handle_violation(file, section, defaults, &constraints[i], prefix))
            return false;
    }
    return true;
}

bool finalize_prefix_options(struct ini_file *file, const struct ini_section *section,
                             const struct ini_section *defaults, const struct config *config,
                             struct prefix *prefix)
{
    if (prefix->key.count > CONFIG_MAX_KEY_COLUMNS)
        return ini_file_fail(file, find_line(section, "key"), "key: at most %d columns",
                             CONFIG_MAX_KEY_COLUMNS);
    return require_option(file, section, "table", "products") &&
           check_constraints(file, section, defaults, config, prefix);
}

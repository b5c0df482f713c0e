#include "config/config_dump.h"

#include "base/memory.h"
#include "config/conninfo.h"
#include "config/options.h"
#include "config/parse_string.h"

static void visit_section(const char *section, unsigned scopes, const void *target,
                          config_visitor *visit, void *argument)
{
    for (size_t i = 0; i < option_count; i++) {
        if (!(scopes & SCOPE_BIT(option_specs[i].scope)))
            continue;
        char *value = option_format_value(&option_specs[i], target, true);
        visit(argument, section, option_specs[i].name, value);
        free(value);
    }
}

void config_for_each_option(const struct config *config, config_visitor *visit, void *argument)
{
    visit_section("seawall", SCOPE_BIT(SCOPE_SEAWALL), config, visit, argument);
    visit_section("resp", SCOPE_BIT(SCOPE_RESP), config, visit, argument);
    for (size_t i = 0; i < config->prefix_count; i++) {
        char *section = memory_format("prefix %s", config->prefixes[i].name);
        visit_section(section, PREFIX_SCOPES, &config->prefixes[i], visit, argument);
        free(section);
    }
}

/* The part of an option's value that a reload cannot change. The caller frees it. */
static char *format_fixed_value(const struct option_spec *option, const struct config *config)
{
    if (option->type == &type_conninfo)
        return conninfo_remove_password(*(char *const *)((const char *)config + option->offset));
    return option_format_value(option, config, false);
}

static bool needs_restart(const struct option_spec *option, const struct config *running,
                          const struct config *loaded)
{
    if (!option->needs_restart)
        return false;
    char *running_value = format_fixed_value(option, running);
    char *loaded_value = format_fixed_value(option, loaded);
    bool is_changed = strcmp(running_value, loaded_value) != 0;
    free(running_value);
    free(loaded_value);
    return is_changed;
}

char *config_needs_restart(const struct config *running, const struct config *loaded)
{
    struct buffer names = {};
    for (size_t i = 0; i < option_count; i++) {
        const struct option_spec *option = &option_specs[i];
        if (needs_restart(option, running, loaded))
            buffer_format(&names, "%s%s%s%s", buffer_size(&names) > 0 ? ", " : "",
                          option->scope == SCOPE_RESP ? "[resp] " : "", option->name,
                          option->type == &type_conninfo ? " (other than its password)" : "");
    }
    char *list = buffer_size(&names) > 0 ? memory_copy_string(buffer_string(&names)) : nullptr;
    buffer_free(&names);
    return list;
}

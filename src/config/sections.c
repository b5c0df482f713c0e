#include "config/sections.h"

#include "base/memory.h"
#include "config/options.h"
#include "config/prefix_name.h"
#include "config/suggestion.h"
#include "config/text.h"

#include <strings.h>

static const char *const scope_sections[] = {
    [SCOPE_SEAWALL] = "[seawall]",
    [SCOPE_RESP] = "[resp]",
    [SCOPE_PREFIX] = "a [prefix NAME] section",
    [SCOPE_POLICY] = "[defaults] or a [prefix NAME] section",
};

static bool report_unknown_option(struct ini_file *file, const struct ini_setting *setting,
                                  unsigned scopes)
{
    struct suggestion in_section = {.typed = setting->name}, anywhere = in_section;
    for (size_t i = 0; i < option_count; i++) {
        suggestion_add_candidate(&anywhere, option_specs[i].name);
        if (scopes & SCOPE_BIT(option_specs[i].scope))
            suggestion_add_candidate(&in_section, option_specs[i].name);
    }
    if (suggestion_is_close(&in_section))
        return ini_file_fail(file, setting->line, "unknown option \"%s\"; did you mean \"%s\"?",
                             setting->name, in_section.nearest);
    if (suggestion_is_close(&anywhere))
        return ini_file_fail(file, setting->line,
                             "unknown option \"%s\"; did you mean \"%s\", in %s?", setting->name,
                             anywhere.nearest,
                             scope_sections[option_find(anywhere.nearest, ANY_SCOPE)->scope]);
    return ini_file_fail(file, setting->line,
                         "unknown option \"%s\"; the nearest in this section is \"%s\"",
                         setting->name, in_section.nearest);
}

static bool check_settings(struct ini_file *file, const struct ini_section *section,
                           unsigned scopes)
{
    for (size_t i = 0; i < section->count; i++) {
        const struct ini_setting *setting = &section->settings[i];
        const struct ini_setting *first = ini_section_find(section, setting->name);
        const struct option_spec *option = option_find(setting->name, scopes);
        const struct option_spec *in_any_scope = option_find(setting->name, ANY_SCOPE);
        if (!in_any_scope)
            return report_unknown_option(file, setting, scopes);
        if (!option)
            return ini_file_fail(file, setting->line, "%s belongs in %s, not in [%s]",
                                 in_any_scope->name, scope_sections[in_any_scope->scope],
                                 section->title);
        if (first != setting)
            return ini_file_fail(file, setting->line, "%s is already set on line %u", option->name,
                                 first->line);
    }
    return true;
}

static bool report_duplicate_section(struct ini_file *file, const struct ini_section *section,
                                     const struct ini_section *first)
{
    return ini_file_fail(file, section->line, "[%s] already stands on line %u", section->title,
                         first->line);
}

static bool add_unique_section(struct ini_file *file, const struct ini_section *section,
                               const struct ini_section **destination, enum option_scope scope)
{
    if (*destination)
        return report_duplicate_section(file, section, *destination);
    *destination = section;
    return check_settings(file, section, SCOPE_BIT(scope));
}

static bool add_prefix(struct sections *sections, struct ini_file *file,
                       const struct ini_section *section, const char *name)
{
    char *error = prefix_name_validate(name);
    if (error) {
        ini_file_fail(file, section->line, "%s", error);
        free(error);
        return false;
    }
    for (size_t i = 0; i < sections->prefix_count; i++) {
        if (strcasecmp(sections->prefixes[i].name, name) == 0)
            return report_duplicate_section(file, section, sections->prefixes[i].section);
    }
    *ARRAY_PUSH(sections->prefixes, sections->prefix_count) =
        (struct prefix_section){name, section};
    return check_settings(file, section, PREFIX_SCOPES);
}

static bool report_unknown_section(struct ini_file *file, const struct ini_section *section,
                                   const char *name)
{
    char *prefix = memory_format("prefix %s", *name ? name : section->title);
    struct suggestion suggestion = {.typed = section->title};
    suggestion_add_candidate(&suggestion, "seawall");
    suggestion_add_candidate(&suggestion, "defaults");
    suggestion_add_candidate(&suggestion, "resp");
    ini_file_fail(file, section->line, "unknown section [%s]; did you mean [%s]?", section->title,
                  suggestion_is_close(&suggestion) ? suggestion.nearest : prefix);
    free(prefix);
    return false;
}

static bool add_section(struct sections *sections, struct ini_file *file,
                        const struct ini_section *section)
{
    struct bytes title = bytes_from_string(section->title);
    struct bytes kind = {title.data, strcspn(title.data, " \t:")};
    const char *name = kind.data + kind.size + strspn(kind.data + kind.size, " \t:");
    if (text_equals_ignore_case(title, "seawall"))
        return add_unique_section(file, section, &sections->seawall, SCOPE_SEAWALL);
    if (text_equals_ignore_case(title, "defaults"))
        return add_unique_section(file, section, &sections->defaults, SCOPE_POLICY);
    if (text_equals_ignore_case(title, "resp"))
        return add_unique_section(file, section, &sections->resp, SCOPE_RESP);
    if (text_equals_ignore_case(kind, "prefix"))
        return add_prefix(sections, file, section, name);
    return report_unknown_section(file, section, name);
}

bool sections_classify(struct sections *sections, struct ini_file *file)
{
    for (size_t i = 0; i < file->count; i++) {
        if (!add_section(sections, file, &file->sections[i]))
            return false;
    }
    return sections->seawall ||
           ini_file_fail(file, 1, "there is no [seawall] section; seawall init prints a start");
}

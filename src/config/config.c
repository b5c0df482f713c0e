/* Builds a struct config from an INI file: parses the values, applies defaults, then validates. */
#include "config/config.h"

#include "base/memory.h"
#include "config/options.h"
#include "config/sections.h"
#include "config/validate.h"

#include <assert.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>

static bool apply_section(struct ini_file *file, const struct ini_section *section, unsigned scopes,
                          void *target)
{
    for (size_t i = 0; section && i < section->count && !file->error; i++) {
        const struct ini_setting *setting = &section->settings[i];
        const struct option_spec *option = option_find(setting->name, scopes);
        char *error = option_set(option, setting->value, target);
        if (error)
            ini_file_fail(file, setting->line, "%s: %s", option->name, error);
        free(error);
    }
    return !file->error;
}

/* Sets the options of `scope` that `section` omits. `defaults` has already been validated. */
static void apply_defaults(enum option_scope scope, const struct ini_section *section,
                           const struct ini_section *defaults, void *target)
{
    for (const struct option_spec *option = option_specs; option < option_specs + option_count;
         option++) {
        const struct ini_setting *inherited = ini_section_find(defaults, option->name);
        const char *text = inherited ? inherited->value : option->default_value;
        if (option->scope == scope && text && !ini_section_find(section, option->name)) {
            char *error = option_set(option, text, target);
            assert(!error);
        }
    }
}

static void release_scope(enum option_scope scope, void *target)
{
    for (size_t i = 0; i < option_count; i++) {
        if (option_specs[i].scope == scope)
            option_release(&option_specs[i], target);
    }
}

static unsigned count_processors(void)
{
    cpu_set_t usable;
    return sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : 1;
}

/* systemd sets STATE_DIRECTORY to a colon-separated list. */
static char *get_default_state_file(void)
{
    const char *directories = getenv("STATE_DIRECTORY");
    if (!directories || !*directories)
        return nullptr;
    return memory_format("%.*s/hot", (int)strcspn(directories, ":"), directories);
}

static bool read_node_options(struct ini_file *file, const struct sections *sections,
                              struct config *config)
{
    if (!apply_section(file, sections->seawall, SCOPE_BIT(SCOPE_SEAWALL), config) ||
        !apply_section(file, sections->resp, SCOPE_BIT(SCOPE_RESP), config))
        return false;
    apply_defaults(SCOPE_SEAWALL, sections->seawall, nullptr, config);
    if (config->workers == 0)
        config->workers = MAX(count_processors(), 2) - 1;
    config->workers = MIN(config->workers, CONFIG_MAX_WORKERS);
    if (!ini_section_find(sections->seawall, "state_file"))
        config->state_file = get_default_state_file();
    return validate_node_options(file, sections, config);
}

/* Reports errors in [defaults] even if no prefix inherits them. */
static bool check_defaults(struct ini_file *file, const struct ini_section *defaults)
{
    struct prefix scratch = {};
    bool parsed = apply_section(file, defaults, SCOPE_BIT(SCOPE_POLICY), &scratch);
    release_scope(SCOPE_POLICY, &scratch);
    return parsed;
}

static bool read_config(struct ini_file *file, const struct sections *sections,
                        struct config *config)
{
    if (!read_node_options(file, sections, config) || !check_defaults(file, sections->defaults))
        return false;
    for (size_t i = 0; i < sections->prefix_count; i++) {
        const struct ini_section *section = sections->prefixes[i].section;
        struct prefix *prefix = ARRAY_PUSH(config->prefixes, config->prefix_count);
        prefix->name = memory_copy_string(sections->prefixes[i].name);
        if (!apply_section(file, section, PREFIX_SCOPES, prefix))
            return false;
        apply_defaults(SCOPE_POLICY, section, sections->defaults, prefix);
        if (!finalize_prefix_options(file, section, sections->defaults, config, prefix))
            return false;
    }
    return true;
}

static void free_config(struct config *config)
{
    for (size_t i = 0; i < config->prefix_count; i++) {
        release_scope(SCOPE_PREFIX, &config->prefixes[i]);
        release_scope(SCOPE_POLICY, &config->prefixes[i]);
        free(config->prefixes[i].name);
    }
    free(config->prefixes);
    release_scope(SCOPE_SEAWALL, config);
    release_scope(SCOPE_RESP, config);
    free(config);
}

struct config *config_load(const char *path, char **error)
{
    struct ini_file file = {.path = path};
    struct sections sections = {};
    struct config *config = memory_new(sizeof *config);
    config->references = 1;
    if (!ini_file_read(&file) || !sections_classify(&sections, &file) ||
        !read_config(&file, &sections, config)) {
        free_config(config);
        config = nullptr;
        *error = file.error;
    }
    free(sections.prefixes);
    ini_file_free(&file);
    return config;
}

struct config *config_retain(struct config *config)
{
    atomic_fetch_add(&config->references, 1);
    return config;
}

void config_release(struct config *config)
{
    if (config && atomic_fetch_sub(&config->references, 1) == 1)
        free_config(config);
}

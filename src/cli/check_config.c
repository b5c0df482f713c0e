#include "cli/check_config.h"

#include "base/memory.h"
#include "config/config_dump.h"

#include <stdio.h>
#include <string.h>

static void print_option(void *argument, const char *section, const char *name, const char *value)
{
    char **current_section = argument;
    if (!*current_section || strcmp(*current_section, section) != 0) {
        printf("%s[%s]\n", *current_section ? "\n" : "", section);
        free(*current_section);
        *current_section = memory_copy_string(section);
    }
    printf("%s =%s%s\n", name, *value ? " " : "", value);
}

int run_check_config_command(const struct config *config, const char *path, bool verbose)
{
    if (verbose) {
        char *current_section = nullptr;
        config_for_each_option(config, print_option, &current_section);
        free(current_section);
    } else {
        printf("%s: ok, %zu prefix%s\n", path, config->prefix_count,
               config->prefix_count == 1 ? "" : "es");
    }
    return EXIT_SUCCESS;
}

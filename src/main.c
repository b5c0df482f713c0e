#include "base/event_loop.h"
#include "base/log.h"
#include "base/version.h"
#include "cli/arguments.h"
#include "cli/check.h"
#include "cli/check_config.h"
#include "cli/exit_status.h"
#include "cli/init.h"
#include "cli/setup.h"
#include "daemon/daemon.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

static int run_with_config(const struct arguments *arguments)
{
    char *error = nullptr;
    struct config *config = config_load(arguments->operand, &error);
    if (!config) {
        fprintf(stderr, "%s\n", error);
        free(error);
        return EXIT_BAD_INPUT;
    }
    if (arguments->command == COMMAND_RUN)
        return daemon_run(arguments->operand, config);

    int status = EXIT_SUCCESS;
    if (arguments->command == COMMAND_SETUP)
        status = run_setup_command(config, arguments->admin_conninfo);
    else if (arguments->command == COMMAND_TEARDOWN)
        status = run_teardown_command(config, arguments->admin_conninfo);
    else if (arguments->command == COMMAND_CHECK)
        status = run_check_command(config);
    else
        status = run_check_config_command(config, arguments->operand, arguments->verbose);
    config_release(config);
    return status;
}

static int run_command(const struct arguments *arguments)
{
    switch (arguments->command) {
    case COMMAND_HELP:
        fputs(arguments_usage, stdout);
        return EXIT_SUCCESS;
    case COMMAND_VERSION:
        puts("seawall " SEAWALL_VERSION);
        return EXIT_SUCCESS;
    case COMMAND_INIT:
        return run_init_command(arguments->operand);
    default:
        return run_with_config(arguments);
    }
}

int main(int argc, char **argv)
{
    /* With its default dynamic threshold, glibc retains freed Bloom filters and invalidation
     * tables. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    struct arguments arguments;
    if (!arguments_parse(argc, argv, &arguments))
        return EXIT_BAD_INPUT;
    if (arguments.verbose)
        log_set_level(LOG_LEVEL_DEBUG);
    int status = run_command(&arguments);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("seawall: cannot write the output");
        return EXIT_FAILURE;
    }
    /* Exit handlers would deinitialize libraries that a connecting thread still uses. */
    if (event_loop_has_offloaded_work())
        _Exit(status);
    return status;
}

#include "cli/arguments.h"

#include "config/suggestion.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char arguments_usage[] =
    "Seawall is a read-through caching proxy for PostgreSQL.\n"
    "\n"
    "Usage:\n"
    "  seawall [-v] FILE                         run in the foreground\n"
    "  seawall -t FILE                           check the file alone\n"
    "  seawall init CONNINFO                     print a starting configuration for a database\n"
    "  seawall setup [--apply CONNINFO] FILE     print the SQL that the database needs\n"
    "  seawall teardown [--apply CONNINFO] FILE  print the SQL that undoes it\n"
    "  seawall check FILE                        try PostgreSQL and Redis, and say what to fix\n"
    "\n"
    "Options:\n"
    "      --apply CONNINFO  run the SQL as this admin instead of printing it\n"
    "  -t, --test            check the configuration file and exit\n"
    "  -v, --verbose         log debug messages too; with -t, print every option\n"
    "  -V, --version         print the version\n"
    "  -h, --help            print this help\n"
    "\n"
    "Exit status: 0 on success, 1 on failure, 2 for a bad configuration file or command line.\n";

static const char *const command_names[] = {
    [COMMAND_INIT] = "init",
    [COMMAND_SETUP] = "setup",
    [COMMAND_TEARDOWN] = "teardown",
    [COMMAND_CHECK] = "check",
};

static const struct option long_options[] = {
    {"apply", required_argument, nullptr, 'a'}, {"test", no_argument, nullptr, 't'},
    {"verbose", no_argument, nullptr, 'v'},     {"version", no_argument, nullptr, 'V'},
    {"help", no_argument, nullptr, 'h'},        {0},
};

__attribute__((format(printf, 1, 2))) static bool report_usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("seawall: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\nTry seawall --help.\n", stderr);
    va_end(arguments);
    return false;
}

/* An option's value is not printed, because it may contain a password. */
static bool report_invalid_option(const char *argument)
{
    if (strncmp(argument, "--", 2) == 0)
        return report_usage_error("bad option %.*s", (int)strcspn(argument, "="), argument);
    return report_usage_error("bad option -%c", optopt);
}

static bool parse_options(int argc, char **argv, struct arguments *arguments)
{
    for (int letter; (letter = getopt_long(argc, argv, ":tvVh", long_options, nullptr)) != -1;) {
        switch (letter) {
        case 'a':
            arguments->admin_conninfo = optarg;
            break;
        case 't':
            arguments->command = COMMAND_CHECK_CONFIG;
            break;
        case 'v':
            arguments->verbose = true;
            break;
        case 'V':
            arguments->command = COMMAND_VERSION;
            return true;
        case 'h':
            arguments->command = COMMAND_HELP;
            return true;
        case ':':
            return report_usage_error("--apply needs an admin's connection string");
        default:
            return report_invalid_option(argv[optind - 1]);
        }
    }
    return true;
}

static enum command find_command(struct suggestion *suggestion)
{
    for (enum command command = COMMAND_INIT; command <= COMMAND_CHECK; command++) {
        if (strcmp(suggestion->typed, command_names[command]) == 0)
            return command;
        suggestion_add_candidate(suggestion, command_names[command]);
    }
    return COMMAND_RUN;
}

static bool parse_operands(int argc, char **argv, struct arguments *arguments)
{
    if (argc == 0)
        return report_usage_error("name a configuration file");
    struct suggestion suggestion = {.typed = argv[0]};
    enum command command = find_command(&suggestion);
    arguments->operand = argv[argc - 1];
    if (command == COMMAND_RUN && argc > 1 && suggestion_is_close(&suggestion))
        return report_usage_error("unknown command %s; did you mean %s?", argv[0],
                                  suggestion.nearest);
    if (command == COMMAND_RUN)
        return argc == 1 ||
               report_usage_error("expected one configuration file, or a command and its argument");
    if (arguments->command == COMMAND_CHECK_CONFIG)
        return report_usage_error("-t does not go with %s", argv[0]);
    arguments->command = command;
    if (argc != 2 && command == COMMAND_INIT)
        return report_usage_error("init takes one connection string, as in "
                                  "seawall init 'host=127.0.0.1 dbname=shop user=postgres'");
    return argc == 2 || report_usage_error("%s takes one configuration file", argv[0]);
}

bool arguments_parse(int argc, char **argv, struct arguments *arguments)
{
    *arguments = (struct arguments){.command = COMMAND_RUN};
    if (!parse_options(argc, argv, arguments))
        return false;
    if (arguments->command == COMMAND_HELP || arguments->command == COMMAND_VERSION)
        return true;
    if (!parse_operands(argc - optind, argv + optind, arguments))
        return false;
    return !arguments->admin_conninfo || arguments->command == COMMAND_SETUP ||
           arguments->command == COMMAND_TEARDOWN ||
           report_usage_error("--apply goes with setup and teardown only");
}

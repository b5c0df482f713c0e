/* Parses the command line. */
#pragma once

enum command {
    COMMAND_RUN,
    COMMAND_CHECK_CONFIG,
    COMMAND_INIT,
    COMMAND_SETUP,
    COMMAND_TEARDOWN,
    COMMAND_CHECK,
    COMMAND_VERSION,
    COMMAND_HELP,
};

struct arguments {
    enum command command;
    const char *operand;        /* the configuration file, or init's conninfo */
    const char *admin_conninfo; /* the value of --apply, or nullptr */
    bool verbose;
};

extern const char arguments_usage[];

/* Prints the error and returns false if the arguments are invalid. */
bool arguments_parse(int argc, char **argv, struct arguments *arguments);

/* The output of `seawall check`: one result per line, each followed by its suggested fix. */
#pragma once

enum report_status {
    REPORT_OK,
    REPORT_NOTE,
    REPORT_FAILURE,
};

struct report {
    unsigned failure_count;
};

/* `fix` may be nullptr. Control characters are printed as spaces. */
void report_add(struct report *report, enum report_status status, const char *fix,
                const char *format, ...) __attribute__((format(printf, 4, 5)));

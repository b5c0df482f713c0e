#include "cli/report.h"

#include "config/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

static void print_line(const char *label, const char *text)
{
    struct bytes line = text_trim(bytes_from_string(text));
    printf("%-6s", label);
    for (size_t i = 0; i < line.size; i++)
        putchar(iscntrl((unsigned char)line.data[i]) ? ' ' : line.data[i]);
    putchar('\n');
}

void report_add(struct report *report, enum report_status status, const char *fix,
                const char *format, ...)
{
    static const char *const labels[] = {"ok", "note", "FAIL"};
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    print_line(labels[status], message);
    if (fix)
        print_line("", fix);
    fflush(stdout);
    report->failure_count += status == REPORT_FAILURE;
}

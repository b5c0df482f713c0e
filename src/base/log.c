#include "base/log.h"

#include "base/buffer.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

static _Atomic enum log_level min_level = LOG_LEVEL_INFO;

void log_set_level(enum log_level level)
{
    min_level = level;
}

static void append_timestamp(struct buffer *line)
{
    struct timespec now;
    struct tm parts;
    char text[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(text, sizeof text, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    buffer_format(line, "%s.%03ldZ", text, now.tv_nsec / 1000000);
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    if (level < min_level)
        return;

    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct buffer line = {};
    append_timestamp(&line);
    buffer_format(&line, " %s: ", names[level]);
    for (const char *c = message; *c; c++) {
        if (iscntrl((unsigned char)*c))
            buffer_format(&line, "\\x%02x", *c);
        else
            buffer_add_byte(&line, *c);
    }
    buffer_add_byte(&line, '\n');
    fputs(buffer_string(&line), stderr);
    buffer_free(&line);
}

#include "admin/command_context.h"

#include "base/memory.h"
#include "config/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

char *command_format_usage(const struct console_command *command)
{
    return command->syntax ? memory_format("%s %s", command->name, command->syntax)
                           : memory_copy_string(command->name);
}

void command_set_error(struct command_context *context, const char *sqlstate, const char *format,
                       ...)
{
    if (context->sqlstate)
        return;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&context->error, format, arguments) < 0)
        abort();
    va_end(arguments);
    context->sqlstate = sqlstate;
}

void command_set_usage_error(struct command_context *context)
{
    char *usage = command_format_usage(context->command);
    if (memchr(context->arguments.data, ';', context->arguments.size))
        command_set_error(context, "42601", "the console takes one command at a time");
    command_set_error(context, "42601", "usage: %s", usage);
    free(usage);
}

/* Skips `size` bytes and any whitespace that follows them. */
static void skip_bytes_and_spaces(struct bytes *text, size_t size)
{
    *text = bytes_skip(*text, size);
    while (text->size > 0 && isspace((unsigned char)*text->data))
        *text = bytes_skip(*text, 1);
}

static bool is_argument_end(struct bytes text, size_t offset)
{
    return offset == text.size || isspace((unsigned char)text.data[offset]) ||
           text.data[offset] == ';';
}

bool command_consume_keyword(struct command_context *context, const char *keywords)
{
    struct bytes remaining = context->arguments;
    for (size_t size; *keywords; keywords += size + (keywords[size] == ' ')) {
        size = strcspn(keywords, " ");
        if (remaining.size < size || strncasecmp(remaining.data, keywords, size) != 0 ||
            !is_argument_end(remaining, size))
            return false;
        skip_bytes_and_spaces(&remaining, size);
    }
    context->arguments = remaining;
    return true;
}

char *command_consume_argument(struct command_context *context)
{
    struct bytes *remaining = &context->arguments;
    struct buffer argument = {};
    if (is_argument_end(*remaining, 0))
        return nullptr;
    while (!context->sqlstate && !is_argument_end(*remaining, 0)) {
        if (*remaining->data != '\'' && *remaining->data != '"') {
            buffer_add_byte(&argument, *remaining->data);
            *remaining = bytes_skip(*remaining, 1);
        } else if (!text_consume_quoted(remaining, &argument)) {
            command_set_error(context, "42601", "a quote is not closed");
        }
    }
    skip_bytes_and_spaces(remaining, 0);
    char *text = context->sqlstate ? nullptr : memory_copy_string(buffer_string(&argument));
    buffer_free(&argument);
    return text;
}

bool command_finish_arguments(struct command_context *context)
{
    if (context->arguments.size > 0)
        command_set_usage_error(context);
    return !context->sqlstate;
}

void command_clear(struct command_context *context)
{
    free(context->text);
    free(context->error);
    cJSON_Delete(context->rows);
    *context = (struct command_context){};
}

void command_set_text(struct command_context *context, struct bytes text)
{
    skip_bytes_and_spaces(&text, 0);
    while (text.size > 0 && is_argument_end(text, text.size - 1))
        text.size--;
    context->text = memory_copy(text.data, text.size);
    context->arguments = bytes_from_string(context->text);
}

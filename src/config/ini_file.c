/*
 * inih splits settings into name and value. Section headings and comments are handled before inih
 * sees a line, because it would truncate long headings, omit empty sections and end a password at "
 * ;".
 */
#include "config/ini_file.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "config/text.h"

#include <ctype.h>
#include <ini.h>
#include <stdarg.h>
#include <strings.h>

constexpr size_t MAX_FILE_SIZE = 16 << 20;

struct parser {
    struct ini_file *file;
    const char *rest;
    unsigned line;
};

bool ini_file_fail(struct ini_file *file, unsigned line, const char *format, ...)
{
    if (file->error)
        return false;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    file->error = line ? memory_format("%s:%u: %s", file->path, line, message)
                       : memory_format("%s: %s", file->path, message);
    return false;
}

/* The index of the quote that closes the one at `start`, or `start` if there is none. */
static size_t find_closing_quote(struct bytes line, size_t start)
{
    char quote = line.data[start];
    for (size_t i = start + 1; i < line.size; i++) {
        if (line.data[i] == quote)
            return i;
        i += line.data[i] == '\\';
    }
    return start;
}

/* A comment starts at a # or ; that begins the line or follows white space, except inside quotes
 * and where a conninfo value is expected, as in "password = #1". */
static struct bytes strip_comment(struct bytes line)
{
    unsigned equals_count = 0;
    bool expects_value = false;
    char previous = ' ';
    for (size_t i = 0; i < line.size; i++) {
        char c = line.data[i];
        if ((c == '#' || c == ';') && isblank((unsigned char)previous) && !expects_value)
            return text_trim((struct bytes){line.data, i});
        if (c == '\\')
            i++;
        else if ((c == '\'' || c == '"') && strchr(" \t=,.:([{\"'", previous))
            i = find_closing_quote(line, i);
        if (!isblank((unsigned char)c))
            expects_value = c == '=' && ++equals_count > 1 && isblank((unsigned char)previous);
        previous = c;
    }
    return line;
}

static struct bytes consume_line(struct parser *parser)
{
    struct bytes line = {parser->rest, strcspn(parser->rest, "\r\n")};
    parser->line++;
    parser->rest += line.size;
    parser->rest += *parser->rest == '\r';
    parser->rest += *parser->rest == '\n';
    return strip_comment(text_trim(line));
}

static bool check_characters(struct parser *parser, struct bytes line)
{
    while (line.size > 0) {
        long character = text_next_character(&line);
        if (character < 0)
            return ini_file_fail(parser->file, parser->line,
                                 "this line is not UTF-8; save the file as UTF-8");
        if (text_is_invisible(character) && character != ' ' && character != '\t')
            return ini_file_fail(parser->file, parser->line,
                                 "this line holds the invisible character U+%04lX; type it again",
                                 character);
    }
    return true;
}

static bool add_section(struct parser *parser, struct bytes line)
{
    struct ini_file *file = parser->file;
    if (line.data[line.size - 1] != ']')
        return ini_file_fail(file, parser->line, "a section heading must end with ]");
    struct bytes title = text_trim((struct bytes){line.data + 1, line.size - 2});
    struct ini_section *section = ARRAY_PUSH(file->sections, file->count);
    section->title = memory_copy(title.data, title.size);
    section->line = parser->line;
    return true;
}

/* The fgets replacement that inih calls. `capacity` is larger than the whole file. */
static char *read_line(char *buffer, int capacity, void *argument)
{
    struct parser *parser = argument;
    if (!*parser->rest)
        return nullptr;
    struct bytes line = consume_line(parser);
    if (!check_characters(parser, line))
        return nullptr;
    if (line.size > 0 && line.data[0] == '[') {
        if (!add_section(parser, line))
            return nullptr;
        line.size = 0;
    }
    snprintf(buffer, capacity, "%.*s\n", (int)line.size, line.data);
    return buffer;
}

static int add_setting(void *argument, const char *, const char *name, const char *value)
{
    struct parser *parser = argument;
    struct ini_file *file = parser->file;
    if (file->count == 0)
        return ini_file_fail(file, parser->line,
                             "a setting needs a section heading above it, such as [seawall]");
    struct ini_section *section = &file->sections[file->count - 1];
    *ARRAY_PUSH(section->settings, section->count) =
        (struct ini_setting){memory_copy_string(name), memory_copy_string(value), parser->line};
    return true;
}

static bool read_file(struct ini_file *file, struct buffer *content)
{
    int error = buffer_read_file(content, file->path, MAX_FILE_SIZE);
    if (error)
        return ini_file_fail(file, 0, "%s", strerror(error));
    if (buffer_size(content) > MAX_FILE_SIZE)
        return ini_file_fail(file, 0, "larger than 16MB, so not a configuration file");
    if (strlen(buffer_string(content)) != buffer_size(content))
        return ini_file_fail(file, 1, "the file holds NUL bytes, as UTF-16 does; save it as UTF-8");
    return true;
}

static void parse_content(struct ini_file *file, const char *content)
{
    struct parser parser = {file,
                            .rest = text_skip_byte_order_mark(bytes_from_string(content)).data};
    ini_use_stack = false;
    ini_max_line = ini_initial_alloc = (int)strlen(content) + 3;
    ini_allow_inline_comments = false;
    ini_stop_on_first_error = true;
    if (ini_parse_stream(read_line, &parser, add_setting, &parser) != 0)
        ini_file_fail(file, parser.line, "expected name = value, a [section] or a # comment");
}

bool ini_file_read(struct ini_file *file)
{
    struct buffer content = {};
    if (read_file(file, &content))
        parse_content(file, buffer_string(&content));
    buffer_free(&content);
    return !file->error;
}

void ini_file_free(struct ini_file *file)
{
    for (size_t i = 0; i < file->count; i++) {
        struct ini_section *section = &file->sections[i];
        for (size_t j = 0; j < section->count; j++) {
            free(section->settings[j].name);
            free(section->settings[j].value);
        }
        free(section->settings);
        free(section->title);
    }
    free(file->sections);
}

const struct ini_setting *ini_section_find(const struct ini_section *section, const char *name)
{
    for (size_t i = 0; section && i < section->count; i++) {
        if (strcasecmp(section->settings[i].name, name) == 0)
            return &section->settings[i];
    }
    return nullptr;
}

/*
 * Parses SQL identifiers as PostgreSQL does: ASCII letters fold to lower case outside double
 * quotes.
 */
#include "config/names.h"

#include "base/memory.h"
#include "config/config.h"
#include "config/text.h"

#include <assert.h>
#include <ctype.h>

constexpr int MAX_NAME_LENGTH = 63;

static bool is_unquoted_character(unsigned char c)
{
    return isalnum(c) || c >= 0x80 || c == '_' || c == '$' || c == '-' || c == '@';
}

static void consume_unquoted_name(struct bytes *text, struct buffer *name)
{
    for (; text->size > 0 && is_unquoted_character(text->data[0]); *text = bytes_skip(*text, 1))
        buffer_add_byte(name, (char)tolower((unsigned char)text->data[0]));
}

/* Consumes one identifier from `text`. Returns nullptr if `text` does not start with one. */
static char *consume_name(struct bytes *text)
{
    struct buffer name = {};
    bool closed = true;
    if (text->size > 0 && text->data[0] == '"')
        closed = text_consume_quoted(text, &name);
    else
        consume_unquoted_name(text, &name);
    char *result =
        closed && buffer_size(&name) > 0 ? memory_copy_string(buffer_string(&name)) : nullptr;
    buffer_free(&name);
    return result;
}

static char *check_name(const char *name, struct bytes item, struct bytes rest)
{
    if (item.size == 0)
        return memory_copy_string("a name is missing before a comma");
    if (rest.size > 0 && rest.data[0] == ',')
        return memory_copy_string("expected one name, not a list");
    if (!name || rest.size > 0)
        return memory_format("%.*s is not a name; put commas between names, and double quotes "
                             "around one that has spaces or punctuation",
                             (int)item.size, item.data);
    if (strlen(name) > MAX_NAME_LENGTH)
        return memory_format("%s is longer than the %d bytes of a PostgreSQL name", name,
                             MAX_NAME_LENGTH);
    return nullptr;
}

static char *read_name(struct bytes item, char **name)
{
    struct bytes rest = item;
    *name = consume_name(&rest);
    char *error = check_name(*name, item, rest);
    assert(error || *name);
    return error;
}

static char *read_table(struct bytes item, struct table_name *table)
{
    struct bytes rest = item;
    table->name = consume_name(&rest);
    if (table->name && rest.size > 0 && rest.data[0] == '.') {
        rest = bytes_skip(rest, 1);
        table->schema = table->name;
        table->name = consume_name(&rest);
    }
    char *error = check_name(table->name, item, rest);
    assert(error || table->name);
    return error || !table->schema ? error : check_name(table->schema, item, rest);
}

static bool is_same_table(const struct table_name *a, const struct table_name *b)
{
    return strcmp(a->name, b->name) == 0 &&
           strcmp(a->schema ? a->schema : "", b->schema ? b->schema : "") == 0;
}

static char *format_duplicate_error(struct bytes item)
{
    return memory_format("%.*s is listed twice", (int)item.size, item.data);
}

static char *parse_name(const struct option_spec *, const char *text, void *field)
{
    return read_name(bytes_from_string(text), field);
}

static char *parse_table(const struct option_spec *, const char *text, void *field)
{
    return read_table(bytes_from_string(text), field);
}

static char *parse_names(const struct option_spec *, const char *text, void *field)
{
    struct names *names = field;
    char *error = nullptr;
    for (struct bytes list = bytes_from_string(text), item;
         !error && text_next_item(&list, &item);) {
        char **name = ARRAY_PUSH(names->items, names->count);
        error = read_name(item, name);
        for (char **earlier = names->items; !error && earlier < name; earlier++)
            error = strcmp(*earlier, *name) == 0 ? format_duplicate_error(item) : nullptr;
    }
    return error || names->count != 1 ? error : text_check_only_item(text, names->items[0]);
}

static char *parse_tables(const struct option_spec *, const char *text, void *field)
{
    struct table_names *tables = field;
    char *error = nullptr;
    for (struct bytes list = bytes_from_string(text), item;
         !error && text_next_item(&list, &item);) {
        struct table_name *table = ARRAY_PUSH(tables->items, tables->count);
        error = read_table(item, table);
        for (struct table_name *earlier = tables->items; !error && earlier < table; earlier++)
            error = is_same_table(earlier, table) ? format_duplicate_error(item) : nullptr;
    }
    return error || tables->count != 1 ? error : text_check_only_item(text, tables->items[0].name);
}

static void release_name(void *field)
{
    free(*(char **)field);
}

static void release_table(void *field)
{
    struct table_name *table = field;
    free(table->schema);
    free(table->name);
}

static void release_names(void *field)
{
    struct names *names = field;
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
}

static void release_tables(void *field)
{
    struct table_names *tables = field;
    for (size_t i = 0; i < tables->count; i++)
        release_table(&tables->items[i]);
    free(tables->items);
}

void names_write(struct buffer *text, const char *name)
{
    bool can_omit_quotes = true;
    for (const char *c = name; *c; c++)
        can_omit_quotes =
            can_omit_quotes && is_unquoted_character(*c) && !isupper((unsigned char)*c);
    if (can_omit_quotes)
        buffer_add_text(text, name);
    else
        buffer_add_quoted(text, '"', bytes_from_string(name));
}

void names_write_table(struct buffer *text, const char *schema, const char *name)
{
    if (schema) {
        names_write(text, schema);
        buffer_add_byte(text, '.');
    }
    names_write(text, name);
}

static void show_name(const struct option_spec *, const void *field, struct buffer *text)
{
    const char *name = *(char *const *)field;
    if (name)
        names_write(text, name);
}

static void show_table(const struct option_spec *, const void *field, struct buffer *text)
{
    const struct table_name *table = field;
    if (table->name)
        names_write_table(text, table->schema, table->name);
}

static void show_names(const struct option_spec *option, const void *field, struct buffer *text)
{
    const struct names *names = field;
    for (size_t i = 0; i < names->count; i++) {
        buffer_add_text(text, i > 0 ? ", " : "");
        show_name(option, &names->items[i], text);
    }
}

static void show_tables(const struct option_spec *option, const void *field, struct buffer *text)
{
    const struct table_names *tables = field;
    for (size_t i = 0; i < tables->count; i++) {
        buffer_add_text(text, i > 0 ? ", " : "");
        show_table(option, &tables->items[i], text);
    }
}

const struct option_type type_name = {sizeof(char *), parse_name, show_name, release_name,
                                      .significant_quotes = "\""};
const struct option_type type_names = {sizeof(struct names), parse_names, show_names, release_names,
                                       .significant_quotes = "\""};
const struct option_type type_table = {sizeof(struct table_name), parse_table, show_table,
                                       release_table, .significant_quotes = "\""};
const struct option_type type_tables = {sizeof(struct table_names), parse_tables, show_tables,
                                        release_tables, .significant_quotes = "\""};

bool names_contain(const struct names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0)
            return true;
    return false;
}

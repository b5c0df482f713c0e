/* Parses and formats the options that describe keys: a range, a regular expression, a list. */
#include "config/parse_key_rules.h"

#include "base/memory.h"
#include "config/config.h"
#include "config/parse_string.h"
#include "config/text.h"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <errno.h>
#include <inttypes.h>
#include <pcre2.h>
#include <strings.h>

/* An empty `text` leaves *bound unchanged. */
static bool read_bound(struct bytes text, int64_t *bound)
{
    text = text_trim(text);
    if (text.size == 0)
        return true;
    char *end;
    errno = 0;
    *bound = strtoll(text.data, &end, 10);
    return errno == 0 && end == text.data + text.size;
}

static char *parse_range(const struct option_spec *, const char *text, void *field)
{
    struct range *range = field;
    *range = (struct range){true, INT64_MIN, INT64_MAX};
    const char *dots = strstr(text, "..");
    if (!dots || strcmp(text, "..") == 0 ||
        !read_bound((struct bytes){text, dots - text}, &range->minimum) ||
        !read_bound(bytes_from_string(dots + 2), &range->maximum))
        return memory_format("\"%s\" is not a range of bigints such as 1..1000000, 1.. or ..99",
                             text);
    if (range->minimum > range->maximum)
        return memory_format("%s holds no key; put the lower end first", text);
    return nullptr;
}

static void show_range(const struct option_spec *, const void *field, struct buffer *text)
{
    const struct range *range = field;
    if (!range->is_set)
        return;
    if (range->minimum > INT64_MIN || range->maximum == INT64_MAX)
        buffer_format(text, "%" PRId64, range->minimum);
    buffer_add_text(text, "..");
    if (range->maximum < INT64_MAX)
        buffer_format(text, "%" PRId64, range->maximum);
}

static char *parse_pattern(const struct option_spec *, const char *text, void *field)
{
    struct regex *pattern = field;
    int error;
    PCRE2_SIZE offset;
    pattern->text = memory_copy_string(text);
    pattern->code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                                  PCRE2_ANCHORED | PCRE2_ENDANCHORED, &error, &offset, nullptr);
    if (pattern->code)
        return nullptr;
    PCRE2_UCHAR message[256];
    pcre2_get_error_message(error, message, sizeof message);
    return memory_format("%s, after %zu bytes of \"%s\"", (const char *)message, offset, text);
}

static void show_pattern(const struct option_spec *option, const void *field, struct buffer *text)
{
    type_string.show(option, &((const struct regex *)field)->text, text);
}

static void release_pattern(void *field)
{
    struct regex *pattern = field;
    free(pattern->text);
    pcre2_code_free(pattern->code);
}

/* Consumes one key from `list`, which is trimmed and not empty, up to the following comma. */
static char *consume_key(struct bytes *list, struct buffer *key)
{
    if (list->data[0] == '"' || list->data[0] == '\'') {
        bool closed = text_consume_quoted(list, key);
        *list = text_trim(*list);
        if (!closed || (list->size > 0 && list->data[0] != ','))
            return memory_copy_string(
                "a quoted key must end with its quote, before the next comma");
        return nullptr;
    }
    size_t size = strcspn(list->data, ",");
    struct bytes unquoted =
        text_trim((struct bytes){list->data, size < list->size ? size : list->size});
    buffer_add_bytes(key, unquoted);
    *list = text_trim(bytes_skip(*list, unquoted.size));
    if (unquoted.size == 0)
        return memory_copy_string("a key is missing before a comma");
    if (strpbrk(buffer_string(key), " \t"))
        return memory_format("put commas between keys, and quotes around one that has spaces: %s",
                             buffer_string(key));
    return nullptr;
}

static char *parse_keys(const struct option_spec *, const char *text, void *field)
{
    struct string_list *keys = field;
    struct buffer key = {};
    char *error = nullptr;
    for (struct bytes list = text_trim(bytes_from_string(text)); !error && list.size > 0;) {
        buffer_clear(&key);
        error = consume_key(&list, &key);
        *ARRAY_PUSH(keys->items, keys->count) = memory_copy_string(buffer_string(&key));
        list = text_trim(bytes_skip(list, list.size > 0));
    }
    buffer_free(&key);
    return error || keys->count != 1 ? error : text_check_only_item(text, keys->items[0]);
}

static void show_keys(const struct option_spec *option, const void *field, struct buffer *text)
{
    const struct string_list *keys = field;
    for (size_t i = 0; i < keys->count; i++) {
        const char *key = keys->items[i];
        buffer_add_text(text, i > 0 ? ", " : "");
        if (!*key || strpbrk(key, " \t,#;'\"") || strcasecmp(key, option->zero_keyword) == 0)
            buffer_add_quoted(text, '"', bytes_from_string(key));
        else
            buffer_add_text(text, key);
    }
}

static void release_keys(void *field)
{
    struct string_list *keys = field;
    for (size_t i = 0; i < keys->count; i++)
        free(keys->items[i]);
    free(keys->items);
}

const struct option_type type_range = {sizeof(struct range), parse_range, .show = show_range};
const struct option_type type_regex = {sizeof(struct regex), parse_pattern, show_pattern,
                                       .release = release_pattern};
const struct option_type type_keys = {sizeof(struct string_list), parse_keys, show_keys,
                                      release_keys, .significant_quotes = "\"'"};

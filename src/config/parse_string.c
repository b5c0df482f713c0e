/*
 * Parses and formats string options. A secret may be written as file:PATH or credential:NAME, and
 * is then read from that file. No error message contains a secret.
 */
#include "config/parse_string.h"

#include "base/memory.h"
#include "config/conninfo.h"
#include "config/redis_url.h"
#include "config/text.h"

#include <strings.h>

#define MASK "********"

constexpr size_t MAX_SECRET_SIZE = 8192;

/* What follows the tag, or nullptr if `text` does not start with it. */
static const char *skip_tag(const char *text, const char *tag)
{
    size_t size = strlen(tag);
    return strncasecmp(text, tag, size) == 0 ? text + size + strspn(text + size, " \t") : nullptr;
}

/* Leaves *path unchanged if `text` is neither file:PATH nor credential:NAME. */
static char *resolve_file_reference(const char *text, char **path)
{
    const char *file = skip_tag(text, "file:");
    const char *credential = skip_tag(text, "credential:");
    const char *directory = getenv("CREDENTIALS_DIRECTORY");
    if (credential && !directory)
        return memory_copy_string(
            "a credential needs LoadCredential= in the systemd unit; outside "
            "systemd, set CREDENTIALS_DIRECTORY to the directory that holds it");
    if (credential)
        *path = memory_format("%s/%s", directory, credential);
    else if (file)
        *path = memory_copy_string(file);
    return nullptr;
}

static char *read_secret(const char *path, char **secret)
{
    struct buffer content = {};
    int error = buffer_read_file(&content, path, MAX_SECRET_SIZE);
    struct bytes line = text_trim(text_skip_byte_order_mark(buffer_bytes(&content)));
    bool too_long = buffer_size(&content) >= MAX_SECRET_SIZE;
    *secret = memory_copy(line.data, line.size);
    buffer_free(&content);
    if (error)
        return memory_format("cannot read %s: %s", path, strerror(error));
    if (line.size == 0 || too_long || strcspn(*secret, "\r\n") != line.size)
        return memory_format("%s must hold the value alone, as one line of UTF-8 under 8kB", path);
    return nullptr;
}

static char *parse_text(const struct option_spec *, const char *text, void *field)
{
    *(char **)field = memory_copy_string(text);
    return nullptr;
}

static char *parse_path(const struct option_spec *option, const char *text, void *field)
{
    char *error = resolve_file_reference(text, field);
    return error || *(char **)field ? error : parse_text(option, text, field);
}

static char *parse_secret(const struct option_spec *option, const char *text, void *field)
{
    char *path = nullptr;
    char *error = resolve_file_reference(text, &path);
    if (!error)
        error = path ? read_secret(path, field) : parse_text(option, text, field);
    free(path);
    return error;
}

static char *parse_conninfo(const struct option_spec *option, const char *text, void *field)
{
    char *error = parse_secret(option, text, field);
    if (!error)
        PQconninfoFree(conninfo_parse(*(char **)field, &error));
    return error;
}

static char *parse_redis_url(const struct option_spec *option, const char *text, void *field)
{
    char *error = parse_secret(option, text, field);
    if (!error)
        redis_url_check(*(char **)field, &error);
    return error;
}

static void show_text(const struct option_spec *, const void *field, struct buffer *text)
{
    const char *value = *(char *const *)field;
    /* Unquoted, the value would be read as a comment. */
    if (value && (*value == '#' || *value == ';'))
        buffer_add_quoted(text, '"', bytes_from_string(value));
    else
        buffer_add_text(text, value ? value : "");
}

static void mask_password(const struct option_spec *, const void *field, struct buffer *text)
{
    buffer_add_text(text, *(char *const *)field ? MASK : "");
}

static void mask_conninfo(const struct option_spec *, const void *field, struct buffer *text)
{
    PQconninfoOption *options = PQconninfoParse(*(char *const *)field, nullptr);
    for (const PQconninfoOption *item = options; item && item->keyword; item++) {
        bool is_secret = item->dispchar[0] == '*' || strstr(item->keyword, "scram_");
        if (item->val)
            conninfo_add(text, item->keyword, is_secret ? MASK : item->val);
    }
    PQconninfoFree(options);
}

/* Masks the credentials and the query string. An @ after a ? could belong to either, so in that
 * case the host is masked too. */
static void mask_url(const struct option_spec *, const void *field, struct buffer *text)
{
    const char *url = *(char *const *)field;
    if (!url)
        return;
    const char *at = strrchr(url, '@');
    const char *query = url + strcspn(url, "?");
    if (at)
        buffer_format(text, "%.*s://" MASK, (int)strcspn(url, ":"), url);
    const char *host = at ? at : url;
    if (host < query)
        buffer_format(text, "%.*s%s", (int)(query - host), host, *query ? "?" MASK : "");
}

static void release_text(void *field)
{
    free(*(char **)field);
}

#define STRING(parser) sizeof(char *), (parser), show_text, .release = release_text

const struct option_type type_string = {STRING(parse_text)};
const struct option_type type_path = {STRING(parse_path)};
const struct option_type type_password = {STRING(parse_secret), .mask = mask_password};
const struct option_type type_conninfo = {STRING(parse_conninfo), .mask = mask_conninfo};
const struct option_type type_redis_url = {STRING(parse_redis_url), .mask = mask_url};

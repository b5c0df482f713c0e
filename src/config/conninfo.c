#include "config/conninfo.h"

#include "base/memory.h"
#include "config/suggestion.h"

#include <stdio.h>
#include <string.h>

/* Names only the suggested keyword, because `typed` may be the end of a password. */
static char *describe_unknown_keyword(const char *typed)
{
    PQconninfoOption *known = PQconninfoParse("", nullptr);
    struct suggestion suggestion = {.typed = typed};
    for (const PQconninfoOption *option = known; option && option->keyword; option++)
        suggestion_add_candidate(&suggestion, option->keyword);
    char *error =
        suggestion_is_close(&suggestion)
            ? memory_format("the connection string has a keyword that libpq does not "
                            "know; did you mean \"%s\"?",
                            suggestion.nearest)
            : memory_copy_string("the connection string has a keyword that libpq does not "
                                 "know; the usual ones are host, port, dbname, user, "
                                 "password, passfile and sslmode");
    PQconninfoFree(known);
    return error;
}

static char *describe_parse_error(const char *message)
{
    char keyword[64];
    if (sscanf(message, "invalid connection option \"%63[^\"]", keyword) == 1 ||
        sscanf(message, "invalid URI query parameter: \"%63[^\"]", keyword) == 1)
        return describe_unknown_keyword(keyword);
    return memory_copy_string("not a connection string; expected keyword=value pairs, with single "
                              "quotes around a value that has spaces, or a percent-encoded "
                              "postgresql:// URI");
}

PQconninfoOption *conninfo_parse(const char *text, char **error)
{
    char *message = nullptr;
    PQconninfoOption *options = PQconninfoParse(text, &message);
    if (!options)
        *error = describe_parse_error(message ? message : "");
    PQfreemem(message);
    return options;
}

const char *conninfo_get(const PQconninfoOption *options, const char *keyword)
{
    for (; options->keyword; options++) {
        if (strcmp(options->keyword, keyword) == 0 && options->val && *options->val)
            return options->val;
    }
    return nullptr;
}

void conninfo_add(struct buffer *text, const char *keyword, const char *value)
{
    const char *quote = !*value || strpbrk(value, " \t\r\n'\"\\") ? "'" : "";
    buffer_format(text, "%s%s=%s", buffer_size(text) > 0 ? " " : "", keyword, quote);
    for (; *value; value++)
        buffer_format(text, "%s%c", strchr("'\\", *value) ? "\\" : "", *value);
    buffer_add_text(text, quote);
}

char *conninfo_remove_password(const char *text)
{
    struct buffer remainder = {};
    PQconninfoOption *options = PQconninfoParse(text, nullptr);
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (option->val && strcmp(option->keyword, "password") != 0)
            conninfo_add(&remainder, option->keyword, option->val);
    PQconninfoFree(options);
    char *result = memory_copy_string(buffer_string(&remainder));
    buffer_free(&remainder);
    return result;
}

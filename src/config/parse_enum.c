/* Parses and formats enum and boolean options. */
#include "config/parse_enum.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "config/suggestion.h"

#include <strings.h>

static char *find_choice(const char *const *choices, const char *text, unsigned *index)
{
    struct suggestion suggestion = {.typed = text};
    for (unsigned i = 0; choices[i]; i++) {
        if (strcasecmp(choices[i], text) == 0) {
            *index = i;
            return nullptr;
        }
        suggestion_add_candidate(&suggestion, choices[i]);
    }
    struct buffer choice_list = {};
    for (size_t i = 0; choices[i]; i++)
        buffer_format(&choice_list, "%s%s", i == 0 ? "" : ", ", choices[i]);
    char *error =
        suggestion_is_close(&suggestion)
            ? memory_format("unknown value \"%s\"; did you mean \"%s\"?", text, suggestion.nearest)
            : memory_format("unknown value \"%s\"; expected one of %s", text,
                            buffer_string(&choice_list));
    buffer_free(&choice_list);
    return error;
}

static char *parse_enum(const struct option_spec *option, const char *text, void *field)
{
    return find_choice(option->choices, text, field);
}

static char *parse_bool(const struct option_spec *, const char *text, void *field)
{
    static const char *const pairs[] = {"on", "off", "true", "false", "yes",
                                        "no", "1",   "0",    nullptr};
    unsigned index = 0;
    char *error = find_choice(pairs, text, &index);
    *(bool *)field = index % 2 == 0;
    return error;
}

static void show_enum(const struct option_spec *option, const void *field, struct buffer *text)
{
    buffer_add_text(text, option->choices[*(const unsigned *)field]);
}

static void show_bool(const struct option_spec *, const void *field, struct buffer *text)
{
    buffer_add_text(text, *(const bool *)field ? "on" : "off");
}

const struct option_type type_bool = {sizeof(bool), parse_bool, .show = show_bool};
const struct option_type type_enum = {sizeof(unsigned), parse_enum, .show = show_enum};

/*
 * The input is a configuration file. Each prefix, formatted as the console shows it, must parse
 * back to the same values.
 */
#include "fixture.h"

#include "base/string_set.h"
#include "config/config_dump.h"

#include <stdio.h>
#include <stdlib.h>

struct writer {
    struct buffer text;
    const struct prefix *prefix;
    const struct prefix *next;
};

/* Some options are shown even where they have no effect, and a configuration file may not set them
 * there. */
static bool has_no_effect(const struct prefix *prefix, const char *name)
{
    return (string_set_contains(" ban_after ", name) && prefix->ban == 0) ||
           (string_set_contains(" hot_ttl ", name) && prefix->hot.count == 0) ||
           (string_set_contains(" breaker_pause ", name) && prefix->breaker.count == 0) ||
           (string_set_contains(" fallback_row ", name) && prefix->fallback != FALLBACK_ROW);
}

static void write_option(void *argument, const char *section, const char *name, const char *value)
{
    struct writer *writer = argument;
    const char *title = strchr(section, ' ');
    if (!title)
        return;
    if (!writer->prefix || strcmp(title + 1, writer->prefix->name) != 0) {
        writer->prefix = writer->next++;
        buffer_format(&writer->text, "[%s]\n", section);
    }
    if (*value && !has_no_effect(writer->prefix, name))
        buffer_format(&writer->text, "%s = %s\n", name, value);
}

static char *format_config(const struct config *config)
{
    struct writer writer = {.next = config->prefixes};
    buffer_format(&writer.text,
                  "[seawall]\npostgres = user=a\nroles = a\nload_connections = %u\n%s",
                  config->load_connections, config->redis ? "redis = redis://127.0.0.1\n" : "");
    config_for_each_option(config, write_option, &writer);
    buffer_string(&writer.text);
    return writer.text.data;
}

static void check_round_trip(const struct config *config)
{
    char *error = nullptr;
    char *text = format_config(config);
    struct config *reloaded = stub_load_config(bytes_from_string(text), &error);
    char *reloaded_text = reloaded ? format_config(reloaded) : error;
    if (strcmp(text, reloaded_text) != 0) {
        fprintf(stderr, "%s\nreads back as\n%s\n", text, reloaded_text);
        abort();
    }
    config_release(reloaded);
    free(text);
    free(reloaded_text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *error = nullptr;
    struct config *config = stub_load_config((struct bytes){(const char *)data, size}, &error);
    assert(config ? !error : strncmp(error, "conf:", strlen("conf:")) == 0);
    if (config)
        check_round_trip(config);
    config_release(config);
    free(error);
    return 0;
}

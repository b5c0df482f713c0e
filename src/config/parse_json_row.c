/*
 * Parses and formats a row written as a JSON object. cJSON stores numbers as doubles, which loses
 * digits, so every value other than a string or null is replaced by its source text.
 */
#include "config/parse_json_row.h"

#include "base/json.h"
#include "base/memory.h"

/* Parses the name or value that follows the punctuation at `*text`, and moves past it. */
static cJSON *consume_json(const char **text, struct bytes *source_text)
{
    source_text->data = *text + strcspn(*text, "{:,") + 1;
    source_text->data += strspn(source_text->data, " \t");
    cJSON *node = cJSON_ParseWithOpts(source_text->data, text, false);
    source_text->size = *text - source_text->data;
    return node;
}

static cJSON *consume_member(const char **text)
{
    struct bytes source_text;
    cJSON_Delete(consume_json(text, &source_text));
    cJSON *value = consume_json(text, &source_text);
    if (cJSON_IsString(value) || cJSON_IsNull(value))
        return value;
    cJSON_Delete(value);
    char *copy = memory_copy(source_text.data, source_text.size);
    value = cJSON_CreateString(copy);
    free(copy);
    return value;
}

static char *parse_row(const struct option_spec *, const char *text, void *field)
{
    cJSON *row = *(cJSON **)field = cJSON_CreateObject();
    cJSON *parsed = cJSON_ParseWithOpts(text, nullptr, true);
    char *error = nullptr;
    if (!cJSON_IsObject(parsed))
        error = memory_copy_string("expected a JSON object on one line, such as "
                                   "{\"name\": \"Unavailable\", \"price\": 0}");
    for (const cJSON *column = error ? nullptr : parsed->child; column && !error;
         column = column->next) {
        if (json_get(row, column->string))
            error = memory_format("\"%s\" is given twice", column->string);
        cJSON_AddItemToObject(row, column->string, consume_member(&text));
    }
    cJSON_Delete(parsed);
    return error;
}

static void show_row(const struct option_spec *, const void *field, struct buffer *text)
{
    char *json = cJSON_PrintUnformatted(*(cJSON *const *)field);
    buffer_add_text(text, json ? json : "");
    cJSON_free(json);
}

static void release_row(void *field)
{
    cJSON_Delete(*(cJSON **)field);
}

const struct option_type type_json_row = {sizeof(cJSON *), parse_row, show_row,
                                          .release = release_row};

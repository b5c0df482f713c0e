/* Reading cJSON trees. Every function accepts nullptr and a node of another type. */
#pragma once

#include <cjson/cJSON.h>
#include <stdint.h>
#include <string.h>

static inline const cJSON *json_get(const cJSON *object, const char *name)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : nullptr;
}

/* nullptr if `node` is not a string. */
static inline const char *json_to_string(const cJSON *node)
{
    return cJSON_IsString(node) ? node->valuestring : nullptr;
}

static inline const char *json_get_string(const cJSON *object, const char *name)
{
    return json_to_string(json_get(object, name));
}

static inline bool json_equals_string(const cJSON *node, const char *text)
{
    return cJSON_IsString(node) && strcmp(node->valuestring, text) == 0;
}

/* 0 if `node` is not a number. */
static inline int64_t json_to_integer(const cJSON *node)
{
    return node && cJSON_IsNumber(node) ? (int64_t)node->valuedouble : 0;
}

static inline bool json_array_contains(const cJSON *array, const char *text)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, array)
        if (json_equals_string(item, text))
            return true;
    return false;
}

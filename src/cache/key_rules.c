#include "cache/key_rules.h"

#include "protocol/codec.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

static bool has_key_rules(const struct prefix *prefix)
{
    return prefix->key_range.is_set || prefix->key_max_length || prefix->key_pattern.code ||
           prefix->key_deny.count;
}

static bool matches_regex(const struct regex *regex, struct bytes key)
{
    static thread_local pcre2_match_data *match;
    if (!match)
        match = pcre2_match_data_create(1, nullptr);
    return pcre2_match(regex->code, (PCRE2_SPTR)key.data, key.size, 0, 0, match, nullptr) >= 0;
}

const char *key_rules_check(const struct prefix *prefix, const struct map *denied_keys,
                            const struct row_keys *keys, enum key_extraction_status outcome)
{
    if (!has_key_rules(prefix) || outcome == KEYS_UNDETERMINED)
        return nullptr;
    if (outcome == KEYS_MALFORMED)
        return "key rules";
    if (prefix->key_range.is_set && (keys->min_integer < prefix->key_range.minimum ||
                                     keys->max_integer > prefix->key_range.maximum))
        return "key_range";
    for (struct cursor cursor = cursor_from_bytes(buffer_bytes(&keys->texts));
         cursor.rest.size > 0;) {
        struct bytes key = cursor_read_value(&cursor);
        if (prefix->key_max_length && key.size > prefix->key_max_length)
            return "key_max_length";
        if (prefix->key_pattern.code && !matches_regex(&prefix->key_pattern, key))
            return "key_pattern";
        if (map_get(denied_keys, key))
            return "key_deny";
    }
    return nullptr;
}

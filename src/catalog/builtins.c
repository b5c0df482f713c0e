#include "catalog/builtins.h"

#include "base/memory.h"
#include "base/string_set.h"

/* timetz is omitted because its input reads the current UTC offset, and the reg* types because
 * theirs reads the catalog. */
static const struct builtin_type types[] = {
    {"int4", 23, 1007, KEY_INT4, false},        {"int8", 20, 1016, KEY_INT8, false},
    {"int2", 21, 1005, KEY_INT2, false},        {"text", 25, 1009, KEY_TEXT, false},
    {"varchar", 1043, 1015, KEY_TEXT, false},   {"uuid", 2950, 2951, KEY_UUID, false},
    {"bool", 16, 1000, KEY_NONE, false},        {"bpchar", 1042, 1014, KEY_NONE, false},
    {"bytea", 17, 1001, KEY_NONE, false},       {"numeric", 1700, 1231, KEY_NONE, false},
    {"float4", 700, 1021, KEY_NONE, false},     {"float8", 701, 1022, KEY_NONE, false},
    {"money", 790, 791, KEY_NONE, false},       {"oid", 26, 1028, KEY_NONE, false},
    {"name", 19, 1003, KEY_NONE, false},        {"char", 18, 1002, KEY_NONE, false},
    {"json", 114, 199, KEY_NONE, false},        {"jsonb", 3802, 3807, KEY_NONE, false},
    {"inet", 869, 1041, KEY_NONE, false},       {"cidr", 650, 651, KEY_NONE, false},
    {"macaddr", 829, 1040, KEY_NONE, false},    {"bit", 1560, 1561, KEY_NONE, false},
    {"varbit", 1562, 1563, KEY_NONE, false},    {"point", 600, 1017, KEY_NONE, false},
    {"interval", 1186, 1187, KEY_NONE, false},  {"int4range", 3904, 3905, KEY_NONE, false},
    {"int8range", 3926, 3927, KEY_NONE, false}, {"numrange", 3906, 3907, KEY_NONE, false},
    {"date", 1082, 1182, KEY_NONE, true},       {"time", 1083, 1183, KEY_NONE, true},
    {"timestamp", 1114, 1115, KEY_NONE, true},  {"timestamptz", 1184, 1185, KEY_NONE, true},
    {"daterange", 3912, 3913, KEY_NONE, true},  {"tsrange", 3908, 3909, KEY_NONE, true},
    {"tstzrange", 3910, 3911, KEY_NONE, true},
};

/* A function is listed only if all of its overloads qualify, which excludes age and timestamptz. */
#define PLAIN_FUNCTIONS                                                                            \
    " abs array_append array_cat array_length array_position array_prepend array_remove"           \
    " array_to_json array_to_string array_upper ascii bit_length btrim cardinality ceil ceiling"   \
    " char_length character_length chr concat concat_ws cume_dist date_bin date_part date_trunc"   \
    " decode dense_rank div encode exp extract first_value floor format initcap isempty"           \
    " json_array_elements json_array_elements_text json_array_length json_build_array"             \
    " json_build_object json_each json_each_text json_extract_path json_extract_path_text"         \
    " json_strip_nulls json_typeof jsonb_array_elements jsonb_array_elements_text"                 \
    " jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text"          \
    " jsonb_extract_path jsonb_extract_path_text jsonb_object_keys jsonb_pretty jsonb_set"         \
    " jsonb_strip_nulls jsonb_typeof lag last_value lead left length like_escape ln log lower"     \
    " lpad ltrim make_date make_interval md5 mod nth_value ntile num_nonnulls num_nulls"           \
    " octet_length overlay percent_rank position pow power rank regexp_match regexp_matches"       \
    " regexp_replace regexp_split_to_array repeat replace reverse right round row_number"          \
    " row_to_json rpad rtrim sha256 sha512 sign similar_to_escape split_part sqrt starts_with"     \
    " string_to_array strpos substr substring to_char to_hex to_json to_jsonb translate trunc"     \
    " unnest upper generate_series width_bucket "
#define AGGREGATES                                                                                 \
    " array_agg avg bit_and bit_or bool_and bool_or count every json_agg json_object_agg"          \
    " jsonb_agg jsonb_object_agg max min mode percentile_cont percentile_disc stddev stddev_pop"   \
    " stddev_samp string_agg sum var_pop var_samp variance "
#define TIME_FUNCTIONS " date timezone "

const struct builtin_type *builtin_find_type_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    return nullptr;
}

const struct builtin_type *builtin_find_type_by_oid(uint32_t oid)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].oid == oid || types[i].array_oid == oid)
            return &types[i];
    return nullptr;
}

enum function_class builtin_classify_function(const char *name)
{
    if (string_set_contains(PLAIN_FUNCTIONS, name))
        return FUNCTION_DETERMINISTIC;
    if (string_set_contains(AGGREGATES, name))
        return FUNCTION_AGGREGATE;
    return string_set_contains(TIME_FUNCTIONS, name) ? FUNCTION_DETERMINISTIC_ON_TIMESTAMP
                                                     : FUNCTION_UNKNOWN;
}

const char *builtin_get_function_names(void)
{
    return PLAIN_FUNCTIONS AGGREGATES TIME_FUNCTIONS;
}

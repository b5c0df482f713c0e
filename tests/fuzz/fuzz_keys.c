/*
 * The input is a script, with one command per line:
 *   p, b, n   add a text, binary or NULL parameter; the data starts with a digit that selects its
 * type 0 to 6    run the statement at that index with the parameters Any other line is a key as a
 * user types it.
 */
#include "fixture.h"

#include "base/memory.h"
#include "protocol/codec.h"
#include "sql/key_encoding.h"

static const char *const statements[] = {
    "SELECT name FROM products WHERE id = $1",
    "SELECT name FROM products WHERE id = ANY ($1)",
    "SELECT name FROM products WHERE id IN ($1::int2, $2::int8)",
    "SELECT name FROM products WHERE token = $1::uuid AND added < $2",
    "SELECT name FROM products WHERE token = ANY ($1::uuid[])",
    "SELECT name FROM products WHERE name = ANY ($1)",
    "SELECT sku FROM stock WHERE warehouse = ANY ($1) AND sku IN ($2, $3)",
};
static const uint32_t type_oids[] = {21, 23, 20, 25, 2950, 1007, 1016, 1009, 2951, 1184};

struct parameters {
    struct buffer types;
    struct buffer formats;
    struct buffer values;
};

static void check_round_trip(struct bytes text, enum key_type type)
{
    struct buffer canonical = {}, binary = {}, reencoded = {};
    if (key_encode_text(&canonical, text, type)) {
        bool is_valid = key_decode_to_binary(&binary, buffer_bytes(&canonical), type) &&
                        key_encode_binary(&reencoded, buffer_bytes(&binary), type);
        assert(is_valid && bytes_equal(buffer_bytes(&canonical), buffer_bytes(&reencoded)));
    }
    buffer_free(&canonical);
    buffer_free(&binary);
    buffer_free(&reencoded);
}

/* A purge finds a key only if it encodes it as a read does. */
static void check_is_canonical(const struct resolved_prefix *resolved_prefix, struct bytes key)
{
    struct buffer reencoded = {};
    if (row_key_canonicalize(&reencoded, resolved_prefix, key))
        assert(bytes_equal(buffer_bytes(&reencoded), key));
    buffer_free(&reencoded);
}

static void check_user_input(struct bytes input)
{
    const struct catalog *catalog = fixture_get_state()->catalog;
    for (enum key_type type = KEY_INT2; type <= KEY_TEXT; type++)
        check_round_trip(input, type);
    for (size_t i = 0; i < catalog->resolved_prefix_count; i++) {
        struct buffer key = {};
        if (row_key_canonicalize(&key, &catalog->resolved_prefixes[i], input))
            check_is_canonical(&catalog->resolved_prefixes[i], buffer_bytes(&key));
        buffer_free(&key);
    }
}

static void add_parameter(struct parameters *parameters, const struct script *script)
{
    struct cursor cursor = cursor_from_bytes(script->data);
    wire_add_u32(&parameters->types,
                 type_oids[(cursor_read_byte(&cursor) & 15) % COUNT_OF(type_oids)]);
    wire_add_u16(&parameters->formats, script->command == 'b');
    wire_add_value(&parameters->values, script->command == 'n' ? (struct bytes){} : cursor.rest);
}

static void run_statement(const char *sql, const struct parameters *parameters)
{
    const struct catalog *catalog = fixture_get_state()->catalog;
    struct statement_info *info = statement_cache_intern(
        &fixture.proxy_worker.workspace.statement_cache, bytes_from_string(sql), catalog);
    const struct cache_plan *plan = statement_cache_get_plan(
        &fixture.proxy_worker.workspace.statement_cache, info, fixture.context, catalog);
    assert(plan->reason == RELAY_NONE);
    struct statement_arguments values = {bytes_from_string(""), buffer_bytes(&parameters->types),
                                         buffer_bytes(&parameters->formats),
                                         buffer_bytes(&parameters->values)};
    struct owned_request *owned =
        owned_request_new(&(struct request){REQUEST_BIND, plan, .arguments = values});
    if (!owned)
        return;
    assert(owned->row_keys.count > 0 && owned->row_keys.count <= MAX_KEYS_PER_READ);
    struct cursor texts = cursor_from_bytes(owned->row_keys.texts);
    for (size_t i = 0; i < owned->row_keys.count; i++) {
        struct bytes key = cursor_read_value(&texts);
        assert(owned->row_keys.hashes[i] == row_key_hash(plan->resolved_prefix, key));
        check_is_canonical(plan->resolved_prefix, key);
    }
    assert(cursor_is_finished(&texts));
    owned_request_release(owned);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct parameters parameters = {};
    /* The count is unused: it is derived from the size of the list. */
    wire_add_u16(&parameters.types, 0);
    for (struct script script = script_from_input(data, size); script_read_line(&script);) {
        size_t index = (size_t)(script.command - '0');
        if (script.command == 'p' || script.command == 'b' || script.command == 'n')
            add_parameter(&parameters, &script);
        else if (index < COUNT_OF(statements))
            run_statement(statements[index], &parameters);
        else
            check_user_input(script.data);
    }
    buffer_free(&parameters.types);
    buffer_free(&parameters.formats);
    buffer_free(&parameters.values);
    return 0;
}

#include "storage/request.h"

#include "protocol/codec.h"

/* In the position of a statement_key_kind. */
static constexpr char CACHE_KEY_MARKER = ' ';
/* Ends a list of values. It is no valid length of a value. */
static constexpr uint32_t END_OF_VALUES = UINT32_MAX - 1;

/* Appends the length-prefixed `values`, except those in `excluded`, which may be nullptr. */
static void append_values(struct buffer *out, struct bytes values,
                          const struct key_value_mask *excluded)
{
    if (!excluded || excluded->count == 0) {
        wire_add_value(out, (struct bytes){values.size ? values.data : "", values.size});
        return;
    }
    struct cursor cursor = cursor_from_bytes(values);
    for (size_t i = 0; cursor.rest.size > 0; i++) {
        struct bytes value = cursor_read_value(&cursor);
        if (!key_value_mask_contains(excluded, i))
            wire_add_value(out, value);
    }
    wire_add_u32(out, END_OF_VALUES);
}

static void build_key(struct buffer *out, const struct request *request, char marker,
                      bool omits_row_keys)
{
    const struct cache_plan *plan = request->plan;
    const struct statement_arguments *arguments = &request->arguments;
    buffer_clear(out);
    buffer_add(out, (char[]){request->kind, marker}, 2);
    buffer_add_bytes(out, digest_bytes(&plan->digest));
    append_values(out, arguments->literals, omits_row_keys ? &plan->key_literals : nullptr);
    buffer_add_bytes(out, arguments->types);
    if (request->kind != REQUEST_BIND)
        return;
    append_values(out, arguments->formats, nullptr);
    append_values(out, arguments->parameters, omits_row_keys ? &plan->key_parameters : nullptr);
    buffer_add_bytes(out, request->result_formats);
}

void request_build_cache_key(struct buffer *out, const struct request *request)
{
    build_key(out, request, CACHE_KEY_MARKER, request->kind == REQUEST_DESCRIBE);
}

void request_build_statement_key(struct buffer *out, const struct request *request,
                                 enum statement_key_kind kind)
{
    build_key(out, request, kind, true);
}

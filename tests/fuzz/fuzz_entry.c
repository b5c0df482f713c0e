/*
 * Each line of the script is the plaintext of an entry. The command s appends valid padding. An
 * accepted entry must encode to the same bytes, and be sent as complete messages under any row
 * limit. Each line must also survive encryption, and be rejected as an encrypted value.
 */
#include "fixture.h"

#include "protocol/codec.h"
#include "protocol/message_types.h"
#include "proxy/portal.h"
#include "storage/cipher.h"
#include "storage/entry_codec.h"

static void check_rows(const struct entry *entry, size_t row_limit)
{
    struct portal portal = {.entry = entry, .remaining_row_count = entry->row_count};
    struct buffer out = {};
    while (portal.remaining_row_count > 0)
        portal_execute(&portal, &out, row_limit);
    size_t row_count = 0;
    for (struct message message; wire_peek(buffer_bytes(&out), &message) == WIRE_COMPLETE;
         buffer_consume(&out, message.size))
        row_count += message.type == PqMsg_DataRow;
    assert(buffer_size(&out) == 0 && row_count == entry->row_count);
    buffer_free(&out);
}

static void check_entry(struct bytes encoded)
{
    struct entry *entry = entry_decode(encoded, bytes_from_string("identity"));
    if (!entry)
        return;
    struct buffer reencoded = {};
    entry_encode(&reencoded, entry, 0);
    assert(bytes_equal(buffer_bytes(&reencoded), encoded));
    for (size_t row_limit = 1; row_limit < 4 && entry->description_size == 0; row_limit++)
        check_rows(entry, row_limit);
    buffer_free(&reencoded);
    entry_release(entry);
}

static void check_cipher(struct cipher *cipher, struct bytes input)
{
    struct cipher_context context = {CIPHER_ENTRY, 1, bytes_from_string("identity")};
    struct buffer value = {};
    struct buffer plaintext = {};
    assert(!cipher_decrypt(cipher, context, input, &plaintext));
    cipher_encrypt(cipher, context, input, &value);
    assert(cipher_decrypt(cipher, context, buffer_bytes(&value), &plaintext));
    assert(bytes_equal(buffer_bytes(&plaintext), input));
    buffer_free(&value);
    buffer_free(&plaintext);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cipher *cipher = cipher_new((unsigned char[CIPHER_SECRET_SIZE]){});
    for (struct script script = script_from_input(data, size); script_read_line(&script);) {
        struct buffer encoded = {};
        buffer_add_bytes(&encoded, script.data);
        while (script.command == 's' && buffer_size(&encoded) % ENTRY_BLOCK_SIZE != 0)
            buffer_add_byte(&encoded, 0);
        check_entry(buffer_bytes(&encoded));
        check_cipher(cipher, script.data);
        buffer_free(&encoded);
    }
    cipher_release(cipher);
    return 0;
}

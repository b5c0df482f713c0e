#include "base/memory.h"
#include "storage/cipher.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static const struct cipher_context CONTEXT = {CIPHER_ENTRY, 7, {"key", 3}};
static const struct cipher_context OTHER_CONTEXTS[] = {
    {CIPHER_MESSAGE, 7, {"key", 3}},
    {CIPHER_ENTRY, 8, {"key", 3}},
    {CIPHER_ENTRY, 7, {"kez", 3}},
    {CIPHER_ENTRY, 7, {"key", 2}},
};
static const struct bytes PLAINTEXT = {"a confidential row", 18};

struct fixture {
    struct cipher *writer;
    struct cipher *reader;  /* has the writer's secret */
    struct cipher *foreign; /* has another secret */
    struct buffer value;    /* PLAINTEXT, encrypted in CONTEXT */
};

static int create_fixture(void **state)
{
    struct fixture *fixture = *state = memory_new(sizeof *fixture);
    fixture->writer = cipher_new((unsigned char[CIPHER_SECRET_SIZE]){});
    fixture->reader = cipher_new((unsigned char[CIPHER_SECRET_SIZE]){});
    fixture->foreign = cipher_new((unsigned char[CIPHER_SECRET_SIZE]){[31] = 1});
    cipher_encrypt(fixture->writer, CONTEXT, PLAINTEXT, &fixture->value);
    return 0;
}

static int free_fixture(void **state)
{
    struct fixture *fixture = *state;
    cipher_release(fixture->writer);
    cipher_release(fixture->reader);
    cipher_release(fixture->foreign);
    buffer_free(&fixture->value);
    free(fixture);
    return 0;
}

static bool is_accepted(struct cipher *cipher, struct cipher_context context, struct bytes value)
{
    struct buffer out = {};
    bool is_authentic = cipher_decrypt(cipher, context, value, &out);
    assert_true(bytes_equal(buffer_bytes(&out), is_authentic ? PLAINTEXT : bytes_from_string("")));
    buffer_free(&out);
    return is_authentic;
}

static void test_decrypt_requires_same_secret_and_context(void **state)
{
    struct fixture *fixture = *state;
    struct bytes value = buffer_bytes(&fixture->value);
    assert_false(is_accepted(fixture->foreign, CONTEXT, value));
    for (size_t i = 0; i < COUNT_OF(OTHER_CONTEXTS); i++)
        assert_false(is_accepted(fixture->reader, OTHER_CONTEXTS[i], value));
    assert_true(is_accepted(fixture->reader, CONTEXT, value));
    assert_true(is_accepted(fixture->writer, CONTEXT, value));
}

static void test_decrypt_rejects_every_bit_flip_and_truncation(void **state)
{
    struct fixture *fixture = *state;
    struct bytes value = buffer_bytes(&fixture->value);
    unsigned char *data = (unsigned char *)fixture->value.data;
    for (size_t bit = 0; bit < 8 * value.size; bit++) {
        data[bit / 8] ^= 1 << bit % 8;
        assert_false(is_accepted(fixture->reader, CONTEXT, value));
        data[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t size = 0; size < value.size; size++)
        assert_false(is_accepted(fixture->reader, CONTEXT, (struct bytes){value.data, size}));
    assert_true(is_accepted(fixture->reader, CONTEXT, value));
}

static void test_equal_plaintexts_have_different_ciphertexts(void **state)
{
    struct fixture *fixture = *state;
    struct buffer second = {};
    cipher_encrypt(fixture->reader, CONTEXT, PLAINTEXT, &second);
    assert_memory_not_equal(second.data + CIPHER_SALT_SIZE, fixture->value.data + CIPHER_SALT_SIZE,
                            PLAINTEXT.size);
    buffer_free(&second);
}

static void test_empty_plaintext_round_trips(void **state)
{
    struct fixture *fixture = *state;
    struct buffer out = {};
    buffer_clear(&fixture->value);
    cipher_encrypt(fixture->writer, CONTEXT, bytes_from_string(""), &fixture->value);
    assert_true(cipher_decrypt(fixture->reader, CONTEXT, buffer_bytes(&fixture->value), &out));
    assert_int_equal(buffer_size(&out), 0);
    buffer_free(&out);
}

static bool has_tag(struct cipher *cipher, struct cipher_context context, struct bytes tag)
{
    struct cipher_tag expected = cipher_compute_tag(cipher, context);
    return cipher_tag_matches(&expected, tag);
}

static void test_tag_depends_on_secret_and_context(void **state)
{
    struct fixture *fixture = *state;
    struct cipher_tag tag = cipher_compute_tag(fixture->writer, CONTEXT);
    assert_false(has_tag(fixture->foreign, CONTEXT, cipher_tag_bytes(&tag)));
    for (size_t i = 0; i < COUNT_OF(OTHER_CONTEXTS); i++)
        assert_false(has_tag(fixture->reader, OTHER_CONTEXTS[i], cipher_tag_bytes(&tag)));
    assert_false(has_tag(fixture->reader, CONTEXT, (struct bytes){tag.bytes, 1}));
    assert_true(has_tag(fixture->reader, CONTEXT, cipher_tag_bytes(&tag)));
}

static void test_key_id_identifies_secret(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(cipher_get_key_id(fixture->writer), cipher_get_key_id(fixture->reader));
    assert_int_not_equal(cipher_get_key_id(fixture->writer), cipher_get_key_id(fixture->foreign));
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, create_fixture, free_fixture)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_decrypt_requires_same_secret_and_context),
        TEST(test_decrypt_rejects_every_bit_flip_and_truncation),
        TEST(test_equal_plaintexts_have_different_ciphertexts),
        TEST(test_empty_plaintext_round_trips),
        TEST(test_tag_depends_on_secret_and_context),
        TEST(test_key_id_identifies_secret),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

#include "config/text.h"

#include "base/memory.h"

#include <ctype.h>
#include <openssl/asn1.h>
#include <strings.h>

struct bytes text_trim(struct bytes text)
{
    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = bytes_skip(text, 1);
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

struct bytes text_skip_byte_order_mark(struct bytes text)
{
    bool has_mark = text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0;
    return has_mark ? bytes_skip(text, 3) : text;
}

bool text_equals_ignore_case(struct bytes text, const char *word)
{
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

bool text_next_item(struct bytes *list, struct bytes *item)
{
    *list = text_trim(*list);
    if (list->size == 0)
        return false;
    size_t size = 0;
    for (bool quoted = false; size < list->size && (quoted || list->data[size] != ','); size++)
        quoted ^= list->data[size] == '"';
    *item = text_trim((struct bytes){list->data, size});
    *list = bytes_skip(*list, size + (size < list->size));
    return true;
}

char *text_check_only_item(const char *list, const char *item)
{
    if (!strchr(item, ',') || list[strlen(list) - 1] == ',')
        return nullptr;
    return memory_format("%s could be one item or several; take the quotes off for several, or put "
                         "a comma after them for one",
                         list);
}

bool text_consume_quoted(struct bytes *text, struct buffer *content)
{
    char quote = text->data[0];
    for (size_t i = 1; i < text->size; i++) {
        if (text->data[i] == quote && (++i == text->size || text->data[i] != quote)) {
            *text = bytes_skip(*text, i);
            return true;
        }
        buffer_add_byte(content, text->data[i]);
    }
    return false;
}

long text_next_character(struct bytes *text)
{
    unsigned long character;
    int size = UTF8_getc((const unsigned char *)text->data, (int)text->size, &character);
    *text = bytes_skip(*text, size > 0 ? size : 1);
    return size > 0 ? (long)character : -1;
}

bool text_is_invisible(long character)
{
    return character <= ' ' || (character >= 0x7f && character <= 0xa0) || character == 0x1680 ||
           (character >= 0x2000 && character <= 0x200b) ||
           (character >= 0x2028 && character <= 0x202f) || character == 0x205f ||
           character == 0x2060 || character == 0x3000 || character == 0xfeff;
}

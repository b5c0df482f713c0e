#include "sql/utf8.h"

#include <stdint.h>

bool utf8_is_valid(struct bytes text)
{
    static const uint32_t min_code_points[] = {0, 0x80, 0x800, 0x10000};
    for (size_t i = 0; i < text.size;) {
        uint32_t code_point = (unsigned char)text.data[i++];
        if (code_point < 0x80)
            continue;
        size_t extra_bytes = code_point >= 0xf0 ? 3 : code_point >= 0xe0 ? 2 : 1;
        if (code_point < 0xc0 || code_point > 0xf4 || extra_bytes > text.size - i)
            return false;
        code_point &= 0x3fU >> extra_bytes;
        for (size_t j = 0; j < extra_bytes; j++, i++) {
            if ((text.data[i] & 0xc0) != 0x80)
                return false;
            code_point = code_point << 6 | (text.data[i] & 0x3f);
        }
        if (code_point < min_code_points[extra_bytes] || code_point > 0x10ffff ||
            (code_point >= 0xd800 && code_point < 0xe000))
            return false;
    }
    return true;
}

#include "base/utf8.h"

#include <stdbool.h>
#include <string.h>

int32_t utf8_next(ingot_string text, int64_t *position) {
    static const int32_t least_of_length[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text.text + (*position)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    int32_t invalid = LAST_CODE_POINT + bytes[0];
    int more = bytes[0] >= 0xf0 ? 3 : bytes[0] >= 0xe0 ? 2 : 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || *position + more > text.length)
        return invalid;
    int32_t code = bytes[0] & (0x3f >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return invalid;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < least_of_length[more] || code > LAST_CODE_POINT)
        return invalid;
    *position += more;
    return code;
}

int utf8_decode(const char *text, uint32_t *out_point) {
    int64_t length = 0;
    int32_t code = utf8_next((ingot_string){text, (int64_t)strnlen(text, 4)}, &length);
    bool valid = code <= LAST_CODE_POINT && (code < 0xd800 || code > 0xdfff);
    *out_point = valid ? (uint32_t)code : (uint8_t)*text;
    return valid ? (int)length : 0;
}

char *utf8_put(char *to, uint32_t code) {
    static const uint8_t lead_marks[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(lead_marks[more] | code >> 6 * more);
    while (more-- > 0)
        *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

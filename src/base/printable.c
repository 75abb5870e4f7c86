#include "base/printable.h"

#include <stdio.h>
#include <string.h>

int utf8_decode(const char *text, uint32_t *out_point) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    uint32_t point = (uint8_t)*text;
    int extra = (point >= 0xc0) + (point >= 0xe0) + (point >= 0xf0);
    *out_point = point;
    if (point < 0x80 || !extra || point >= 0xf8)
        return point < 0x80;
    point &= 0x3fU >> extra;
    for (int i = 1; i <= extra; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3f);
    }
    if (point < least[extra] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        return 0;
    *out_point = point;
    return extra + 1;
}

bool is_hidden(uint32_t point) {
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

size_t write_printable(char *out, const char *text, bool keep_newlines) {
    size_t written = 0;
    while (*text) {
        uint32_t point;
        int length = utf8_decode(text, &point), shown = length;
        char escape[8];
        bool escaped = !length || (is_hidden(point) && !(keep_newlines && point == '\n'));
        if (escaped)
            shown = snprintf(escape, sizeof escape, point < 0x100 ? "\\x%02x" : "\\u%04x", point);
        if (out)
            memcpy(out + written, escaped ? escape : text, (size_t)shown);
        written += (size_t)shown;
        text += larger(length, 1);
    }
    if (out)
        out[written] = '\0';
    return written;
}

#include "base/printable.h"

#include "base/utf8.h"

#include <stdio.h>
#include <string.h>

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

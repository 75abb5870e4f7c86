#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* Makes room for `extra` more bytes and a NUL. */
static void reserve(Text *text, size_t extra) {
    if (text->data && text->capacity - text->length > extra)
        return;
    size_t capacity = 2 * (text->length + extra) + 32;
    char *data = NEW(text->arena, char, capacity);
    if (text->data)
        memcpy(data, text->data, text->length);
    text->data = data;
    text->capacity = capacity;
}

void text_append(Text *text, const void *data, size_t length) {
    reserve(text, length);
    if (length)
        memcpy(text->data + text->length, data, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_vprintf(Text *text, const char *format, va_list arguments) {
    va_list measuring;
    va_copy(measuring, arguments);
    int length = vsnprintf(NULL, 0, format, measuring);
    va_end(measuring);
    if (length < 0)
        arena_raise(text->arena, out_of_memory());
    reserve(text, (size_t)length);
    vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
    text->length += (size_t)length;
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_append_escaped(Text *text, const char *from) {
    for (const unsigned char *c = (const unsigned char *)from; c && *c; c++) {
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            text_printf(text, "\\x%02x", *c);
        else
            text_append(text, c, 1);
    }
}

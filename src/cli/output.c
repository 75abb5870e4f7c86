#include "cli/output.h"

#include "base/printable.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const char *plain(Arena *arena, const char *text) {
    char *out = NEW(arena, char, write_printable(NULL, text, false) + 1);
    write_printable(out, text, false);
    return out;
}

const char *json_string(Arena *arena, const char *text) {
    Text out = {.arena = arena};
    text_printf(&out, "\"");
    while (*text) {
        uint32_t point;
        int length = utf8_decode(text, &point);
        if (!length || is_hidden(point))
            text_printf(&out, "\\u%04x", length ? point : 0xfffd);
        else
            text_printf(&out, "%s%.*s", strchr("\"\\", *text) ? "\\" : "", length, text);
        text += larger(length, 1);
    }
    text_printf(&out, "\"");
    return text_string(&out);
}

const char *json_strings(Arena *arena, Strings texts) {
    Text out = {.arena = arena};
    EACH (text, texts)
        text_printf(&out, "%s%s", out.length ? ", " : "", json_string(arena, *text));
    return arena_printf(arena, "[%s]", text_string(&out));
}

const char *dot_text(Arena *arena, const char *text) {
    Text out = {.arena = arena};
    for (text = plain(arena, text); *text; text++) {
        if (*text == '&')
            text_printf(&out, "&amp;");
        else
            text_printf(&out, "%s%c", strchr("\"\\", *text) ? "\\" : "", *text);
    }
    return text_string(&out);
}

/* It allocates nothing, since it also reports that memory ran out. */
void tell(const char *kind, const char *message) {
    show_activity(NULL);
    fflush(stdout);
    fprintf(stderr, "ingot: %s: ", kind);
    while (*message) {
        uint32_t point;
        int length = utf8_decode(message, &point);
        if (point == '\n')
            fputs("\n  ", stderr);
        else if (!length || is_hidden(point))
            fprintf(stderr, point < 0x100 ? "\\x%02x" : "\\u%04x", point);
        else
            fwrite(message, 1, (size_t)length, stderr);
        message += larger(length, 1);
    }
    fputc('\n', stderr);
}

void show_activity(const char *activity) {
    static bool shown;
    if ((activity || shown) && isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r\033[K%s", activity ? activity : "");
        fflush(stderr);
    }
    shown = activity != NULL;
}

static const char *scaled(Arena *arena, double value, const char *const units[4]) {
    int unit = 0;
    for (; value >= 999.5 && unit < 3; unit++)
        value /= 1000;
    int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return arena_printf(arena, "%.*f %s", decimals, value, units[unit]);
}

const char *bytes_text(Arena *arena, int64_t bytes) {
    return scaled(arena, (double)bytes, (const char *[]){"B", "kB", "MB", "GB"});
}

const char *time_text(Arena *arena, double nanoseconds) {
    return scaled(arena, nanoseconds, (const char *[]){"ns", "us", "ms", "s"});
}

const char *sizes_text(Arena *arena, int rank, const int64_t *sizes) {
    Text out = {.arena = arena};
    for (int i = 0; i < rank; i++)
        text_printf(&out, "%s%" PRId64, i ? ", " : "", sizes[i]);
    return arena_printf(arena, "[%s]", text_string(&out));
}

const char *tensor_text(Arena *arena, const ingot_tensor *tensor) {
    return arena_printf(arena, "%s %s", dtype_name(tensor->dtype),
                        sizes_text(arena, tensor->rank, tensor->shape));
}

const char *sources_text(Arena *arena, Strings sources, int shown) {
    Text out = {.arena = arena};
    for (int i = 0; i < sources.count && i < shown; i++)
        text_printf(&out, "%s%s", i ? ", " : "", plain(arena, sources.items[i]));
    if (sources.count > shown)
        text_printf(&out, " and %d more", sources.count - shown);
    return text_string(&out);
}

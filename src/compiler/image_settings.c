#include "compiler/image_settings.h"

#include "compiler/typed.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define REFUSE(arena, ...) arena_fail(arena, INGOT_ERROR_ARGUMENT, __VA_ARGS__)
#define EXAMPLE "image:format=bgr;mean=127.5;std=127.5"

enum { LONGEST_SIDE = 1 << 16 };

/* One setting as it was typed. */
typedef struct {
    Arena *arena;
    ImageInput *image;
    const char *name;
    Strings words;
} Setting;

/* Names are equal whatever their letter case, hyphens, underscores and spaces. */
static bool same_name(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, "-_ "), b += strspn(b, "-_ ");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

static const char *joined(Arena *arena, Strings words, const char *between) {
    Text text = {.arena = arena};
    EACH (word, words)
        text_printf(&text, "%s%s", word == words.items ? "" : between, *word);
    return text_string(&text);
}

/* `choices` are spaced, and each may have further spellings after bars. Gives the position. */
static int choice(const Setting *s, const char *choices) {
    const char *given = joined(s->arena, s->words, " ");
    Strings names = parse_words(s->arena, choices);
    for (int i = 0; i < names.count; i++) {
        char *spellings = arena_printf(s->arena, "%s", names.items[i]);
        names.items[i] = spellings;
        for (const char *spelling; (spelling = strsep(&spellings, "|"));)
            if (same_name(given, spelling))
                return i;
    }
    REFUSE(s->arena, "%s cannot be '%s'; write one of %s", s->name, given,
           joined(s->arena, names, ", "));
}

static double number(const Setting *s, const char *word) {
    double value;
    if (!parse_number(s->arena, word, &value))
        REFUSE(s->arena, "%s takes numbers, and '%s' is none", s->name, word);
    return value;
}

static Levels levels(const Setting *s) {
    Levels levels = {s->words.count};
    if (levels.count != 1 && levels.count != COLOURS)
        REFUSE(
            s->arena,
            "%s has %d numbers; give one for each of 3 channels or one for all, with a point for "
            "decimals",
            s->name, levels.count);
    for (int i = 0; i < levels.count; i++) {
        levels.values[i] = number(s, s->words.items[i]);
        if (levels.values[i] < 0 || levels.values[i] > WHITE)
            REFUSE(s->arena, "%s is on the scale 0 to 255, so it cannot be %s", s->name,
                   s->words.items[i]);
    }
    return levels;
}

/* PyTorch's models publish their numbers for pixels from 0 to 1. */
static _Noreturn void refuse_unit_scale(const Setting *s, Levels given) {
    Strings scaled = {0};
    for (int i = 0; i < given.count; i++)
        PUSH(s->arena, scaled, arena_printf(s->arena, "%g", given.values[i] * WHITE));
    REFUSE(s->arena,
           "%s=%s looks as if it were on the scale 0 to 1, but mean and std are on the scale 0 to "
           "255, for (pixel - mean) / std; multiply both by 255, as in %s=%s",
           s->name, joined(s->arena, s->words, ","), s->name, joined(s->arena, scaled, ","));
}

static void set_mean(const Setting *s) {
    Levels mean = s->image->mean = levels(s);
    double most = fmax(mean.values[RED], fmax(mean.values[GREEN], mean.values[BLUE]));
    if (most > 0 && most <= 1)
        refuse_unit_scale(s, mean);
}

static void set_std(const Setting *s) {
    Levels std = s->image->std = levels(s);
    for (int i = 0; i < std.count; i++) {
        if (std.values[i] < 2.0 / WHITE) /* such as 1 / 255, OpenCV's scale factor */
            REFUSE(s->arena, "std divides, so it cannot be %s; for 0 to 1, write std=255",
                   s->words.items[i]);
        if (std.values[i] < 1)
            refuse_unit_scale(s, std);
    }
}

static void set_fill(const Setting *s) {
    Levels fill = s->image->fill = levels(s);
    for (int i = 0; i < fill.count; i++)
        if (fill.values[i] != floor(fill.values[i]))
            REFUSE(s->arena, "fill takes whole levels from 0 to 255, so it cannot be %s",
                   s->words.items[i]);
}

static void set_format(const Setting *s) {
    static const PixelFormat formats[] = {
        {PIXELS_PACKED, 3, {0, 1, 2}}, {PIXELS_PACKED, 3, {2, 1, 0}}, {PIXELS_PACKED, 4, {0, 1, 2}},
        {PIXELS_PACKED, 4, {2, 1, 0}}, {PIXELS_PACKED, 4, {1, 2, 3}}, {PIXELS_PACKED, 4, {3, 2, 1}},
        {PIXELS_GREY, 1, {0, 0, 0}},   {PIXELS_YUV, 1, {0, 1}},       {PIXELS_YUV, 1, {1, 0}},
    };
    s->image->format = formats[choice(s, "rgb bgr rgba|rgbx bgra|bgrx argb|xrgb abgr|xbgr "
                                         "grey|gray|greyscale|grayscale nv12 nv21")];
}

static void set_to(const Setting *s) {
    s->image->to = TO_RGB + choice(s, "rgb bgr grey|gray|greyscale|grayscale");
}

static void set_layout(const Setting *s) {
    s->image->layout = CHANNELS_FIRST + choice(s, "nchw nhwc");
}

static void set_resize(const Setting *s) {
    s->image->fit = choice(s, "stretch crop|centre-crop|center-crop letterbox");
}

static void set_antialias(const Setting *s) {
    s->image->antialias = !s->words.count || choice(s, "false|no|off|0 true|yes|on|1");
}

static void set_matrix(const Setting *s) {
    s->image->matrix = choice(s, "bt601|bt.601|601 bt709|bt.709|709");
}

static void set_range(const Setting *s) {
    s->image->full_range = choice(s, "limited|narrow full");
}

static int64_t side(const Setting *s) {
    const char *given = joined(s->arena, s->words, ",");
    FixedShape shape;
    bool valid = parse_shape(s->arena, given, &shape) && (shape.rank == 1 || shape.rank == 2);
    if (valid && shape.rank == 2 && shape.sizes[0] != shape.sizes[1])
        REFUSE(s->arena, "%s=%s does not say which is the height; write height=...;width=...",
               s->name, given);
    if (!valid || shape.sizes[0] < 1 || shape.sizes[0] > LONGEST_SIDE)
        REFUSE(s->arena, "%s cannot be '%s'; write a number of pixels from 1 to %d", s->name, given,
               LONGEST_SIDE);
    return shape.sizes[0];
}

static void set_height(const Setting *s) {
    if (s->image->height)
        REFUSE(s->arena, "size and height both give the height; leave one out");
    s->image->height = side(s);
}

static void set_width(const Setting *s) {
    if (s->image->width)
        REFUSE(s->arena, "size and width both give the width; leave one out");
    s->image->width = side(s);
}

static void set_size(const Setting *s) {
    set_height(s);
    set_width(s);
}

static void set_short_side(const Setting *s) {
    s->image->short_side = side(s);
}

static bool is_yuv(const ImageInput *image) {
    return image->format.kind == PIXELS_YUV;
}

static bool is_crop(const ImageInput *image) {
    return image->fit == FIT_CROP;
}

static bool is_letterbox(const ImageInput *image) {
    return image->fit == FIT_LETTERBOX;
}

static const struct {
    const char *name;
    void (*apply)(const Setting *s);
    bool (*has_effect)(const ImageInput *image); /* NULL for always */
    const char *goes_with;
} settings[] = {
    {"format", set_format}, /* the first is required */
    {"to", set_to},
    {"resize", set_resize},
    {"antialias", set_antialias},
    {"mean", set_mean},
    {"std", set_std},
    {"size", set_size},
    {"height", set_height},
    {"width", set_width},
    {"layout", set_layout},
    {"short_side", set_short_side, is_crop, "resize=crop"},
    {"fill", set_fill, is_letterbox, "resize=letterbox"},
    {"matrix", set_matrix, is_yuv, "format=nv12 or nv21"},
    {"range", set_range, is_yuv, "format=nv12 or nv21"},
};

static int find_setting(const char *name) {
    for (int i = 0; i < (int)COUNT(settings); i++)
        if (same_name(name, settings[i].name))
            return i;
    return -1;
}

static _Noreturn void refuse_setting(Arena *arena, const char *name) {
    Strings known = {0};
    for (size_t i = 0; i < COUNT(settings); i++)
        PUSH(arena, known, settings[i].name);
    const char *hint = suggest(arena, name, known);
    REFUSE(arena, "'%s' is no setting%s", name,
           *hint ? hint : arena_printf(arena, "; there are %s", joined(arena, known, ", ")));
}

/* The bytes of what only surrounds words: spaces, commas, brackets and quotes, also those that a
 * word processor or a web page puts in. */
static size_t filler_at(const char *text) {
    static const char *const pasted[] = {"\u00a0", "\u2018", "\u2019", "\u201c",
                                         "\u201d", "\u200b", "\ufeff"};
    for (size_t i = 0; i < COUNT(pasted); i++)
        if (strncmp(text, pasted[i], strlen(pasted[i])) == 0)
            return strlen(pasted[i]);
    return *text && strchr(" \t\r\n,()[]{}'\"", *text);
}

static const char *skip_filler(const char *text) {
    for (size_t length; (length = filler_at(text));)
        text += length;
    return text;
}

static bool is_assignment(char c) {
    return c == '=' || c == ':';
}

/* Gives "" at a mark or at the end, and leaves the cursor at what follows the word. */
static const char *take_word(Arena *arena, const char **cursor) {
    const char *start = skip_filler(*cursor), *end = start;
    while (*end && *end != ';' && !is_assignment(*end) && !filler_at(end))
        end++;
    *cursor = skip_filler(end);
    return arena_printf(arena, "%.*s", (int)(end - start), start);
}

/* A value ends at a semicolon, or where the next setting starts without one. */
static Strings take_value(Arena *arena, const char **cursor) {
    Strings words = {0};
    for (;;) {
        const char *next = *cursor, *word = take_word(arena, &next);
        if (!*word || is_assignment(*next) || find_setting(word) >= 0)
            return words;
        PUSH(arena, words, word);
        *cursor = next;
    }
}

/* A name may hold colons, as "input:0" does. It ends at the first that a setting follows, or else,
 * for the sake of the message, at the last before a value. */
static const char *name_end(Arena *arena, const char *text) {
    for (const char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':')) {
        const char *next = colon + 1;
        if (find_setting(take_word(arena, &next)) >= 0)
            return colon;
    }
    return memrchr(text, ':', strcspn(text, "="));
}

ImageInput parse_image_input(Arena *arena, const char *text) {
    const char *end = name_end(arena, text);
    ImageInput image = {end ? trimmed(arena, text, end) : ""};
    if (!*image.input)
        REFUSE(arena, "'%s' names no input; write a name, a colon and the settings, as in '%s'",
               text, EXAMPLE);
    bool given[COUNT(settings)] = {0};
    for (const char *cursor = skip_filler(end + 1); *cursor; cursor = skip_filler(cursor)) {
        if (*cursor == ';') {
            cursor++;
            continue;
        }
        const char *name = take_word(arena, &cursor);
        int i = find_setting(name);
        if (i < 0)
            refuse_setting(arena, *name ? name : cursor);
        if (given[i])
            REFUSE(arena, "%s is given twice", settings[i].name);
        given[i] = true;
        bool assigns = is_assignment(*cursor);
        cursor += assigns;
        Setting setting = {arena, &image, settings[i].name, take_value(arena, &cursor)};
        if (assigns && !setting.words.count)
            REFUSE(arena, "%s= needs a value", setting.name);
        settings[i].apply(&setting);
    }
    if (!given[0])
        REFUSE(arena, "say how the bytes of '%s' lie, as in format=rgb, or format=bgr for OpenCV's",
               image.input);
    for (size_t i = 0; i < COUNT(settings); i++)
        if (given[i] && settings[i].has_effect && !settings[i].has_effect(&image))
            REFUSE(arena, "%s goes with %s", settings[i].name, settings[i].goes_with);
    return image;
}

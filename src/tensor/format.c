#include "tensor/format.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The rows of a fractal, and the channels of the C04 formats. */
enum { N0 = 16, C04 = 4 };

static int64_t times(int64_t a, int64_t b) {
    int64_t product;
    return checked_mul(a, b, &product) ? product : INT64_MAX;
}

static int64_t gcd(int64_t a, int64_t b) {
    return b == 0 ? a : gcd(b, a % b);
}

/* The storage axes that number the blocks of an axis, and the elements within one. */
#define BLOCK(index, size, block)                                                                  \
    { (index) / (block), ceil_div(size, block) }
#define WITHIN(index, block)                                                                       \
    { (index) % (block), block }

static Position nc1hwc0(const Geometry *g, Axes e) {
    Axes s = g->size;
    return (Position){
        {{e.n, s.n}, BLOCK(e.c, s.c, g->c0), {e.h, s.h}, {e.w, s.w}, WITHIN(e.c, g->c0)}};
}

static Position ndc1hwc0(const Geometry *g, Axes e) {
    Axes s = g->size;
    return (Position){{{e.n, s.n},
                       {e.d, s.d},
                       BLOCK(e.c, s.c, g->c0),
                       {e.h, s.h},
                       {e.w, s.w},
                       WITHIN(e.c, g->c0)}};
}

/* The channels of a block lie on the diagonal of a square. */
static Position c1hwncoc0(const Geometry *g, Axes e) {
    Axes s = g->size;
    return (Position){{BLOCK(e.c, s.c, g->c0),
                       {e.h, s.h},
                       {e.w, s.w},
                       {e.n, s.n},
                       WITHIN(e.c, g->c0),
                       WITHIN(e.c, g->c0)}};
}

static Position fractal_z_3d(const Geometry *g, Axes e) {
    Axes s = g->size;
    int64_t c1 = ceil_div(s.c, g->c0);
    int64_t plane = ((e.d * c1 + e.c / g->c0) * s.h + e.h) * s.w + e.w;
    return (Position){{{plane, times(times(s.d, c1), times(s.h, s.w))},
                       BLOCK(e.n, s.n, N0),
                       WITHIN(e.n, N0),
                       WITHIN(e.c, g->c0)}};
}

static Axes n_and_c_exchanged(Axes a) {
    return (Axes){a.c, a.n, a.d, a.h, a.w};
}

static Position fractal_z_3d_transpose(const Geometry *g, Axes e) {
    return fractal_z_3d(&(Geometry){n_and_c_exchanged(g->size), g->c0}, n_and_c_exchanged(e));
}

/* As few groups as fill whole fractals share one block-diagonal tile. The tiles then follow one
 * another as the depth planes of FRACTAL_Z_3D do. */
static Position fractal_z(const Geometry *g, Axes e) {
    Axes s = g->size;
    int64_t outputs = s.n / g->groups, group = e.n / larger(outputs, 1);
    int64_t for_inputs = g->c0 / gcd(s.c, g->c0), for_outputs = N0 / gcd(outputs, N0);
    int64_t shared = smaller(g->groups, for_inputs / gcd(for_inputs, for_outputs) * for_outputs);
    Axes tiles = {shared * outputs, times(shared, s.c), ceil_div(g->groups, shared), s.h, s.w};
    return fractal_z_3d(&(Geometry){tiles, g->c0},
                        (Axes){group % shared * outputs + e.n - group * outputs,
                               group % shared * s.c + e.c, group / shared, e.h, e.w});
}

static Position fractal_z_c04(const Geometry *g, Axes e) {
    Axes s = g->size;
    int64_t k = (e.h * s.w + e.w) * C04 + e.c;
    return (Position){{BLOCK(k, times(times(s.h, s.w), C04), g->c0), BLOCK(e.n, s.n, N0),
                       WITHIN(e.n, N0), WITHIN(k, g->c0)}};
}

static Position fractal_nz(const Geometry *g, Axes e) {
    Axes s = g->size;
    return (Position){{{e.n, s.n},
                       BLOCK(e.w, s.w, g->c0),
                       BLOCK(e.c, s.c, N0),
                       WITHIN(e.c, N0),
                       WITHIN(e.w, g->c0)}};
}

static Position fractal_zz(const Geometry *g, Axes e) {
    Axes s = g->size;
    return (Position){{{e.n, s.n},
                       BLOCK(e.c, s.c, g->c0),
                       BLOCK(e.w, s.w, g->c0),
                       WITHIN(e.c, g->c0),
                       WITHIN(e.w, g->c0)}};
}

static const Format formats[] = {
    [0] = {"NCHW", FORMAT_PLAIN},
    [1] = {"NHWC", FORMAT_PLAIN},
    [FORMAT_ND] = {"ND", FORMAT_ANY_RANK},
    [3] = {"NC1HWC0", FORMAT_IMAGE, nc1hwc0, 5},
    [FORMAT_FRACTAL_Z] = {"FRACTAL_Z", FORMAT_IMAGE, fractal_z, 4},
    [5] = {"NC1C0HWPAD"},
    [6] = {"NHWC1C0"},
    [7] = {"FSR_NCHW"},
    [8] = {"FRACTAL_DECONV"},
    [9] = {"C1HWNC0"},
    [10] = {"FRACTAL_DECONV_TRANSPOSE"},
    [11] = {"FRACTAL_DECONV_SP_STRIDE_TRANS"},
    [12] = {"NC1HWC0_C04", FORMAT_IMAGE, nc1hwc0, 5, .fixed_c0 = C04},
    [FORMAT_FRACTAL_Z_C04] = {"FRACTAL_Z_C04", FORMAT_IMAGE, fractal_z_c04, 4},
    [14] = {"CHWN", FORMAT_PLAIN},
    [15] = {"FRACTAL_DECONV_SP_STRIDE8_TRANS", .text = "DECONV_SP_STRIDE8_TRANS"},
    [16] = {"HWCN", FORMAT_PLAIN},
    [17] = {"NC1KHKWHWC0"},
    [18] = {"BN_WEIGHT"},
    [19] = {"FILTER_HWCK"},
    [20] = {"HASHTABLE_LOOKUP_LOOKUPS", .text = "LOOKUP_LOOKUPS"},
    [21] = {"HASHTABLE_LOOKUP_KEYS", .text = "LOOKUP_KEYS"},
    [22] = {"HASHTABLE_LOOKUP_VALUE", .text = "LOOKUP_VALUE"},
    [23] = {"HASHTABLE_LOOKUP_OUTPUT", .text = "LOOKUP_OUTPUT"},
    [24] = {"HASHTABLE_LOOKUP_HITS", .text = "LOOKUP_HITS"},
    [25] = {"C1HWNCoC0", FORMAT_IMAGE, c1hwncoc0, 6},
    [26] = {"MD"},
    [27] = {"NDHWC", FORMAT_PLAIN},
    [28] = {"FRACTAL_ZZ", FORMAT_MATRICES, fractal_zz, 5},
    [29] = {"FRACTAL_NZ", FORMAT_MATRICES, fractal_nz, 5},
    [30] = {"NCDHW", FORMAT_PLAIN},
    [31] = {"DHWCN", FORMAT_PLAIN},
    [32] = {"NDC1HWC0", FORMAT_VOLUME, ndc1hwc0, 6},
    [33] = {"FRACTAL_Z_3D", FORMAT_VOLUME, fractal_z_3d, 4},
    [34] = {"CN"},
    [35] = {"NC"},
    [36] = {"DHWNC", FORMAT_PLAIN},
    [37] = {"FRACTAL_Z_3D_TRANSPOSE", FORMAT_VOLUME, fractal_z_3d_transpose, 4},
    [38] = {"FRACTAL_ZN_LSTM"},
    [39] = {"FRACTAL_Z_G"},
    [40] = {"RESERVED", .text = "FORMAT_RESERVED"},
    [41] = {"ALL"},
    [42] = {"NULL"},
    [43] = {"ND_RNN_BIAS"},
    [44] = {"FRACTAL_ZN_RNN"},
    [45] = {"NYUV"},
    [46] = {"NYUV_A"},
    [47] = {"NCL"},
    [48] = {"FRACTAL_Z_WINO", .text = "FORMAT_FRACTAL_Z_WINO"},
    [49] = {"C1HWC0"},
    [50] = {"FRACTAL_NZ_C0_16", FORMAT_MATRICES, fractal_nz, 5, .fixed_c0 = 16},
    [51] = {"FRACTAL_NZ_C0_32", FORMAT_MATRICES, fractal_nz, 5, .fixed_c0 = 32},
    [52] = {"FRACTAL_NZ_C0_2", FORMAT_MATRICES, fractal_nz, 5, .fixed_c0 = 2},
    [53] = {"FRACTAL_NZ_C0_4", FORMAT_MATRICES, fractal_nz, 5, .fixed_c0 = 4},
    [54] = {"FRACTAL_NZ_C0_8", FORMAT_MATRICES, fractal_nz, 5, .fixed_c0 = 8},
};

const Format *format_of(FormatWord word) {
    return format_primary(word) < COUNT(formats) ? &formats[format_primary(word)] : NULL;
}

int64_t format_fixed_c0(FormatWord word, DType dtype) {
    if (format_primary(word) == FORMAT_FRACTAL_Z_C04)
        return dtype_size(dtype) == 1 ? 32 : 16;
    return format_of(word)->fixed_c0;
}

int64_t format_usual_c0(DType dtype) {
    bool integer = dtype_kind(dtype) == KIND_SIGNED || dtype_kind(dtype) == KIND_UNSIGNED;
    bool narrow = dtype == INGOT_INT8 || dtype == INGOT_UINT8 || (integer && dtype_bits(dtype) < 8);
    return narrow ? 256 / dtype_bits(dtype) : 16;
}

const char *format_text(Arena *arena, FormatWord word) {
    const Format *format = format_of(word);
    const char *text = !format ? "UNDEFINED" : format->text ? format->text : format->name;
    return format_sub(word) ? arena_printf(arena, "%s:%" PRId64, text, format_sub(word)) : text;
}

static bool parse_number(const char *text, uint64_t limit, uint64_t *out) {
    char *end;
    *out = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((unsigned char)*text) && *end == '\0' && *out <= limit;
}

static bool spells(const char *text, size_t length, const char *name) {
    return name && strlen(name) == length && strncasecmp(text, name, length) == 0;
}

static const char *convertible_names(Arena *arena) {
    const char *names = formats[0].name;
    for (size_t id = 1; id < COUNT(formats); id++)
        if (formats[id].kind != FORMAT_NAME_ONLY)
            names = arena_printf(arena, "%s, %s", names, formats[id].name);
    return names;
}

FormatWord format_parse(Arena *arena, const char *text) {
    uint64_t number = 0;
    if (parse_number(text, UINT32_MAX, &number) && format_of((FormatWord)number))
        return (FormatWord)number;

    static const char prefix[] = "FORMAT_";
    const char *name = text + (strncasecmp(text, prefix, strlen(prefix)) ? 0 : strlen(prefix));
    size_t length = strcspn(name, ":");
    for (FormatWord id = 0; id < COUNT(formats); id++) {
        if (!spells(name, length, formats[id].name) && !spells(name, length, formats[id].text))
            continue;
        if (name[length] == '\0')
            return id;
        if (!parse_number(name + length + 1, FORMAT_MAX_SUB, &number))
            arena_fail(arena, INGOT_ERROR_ARGUMENT,
                       "format '%s': ':' must be followed by a group count from 0 to %d", text,
                       FORMAT_MAX_SUB);
        return id | (FormatWord)number << 8;
    }
    arena_fail(arena, INGOT_ERROR_ARGUMENT, "unknown format '%s'; those that convert are %s", text,
               convertible_names(arena));
}

#include "tensor/convert.h"

#include "tensor/cast.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#define REFUSE(arena, ...) arena_fail(arena, INGOT_ERROR_ARGUMENT, __VA_ARGS__)

static const char *numeric_names(Arena *arena) {
    const char *names = dtype_name(0);
    for (int id = 1; id < DTYPE_ID_LIMIT; id++)
        if (dtype_is_numeric((DType)id))
            names = arena_printf(arena, "%s, %s", names, dtype_name((DType)id));
    return names;
}

static DType numeric_type(Arena *arena, const char *name, DType otherwise) {
    DType dtype = name ? dtype_from_name(name) : otherwise;
    if (name && dtype == INGOT_UNDEFINED)
        REFUSE(arena, "unknown type '%s'; those that convert are %s", name, numeric_names(arena));
    if (!dtype_is_numeric(dtype))
        REFUSE(arena, "%s does not convert: it has no known encoding of numbers",
               dtype_name(dtype));
    return dtype;
}

static DType source_type(Arena *arena, DType stored, const Conversion *c) {
    DType dtype = numeric_type(arena, c->from_dtype, stored);
    if (c->unpack && (stored != INGOT_UINT8 || !c->from_dtype || !c->shape))
        REFUSE(arena, "unpacking takes uint8 bytes, and needs the type and the shape they hold");
    bool codes = dtype_kind(stored) == KIND_UNSIGNED || dtype_kind(stored) == KIND_SIGNED;
    if (!c->unpack && dtype != stored && (!codes || dtype_size(stored) != dtype_size(dtype)))
        REFUSE(arena, "the input is %s, but codes of %s are integers of %d bits",
               dtype_name(stored), dtype_name(dtype), 8 * dtype_size(dtype));
    return dtype;
}

/* `stored` is the shape of the input if that is in the blocked format, whose last axis is C0. */
static int64_t choose_c0(Arena *arena, FormatWord format, DType dtype, int64_t asked,
                         const Extents *stored) {
    if (format_is_plain(format)) {
        if (asked)
            REFUSE(arena, "C0 was given, but neither format is blocked");
        return 0;
    }
    int64_t stated = format_fixed_c0(format, dtype);
    if (!stated)
        stated = format_c0(format);
    if (stated && asked && asked != stated)
        REFUSE(arena, "this %s has C0 = %" PRId64 ", not %" PRId64, format_of(format)->name, stated,
               asked);
    if (stated || asked)
        return stated ? stated : asked;
    return stored && stored->rank ? stored->dims[stored->rank - 1] : format_usual_c0(dtype);
}

static Relayout plan_layout(Arena *arena, const Extents *stored, DType from_type, DType to_type,
                            const Conversion *c) {
    FormatWord from = c->from_format ? format_parse(arena, c->from_format) : FORMAT_ND;
    FormatWord to = c->to_format ? format_parse(arena, c->to_format) : FORMAT_ND;
    relayout_check_formats(arena, from, to);
    bool forward = format_is_plain(from);
    if (!forward && !c->shape)
        REFUSE(arena, "%s is padded, so give the shape that the tensor has in %s",
               format_of(from)->name, format_of(to)->name);
    int64_t c0 = forward ? choose_c0(arena, to, to_type, c->c0, NULL)
                         : choose_c0(arena, from, from_type, c->c0, c->unpack ? NULL : stored);
    Relayout plan = relayout_plan(arena, from, to, c->shape ? c->shape : stored, c0);

    const Extents *needed = &plan.from.shape;
    bool same = stored->rank == needed->rank &&
                memcmp(stored->dims, needed->dims, sizeof(int64_t) * (size_t)needed->rank) == 0;
    if (!same && !c->unpack && forward)
        REFUSE(arena, "the input has the shape %s, not %s; a plain input needs no shape given",
               extents_text(arena, stored), extents_text(arena, needed));
    if (!same && !c->unpack)
        REFUSE(arena, "the input has the shape %s, but a tensor of shape %s stored as %s has %s",
               extents_text(arena, stored), extents_text(arena, c->shape), format_text(arena, from),
               extents_text(arena, needed));
    return plan;
}

/* Packed elements follow one another from the lowest bit of each byte. Rows are not padded. */
static void *unpacked(Arena *arena, ingot_tensor packed, int64_t bytes, DType dtype,
                      int64_t count) {
    if (bytes != dtype_packed_bytes(dtype, count))
        REFUSE(arena, "the input has %" PRId64 " bytes, but %" PRId64 " packed %s take %" PRId64,
               bytes, count, dtype_name(dtype), dtype_packed_bytes(dtype, count));
    int bits = dtype_bits(dtype);
    if (bits >= 8)
        return packed.data;
    const uint8_t *in = packed.data;
    uint8_t *out = NEW(arena, uint8_t, count);
    for (int64_t i = 0, bit = 0; i < count; i++, bit += bits) {
        unsigned window = in[bit / 8] | (bit % 8 + bits > 8 ? (unsigned)in[bit / 8 + 1] << 8 : 0);
        out[i] = (uint8_t)(window >> bit % 8 & ((1u << bits) - 1));
    }
    return out;
}

static ingot_tensor packed(Arena *arena, ingot_tensor tensor, int64_t count) {
    int64_t bytes = dtype_packed_bytes(tensor.dtype, count);
    int bits = dtype_bits(tensor.dtype);
    const uint8_t *in = tensor.data;
    uint8_t *out = bits < 8 ? NEW(arena, uint8_t, bytes) : tensor.data;
    for (int64_t i = 0, bit = 0; bits < 8 && i < count; i++, bit += bits) {
        unsigned window = (in[i] & ((1u << bits) - 1)) << bit % 8;
        out[bit / 8] |= (uint8_t)window;
        if (window >> 8)
            out[bit / 8 + 1] = (uint8_t)(window >> 8);
    }
    return (ingot_tensor){out, (size_t)bytes, COPY(arena, int64_t, &bytes, 1), 1, INGOT_UINT8};
}

static void *cast_all(Arena *arena, void *data, int64_t count, DType from, DType to) {
    bool has_infinity = to == INGOT_FLOAT8_E5M2 || to == INGOT_HIFLOAT8;
    void *result = arena_alloc(arena, (size_t)count, (size_t)dtype_size(to));
    cast_elements((Elements){from, data, dtype_size(from)}, (Elements){to, result, dtype_size(to)},
                  count, has_infinity ? 0 : CAST_SATURATE);
    return result;
}

ingot_tensor convert_tensor(Arena *arena, ingot_tensor input, const Conversion *conversion) {
    assert(input.rank <= INGOT_MAX_RANK);
    Extents stored = {input.rank};
    for (int axis = 0; axis < input.rank; axis++)
        stored.dims[axis] = input.shape[axis];
    DType from = source_type(arena, input.dtype, conversion);
    DType to = numeric_type(arena, conversion->to_dtype, from);
    Relayout plan = plan_layout(arena, &stored, from, to, conversion);

    void *data = input.data;
    int64_t count = extents_elements(arena, &plan.from.shape);
    if (conversion->unpack)
        data = unpacked(arena, input, extents_elements(arena, &stored), from, count);
    if (from != to)
        data = cast_all(arena, data, count, from, to);

    const Extents *shape = &plan.to.shape;
    size_t width = (size_t)dtype_size(to);
    count = extents_elements(arena, shape);
    if (conversion->from_format || conversion->to_format) {
        void *source = data;
        data = arena_alloc(arena, (size_t)count, width);
        relayout_run(&plan, source, data, (int)width);
    }
    ingot_tensor result = {data, (size_t)count * width,
                           COPY(arena, int64_t, shape->dims, shape->rank), shape->rank, to};
    return conversion->pack ? packed(arena, result, count) : result;
}

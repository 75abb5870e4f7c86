#include "tensor/layout.h"

#include <inttypes.h>
#include <string.h>

#define REFUSE(arena, ...) arena_fail(arena, INGOT_ERROR_ARGUMENT, __VA_ARGS__)

const char *extents_text(Arena *arena, const Extents *extents) {
    const char *text = "";
    for (int axis = 0; axis < extents->rank; axis++)
        text = arena_printf(arena, "%s%s%" PRId64, text, axis ? ", " : "", extents->dims[axis]);
    return arena_printf(arena, "[%s]", text);
}

int64_t extents_elements(Arena *arena, const Extents *extents) {
    /* Empty axes are left out of the bound, so that no partial product overflows either. */
    int64_t bound = dtype_size(INGOT_COMPLEX128), elements = 1;
    for (int axis = 0; axis < extents->rank; axis++) {
        int64_t size = extents->dims[axis];
        if (size < 0 || !checked_mul(bound, larger(size, 1), &bound))
            REFUSE(arena, "the shape %s %s", extents_text(arena, extents),
                   size < 0 ? "has a negative size" : "is too large");
        elements *= size;
    }
    return elements;
}

bool format_is_plain(FormatWord word) {
    return format_of(word)->kind == FORMAT_PLAIN || format_of(word)->kind == FORMAT_ANY_RANK;
}

static void check_format(Arena *arena, FormatWord word) {
    const Format *format = format_of(word);
    if (format->kind == FORMAT_NAME_ONLY)
        REFUSE(arena, "%s is known by name only: where it puts each element is not defined",
               format->name);
    if (format_sub(word) > 1 && format_primary(word) != FORMAT_FRACTAL_Z)
        REFUSE(arena, "%s: only FRACTAL_Z takes a group count", format_text(arena, word));
}

void relayout_check_formats(Arena *arena, FormatWord from, FormatWord to) {
    check_format(arena, from);
    check_format(arena, to);
    if (!format_is_plain(from) && !format_is_plain(to))
        REFUSE(arena, "%s and %s are both blocked; convert through a plain format such as NCHW",
               format_of(from)->name, format_of(to)->name);
}

static int64_t *axis_named(Axes *axes, char letter) {
    switch (letter) {
    case 'N': return &axes->n;
    case 'C': return &axes->c;
    case 'D': return &axes->d;
    case 'H': return &axes->h;
    default: return &axes->w;
    }
}

static RelayoutSide plain_storage(const char *letters, Axes size) {
    RelayoutSide storage = {.geometry.size = size, .shape.rank = (int)strlen(letters)};
    int64_t stride = 1;
    for (int axis = storage.shape.rank - 1; axis >= 0; axis--) {
        storage.shape.dims[axis] = *axis_named(&size, letters[axis]);
        *axis_named(&storage.strides, letters[axis]) = stride;
        stride *= storage.shape.dims[axis];
    }
    return storage;
}

static RelayoutSide named_axes(const char *letters, const Extents *shape) {
    Axes size = {1, 1, 1, 1, 1};
    for (int axis = 0; axis < shape->rank; axis++)
        *axis_named(&size, letters[axis]) = shape->dims[axis];
    return plain_storage(letters, size);
}

/* A vector is a matrix of one row. */
static RelayoutSide stacked_matrices(const Extents *shape) {
    Axes size = {1, 1, 1, 1, 1};
    for (int axis = 0; axis < shape->rank; axis++)
        *(axis == shape->rank - 1   ? &size.w
          : axis == shape->rank - 2 ? &size.c
                                    : &size.n) *= shape->dims[axis];
    RelayoutSide storage = plain_storage("NCW", size);
    storage.shape = *shape;
    return storage;
}

static bool has_depth(const Format *format) {
    return format->kind == FORMAT_VOLUME ||
           (format->kind == FORMAT_PLAIN && strchr(format->name, 'D'));
}

/* The plain side, with its axes understood as `other_word` needs them. */
static RelayoutSide plain_side(Arena *arena, FormatWord word, FormatWord other_word,
                               const Extents *shape) {
    const Format *plain = format_of(word), *other = format_of(other_word);
    if (plain->kind == FORMAT_PLAIN && shape->rank != (int)strlen(plain->name))
        REFUSE(arena, "%s has %zu axes, but the shape is %s", plain->name, strlen(plain->name),
               extents_text(arena, shape));
    bool unnamed = plain->kind == FORMAT_ANY_RANK;
    if (other->kind == FORMAT_MATRICES || (unnamed && other->kind == FORMAT_ANY_RANK))
        return stacked_matrices(shape);
    if (unnamed && format_primary(other_word) == FORMAT_FRACTAL_Z && shape->rank == 2)
        return named_axes("CN", shape);
    if (unnamed || other->kind == FORMAT_ANY_RANK) {
        const Format *named = unnamed ? other : plain;
        REFUSE(arena,
               "%s converts with a format that says which axis is which, such as %s; ND, the "
               "default, does not",
               named->name, has_depth(named) ? "NCDHW" : "NCHW");
    }
    if (has_depth(plain) != has_depth(other))
        REFUSE(arena, "%s and %s do not have the same axes: only one has a depth", plain->name,
               other->name);
    return named_axes(plain->name, shape);
}

static void check_geometry(Arena *arena, FormatWord word, const Geometry *g) {
    if (g->c0 < 1 || g->c0 > FORMAT_MAX_C0 || (g->c0 & (g->c0 - 1)))
        REFUSE(arena, "C0 must be a power of two up to %d, not %" PRId64, FORMAT_MAX_C0, g->c0);
    if (g->size.n % g->groups)
        REFUSE(arena, "%s: %" PRId64 " output channels (N) do not divide into %" PRId64 " groups",
               format_text(arena, word), g->size.n, g->groups);
    if (format_primary(word) == FORMAT_FRACTAL_Z_C04 && g->size.c > 4)
        REFUSE(arena, "FRACTAL_Z_C04 holds at most 4 channels, not %" PRId64 "; use FRACTAL_Z",
               g->size.c);
}

static RelayoutSide blocked_side(Arena *arena, FormatWord word, const RelayoutSide *plain,
                                 int64_t c0) {
    const Format *format = format_of(word);
    RelayoutSide storage = {
        {plain->geometry.size, c0, larger(format_sub(word), 1)}, format->map, format->storage_rank};
    check_geometry(arena, word, &storage.geometry);

    Extents *shape = &storage.shape;
    bool stacked = format->kind == FORMAT_MATRICES;
    if (stacked) {
        *shape = plain->shape;
        shape->rank = (int)larger(shape->rank - 2, 0);
    }
    Position origin = format->map(&storage.geometry, (Axes){0});
    for (int axis = stacked; axis < format->storage_rank; axis++) {
        if (shape->rank == INGOT_MAX_RANK)
            REFUSE(arena, "in %s the tensor would have more than %d axes", format->name,
                   INGOT_MAX_RANK);
        shape->dims[shape->rank++] = origin.axes[axis].size;
    }
    return storage;
}

Relayout relayout_plan(Arena *arena, FormatWord from, FormatWord to, const Extents *shape,
                       int64_t c0) {
    relayout_check_formats(arena, from, to);
    extents_elements(arena, shape);
    bool forward = format_is_plain(from);
    FormatWord other_word = forward ? to : from;
    const Format *format = format_of(other_word);
    RelayoutSide plain = plain_side(arena, forward ? from : to, other_word, shape);
    RelayoutSide other = format->kind == FORMAT_ANY_RANK ? plain
                         : format->kind == FORMAT_PLAIN
                             ? plain_storage(format->name, plain.geometry.size)
                             : blocked_side(arena, other_word, &plain, c0);
    extents_elements(arena, &other.shape);
    return forward ? (Relayout){plain, other} : (Relayout){other, plain};
}

static int64_t offset_of(const RelayoutSide *storage, Axes e) {
    if (!storage->map) {
        Axes s = storage->strides;
        return e.n * s.n + e.c * s.c + e.d * s.d + e.h * s.h + e.w * s.w;
    }
    Position position = storage->map(&storage->geometry, e);
    int64_t offset = 0;
    for (int axis = 0; axis < storage->storage_rank; axis++)
        offset = offset * position.axes[axis].size + position.axes[axis].index;
    return offset;
}

typedef struct {
    int64_t from, to;
} Move;

static Move move_of(const Relayout *plan, Axes element, int width) {
    return (Move){offset_of(&plan->from, element) * width, offset_of(&plan->to, element) * width};
}

/* The offsets of a batch of places in the image serve every n and c. */
void relayout_run(const Relayout *plan, const void *source, void *target, int element_bytes) {
    enum { BATCH = 256 };
    Axes size = plan->from.geometry.size;
    int64_t places = size.n && size.c ? size.d * size.h * size.w : 0;
    for (int64_t first = 0; first < places; first += BATCH) {
        Move moves[BATCH];
        int64_t count = smaller(BATCH, places - first);
        for (int64_t i = 0, place = first; i < count; i++, place++) {
            Axes e = {0, 0, place / size.w / size.h, place / size.w % size.h, place % size.w};
            moves[i] = move_of(plan, e, element_bytes);
        }
        for (int64_t n = 0; n < size.n; n++)
            for (int64_t c = 0; c < size.c; c++) {
                Move base = move_of(plan, (Axes){n, c}, element_bytes);
                for (int64_t i = 0; i < count; i++)
                    memcpy((char *)target + base.to + moves[i].to,
                           (const char *)source + base.from + moves[i].from, (size_t)element_bytes);
            }
    }
}

#include "cli/feeds.h"

#include "cli/inflate.h"
#include "cli/output.h"
#include "compiler/folder.h"
#include "compiler/tensor_file.h"
#include "compiler/typed.h"
#include "tensor/cast.h"

#include <math.h>
#include <string.h>

/* With NAME=, an archive gives its array of that name, or its only one. */
static void read_archive(Arena *arena, Bytes file, NamedFile named, Feeds *feeds) {
    NpzArrays arrays = npz_parse(arena, file, named.path, zlib_inflater);
    Strings names = {0};
    int before = feeds->count;
    EACH (array, arrays) {
        PUSH(arena, names, array->name);
        if (!named.name)
            PUSH(arena, *feeds, {npz_keyword(array), array->path, array->tensor});
        else if (arrays.count == 1 || strcmp(array->name, named.name) == 0)
            PUSH(arena, *feeds, {named.name, array->path, array->tensor});
    }
    if (!arrays.count)
        arena_fail(arena, INGOT_ERROR_INPUT, "'%s' holds no arrays", named.path);
    if (feeds->count == before)
        arena_fail(arena, INGOT_ERROR_INPUT, "'%s' has no array '%s'; it has: %s", named.path,
                   named.name, sources_text(arena, names, 20));
}

Feeds read_feeds(Invocation *call, const char *flag) {
    Arena *arena = call->arena;
    Feeds feeds = {0};
    Strings texts = flag_texts(call, flag);
    EACH (text, texts) {
        NamedFile named = parse_named_file(arena, *text);
        Bytes file = map_in(arena, named.path);
        if (is_npz(file))
            read_archive(arena, file, named, &feeds);
        else
            PUSH(arena, feeds,
                 {named.name, named.path, parse_tensor_file(arena, file, named.path)});
    }
    return feeds;
}

const char *feed_name(Arena *arena, const ingot_port *port) {
    return *port->part ? arena_printf(arena, "%s.%s", port->name, port->part) : port->name;
}

Feed *find_feed(Feeds feeds, const char *name) {
    EACH (feed, feeds)
        if (feed->name && strcmp(feed->name, name) == 0)
            return feed;
    return NULL;
}

static void check_name(Arena *arena, Feeds feeds, const Feed *feed, Strings names) {
    if (find_feed(feeds, feed->name) != feed)
        arena_fail(arena, INGOT_ERROR_INPUT, "input '%s' is given twice", feed->name);
    EACH (name, names)
        if (strcmp(*name, feed->name) == 0)
            return;
    const char *advice = suggest(arena, feed->name, names);
    arena_fail(arena, INGOT_ERROR_INPUT, "the model has no input '%s'%s\nits inputs are: %s",
               feed->name, advice, names.count ? sources_text(arena, names, 20) : "none");
}

void name_feeds(Arena *arena, Feeds feeds, Strings names, const bool *optional) {
    int next = 0;
    EACH (feed, feeds) {
        if (feed->name) {
            check_name(arena, feeds, feed, names);
            continue;
        }
        while (next < names.count && (optional[next] || find_feed(feeds, names.items[next])))
            next++;
        if (next == names.count)
            arena_fail(arena, INGOT_ERROR_INPUT, "the model has no input left for '%s'",
                       feed->path);
        feed->name = arena_printf(arena, "%s", names.items[next]);
    }
}

bool is_raw_form(DType given, DType wanted) {
    return dtype_kind(given) == KIND_UNSIGNED && dtype_size(given) == dtype_size(wanted) &&
           dtype_is_numeric(wanted) && !dtype_is_arithmetic(wanted) && wanted != INGOT_FLOAT16;
}

static bool survives(DType from, const void *before, DType to, const void *after) {
    double a = dtype_read_double(from, before), b = dtype_read_double(to, after);
    return dtype_is_integer(to) ? a == b : isfinite(b) || !isfinite(a);
}

void convert_feed(Arena *arena, Feed *feed, DType wanted) {
    ingot_tensor *tensor = &feed->tensor;
    DType given = tensor->dtype;
    if (given == wanted || is_raw_form(given, wanted)) {
        tensor->dtype = wanted;
        return;
    }
    const char *mismatch = arena_printf(arena, "input '%s' takes %s, but '%s' holds %s", feed->name,
                                        dtype_name(wanted), feed->path, dtype_name(given));
    bool floats = dtype_kind(given) == KIND_FLOAT && dtype_kind(wanted) == KIND_FLOAT;
    if (!floats && !(dtype_is_integer(given) && dtype_is_integer(wanted)))
        arena_fail(arena, INGOT_ERROR_INPUT, "%s; save it as %s", mismatch, dtype_name(wanted));

    int64_t count = element_count(tensor), from_size = dtype_size(given),
            to_size = dtype_size(wanted);
    uint8_t *from = tensor->data, *to = arena_alloc(arena, (size_t)count, (size_t)to_size);
    cast_elements((Elements){given, from, from_size}, (Elements){wanted, to, to_size}, count, 0);
    for (int64_t i = 0; i < count; i++)
        if (!survives(given, from + i * from_size, wanted, to + i * to_size))
            arena_fail(arena, INGOT_ERROR_INPUT, "%s, and its value %.17g does not fit", mismatch,
                       dtype_read_double(given, from + i * from_size));
    tell("note", arena_printf(arena, "%s; converting it", mismatch));
    *tensor = (ingot_tensor){to, (size_t)(count * to_size), tensor->shape, tensor->rank, wanted};
}

/* -1 if nothing says. */
static int64_t hinted_size(const ingot_port *port, int axis, const ImportOptions *hints) {
    int64_t size = port->shape[axis];
    EACH (dim, hints->dims)
        if (strcmp(dim->name, port->dim_names[axis]) == 0)
            size = dim->size;
    EACH (shape, hints->shapes)
        if (!strcmp(shape->input, port->name) && axis < shape->rank && shape->sizes[axis] >= 0)
            size = shape->sizes[axis];
    return size;
}

/* From 0 to 1. */
static double next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return ldexp((double)(*state >> 40), -24);
}

ingot_tensor invent_input(Arena *arena, const ingot_port *port, uint64_t seed,
                          const ImportOptions *hints) {
    int64_t *shape = NEW(arena, int64_t, port->rank), count = 1;
    bool guessed = false;
    for (int axis = 0; axis < port->rank; axis++) {
        int64_t size = hinted_size(port, axis, hints);
        guessed |= size < 0;
        shape[axis] = size < 0 ? 1 : size;
        if (!checked_mul(count, shape[axis], &count))
            arena_raise(arena, out_of_memory());
    }
    size_t size =
        port->dtype == INGOT_STRING ? sizeof(ingot_string) : (size_t)dtype_size(port->dtype);
    uint8_t *data = arena_alloc(arena, (size_t)count, size);
    /* 0 and 1 are valid as indices and as masks. */
    bool is_float = dtype_kind(port->dtype) == KIND_FLOAT;
    for (int64_t i = 0; i < count && dtype_is_numeric(port->dtype); i++) {
        double random = next_random(&seed);
        dtype_write_double(port->dtype, data + (size_t)i * size,
                           is_float ? 2 * random - 1 : random > 0.25);
    }
    ingot_tensor tensor = {data, (size_t)count * size, shape, port->rank, port->dtype};
    if (guessed)
        tell("note",
             arena_printf(arena, "taking input '%s' as %s; choose its sizes with --dim or --shape",
                          port->name, tensor_text(arena, &tensor)));
    return tensor;
}

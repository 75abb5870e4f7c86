/* Computes only what is used. Where a slice or gather keeps a few positions of a value, and nothing
 * else needs the rest, the pick moves up through the work that treats positions apart: a classifier
 * that reads one token runs its last layer on that token alone. */
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { MAX_VALUES = 192, MIN_SLICE_SAVING = 2, MIN_GATHER_SAVING = 8 };

/* Where the positions lie in a value: `axis` is [anything, positions, inner]. -1 for nowhere. */
typedef struct {
    int axis;
    Dim inner;
} Place;

static const Place nowhere = {-1};

typedef struct {
    const Value *value;
    Place place;
    int uses;    /* by nodes that are narrowed, at `place` */
    bool judged; /* all its users have been seen */
    bool narrowed;
    Value *result;
} Entry;

typedef struct {
    Rewriter *r;
    const Node *node; /* the slice or gather */
    int axis;
    Dim length, kept;
    bool picks; /* anything at all; if not, nothing would check the indices */
    int count;
    Entry entries[MAX_VALUES];
} Pick;

static bool place_after_reshape(const Pick *pick, Shape from, Place place, Shape to, Place *out) {
    if (!dim_same(shape_elements(from), shape_elements(to)))
        return false;
    Dim stride = dim_mul(place.inner, elements_after(from, place.axis)), outer;
    for (out->axis = 0; out->axis < to.rank; out->axis++)
        if (dim_divide_exactly(stride, elements_after(to, out->axis), &out->inner) &&
            dim_divide_exactly(to.dims[out->axis], dim_mul(pick->length, out->inner), &outer))
            return dim_lowest(outer) >= 0 && dim_lowest(out->inner) >= 0;
    return false;
}

/* Where an input has the positions that lie at `place` in the result. False if they mix there. */
static bool place_in_input(const Pick *pick, const Node *node, Place place, int input, Place *out) {
    Shape from = node->inputs[input]->shape, to = node->outputs->shape;
    int axis = place.axis;
    *out = place;
    switch (node->primitive) {
    case P_RESHAPE: return place_after_reshape(pick, to, place, from, out);
    case P_TRANSPOSE: out->axis = node->order[axis]; return true;
    case P_BROADCAST:
        *out = dim_is(from.dims[axis], 1) ? nowhere : place;
        return out->axis < 0 || dim_same(from.dims[axis], to.dims[axis]);
    case P_SLICE:
        return dim_same(from.dims[axis], to.dims[axis]) && dim_is(node->slice.starts[axis], 0) &&
               dim_is(node->slice.steps[axis], 1);
    case P_CONCAT: return axis != node->axis;
    case P_REDUCE: return !(node->reduce.axes >> axis & 1);
    case P_MATMUL: *out = input == 0 ? place : nowhere; return axis == to.rank - 2;
    case P_ATTENTION:
        *out = input == ATTENTION_K || input == ATTENTION_V ? nowhere : place;
        return axis == to.rank - 2;
    default: return is_elementwise(node->primitive) && node->primitive != P_WRAP_INDEX;
    }
}

static Entry *entry_for(Pick *pick, const Value *value, Place place) {
    for (Entry *entry = pick->entries; entry < pick->entries + pick->count; entry++)
        if (entry->value == value && entry->place.axis == place.axis &&
            dim_same(entry->place.inner, place.inner))
            return entry;
    pick->entries[pick->count] = (Entry){value, place};
    return &pick->entries[pick->count++];
}

static bool can_narrow(const Pick *pick, const Entry *entry) {
    const Node *node = entry->value->node;
    /* A broadcast costs nothing to duplicate, so it can be narrowed even if it has other users. */
    bool exclusive =
        entry->uses == use_count(pick->r, entry->value) || node->primitive == P_BROADCAST;
    if (!exclusive || node->graph != pick->node->graph || node->input_count == 0 ||
        node->output_count != 1 || pick->count + node->input_count > MAX_VALUES)
        return false;
    Place place;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !place_in_input(pick, node, entry->place, i, &place))
            return false;
    return true;
}

/* The value made last among those not yet judged. Its users are all later still. */
static Entry *latest_open(Pick *pick) {
    Entry *latest = NULL;
    for (Entry *entry = pick->entries; entry < pick->entries + pick->count; entry++)
        if (!entry->judged && (!latest || entry->value->id > latest->value->id))
            latest = entry;
    return latest;
}

/* Marks what can be narrowed. False if that saves nothing that fusion would not. */
static bool find_region(Pick *pick) {
    bool saves = false;
    for (Entry *entry; (entry = latest_open(pick));) {
        const Node *node = entry->value->node;
        entry->judged = true;
        entry->narrowed = can_narrow(pick, entry);
        if (!entry->narrowed)
            continue;
        saves |=
            !entry->value->constant && (node->primitive == P_REDUCE || is_heavy(node->primitive));
        Place place;
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] && place_in_input(pick, node, entry->place, i, &place) &&
                place.axis >= 0)
                entry_for(pick, node->inputs[i], place)->uses++;
    }
    return saves;
}

/* The size of the axis at `place` before the positions. */
static Dim outer_size(const Pick *pick, Shape shape, Place place) {
    Dim outer = dim_of(0);
    dim_divide_exactly(shape.dims[place.axis], dim_mul(pick->length, place.inner), &outer);
    return outer;
}

static Shape narrow_shape(const Pick *pick, Shape shape, Place place) {
    Dim *dims = COPY(pick->r->scratch, Dim, shape.dims, shape.rank);
    dims[place.axis] = dim_mul(dim_mul(outer_size(pick, shape, place), pick->kept), place.inner);
    return (Shape){shape.rank, dims};
}

static Value *pick_from(const Pick *pick, Value *x, Place place) {
    Builder *b = pick->r->b;
    const Node *node = pick->node;
    Shape shape = narrow_shape(pick, x->shape, place);
    int axis = place.axis;
    if (!dim_same(x->shape.dims[axis], pick->length)) {
        Dim outer =
            dim_mul(shape_elements((Shape){axis, shape.dims}), outer_size(pick, x->shape, place));
        x = ir_reshape(
            b, x, SHAPE(outer, pick->length, dim_mul(place.inner, elements_after(shape, axis))));
        axis = 1;
    }
    if (node->primitive == P_SLICE)
        x = ir_slice(b, x, axis, node->slice.starts[pick->axis], pick->kept,
                     node->slice.steps[pick->axis]);
    else
        x = ir_gather(b, x, ir_reshape(b, rewritten(pick->r, node->inputs[1]), SHAPE(pick->kept)),
                      axis);
    return ir_reshape(b, x, shape);
}

static Value *rebuild_narrow(const Pick *pick, const Node *node, Value **inputs, Place place) {
    Builder *b = pick->r->b;
    Shape shape = narrow_shape(pick, node->outputs->shape, place);
    b->origin = node->origin;
    return node->primitive == P_ATTENTION ? ir_attention(b, inputs, node->attention)
                                          : ir_rebuild_as(b, node, inputs, shape);
}

static Value *picked(Pick *pick, const Value *value, Place place) {
    if (place.axis < 0)
        return rewritten(pick->r, value);
    Entry *entry = entry_for(pick, value, place);
    if (entry->result)
        return entry->result;
    if (!entry->narrowed) {
        pick->r->b->origin = pick->node->origin;
        pick->picks = true;
        return entry->result = pick_from(pick, rewritten(pick->r, value), place);
    }
    const Node *node = value->node;
    Value **inputs = NEW(pick->r->scratch, Value *, node->input_count);
    Place source;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && place_in_input(pick, node, place, i, &source))
            inputs[i] = picked(pick, node->inputs[i], source);
    return entry->result = rebuild_narrow(pick, node, inputs, place);
}

/* The one axis that a slice changes, or -1. */
static int sliced_axis(const Node *slice) {
    int found = -1;
    for (int axis = 0; axis < slice->outputs->shape.rank; axis++) {
        if (dim_same(slice->outputs->shape.dims[axis], slice->inputs[0]->shape.dims[axis]) &&
            dim_is(slice->slice.starts[axis], 0) && dim_is(slice->slice.steps[axis], 1))
            continue;
        if (found >= 0)
            return -1;
        found = axis;
    }
    return found;
}

static Value *move_up(Rewriter *r, const Node *node) {
    bool is_slice = node->primitive == P_SLICE;
    int axis = is_slice ? sliced_axis(node) : node->primitive == P_GATHER ? node->axis : -1;
    if (axis < 0 || use_count(r, node->inputs[0]) != 1)
        return NULL;
    Pick *pick = r->state;
    pick->r = r, pick->node = node, pick->axis = axis, pick->count = 0, pick->picks = false;
    pick->length = node->inputs[0]->shape.dims[axis];
    pick->kept =
        is_slice ? node->outputs->shape.dims[axis] : shape_elements(node->inputs[1]->shape);
    int64_t most = dim_estimate(pick->length) / (is_slice ? MIN_SLICE_SAVING : MIN_GATHER_SAVING);
    if (dim_estimate(pick->kept) < 1 || !dim_at_most(pick->kept, dim_of(most)))
        return NULL;
    Place place = {axis, dim_of(1)};
    entry_for(pick, node->inputs[0], place)->uses = 1;
    if (!find_region(pick))
        return NULL;
    Value *result = picked(pick, node->inputs[0], place);
    r->b->origin = node->origin;
    return is_slice || pick->picks ? ir_reshape(r->b, result, node->outputs->shape) : NULL;
}

void pick_early(Module *module) {
    rewrite_module(module, move_up, NEW(module->arena, Pick, 1));
}

/* A launch can be sliced if leading axes of its operands are independent rows. Neighbours with
 * equal rows form a chain if each reads, of what the others write, only the same row. A chain is
 * worth slicing if it has a custom operator, which gets threads that way, or if it keeps a large
 * tensor from ever being whole. */
#include "planner/slicing.h"

#include "ir/custom.h"
#include "kernels/builtin/core.h"

enum {
    MAX_CHAIN = 32,
    SLICE_BYTES = 32 << 10,       /* of one tensor, so that a chain's few stay in cache */
    SLICE_COST = 400 * 1000,      /* of a custom operator, so that threads can share it evenly */
    LONGEST_ROW_BYTES = 64 << 10, /* beyond this, built-in kernels do better on their own */
    LARGE_TENSOR_BYTES = 512 << 10,
    MOST_SLICES = 4096,
};

typedef struct {
    Arena *arena;
    Dim rows;
    Launches members;
} Chain;

static int operand_count(const Launch *launch) {
    return launch->inputs.count + launch->outputs.count;
}

static View *operand(const Launch *launch, int index) {
    return index < launch->inputs.count ? &launch->inputs.items[index]
                                        : &launch->outputs.items[index - launch->inputs.count];
}

/* How many leading axes may be rows. */
static int row_axes_limit(const Launch *launch) {
    int rank = launch->outputs.items->layout.shape.rank;
    if (launch->custom)
        return launch->custom->expression ? rank : launch->custom->cut_axis + 1;
    switch (launch->kernel) {
    case K_COPY:
    case K_SCALAR:
    case K_SELECT:
    case K_CAST: return rank;
    case K_REDUCE:
        return __builtin_ctzll((uint64_t)launch->params.items[1].constant | UINT64_C(1) << rank);
    default: return 0;
    }
}

static Dim rows_of(const Launch *launch, int axes) {
    return shape_elements((Shape){axes, launch->outputs.items->layout.shape.dims});
}

/* Rewrites the view as [1, ..., 1, rows, the other axes], if its strides allow. */
static bool merge_rows(Arena *arena, View *view, int axes, Dim rows) {
    Shape shape = view->layout.shape;
    Dim *dims = COPY(arena, Dim, shape.dims, shape.rank);
    Dim *strides = COPY(arena, Dim, view->layout.strides, shape.rank);
    Dim stride = strides[axes - 1], span = shape_span(shape, 0, axes);
    if (!dim_is(span, 1) && !joint_stride(view->layout, 0, axes, &stride))
        return false;
    for (int axis = 0; axis < axes; axis++)
        dims[axis] = dim_of(1);
    dims[axes - 1] = rows;
    strides[axes - 1] = stride;
    view->layout.shape.dims = dims;
    view->layout.strides = strides;
    view->cut = OPERAND_CUT;
    view->cut_axis = axes - 1;
    return dim_same(span, rows);
}

static Dim row_stride(const View *view) {
    return view->layout.strides[view->cut_axis];
}

static Dim row_elements(const View *view) {
    Shape shape = view->layout.shape;
    return shape_elements(
        (Shape){shape.rank - view->cut_axis - 1, shape.dims + view->cut_axis + 1});
}

/* Whether row i lies within [i * stride, (i + 1) * stride). */
static bool keeps_to_its_row(const View *view) {
    Strided layout = view->layout;
    Dim end = dim_add(layout.offset, dim_of(1));
    for (int axis = view->cut_axis + 1; axis < layout.shape.rank; axis++) {
        if (dim_lowest(layout.strides[axis]) < 0)
            return false;
        end = dim_add(end,
                      dim_mul(dim_sub(layout.shape.dims[axis], dim_of(1)), layout.strides[axis]));
    }
    return dim_lowest(layout.offset) >= 0 && dim_at_most(end, row_stride(view));
}

static const View *written_view(const Chain *chain, const Storage *storage) {
    EACH (member, chain->members)
        EACH (output, member->outputs)
            if (output->storage == storage)
                return output;
    return NULL;
}

static bool fits_chain(const Chain *chain, const Launch *launch) {
    EACH (output, launch->outputs)
        if (output->storage->cell || output->storage->writers != 1 || !keeps_to_its_row(output) ||
            !dim_same(row_stride(output), row_elements(output)))
            return false;
    EACH (input, launch->inputs) {
        const View *written = written_view(chain, input->storage);
        if (written && !(input->cut && dim_same(row_stride(input), row_stride(written)) &&
                         keeps_to_its_row(input)))
            return false;
    }
    return true;
}

static const Launch *only_launch(const Task *task) {
    return task->launches.count == 1 && task->launches.items->outputs.count ? task->launches.items
                                                                            : NULL;
}

static bool extend(Chain *chain, const Launch *original) {
    const CustomCall *custom = original->custom;
    bool own_axis = custom && !custom->expression;
    int axes = row_axes_limit(original);
    while (axes > 0 && !own_axis && !dim_same(rows_of(original, axes), chain->rows))
        axes--;
    if (axes == 0)
        return false;
    Launch launch = *original;
    launch.inputs.items = COPY(chain->arena, View, launch.inputs.items, launch.inputs.count);
    launch.outputs.items = COPY(chain->arena, View, launch.outputs.items, launch.outputs.count);
    for (int i = 0; i < operand_count(&launch); i++)
        if ((!own_axis || custom->cut.items[i]) &&
            !merge_rows(chain->arena, operand(&launch, i), axes, chain->rows))
            return false;
    if (!fits_chain(chain, &launch))
        return false;
    PUSH(chain->arena, chain->members, launch);
    return true;
}

static bool is_private(const Chain *chain, const Storage *storage) {
    int readers = 0;
    EACH (member, chain->members)
        EACH (input, member->inputs)
            readers += input->storage == storage;
    return storage->kind == STORAGE_TEMPORARY && storage->readers == readers;
}

typedef struct {
    Dim row_bytes, row_cost; /* the largest of any tensor, and of any custom operator */
    int64_t windowed_bytes;  /* estimated */
    bool has_custom;
} Measures;

static Measures measure(const Chain *chain) {
    Measures m = {dim_of(1), dim_of(1)};
    EACH (member, chain->members) {
        for (int i = 0; i < operand_count(member); i++) {
            const View *view = operand(member, i);
            if (!view->cut)
                continue;
            Dim bytes = dim_mul(row_elements(view), dim_of(dtype_size(view->dtype)));
            m.row_bytes = dim_max(m.row_bytes, bytes);
            if (i >= member->inputs.count && is_private(chain, view->storage))
                m.windowed_bytes += dim_estimate(dim_mul(bytes, chain->rows));
        }
        if (member->custom) {
            Dim cost = dim_of(operator_cost(member->custom->instance->op));
            m.row_cost = dim_max(m.row_cost, dim_mul(cost, row_elements(member->outputs.items)));
            m.has_custom = true;
        }
    }
    return m;
}

static Dim slice_rows(const Chain *chain, Measures m) {
    Dim wanted =
        dim_min(dim_div(dim_of(SLICE_BYTES), m.row_bytes), dim_div(dim_of(SLICE_COST), m.row_cost));
    return dim_max(dim_max(wanted, dim_of(1)), dim_ceil_div(chain->rows, dim_of(MOST_SLICES)));
}

/* The bytes that never leave the cache, or negative if the chain is not worth slicing. */
static int64_t worth(const Chain *chain) {
    Measures m = measure(chain);
    if (!chain->members.count || dim_at_most(chain->rows, slice_rows(chain, m)))
        return -1;
    bool saves =
        m.windowed_bytes >= LARGE_TENSOR_BYTES && dim_estimate(m.row_bytes) <= LONGEST_ROW_BYTES;
    return saves || m.has_custom ? m.windowed_bytes : -1;
}

/* Tries each axis of the first launch. Of equal chains, that with the finest rows wins. */
static Chain best_chain(Arena *arena, const Task *tasks, int count) {
    Chain best = {0};
    int64_t best_worth = -1;
    for (int axes = only_launch(tasks) ? row_axes_limit(only_launch(tasks)) : 0; axes > 0; axes--) {
        Chain chain = {arena, rows_of(only_launch(tasks), axes)};
        for (int i = 0; i < count && i < MAX_CHAIN; i++)
            if (!only_launch(&tasks[i]) || !extend(&chain, only_launch(&tasks[i])))
                break;
        int64_t value = worth(&chain);
        if (value > best_worth) {
            best = chain;
            best_worth = value;
        }
    }
    return best;
}

static Task task_for(Chain *chain) {
    Arena *arena = chain->arena;
    Launch sliced = {STEP_SLICED,
                     .members = {chain->members.items, chain->members.count, chain->members.count},
                     .rows = chain->rows, .slice_rows = slice_rows(chain, measure(chain))};
    Text label = {arena};
    EACH (member, chain->members) {
        text_printf(&label, "%s%s", label.length ? " + " : "slices of ", member->label);
        EACH (origin, member->sources)
            origins_add(arena, &sliced.sources, *origin);
        for (int i = 0; i < operand_count(member); i++) {
            View *view = operand(member, i);
            if (written_view(chain, view->storage) && is_private(chain, view->storage)) {
                view->cut = OPERAND_WINDOWED;
                view->storage->elements = dim_of(0);
            }
        }
    }
    sliced.label = text_string(&label);
    Task task = {0};
    PUSH(arena, task.launches, sliced);
    return task;
}

void slice_chains(Schedule *schedule) {
    Arena *trials = arena_child(schedule->arena);
    EACH (each, schedule->stages) {
        Stage *stage = *each;
        int kept = 0;
        for (int i = 0; i < stage->tasks.count; kept++) {
            const Task *tasks = &stage->tasks.items[i];
            int length = best_chain(trials, tasks, stage->tasks.count - i).members.count;
            arena_release(trials);
            Chain chain = length ? best_chain(schedule->arena, tasks, length) : (Chain){0};
            stage->tasks.items[kept] = length ? task_for(&chain) : *tasks;
            i += length ? chain.members.count : 1;
        }
        stage->tasks.count = kept;
    }
}

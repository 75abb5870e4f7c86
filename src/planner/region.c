#include "planner/region.h"

enum {
    MAX_REGION_NESTS = 64,
    /* The C compiler's time grows faster than a function does, and small kernels repeat more. */
    MAX_REGION_COST = 2500,
    MAX_LONE_ROW_ITERATIONS = 64 << 10, /* of all nests; more are worth a second thread */
    /* Shorter rows leave lanes idle, and are better reduced many at a time. */
    MIN_ROW_LENGTH = 12,
    MAX_SCALAR_COST = 40, /* of such a row */
    /* Below this many iterations, the cost of a call outweighs that of any loop. */
    TINY_ITERATIONS = 512,
    MAX_ROW_CANDIDATES = 8,
};

/* How the nests being joined use a storage. */
typedef struct {
    int loads, stores;
} Usage;

typedef struct {
    Arena *arena;
    Arena *trial; /* for cuts that are only tried */
    const RowLimits *limits;
    LIST(Nest *) nests;
    Dims candidates; /* the row counts that suit all the nests */
    Usage *usage;    /* by storage id */
} Group;

static void count_usage(Group *group, const Nest *nest, int change) {
    EACH (expr, nest->exprs)
        if ((*expr)->kind == E_LOAD)
            group->usage[(*expr)->storage->id].loads += change;
    EACH (store, nest->stores)
        group->usage[store->storage->id].stores += change;
}

static bool passes_between_nests(const Group *group, const Storage *storage) {
    return group->usage[storage->id].loads && group->usage[storage->id].stores;
}

/* Whether row r starts r parts into the storage, where a part is its size over the row count.
 * Since every row's accesses lie within the storage, they then lie within their own part. */
static bool keeps_to_own_row(const Nest *nest, const Storage *storage, Affine at, Dim rows) {
    Dim part;
    return dim_divide_exactly(storage->elements, rows, &part) &&
           affine_steps_by_row(nest, at, part);
}

static bool rows_are_independent(const Group *group, const Nest *nest, Dim rows) {
    EACH (each, nest->exprs) {
        const Expr *expr = *each;
        if (expr->kind == E_LOAD && passes_between_nests(group, expr->storage) &&
            !keeps_to_own_row(nest, expr->storage, expr->at, rows))
            return false;
    }
    EACH (store, nest->stores)
        if (passes_between_nests(group, store->storage) &&
            !keeps_to_own_row(nest, store->storage, store->at, rows))
            return false;
    return true;
}

/* A reduction down columns is vectorised across them, so they must not all become rows. */
static bool loses_vector_axis(const Nest *nest) {
    int parallel = nest_parallel_axes(nest);
    if (parallel == nest->axis_count || parallel == 0 || nest->row_axes < parallel)
        return false;
    EACH (expr, nest->exprs)
        if ((*expr)->kind == E_LOAD && dim_is((*expr)->at.strides[nest->axis_count - 1], 1) &&
            !dim_is((*expr)->at.strides[parallel - 1], 0))
            return false;
    return true;
}

/* A transposition moves square tiles, so it too needs the axis along which it reads. */
static bool loses_tile_axis(const Nest *nest) {
    int last = nest->axis_count - 1;
    if (nest->row_axes == 0 || last < nest->row_axes || nest->axes[last].reduced ||
        dim_estimate(nest->axes[nest->row_axes - 1].extent) < MIN_ROW_LENGTH)
        return false;
    EACH (expr, nest->exprs)
        if ((*expr)->kind == E_LOAD && dim_is((*expr)->at.strides[nest->row_axes - 1], 1) &&
            dim_lowest((*expr)->at.strides[last]) >= MIN_ROW_LENGTH)
            return true;
    return false;
}

/* Whether it is much work on a few elements, which waits for no other nest of the row. */
static bool is_better_in_vectors(const Group *group, const Nest *nest, int64_t length) {
    EACH (expr, nest->exprs)
        if ((*expr)->kind == E_LOAD && passes_between_nests(group, (*expr)->storage))
            return false;
    return length < MIN_ROW_LENGTH && nest_cost(nest) > MAX_SCALAR_COST;
}

/* Whether it is a part of a concatenation or a split, and these rows do not follow the whole's. */
static bool is_cut_across(const Group *group, const Nest *nest, Dim rows) {
    bool across = false;
    EACH (each, nest->exprs) {
        const Expr *expr = *each;
        if (expr->kind != E_LOAD)
            continue;
        if (passes_between_nests(group, expr->storage))
            return false;
        across |= group->usage[expr->storage->id].loads > 1 &&
                  !keeps_to_own_row(nest, expr->storage, expr->at, rows);
    }
    EACH (store, nest->stores) {
        if (passes_between_nests(group, store->storage))
            return false;
        across |= group->usage[store->storage->id].stores > 1 &&
                  !keeps_to_own_row(nest, store->storage, store->at, rows);
    }
    return across;
}

static bool rows_suit(Group *group, Dim rows) {
    Dim iterations = dim_of(0);
    int64_t longest = 0;
    bool vectorises = true;
    EACH (original, group->nests) {
        Nest *nest = nest_copy(group->trial, *original);
        if (!nest_cut_rows(group->trial, nest, rows) || !rows_are_independent(group, nest, rows))
            return false;
        if (nest->axis_count > (*original)->axis_count && is_cut_across(group, nest, rows))
            return false;
        Dim length = nest_extent(nest, nest->row_axes, nest->axis_count);
        iterations = dim_add(iterations, length);
        longest = larger(longest, dim_estimate(length));
        vectorises &= !loses_vector_axis(nest) && !loses_tile_axis(nest) &&
                      !is_better_in_vectors(group, nest, dim_estimate(length));
    }
    if (dim_is(rows, 1))
        return dim_highest(iterations) <= MAX_LONE_ROW_ITERATIONS;
    if (dim_highest(dim_mul(rows, iterations)) <= TINY_ITERATIONS)
        return false; /* one row does as well */
    return vectorises && longest >= MIN_ROW_LENGTH &&
           dim_estimate(iterations) <= group->limits->region_row;
}

static void propose(Arena *arena, Dims *candidates, Dim rows) {
    EACH (known, *candidates)
        if (dim_same(*known, rows))
            return;
    if (candidates->count < MAX_ROW_CANDIDATES)
        PUSH(arena, *candidates, rows);
}

static Dims propose_rows(Group *group, const Nest *nest) {
    Dims proposed = {0};
    EACH (rows, group->candidates)
        propose(group->arena, &proposed, *rows);
    for (int axes = 0; axes <= nest_parallel_axes(nest); axes++)
        propose(group->arena, &proposed, nest_extent(nest, 0, axes));
    return proposed;
}

static bool try_join(Group *group, Nest *nest) {
    if (group->nests.count == MAX_REGION_NESTS)
        return false;
    int64_t cost = nest_cost(nest);
    EACH (member, group->nests)
        if ((cost += nest_cost(*member)) > MAX_REGION_COST || nests_conflict(*member, nest))
            return false;
    PUSH(group->arena, group->nests, nest);
    count_usage(group, nest, 1);
    Dims proposed = propose_rows(group, nest);
    Dims suitable = {0};
    EACH (rows, proposed)
        if (group->nests.count == 1 || rows_suit(group, *rows))
            PUSH(group->arena, suitable, *rows);
    arena_release(group->trial);
    if (suitable.count) {
        group->candidates = suitable;
        return true;
    }
    count_usage(group, nest, -1);
    group->nests.count--;
    return false;
}

int find_row_local(const Region *region, const Storage *storage) {
    for (int i = 0; region && i < region->row_locals.count; i++)
        if (region->row_locals.items[i] == storage)
            return i;
    return -1;
}

static void collect_row_locals(Group *group, Region *region) {
    EACH (nest, group->nests) {
        EACH (store, (*nest)->stores) {
            Storage *storage = store->storage;
            Usage *usage = &group->usage[storage->id];
            if (storage->kind != STORAGE_TEMPORARY || storage->cell || !usage->loads ||
                usage->loads != storage->readers || usage->stores != storage->writers)
                continue;
            PUSH(group->arena, region->row_locals, storage);
            storage->readers = storage->writers = 0; /* it is no longer in memory */
        }
    }
}

/* The shortest suitable rows keep the most in cache. A lone nest is left for the code generator to
 * share out. */
static Region *close_group(Group *group) {
    Region *region = NEW(group->arena, Region, 1);
    region->rows = group->nests.count == 1 ? dim_of(1) : group->candidates.items[0];
    EACH (rows, group->candidates)
        if (group->nests.count > 1 && dim_estimate(*rows) > dim_estimate(region->rows))
            region->rows = *rows;
    collect_row_locals(group, region);
    EACH (nest, group->nests) {
        count_usage(group, *nest, -1);
        nest_cut_rows(group->arena, *nest, region->rows);
        PUSH(group->arena, region->nests, *nest);
    }
    group->nests.count = group->candidates.count = 0;
    return region;
}

static void merge_neighbours(Arena *arena, Stage *stage) {
    Task *tasks = stage->tasks.items;
    int count = 0;
    EACH (task, stage->tasks) {
        Nest *previous = count ? tasks[count - 1].nest : NULL;
        Nest *merged = previous && task->nest ? merge_nests(arena, previous, task->nest) : NULL;
        if (merged)
            tasks[count - 1].nest = merged;
        else
            tasks[count++] = *task;
    }
    stage->tasks.count = count;
}

static void join_neighbours(Group *group, Stage *stage) {
    Task *tasks = stage->tasks.items;
    int count = 0;
    for (int i = 0; i < stage->tasks.count; i++) {
        Task task = tasks[i];
        if (task.nest && try_join(group, task.nest))
            continue;
        if (group->nests.count)
            tasks[count++] = (Task){.region = close_group(group)};
        if (!task.nest || !try_join(group, task.nest))
            tasks[count++] = task;
    }
    if (group->nests.count)
        tasks[count++] = (Task){.region = close_group(group)};
    stage->tasks.count = count;
}

void form_regions(Schedule *schedule) {
    Group group = {.arena = schedule->arena,
                   .trial = arena_child(schedule->arena),
                   .limits = schedule->tuning->rows,
                   .usage = NEW(schedule->arena, Usage, schedule->storages.count)};
    EACH (stage, schedule->stages) {
        merge_neighbours(schedule->arena, *stage);
        join_neighbours(&group, *stage);
    }
}

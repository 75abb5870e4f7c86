/* A chain goes on for as long as each member reads, of what the others write, only the same row. It
 * is worth slicing if it has a custom operator, which gets threads that way, or if it keeps a large
 * tensor from ever being whole. */
#include "planner/slicing.h"

#include "ir/custom.h"
#include "planner/chain.h"
#include "planner/region.h"

enum {
    MAX_CHAIN = 32,
    SLICE_COST = 400 * 1000, /* of a custom operator, so that threads can share it evenly */
    MOST_SLICES = 4096,
    NARROWEST_ROW = 32, /* in bytes */
};

typedef struct {
    const Schedule *schedule;
    const RowLimits *limits;
    const Stage *stage;
    int64_t whole_bytes; /* the workspace that the stage is likely to need anyway */
    /* By the id of a storage that is memory of its own. */
    int *accesses;           /* by all tasks, to it and to the storages that overwrite it */
    const Stage **claimants; /* the stage that claims it */
} Slicer;

/* Forming chains. */

typedef struct {
    bool regions, products, launches, custom;
} MemberKinds;

static MemberKinds kinds_in(const Chain *chain) {
    MemberKinds has = {0};
    EACH (member, chain->members) {
        has.regions |= member->region != NULL;
        has.products |= member->heavy != NULL;
        has.launches |= member->launches.count > 0;
        has.custom |= member->launches.count && member->launches.items->custom;
    }
    return has;
}

static bool share_memory(const RowAccess *a, const RowAccess *b) {
    return storage_memory(a->storage) == storage_memory(b->storage);
}

static bool rows_stay_apart(const Chain *chain, const RowAccess *access) {
    if (access->writes && access->storage->cell)
        return false;
    EACH (other, chain->accesses)
        if ((access->writes || other->writes) && share_memory(access, other) &&
            !(access->own_row && other->own_row && dim_same(access->step, other->step)))
            return false;
    return true;
}

static int64_t likely_row_bytes(const Chain *chain) {
    int64_t bytes = 0;
    EACH (access, chain->accesses)
        bytes = larger(bytes, dim_estimate(access->row_bytes));
    return bytes;
}

/* A product needs many rows to repay reading its weights, and a custom operator needs few to be
 * shared among threads. So no chain has both. */
static bool extend(const Slicer *s, Chain *chain, const Task *task) {
    Chain longer = *chain;
    if (!chain_add(&longer, task))
        return false;
    for (int i = chain->accesses.count; i < longer.accesses.count; i++)
        if (!rows_stay_apart(&longer, &longer.accesses.items[i]))
            return false;
    MemberKinds has = kinds_in(&longer);
    if ((has.products && has.launches) ||
        ((has.regions || has.products) && likely_row_bytes(&longer) > s->limits->sliced_row))
        return false;
    *chain = longer;
    return true;
}

/* Memory that only the chain uses, and that need hold only the slices in hand. */
typedef struct {
    Storage *memory;
    Dim row_bytes;
    int first_member, last_member;
} Windowed;

typedef LIST(Windowed) Windows;

static Windows windows_of(const Slicer *s, const Chain *chain) {
    Windows windows = {0};
    EACH (access, chain->accesses) {
        Storage *memory = storage_memory(access->storage);
        if (!access->writes || access->storage != memory || memory->kind != STORAGE_TEMPORARY ||
            s->claimants[memory->id] != s->stage)
            continue;
        Windowed window = {memory, access->row_bytes, access->member};
        int count = 0;
        bool is_first = true;
        EACH (other, chain->accesses) {
            if (!share_memory(access, other))
                continue;
            is_first &= !other->writes || other >= access;
            window.last_member = other->member;
            count++;
        }
        if (is_first && count == s->accesses[memory->id])
            PUSH(chain->arena, windows, window);
    }
    return windows;
}

/* Of the widest tensor that a window stands for. */
static Dim widest_window_bytes(const Chain *chain, Windows windows) {
    Dim widest = dim_of(0);
    EACH (window, windows)
        widest = dim_max(widest, window->row_bytes);
    return dim_mul(widest, chain->rows);
}

static Dim rows_for_cache(const Slicer *s, const Chain *chain) {
    Dim row_bytes = dim_of(1), row_cost = dim_of(1);
    EACH (access, chain->accesses)
        row_bytes = dim_max(row_bytes, access->row_bytes);
    if (kinds_in(chain).products) { /* whole blocks, each of which reads the weights anyway */
        const int64_t mc = s->schedule->tuning->mc;
        Dim blocks = dim_div(dim_of(s->limits->block_bytes / mc), row_bytes);
        return dim_mul(dim_max(blocks, dim_of(1)), dim_of(mc));
    }
    EACH (member, chain->members) {
        const Launch *launch = member->launches.items;
        if (!launch || !launch->custom)
            continue;
        const View *result = launch->outputs.items;
        Shape shape = result->layout.shape;
        Dim cost = dim_of(operator_cost(launch->custom->instance->op));
        row_cost =
            dim_max(row_cost, dim_mul(cost, shape_span(shape, result->cut_axis + 1, shape.rank)));
    }
    Dim rows = dim_min(dim_div(dim_of(s->limits->slice_bytes), row_bytes),
                       dim_div(dim_of(SLICE_COST), row_cost));
    return dim_max(rows, dim_of(1));
}

/* Sets the rows of a slice. Returns the bytes that are likely never to leave the cache, or a
 * negative number if the chain is not worth slicing. */
static int64_t weigh(const Slicer *s, Chain *chain) {
    if (!chain->members.count)
        return -1;
    const MemberKinds has = kinds_in(chain);
    const Windows windows = windows_of(s, chain);
    int64_t saved = 0;
    EACH (window, windows)
        saved += dim_estimate(dim_mul(window->row_bytes, chain->rows));
    if (!has.custom && !windows.count)
        return -1;
    chain->slice_rows =
        dim_max(rows_for_cache(s, chain), dim_ceil_div(chain->rows, dim_of(MOST_SLICES)));
    if (dim_at_most(chain->rows, chain->slice_rows))
        return -1;
    if (has.custom)
        return saved;
    if (!has.regions && !has.products)
        return saved >= s->limits->large_bytes && likely_row_bytes(chain) <= s->limits->sliced_row
                   ? saved
                   : -1;
    /* Generated steps lose little to the caches. They are sliced only where that saves much of the
     * workspace, and with fewer rows they are one slice. */
    Dim widest = widest_window_bytes(chain, windows);
    if (dim_estimate(widest) / 2 < s->whole_bytes)
        return -1;
    chain->slice_rows =
        dim_select(dim_less(widest, dim_of(s->limits->huge_bytes)), chain->rows, chain->slice_rows);
    return dim_highest(widest) >= s->limits->huge_bytes ? saved : -1;
}

static bool is_window(Windows windows, const Storage *memory) {
    EACH (window, windows)
        if (window->memory == memory)
            return true;
    return false;
}

/* The likely bytes in one row of the temporaries that members [first, end) use, but for windows. */
static int64_t workspace_of(const Chain *chain, int first, int end, Windows windows) {
    int64_t bytes = 0;
    EACH (access, chain->accesses) {
        const Storage *memory = storage_memory(access->storage);
        bool counts = access->member >= first && access->member < end &&
                      memory->kind == STORAGE_TEMPORARY && !is_window(windows, memory);
        for (const RowAccess *earlier = chain->accesses.items; counts && earlier < access;
             earlier++)
            counts = earlier->member < first || !share_memory(access, earlier);
        bytes += counts ? dim_estimate(access->row_bytes) : 0;
    }
    return bytes;
}

/* While slices run, all the tensors that enter or leave the chain are alive at once. */
static bool takes_more_memory(const Slicer *s, const Chain *chain) {
    const int count = chain->members.count;
    int64_t unsliced = 0;
    for (int i = 0; i < count; i++)
        unsliced = larger(unsliced, workspace_of(chain, i, i + 1, (Windows){0}));
    return workspace_of(chain, 0, count, windows_of(s, chain)) > unsliced;
}

static void drop_last_member(Chain *chain) {
    chain->members.count--;
    while (chain->accesses.count &&
           chain->accesses.items[chain->accesses.count - 1].member == chain->members.count)
        chain->accesses.count--;
}

/* Narrow rows make a huge tensor too rarely to repay a second plan of the steps. */
static bool has_wide_window(const Slicer *s, const Chain *chain) {
    const Windows windows = windows_of(s, chain);
    EACH (window, windows)
        if (dim_highest(window->row_bytes) >= NARROWEST_ROW)
            return true;
    return false;
}

static Chain longest_chain(const Slicer *s, Arena *arena, Dim rows, const Task *tasks, int count) {
    Chain chain = {arena, rows, dim_slice(s->schedule->module->dims, rows)};
    for (int i = 0; i < count && i < MAX_CHAIN && extend(s, &chain, &tasks[i]);)
        i++;
    if (!kinds_in(&chain).launches && !has_wide_window(s, &chain))
        return (Chain){0};
    while (!kinds_in(&chain).launches && takes_more_memory(s, &chain))
        drop_last_member(&chain);
    return chain;
}

/* Of equal chains, that with the finest rows wins. A lone loop has merged its axes, so the task
 * after a region says where rows may end too. */
static Chain best_chain(const Slicer *s, Arena *arena, const Task *tasks, int count) {
    Dims candidates = {0};
    propose_chain_rows(arena, tasks, &candidates);
    if (tasks->region && count > 1)
        propose_chain_rows(arena, tasks + 1, &candidates);
    Chain best = {0};
    int64_t best_worth = -1;
    EACH (rows, candidates) {
        Chain chain = longest_chain(s, arena, *rows, tasks, count);
        int64_t worth = weigh(s, &chain);
        if (worth > best_worth) {
            best = chain;
            best_worth = worth;
        }
    }
    return best;
}

/* A window takes the memory of an earlier one that is as wide, and dead by then. */
static void share_windows(Windows windows) {
    EACH (window, windows) {
        window->memory->windowed = true;
        for (Windowed *earlier = windows.items; earlier < window; earlier++) {
            if (earlier->memory->overwrites || earlier->last_member >= window->first_member ||
                !dim_same(earlier->row_bytes, window->row_bytes))
                continue;
            window->memory->overwrites = earlier->memory;
            earlier->last_member = window->last_member;
            break;
        }
    }
}

static void adopt(const Slicer *s, Chain *chain, Task *tasks) {
    weigh(s, chain);
    share_windows(windows_of(s, chain));
    EACH (member, chain->members) {
        member->chain = chain;
        *tasks++ = *member;
        if (!member->region)
            continue;
        EACH (local, member->region->row_locals) {
            Dim each = dim_of(0);
            dim_divide_exactly((*local)->elements, chain->rows, &each);
            (*local)->elements = dim_mul(each, chain->slice);
        }
    }
}

static int64_t likely_input_bytes(const HeavyTask *heavy) {
    int64_t bytes = 0;
    for (const View *view = heavy->inputs; view < heavy->inputs + heavy->node->input_count; view++)
        if (view->storage && view->storage->kind == STORAGE_TEMPORARY && !view->storage->cell)
            bytes += smaller(dim_estimate(shape_elements(view->layout.shape)),
                             dim_estimate(view->storage->elements)) *
                     dtype_size(view->dtype);
    return bytes;
}

/* The most that a heavy kernel reads which has no rows to cut, such as attention. */
static int64_t needed_whole(Arena *arena, const Stage *stage) {
    int64_t bytes = 0;
    EACH (task, stage->tasks) {
        if (!task->heavy)
            continue;
        Dims rows = {0};
        propose_chain_rows(arena, task, &rows);
        bytes = larger(bytes, rows.count ? 0 : likely_input_bytes(task->heavy));
    }
    return bytes;
}

void slice_chains(Schedule *schedule) {
    Arena *arena = schedule->arena, *trials = arena_child(arena);
    Slicer s = {schedule, schedule->tuning->rows,
                .accesses = NEW(arena, int, schedule->storages.count),
                .claimants = NEW(arena, const Stage *, schedule->storages.count)};
    EACH (storage, schedule->storages)
        s.accesses[storage_memory(*storage)->id] += (*storage)->readers + (*storage)->writers;
    EACH (stage, schedule->stages) {
        s.stage = *stage;
        s.whole_bytes = needed_whole(trials, s.stage);
        EACH (storage, s.stage->claims)
            s.claimants[(*storage)->id] = s.stage;
        for (int i = 0; i < s.stage->tasks.count;) {
            Task *tasks = &s.stage->tasks.items[i];
            const Chain best = best_chain(&s, trials, tasks, s.stage->tasks.count - i);
            arena_release(trials);
            i += (int)larger(best.members.count, 1);
            if (!best.members.count)
                continue;
            Chain chain = longest_chain(&s, arena, best.rows, tasks, best.members.count);
            adopt(&s, COPY(arena, Chain, &chain, 1), tasks);
        }
    }
}

/* Joining launches. */

/* Generated steps take only addresses from their operands, so any shape will do that shows the
 * runtime the rows and their extent. */
static void mark_rows(const Chain *chain, int member, View *view) {
    EACH (access, chain->accesses) {
        if (access->member != member || access->storage != view->storage || !access->own_row)
            continue;
        const Dim dims[] = {chain->rows, dim_sub(access->step, view->layout.offset)};
        const Dim strides[] = {access->step, dim_of(1)};
        view->layout.shape = (Shape){2, COPY(chain->arena, Dim, dims, 2)};
        view->layout.strides = COPY(chain->arena, Dim, strides, 2);
        view->cut = OPERAND_CUT;
        view->cut_axis = 0;
        return;
    }
}

static Task sliced_task(Arena *arena, const Chain *chain, const Task *tasks) {
    Launch sliced = {STEP_SLICED, .rows = chain->rows, .slice_rows = chain->slice_rows};
    Text label = {arena};
    for (int i = 0; i < chain->members.count; i++) {
        const Launch *member = tasks[i].launches.items;
        for (int k = 0; k < launch_operand_count(member); k++) {
            View *view = launch_operand(member, k);
            if (tasks[i].region || tasks[i].heavy)
                mark_rows(chain, i, view);
            if (view->cut && storage_memory(view->storage)->windowed)
                view->cut = OPERAND_WINDOWED;
        }
        PUSH(arena, sliced.members, *member);
        text_printf(&label, "%s%s", i ? "; " : "slices of ", member->label);
        EACH (origin, member->sources)
            origins_add(arena, &sliced.sources, *origin);
        sliced.flops = dim_add(sliced.flops, member->flops);
    }
    sliced.label = text_string(&label);
    EACH (access, chain->accesses)
        if (access->storage->windowed) /* the runtime adds the blocks for further threads */
            access->storage->elements =
                dim_mul(access->step, dim_min(chain->slice_rows, chain->rows));
    Task task = {0};
    PUSH(arena, task.launches, sliced);
    return task;
}

void join_chains(Arena *arena, Stage *stage) {
    int kept = 0;
    for (int i = 0; i < stage->tasks.count; kept++) {
        const Task *task = &stage->tasks.items[i];
        const Chain *chain = task->chain;
        stage->tasks.items[kept] = chain ? sliced_task(arena, chain, task) : *task;
        i += chain ? chain->members.count : 1;
    }
    stage->tasks.count = kept;
}

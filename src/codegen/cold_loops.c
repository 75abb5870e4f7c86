/* Spends the C compiler's time where the run's time is. Loops go to the interpreter, those first
 * that save most compiling for the time that they lose, until a small budget of that is spent. */
#include "codegen/interpreted/interpreted.h"
#include "codegen/post_ops.h"

#include <stdlib.h>

/* Time counts vector instructions. Open sizes can be anything, so it is reckoned twice. */
enum {
    LIKELY, /* with their likely values */
    LEAST,  /* with none of the work that grows with them, which leaves dispatch and weights */
    SCALES
};

/* The share of the time that may be lost. An interpreted loop's whole time counts as lost. */
static const double budgets[SCALES] = {[LIKELY] = 0.005, [LEAST] = 0.05};

enum {
    LEAST_SAVING = 1000, /* the milliseconds of compiling that a whole budget must buy */
    INSTRUCTIONS_PER_WEIGHT_VECTOR = 4, /* while it comes from the second-level cache */
};

typedef struct {
    double at[SCALES];
} Time;

/* A task whose loops could be interpreted. */
typedef struct {
    Task *task;
    Time loss;
    Time *budget; /* what is left for its chain of stages */
} Use;

/* The tasks that share one generated kernel. Compiling is saved only if all do without it. */
typedef struct {
    LIST(Use) uses;
    int number;
    double price; /* the share of the budget that it takes, over the compiling that it saves */
} Candidate;

typedef struct {
    const Nest *const *items;
    int count;
} Nests;

static Nests nests_of(const Task *task) {
    if (task->region)
        return (Nests){(const Nest *const *)task->region->nests.items, task->region->nests.count};
    if (task->heavy && task->heavy->epilogue)
        return (Nests){(const Nest *const *)&task->heavy->epilogue, 1};
    return (Nests){0};
}

static void add_work(Time *time, Dim count, double each) {
    time->at[LIKELY] += (double)dim_estimate(count) * each;
    time->at[LEAST] += (double)larger(dim_lowest(count), 0) * each;
}

static void add_time_of_task(Time *time, const Task *task, int lanes) {
    Nests nests = nests_of(task);
    EACH (nest, nests)
        add_work(time, nest_extent(*nest, 0, (*nest)->axis_count),
                 (double)nest_cost(*nest) / lanes);
    if (!task->heavy)
        return;
    const Node *node = task->heavy->node;
    double per_vector = 4.0 * lanes / dtype_size(node->inputs[0]->dtype); /* elements */
    add_work(time, count_flops(node), 0.5 / per_vector);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->constant && !dim_is_static(count_flops(node)))
            time->at[LEAST] += (double)dim_lowest(shape_elements(node->inputs[i]->shape)) /
                               per_vector * INSTRUCTIONS_PER_WEIGHT_VECTOR;
}

/* By stage. Stages that always run one after the other share a budget. Others cannot, since a
 * branch or a gear may be all that runs, and a loop's body may run any number of times. */
static Time **budgets_of_stages(Arena *arena, const Schedule *schedule, int lanes) {
    int *entries = NEW(arena, int, schedule->stages.count);
    EACH (stage, schedule->stages) {
        if ((*stage)->next)
            entries[(*stage)->next->index]++;
        if ((*stage)->otherwise)
            entries[(*stage)->otherwise->index]++;
    }
    Time **shared = NEW(arena, Time *, schedule->stages.count);
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *stage = schedule->stages.items[i];
        const Stage *before = i ? schedule->stages.items[i - 1] : NULL;
        bool follows = before && before->next == stage && !before->otherwise && entries[i] == 1;
        shared[i] = follows ? shared[i - 1] : NEW(arena, Time, 1);
        Time time = {0};
        EACH (task, stage->tasks)
            add_time_of_task(&time, task, lanes);
        for (int scale = 0; scale < SCALES; scale++)
            shared[i]->at[scale] += time.at[scale] * budgets[scale];
    }
    return shared;
}

/* Infinite if the interpreter cannot run the task's loops. */
static Time loss_of(const Task *task, int lanes) {
    Time loss = {0};
    Nests nests = nests_of(task);
    EACH (nest, nests) {
        if (!can_interpret(*nest))
            return (Time){{__builtin_inf(), __builtin_inf()}};
        InterpreterCost cost = interpreter_cost(*nest, lanes);
        add_work(&loss, dim_of(1), cost.to_start);
        add_work(&loss, nest_extent(*nest, 0, (*nest)->axis_count), cost.per_iteration);
    }
    return loss;
}

/* The number of the kernel that the task's loops would be, or -1 if they need none. */
static int print_on_trial(Generator *trial, const Task *task) {
    Task copy = *task;
    trial->task = &copy;
    int number = -1;
    if (task->region) {
        emit_region(trial, task->region);
        number = (int)copy.launches.items->kernel;
    } else if (nests_of(task).count &&
               !match_post_ops(trial->scratch, task->heavy->epilogue).kinds) {
        number = (int)generate_epilogue(trial, task->heavy->epilogue, (BlockPromise){0}).kernel;
    }
    trial->task = NULL;
    arena_release(trial->scratch);
    return number;
}

static int compare_prices(const void *first, const void *second) {
    const Candidate *a = first, *b = second;
    return a->price != b->price ? (a->price > b->price) - (a->price < b->price)
                                : a->number - b->number;
}

/* Takes the losses from the budgets, or with a sign of -1 gives them back. False if one is
 * overdrawn. */
static bool charge(const Candidate *candidate, double sign) {
    bool affordable = true;
    EACH (use, candidate->uses)
        for (int scale = 0; scale < SCALES; scale++)
            affordable &= (use->budget->at[scale] -= sign * use->loss.at[scale]) >= 0;
    return affordable;
}

void choose_cold_loops(Schedule *schedule, const Target *target) {
    Arena *arena = arena_child(schedule->arena);
    Generator trial = generator_for(arena, schedule, target);
    Time **left = budgets_of_stages(arena, schedule, target->lanes);
    LIST(Candidate) candidates = {0};
    EACH (stage, schedule->stages) {
        trial.stage = *stage;
        EACH (task, (*stage)->tasks) {
            int number = print_on_trial(&trial, task);
            if (number < 0)
                continue;
            if (number == candidates.count)
                PUSH(arena, candidates, (Candidate){.number = number});
            Use use = {task, loss_of(task, target->lanes), left[(*stage)->index]};
            double share = 0;
            for (int scale = 0; scale < SCALES; scale++)
                share += use.loss.at[scale] / (use.budget->at[scale] + 1);
            candidates.items[number].price += share / (double)trial.sources.items[number]->weight;
            PUSH(arena, candidates.items[number].uses, use);
        }
    }
    if (candidates.count)
        qsort(candidates.items, (size_t)candidates.count, sizeof(Candidate), compare_prices);
    EACH (candidate, candidates) {
        if (candidate->price * LEAST_SAVING > 1)
            break;
        bool cold = charge(candidate, 1);
        if (!cold)
            charge(candidate, -1);
        EACH (use, candidate->uses)
            use->task->interpreted = cold;
    }
    arena_release(arena);
}

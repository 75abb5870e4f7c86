/* Lets an elementwise result overwrite an operand that nothing reads afterwards, as a residual sum
 * can. Its cache lines are then fetched once, for reading and writing both. */
#include "planner/in_place.h"

#include "planner/region.h"

typedef struct {
    const Stage *stage; /* that claims it */
    int reads;          /* so far */
    int last_task, reads_in_task;
} Progress;

static void note_read(Progress *progress, const Storage *storage, int task) {
    if (!storage)
        return;
    Progress *own = &progress[storage->id];
    own->reads++;
    own->reads_in_task = own->last_task == task ? own->reads_in_task + 1 : 1;
    own->last_task = task;
}

static void note_loads(Progress *progress, const Nest *nest, int task) {
    EACH (expr, nest->exprs)
        if ((*expr)->kind == E_LOAD)
            note_read(progress, (*expr)->storage, task);
}

/* Missing a read here is safe: its storage is then never reused. */
static void note_reads(Progress *progress, const Task *task, int index) {
    if (task->launches.count) /* those of a custom operator share their operands, and count once */
        EACH (input, task->launches.items->inputs)
            note_read(progress, input->storage, index);
    for (int i = 0; task->region && i < task->region->nests.count; i++)
        note_loads(progress, task->region->nests.items[i], index);
    for (int i = 0; task->heavy && i < task->heavy->node->input_count; i++)
        note_read(progress, task->heavy->inputs[i].storage, index);
    if (task->heavy && task->heavy->epilogue)
        note_loads(progress, task->heavy->epilogue, index);
}

static bool is_plain_temporary(const Storage *storage) {
    return storage->kind == STORAGE_TEMPORARY && !storage->cell;
}

static void reuse_an_operand(const Progress *progress, const Stage *stage, const Nest *nest) {
    if (nest->stores.count != 1) /* merging can leave none */
        return;
    const Store *store = nest->stores.items;
    Storage *result = store->storage;
    if (store->reduces || !is_plain_temporary(result) || result->writers != 1 ||
        !dim_same(result->elements, nest_extent(nest, 0, nest->axis_count)))
        return;
    EACH (each, nest->exprs) {
        const Expr *load = *each;
        if (load->kind != E_LOAD || load->operand_count)
            continue;
        Storage *operand = load->storage;
        const Progress *own = &progress[operand->id];
        if (is_plain_temporary(operand) && own->stage == stage && own->reads == operand->readers &&
            own->reads_in_task == 1 && operand->dtype == result->dtype &&
            dim_same(operand->elements, result->elements) &&
            affine_same(nest, load->at, store->at)) {
            result->overwrites = storage_memory(operand);
            return;
        }
    }
}

void compute_in_place(Schedule *schedule) {
    Progress *progress = NEW(schedule->arena, Progress, schedule->storages.count);
    int index = 0;
    EACH (stage, schedule->stages) {
        EACH (storage, (*stage)->claims)
            progress[(*storage)->id].stage = *stage;
        EACH (task, (*stage)->tasks) {
            note_reads(progress, task, ++index);
            if (task->heavy && task->heavy->epilogue)
                reuse_an_operand(progress, *stage, task->heavy->epilogue);
            else if (task->region && task->region->nests.count == 1)
                reuse_an_operand(progress, *stage, task->region->nests.items[0]);
        }
    }
}

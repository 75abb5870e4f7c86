#include "planner/task.h"

#include "ir/builder.h"

Storage *storage_create(Schedule *schedule, StorageKind kind, DType dtype, Dim elements) {
    Storage *storage = NEW(schedule->arena, Storage, 1);
    *storage = (Storage){
        .id = schedule->storages.count, .kind = kind, .dtype = dtype, .elements = elements};
    PUSH(schedule->arena, schedule->storages, storage);
    return storage;
}

typedef struct {
    const Module *module;
    const Value *value;
} Evaluation;

static const void *evaluate(const void *state, Arena *temporary) {
    const Evaluation *evaluation = state;
    return ir_evaluate(evaluation->module, evaluation->value, temporary);
}

Storage *storage_of_constant(Schedule *schedule, const Value *value) {
    Dim elements = shape_elements(value->shape);
    Storage *storage = storage_create(schedule, STORAGE_CONSTANT, value->dtype, elements);
    Evaluation evaluation = {schedule->module, value};
    storage->blob = (Blob){.size = (size_t)(elements.constant * dtype_size(value->dtype)),
                           .produce = evaluate,
                           .state = COPY(schedule->arena, Evaluation, &evaluation, 1)};
    return storage;
}

View view_create(Schedule *schedule, Stage *stage, DType dtype, Shape shape) {
    Storage *storage = storage_create(schedule, STORAGE_TEMPORARY, dtype, shape_elements(shape));
    PUSH(schedule->arena, stage->claims, storage);
    shape.dims = COPY(schedule->arena, Dim, shape.dims, shape.rank);
    return (View){storage, dtype, strided_dense(schedule->arena, shape)};
}

View view_from(Arena *arena, Storage *storage, Dim offset) {
    Dim rest = dim_max(dim_sub(storage->elements, offset), dim_of(0));
    Strided layout = strided_dense(arena, (Shape){1, COPY(arena, Dim, &rest, 1)});
    layout.offset = offset;
    return (View){storage, storage->dtype, layout};
}

int origins_add(Arena *arena, Origins *origins, const Origin *origin) {
    for (int i = 0; i < origins->count; i++)
        if (origins->items[i] == origin)
            return i;
    PUSH(arena, *origins, origin);
    return origins->count - 1;
}

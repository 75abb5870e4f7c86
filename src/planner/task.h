/* The inside of a schedule, shared by the planner and the code generator. */
#pragma once

#include "planner/schedule.h"

typedef enum { STORAGE_TEMPORARY, STORAGE_INPUT, STORAGE_OUTPUT, STORAGE_CONSTANT } StorageKind;

struct Storage {
    int id;
    StorageKind kind;
    int port; /* of an input or output */
    DType dtype;
    Dim elements;
    Blob blob; /* of a constant */
    /* A result of control flow is written in several places, at several sizes. Each place has a
     * storage of its own, and all of them name one cell here. Nothing else is written twice.
     * A port of a gear names the general schedule's port in the same way. */
    Storage *cell;
    Storage *overwrites;  /* one of its size that is dead by then, and whose memory it takes */
    bool windowed;        /* it holds only the slices in hand */
    int readers, writers; /* the loads and stores of all tasks */
};

typedef LIST(View) Views;
typedef LIST(const Origin *) Origins;

/* A call of a kernel: a PlanStep, while its sizes are still symbolic. */
typedef struct Launch {
    StepKind kind;
    uint32_t kernel;
    Views inputs, outputs;
    Dims params;
    Dim items, scratch_bytes, cost, flops;
    LIST(struct Launch) members;
    const char *label, *slow_path;
    bool takes_any_byte; /* see PlanPort */
    Origins sources;
    const struct CustomCall *custom; /* for STEP_CUSTOM, where `kernel` indexes its launches */
    Dim rows, slice_rows;            /* for STEP_SLICED */
} Launch;

typedef LIST(Launch) Launches;

/* A heavy node for generated code. */
typedef struct {
    const Node *node;
    const View *inputs, *outputs;
    struct Nest *epilogue; /* takes the result if there are no `outputs` */
} HeavyTask;

/* A task for a built-in kernel has its launch from the start. The others get theirs from the code
 * generator. */
typedef struct {
    struct Nest *nest; /* until nests are joined into regions */
    struct Region *region;
    HeavyTask *heavy;
    bool interpreted; /* its region or epilogue goes to the interpreter, not to the C compiler */
    const struct Chain *chain; /* the one that it is a member of, until their launches are joined */
    Launches launches;
} Task;

typedef struct {
    Dim condition;
    const char *message;
    Dims values;
} Check;

typedef struct {
    Dim symbol, value;
} Assignment;

typedef struct {
    Dim symbol;
    Storage *storage;
    Dim offset;
} SizeRead;

/* See PlanStage. */
typedef struct Stage {
    int index;
    const Module *module;
    LIST(Check) checks;
    LIST(Storage *) claims;
    LIST(Task) tasks;
    LIST(Assignment) assignments;
    LIST(SizeRead) reads;
    Dim condition;
    struct Stage *next, *otherwise; /* NULL ends the run */
} Stage;

/* See PlanState. */
typedef struct {
    const char *name;
    const Value *past, *present;
    Dims initial;
    int64_t capacity;
    int axis;
    Dim stays; /* a symbol, or 0 if it has none */
} State;

static inline bool state_may_stay(const State *state) {
    return !dim_is_static(state->stays);
}

struct Schedule {
    Arena *arena;
    const Module *module;
    const Tuning *tuning;
    LIST(Stage *) stages;
    LIST(Storage *) storages;
    Storage **inputs, **fixed_inputs, **outputs; /* by port */
    Dim **output_sizes;
    State *states; /* as many as the module has */
    Stage *last;
    bool straight; /* whether the module needed only one stage */
};

Storage *storage_create(Schedule *schedule, StorageKind kind, DType dtype, Dim elements);
/* The storage of a value that can be computed while compiling. */
Storage *storage_of_constant(Schedule *schedule, const Value *value);
/* A new dense temporary, which `stage` claims. */
View view_create(Schedule *schedule, Stage *stage, DType dtype, Shape shape);

/* A storage from `offset` to its end, as one axis. */
View view_from(Arena *arena, Storage *storage, Dim offset);

/* The memory that a storage stands for. */
static inline Storage *storage_memory(Storage *storage) {
    while (storage->cell && storage->cell != storage)
        storage = storage->cell;
    while (storage->overwrites)
        storage = storage->overwrites;
    return storage;
}

static inline Views one_view(Arena *arena, View view) {
    return (Views){COPY(arena, View, &view, 1), 1, 1};
}

/* Of a product or a convolution; 0 for any other node. */
Dim count_flops(const Node *node);

/* Adds an origin unless it is there, and returns its position. */
int origins_add(Arena *arena, Origins *origins, const Origin *origin);

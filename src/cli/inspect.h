/* Descriptions of a model file. None of them runs its code. */
#pragma once

#include "model/read.h"

typedef struct {
    Arena *arena;
    const ModelFile *file;
    int64_t file_bytes;
    const StoredVariant *variant; /* the one that this CPU runs, or else the first */
} Inspection;

void print_description(const Inspection *inspection);
void print_description_json(const Inspection *inspection);
void print_graph(const Inspection *inspection);

/* Such as "float32 [batch, 3]". */
const char *shaped_text(Arena *arena, const Plan *plan, DType dtype, SizeIds shape);

/* The axis that a sliced step's first member cuts. */
uint32_t sliced_axis(const PlanStep *step);
/* Whether a state starts empty along some axis, or is appended to. */
bool state_grows(const Plan *plan, int index);

/* What a stage keeps in the workspace, with every open size taken as 1. */
typedef struct {
    int tensors;
    int64_t total_bytes, peak_bytes; /* of all of them, and of those alive at once */
    bool depends_on_sizes;
} StageMemory;

StageMemory *plan_memory(Arena *arena, const Plan *plan);

/* The planner's result: the graph as a list of tasks that read and write storage. */
#pragma once

#include "base/text.h"
#include "planner/abilities.h"
#include "target/tuning.h"

/* Memory that holds a tensor. */
typedef struct Storage Storage;

/* A tensor in memory. */
typedef struct {
    Storage *storage; /* NULL for an absent optional input */
    DType dtype;
    Strided layout;
    OperandCut cut; /* in a member of a sliced step */
    int cut_axis;
} View;

typedef struct Schedule Schedule;

/* Its regions and heavy tasks are those that the back end can run. The module is left as it is. */
Schedule *schedule_module(const Module *module, const BackEnd *back_end, const Tuning *tuning);

/* Lets `general` use `gear`, a schedule of the same model with some input sizes fixed, whenever the
 * inputs have those sizes. Call it before code is generated. */
void schedule_add_gear(Schedule *general, const Schedule *gear);

/* Prints the tasks and their nests. Call it before code is generated. */
void schedule_print(const Schedule *schedule, Text *out);

/* Lays out stages, lifetimes and sizes. Generated code, if any, is already attached. Adds the
 * constants to `blobs`. */
Plan *assemble_plan(Schedule *schedule, Blobs *blobs);

/* The state of code generation, for the files of this folder. */
#pragma once

#include "base/map.h"
#include "codegen/library_call.h"
#include "planner/region.h"

/* Stands for a kernel's name until it is known whether an equal kernel exists. */
#define OWN_NAME "$"

/* One distinct kernel of the library. */
typedef struct {
    uint32_t number; /* its function is k<number> */
    const char *text;
    Strings headers;
    Strings definitions; /* of kernel_define, each after those that it uses */
    int64_t weight;      /* roughly the milliseconds that it takes to compile */
} KernelSource;

typedef struct Generator {
    Arena *arena;
    Arena *scratch; /* a Kernel's arena, which is released after each task */
    Schedule *schedule;
    const Target *target;
    Stage *stage;
    Task *task; /* gets the launches */
    LIST(KernelSource *) sources;
    Map sources_by_text, definitions_by_text, packings;
} Generator;

struct Kernel {
    Generator *generator;
    Arena *arena;
    Launch launch;
    KernelSource source;
    Views pointers; /* of kernel_pointer */
    Text body, epilogue;
    Text *text; /* the one being written */
    int depth;
    bool is_epilogue; /* it takes EpilogueArgs */
};

/* generate.c */
Generator generator_for(Arena *arena, Schedule *schedule, const Target *target);

/* cold_loops.c: marks the tasks whose loops are not worth compiling as `interpreted`. */
void choose_cold_loops(Schedule *schedule, const Target *target);

/* kernel.c */
Kernel *kernel_create(Generator *g, const char *label);
/* The view through which loops reach a storage. It starts at the first offset asked for, so that
 * kernels that differ in that alone are equal. Makes `*offset` relative to it. */
View kernel_pointer(Kernel *k, Storage *storage, Dim *offset);
/* Completes the launch without adding it to the task. */
Launch kernel_finish(Kernel *k, KernelWork work);
const char *float_literal(Arena *arena, double value, bool single);
void add_once(Arena *arena, Strings *strings, const char *text);

/* labels.c: such as "add + mul + reduce add", or "" for copies. */
const char *describe_nests(Arena *arena, const Nest *const *nests, int count);

/* epilogue_code.c: a generated function for a kernel of the library to deliver its blocks to. */
Launch generate_epilogue(Generator *g, const Nest *nest, BlockPromise blocks);

/* lower_region.c */
void emit_region(Generator *g, const Region *region);

/* super_kernel.c: joins each run of small generated launches of the current stage into one. */
void join_small_launches(Generator *g);

/* units.c */
Strings write_units(const Generator *g);

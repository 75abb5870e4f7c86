/* Prints a nest as C loops. */
#pragma once

#include "codegen/generator.h"
#include "codegen/vectorise.h"

/* Where a nest is printed. The variable `row` numbers the iterations of its row axes. */
typedef struct {
    const Region *region; /* for its row locals, which are called local0, local1...; or NULL */
    /* If set, the first loop covers only [first, end). */
    const char *first, *end;
    bool
        whole_vectors; /* whether `first` is a multiple of the lanes, and `end` one or the extent */
} NestSite;

void print_nest(Kernel *k, Vectorised nest, NestSite site);
/* The body of an Epilogue. */
void print_epilogue(Kernel *k, const Nest *nest);

/* Such as "add + mul + sum", or "" for copies. */
const char *describe_nests(Arena *arena, const Nest *const *nests, int count);

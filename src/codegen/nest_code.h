/* Prints a nest as C loops. */
#pragma once

#include "codegen/generator.h"
#include "codegen/vectorise.h"

/* A tensor that a region walks through, a row of `length` elements at a time. */
typedef struct {
    Storage *storage;
    Dim offset, length;
} Stream;
typedef LIST(Stream) Streams;

/* Where a nest is printed. The variable `row` numbers the iterations of its row axes. */
typedef struct {
    const Region *region; /* for its row locals, which are called local0, local1...; or NULL */
    /* If set, the first loop covers only [first, end). */
    const char *first, *end;
    /* Whether `first` is a multiple of the lanes, and `end` one or the extent. */
    bool whole_vectors;
    Streams prefetched; /* whose next row the nest fetches; its only loop is as long as theirs */
} NestSite;

/* Comes before any loads, so that a tensor that a kernel writes and reads has one name. */
void declare_outputs(Kernel *k, const Nest *nest, const Region *region);
void print_nest(Kernel *k, Vectorised nest, NestSite site);

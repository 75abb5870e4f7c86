/* A loaded model. Only its count of references ever changes. */
#pragma once

#include "base/map.h"
#include "kernels/library/library.h"
#include "model/read.h"
#include "runtime/load/registry.h"

struct ingot_model {
    _Atomic int64_t references; /* the caller's, and one per context */
    Bytes mapping;              /* empty for a model loaded from memory */
    Arena arena;                /* owns all the rest */
    const ModelFile *file;
    const Plan *plan;
    const ingot_generated_table *generated; /* NULL without generated code */
    const KernelLibrary *library;           /* NULL if no step needs it */
    Registry *operators;                    /* NULL without custom operators */
    ingot_port *inputs, *outputs;
    Map strings; /* from a string constant to its place in the plan */
};

/* Copies an option struct that may be older or newer than ours into the zeroed `out`. */
MUST_CHECK Status options_read(const void *options, void *out, size_t size);

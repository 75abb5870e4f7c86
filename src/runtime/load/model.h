/* A loaded model. Only its atomic fields ever change. */
#pragma once

#include "base/held.h"
#include "base/map.h"
#include "kernels/library/library.h"
#include "model/schema.h"
#include "runtime/load/registry.h"

struct ingot_model {
    _Atomic int64_t references; /* the caller's, and one per context */
    Held contents;
    Arena arena; /* owns all the rest */
    const ModelFile *file;
    const Plan *plan;
    const ingot_generated_table *generated; /* NULL without generated code */
    const KernelLibrary *library;           /* NULL if no step needs it */
    Registry *operators;                    /* NULL without custom operators */
    ingot_port *inputs, *outputs;
    Map strings;       /* from a string constant to its place in the plan */
    FileHeader header; /* as it was loaded; its checksum covers all the file's others */

    /* For runtime/load/watch.h, if the contents are mapped. */
    const char *name;
    _Atomic int64_t stamp; /* the last with which the contents were right */
    _Atomic bool rewritten;
};

/* A model file of up to this size is copied, which makes it safe from all that happens to it. A
 * larger one is mapped, so that it loads quickly and processes share its pages. */
enum { LARGEST_COPIED_MODEL = 32 << 20 };

/* Loads a model file, and takes over its contents whether or not it succeeds. `name` is for
 * messages, and may be NULL. */
MUST_CHECK Status model_adopt(Held *contents, const char *name, const ingot_load_options *options,
                              ingot_model **out_model);

/* Copies an option struct that may be older or newer than ours into the zeroed `out`. */
MUST_CHECK Status options_read(const void *options, void *out, size_t size);

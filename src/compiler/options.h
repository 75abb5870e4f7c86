/* The options of a compilation: one table for C, the command line and Python. */
#pragma once

#include "codegen/loop_choice.h"
#include "compiler/npz.h"
#include "compiler/sha256.h"
#include "compiler/typed.h"
#include "ingot/compiler.h"
#include "onnx/import.h"
#include "passes/pipeline.h"
#include "target/target.h"

typedef LIST(const Target *) Targets;

/* A library of custom operators. */
typedef struct {
    const char *path;
    Bytes image;
} PluginFile;

/* One set of inputs, for --max-error. */
typedef struct {
    const char *label;       /* for messages */
    LIST(FixedValue) values; /* one without a name is for the next input that has none */
    Digest digest;
} Sample;
typedef LIST(Sample) Samples;

typedef struct {
    ImportOptions import;
    NamedShapes dims; /* all of --dim; those with several sizes each get a variant, or gear */
    Targets targets;  /* empty for the native one */
    LIST(PluginFile) plugins;
    WeightFormat weights;
    Precision precision;
    Strings keep_float32;
    bool has_budget;
    double max_error;
    Samples samples;    /* all different */
    Inflater *inflater; /* for compressed samples, or NULL */
    LoopChoice loops;
    Strings disabled_passes;
    bool no_passes, no_codegen, require_codegen;
    bool has_callers_data; /* a value came from memory, so the result must not reach the cache */
    const char *emit_c, *dump_ir; /* folders, or NULL */
    const char *first_set;        /* the first option given that affects the result, or NULL */
    Sha256 fingerprint;           /* of all such options */
} CompileOptions;

struct ingot_compiler {
    Arena arena;
    CompileOptions options;
    ingot_warning_handler *on_warning;
    void *warning_user;
    ingot_progress_handler *on_progress;
    void *progress_user;
    ingot_report_handler *on_report;
    void *report_user;
};

typedef struct {
    const char *name;
    const char *value; /* a sample of what it takes, or NULL for a switch */
    const char *help;
    void (*apply)(Arena *arena, CompileOptions *options, const char *value);
    /* It changes the answers on purpose. `ingot verify` checks the model without it, and then
     * reports what it changes. */
    bool lossy;
} CompileOption;

/* Ends with a NULL name. */
extern const CompileOption compile_options[];

/* For compiling to suit the inputs at hand. Like ingot_compiler_set_const and the switches, these
 * may be used on a copy of another compiler's options, which they leave as they were. */

/* Makes an ordinary input of one that has a default, or a value from the option "const". */
MUST_CHECK Status compiler_open_input(ingot_compiler *compiler, const char *input);
/* Fixes about an input what the importer has asked for, as it is in `fed`. */
MUST_CHECK Status compiler_meet_need(ingot_compiler *compiler, Need need, const ingot_tensor *fed);

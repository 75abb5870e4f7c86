/* What the checks of `ingot verify` share: one model and its inputs, run in several ways. */
#pragma once

#include "cli/harness.h"
#include "cli/verify/compare.h"
#include "onnx/order.h"

typedef enum {
    AS_ASKED,
    EXACT, /* optimised, but without what changes the answers on purpose */
    PLAIN, /* exact, with no rewrite and no generated code */
    TREATMENT_COUNT
} Treatment;

typedef struct {
    Invocation *call;
    Tolerance tolerance;
    const OnnxGraph *graph; /* in order, and without the nodes that no output needs */
    const char *losses;     /* what AS_ASKED rounds and EXACT does not, in words; or NULL */
    CompileOptions options[TREATMENT_COUNT];
    Harness asked, exact; /* both have run */
} Verifier;

Verifier open_verifier(Invocation *call);

/* Compiles the model with probes on these ONNX tensors, and runs it. */
Harness run_probed(const Verifier *verifier, Arena *arena, Treatment treatment, Strings tensors,
                   Summary *summary);
/* Maps the names of the probed tensors to their ingot_tensor. */
Map probed_tensors(const Harness *harness);

/* The position of the node that writes a tensor, or -1. */
int writer_of(const Verifier *verifier, const char *tensor);

/* The checks. Those that find a fault raise it. */
void check_optimising(const Verifier *verifier);
void report_non_finite(const Verifier *verifier);
void report_losses(const Verifier *verifier);
void check_expected(const Verifier *verifier, Feeds expected);

/* Probes: further outputs by which a model's inner values are observed.
 *
 * A probed module compiles and runs like any other, so a probe sees what the kernels in use
 * compute. A probe keeps its value in being, and so stops the rewrites and fusion that would have
 * done away with it. One on a value that reaches memory anyway changes no arithmetic. */
#pragma once

#include "ir/builder.h"

/* Boils a value down inside the graph, as soon as it is computed. Its memory is then free again,
 * so that every value of a large model can be probed in one run. */
typedef Value *Summary(Builder *b, Value *x);

/* The largest absolute value, as a float64 scalar: NaN if there is one, and 0 for what is no float.
 */
Value *summarise_peak(Builder *b, Value *x);

typedef struct {
    const char *name;
    Value *value;     /* of the main graph */
    Summary *summary; /* NULL for the whole value */
} Probe;
typedef LIST(Probe) Probes;

/* The `part` of a probe's port. */
#define PROBE_PART "probe"

/* Gives each probe a port, after the model's own outputs. It can be called between any two passes.
 */
void ir_add_probes(Module *module, Probes probes);

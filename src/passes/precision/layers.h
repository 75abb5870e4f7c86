/* The layers among which an error budget is shared out: the float32 products and attentions of a
 * module. The pass "precision" has marked those that may be narrow. */
#pragma once

#include "passes/precision/int8_layer.h"
#include "target/target.h"

typedef enum { FORMAT_FLOAT32, FORMAT_16_BITS, FORMAT_INT8, FORMAT_COUNT } Format;

typedef struct {
    const Node *node;
    bool offers[FORMAT_COUNT];
    Product kernels[FORMAT_INT8]; /* of a product: what the target runs in the float formats */
    ChannelStatistics *channels;  /* of its input, if it may take int8 */
    const Int8Layer *int8;
    double time[FORMAT_COUNT]; /* see layer_time.h */
} Layer;

/* In the order in which a rewrite meets them. They point into the module's graph. */
typedef LIST(Layer) Layers;

Layers find_layers(Arena *arena, const Module *module, const Target *target);

/* These leave the module as it is, and rewrite a copy. Each takes a Format for every layer. */

Module *with_formats(const Module *module, Layers layers, const int32_t *formats);
/* The copy has a last input that takes the formats, so that one compilation can try them all. */
Module *with_switches(const Module *module, Layers layers);
#define SWITCHES_PART "switches"

/* The copy is in float32, and has probes. Their results, in order, are what record_probes takes. It
 * adds to the layers' statistics and times, and returns the time of all other nodes. */
Module *with_probes(const Module *module, Layers layers);
double record_probes(Layers layers, const ingot_tensor *probes, const Target *target);

/* As with_formats, for another import of the same model. Its layers are known by their nodes'
 * names and weights, and any that is not stays in float32. */
Module *gear_with_formats(const Module *gear, const Module *general, Layers layers,
                          const int32_t *formats, const Target *target);

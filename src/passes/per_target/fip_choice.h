/* Whether a product with constant weights takes the fast inner product
 * (kernels/gemm/microkernels/fip.h). */
#pragma once

#include "passes/rewrite.h"
#include "target/target.h"

/* Whether it is allowed, and quicker. `rate` is 1, or the tuning's for 16 bits. */
bool fip_pays(const Rewriter *r, const Node *node, const Target *target, double rate);

/* In float32 the weights must suit it too. */
bool takes_fip(const Rewriter *r, const Node *node, const Target *target);

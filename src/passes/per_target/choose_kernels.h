#pragma once

#include "passes/rewrite.h"
#include "target/target.h"

/* A product's attributes, with the kernel and the shortcuts that it gets on a target. */
Product choose_kernel(Rewriter *r, const Node *node, const Target *target);

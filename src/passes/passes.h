/* The rewrites, one file each. See pipeline.c for their order. */
#pragma once

#include "ir/graph.h"

void fuse_attention(Module *module);

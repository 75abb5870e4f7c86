/* A sliced step: a chain of launches that runs on a few rows at a time, so that what one writes is
 * still in cache for the next. All slices but the tail have one shape, and each has its own
 * argument blocks. Work item w of W runs slices w, w + W and so on, and a windowed tensor has one
 * block of memory per item. */
#pragma once

#include "runtime/bind/launch.h"

enum { MAX_SLICES = 65535 };

typedef struct Slices Slices;

/* The members of `whole` describe the tensors uncut. */
Slices *slices_create(ingot_context *context, Launch *whole, Arena *temporary);
/* Follows launch_measure. Sets the tiling of `whole`, and how far its windowed operands reach. */
MUST_CHECK Status slices_tile(const ingot_context *context, Slices *slices);
/* Brings the blocks up to date with the addresses and, if they are `stale`, the shapes. */
MUST_CHECK Status slices_refresh(const ingot_context *context, Slices *slices, bool stale);

/* A kernel, whose `args` are the Slices. */
int32_t slices_run(const void *args, ingot_work *work);
/* After it has failed: the error of the first slice that did. */
MUST_CHECK Status slices_failure(const Slices *slices);

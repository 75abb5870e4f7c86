/* The nodes that --keep-float32 exempts from less precision, by name or by operator type. */
#pragma once

#include "ir/graph.h"

bool is_kept(Strings kept, const Origin *origin);

/* Raises an error for an entry that names nothing in the imported module. */
void check_kept_nodes(const Module *module, Strings kept);

/* Which of the library's kernels this build is for, so that the rest of the code can be dropped. A
 * standalone library names those that its model calls. The runtime has none, and so keeps only
 * what its built-in kernels share with them. */
#pragma once

#include "kernels/library/library.h"

#ifndef LINKED_KERNELS
#define LINKED_KERNELS UINT64_MAX /* a bit for each LibraryKernelId */
#endif

#define IS_LINKED(id) ((LINKED_KERNELS) >> (id)&1)

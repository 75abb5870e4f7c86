/* Which of the library's kernels this build is for, so that the rest of the code can be dropped. A
 * standalone library names those that its model calls. The runtime has none, and so keeps only
 * what its built-in kernels share with them. */
#pragma once

#include "kernels/library/library.h"

#ifndef LINKED_KERNELS
#define LINKED_KERNELS UINT64_MAX /* a bit for each LibraryKernelId */
#endif

#ifndef LINKED_MICROKERNELS
#define LINKED_MICROKERNELS UINT64_MAX /* and for each row of their table */
#endif

#define IS_LINKED(id) ((LINKED_KERNELS) >> (id)&1)

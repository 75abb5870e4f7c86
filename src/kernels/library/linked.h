/* A standalone library names the kernels that it uses, so that the linker drops the rest. */
#pragma once

#ifndef LINKED_KERNELS
#define LINKED_KERNELS UINT64_MAX /* a bit for each LibraryKernelId */
#endif

#define IS_LINKED(id) ((LINKED_KERNELS) >> (id)&1)

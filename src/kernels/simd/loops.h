/* What all generated loops are written in. codegen/c_forms.c names the headers that some need
 * besides, since the C compiler's time to read them shows. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/simd/types.h"
#include "kernels/simd/vector.h"

/* Counts a negative index from the end. False, with the fault noted, if it is out of range. */
INLINE bool wrap_index(i64 index, i64 limit, i64 *out, ingot_work *work, int32_t source) {
    *out = index;
    if (__builtin_expect((u64)index < (u64)limit, 1))
        return true;
    if (index < 0 && index >= -limit) {
        *out += limit;
        return true;
    }
    work->fault = (ingot_fault){.index = index, .limit = limit, .source = source};
    return false;
}

#define WRAP_OR_FAIL(wraps)                                                                        \
    if (!(wraps))                                                                                  \
    return INGOT_KERNEL_BAD_INDEX

/* The element may lie past the tensor's end. */
INLINE void prefetch(const void *tensor, i64 element, size_t size) {
    __builtin_prefetch((const void *)((uintptr_t)tensor + (u64)element * size), 0, 2);
}

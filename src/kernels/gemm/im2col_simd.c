#include "kernels/gemm/microkernel.h"
#include "kernels/simd/bytes.h"

/* Most segments are too short to pay for a call of memcpy. The last piece of each overlaps the one
 * before. */
INLINE void copy_segments(const char *const *starts, int64_t offset, int64_t count, int64_t size,
                          char *to, int64_t pitch, size_t piece) {
    const int64_t last = size - (int64_t)piece;
    for (int64_t row = 0; row < count; row++, to += pitch) {
        const char *from = starts[row] + offset;
        __builtin_memcpy(to, from, piece);
        for (int64_t i = (int64_t)piece; i < last; i += (int64_t)piece) {
            __builtin_memcpy(to + i, from + i, piece);
            OPAQUE(i);
        }
        __builtin_memcpy(to + last, from + last, piece);
    }
}

void PER_ISA(gather_rows)(RowsOfA a, int64_t element_bytes, int64_t first, int64_t count, char *out,
                          int64_t pitch) {
    const int64_t size = a.depth * element_bytes;
    CONTRACT(size > 0 && a.segments * size <= pitch);
    for (int64_t segment = 0; segment < a.segments; segment++, out += size) {
        const char *const *starts = a.starts + segment * a.pitch + first;
        if (size >= VECTOR_BYTES)
            copy_segments(starts, a.offset, count, size, out, pitch, VECTOR_BYTES);
        else if (size >= 16)
            copy_segments(starts, a.offset, count, size, out, pitch, 16);
        else if (size >= 8)
            copy_segments(starts, a.offset, count, size, out, pitch, 8);
        else
            copy_segments(starts, a.offset, count, size, out, pitch, 1);
    }
}

/* Judges the weights of the fast inner product (microkernels/fip.h), while compiling. */
#include "kernels/gemm/gemm.h"

#include <math.h>

enum { COLUMNS_AT_ONCE = 256, GRID = 256 };

/* A column of whole numbers, or of simple fractions, may have exact sums, which must stay exact.
 * Many zeros would only send most rows the direct way, at a loss. */
bool fip_suits_weights(const float *weights, int64_t depth, int64_t columns) {
    int64_t zeros = 0;
    for (int64_t first = 0; first < columns; first += COLUMNS_AT_ONCE) {
        const int64_t count = smaller(columns - first, COLUMNS_AT_ONCE);
        bool is_used[COLUMNS_AT_ONCE] = {0}, is_off_grid[COLUMNS_AT_ONCE] = {0};
        for (int64_t k = 0; k < depth; k++)
            for (int64_t n = 0; n < count; n++) {
                const float w = weights[k * columns + first + n];
                if (!(fabsf(w) < 0x1p30F))
                    return false;
                zeros += w == 0;
                is_used[n] |= w != 0;
                is_off_grid[n] |= w * GRID != (float)(int64_t)(w * GRID);
            }
        for (int64_t n = 0; n < count; n++)
            if (is_used[n] && !is_off_grid[n])
                return false;
    }
    return 4 * zeros < depth * columns;
}

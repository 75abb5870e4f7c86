/* Gaussian elimination with partial pivoting. */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/simd/vector.h"

#include <math.h>

enum { DOUBLES = LANES / 2 };
typedef double Doubles __attribute__((vector_size(4 * LANES), aligned(8), may_alias));

/* row -= factor * top, from `first` to n. It goes by whole vectors from the end, so it may also
 * change columns before `first`, which nothing reads again. */
INLINE void subtract_row(double *row, const double *top, double factor, int64_t first, int64_t n) {
    int64_t end = n;
    for (; end > first && end >= DOUBLES; end -= DOUBLES)
        *(Doubles *)(row + end - DOUBLES) -= factor * *(const Doubles *)(top + end - DOUBLES);
    for (; end > first; end--)
        row[end - 1] -= factor * top[end - 1];
}

INLINE double *find_pivot(double *matrix, int64_t n, int64_t column) {
    double *pivot = matrix + column * n;
    for (double *row = pivot + n; row < matrix + n * n; row += n)
        if (fabs(row[column]) > fabs(pivot[column]) || isnan(row[column]))
            pivot = row;
    return pivot;
}

double PER_ISA(eliminate_rows)(double *matrix, int64_t n) {
    double determinant = 1;
    for (int64_t column = 0; column < n; column++) {
        double *top = matrix + column * n, *pivot = find_pivot(matrix, n, column);
        determinant *= pivot == top ? pivot[column] : -pivot[column];
        if (pivot[column] == 0)
            continue;
        for (int64_t j = column; j < n; j++) {
            double displaced = top[j];
            top[j] = pivot[j];
            pivot[j] = displaced;
        }
        for (double *row = top + n; row < matrix + n * n; row += n)
            subtract_row(row, top, row[column] / top[column], column + 1, n);
    }
    return determinant;
}

/* Gauss-Jordan elimination. Each column that is cleared makes room for one of the inverse. */
void PER_ISA(invert_matrix)(double *matrix, int64_t n, int64_t *pivots) {
    double *end = matrix + n * n;
    for (int64_t column = 0; column < n; column++) {
        double *top = matrix + column * n, *pivot = find_pivot(matrix, n, column);
        const double divisor = pivot[column];
        pivots[column] = (pivot - matrix) / n;
        pivot[column] = 1;
        for (int64_t j = 0; j < n; j++) {
            double chosen = pivot[j];
            pivot[j] = top[j];
            top[j] = chosen / divisor;
        }
        for (double *row = matrix; row < end; row += n) {
            if (row == top)
                continue;
            const double factor = row[column];
            subtract_row(row, top, factor, 0, n);
            row[column] = -factor * top[column];
        }
    }
    for (double *row = matrix; row < end; row += n)
        for (int64_t column = n - 1; column >= 0; column--) {
            double displaced = row[column];
            row[column] = row[pivots[column]];
            row[pivots[column]] = displaced;
        }
}

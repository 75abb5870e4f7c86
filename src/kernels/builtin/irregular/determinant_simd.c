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

double PER_ISA(eliminate_rows)(double *matrix, int64_t n) {
    double determinant = 1;
    for (int64_t column = 0; column < n; column++) {
        double *top = matrix + column * n, *pivot = top;
        for (double *row = top + n; row < matrix + n * n; row += n)
            if (fabs(row[column]) > fabs(pivot[column]) || isnan(row[column]))
                pivot = row;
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

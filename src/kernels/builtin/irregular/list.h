/* The kernels of kernels/builtin/irregular.h, with their operands. KERNEL(ID, name, fields...)
 * makes the id, declares tile_name and run_name, and fills in the Builtin. Model files hold the
 * ids, so new kernels go at the end. */

/* x [outer, n, inner] -> int64 indices [outer, k, inner], best first, and equal elements in
 * their order. NaN is the largest number. Parameter: whether the largest are the best. */
KERNEL(K_TOP_K, top_k)

/* x [n, width] -> three int64 [n] and an int64 count: for each distinct row its first position,
 * for each row which distinct row it is, and for each distinct row how often it occurs.
 * Parameter: whether distinct rows are sorted, or else in order of appearance. */
KERNEL(K_UNIQUE, unique)

/* bool [n] -> int64 [n], which starts with the positions of the true elements; their count. */
KERNEL(K_TRUE_POSITIONS, true_positions)

/* Non-maximum suppression. Float32 corners [batch, n, 4] as (y, x, y, x) in either order,
 * scores [batch, classes, n], the largest overlap allowed, and an optional score to exceed ->
 * int64 [batch, classes, k]: the boxes kept, best first, then -1. */
KERNEL(K_SUPPRESS, suppress)

/* x [outer, n, inner] -> y, of float32, float64, or integers of 32 or 64 bits.
 * Parameters: the Cumulation; whether it leaves out the element itself; whether it runs
 * backwards. */
KERNEL(K_CUMULATE, cumulate)

/* data [rows, width], int64 targets [n], updates [n, width] -> data with the updates applied
 * to the target rows, in order. Parameter: the ScatterMode. */
KERNEL(K_SCATTER, scatter)

/* float64 [batch, n, n] -> [batch]. */
KERNEL(K_DETERMINANT, determinant)

/* -> an int64 scalar that differs on every run. */
KERNEL(K_FRESH_SEED, fresh_seed, .impure = true)

/* -> float64 [at least fourier_table_length(n), 2], for K_FOURIER. Parameter: n. */
KERNEL(K_FOURIER_TABLE, fourier_table)

/* Real or complex x [batch, n, 1 or 2], its table -> the first bins of its transform,
 * [batch, bins, 2], not scaled. Parameter: whether it is the inverse. */
KERNEL(K_FOURIER, fourier)

/* images [N, H, W, C], regions [R, 4] as (x, y, x, y) in pixels, int64 image numbers [R] ->
 * [R, rows, columns, C]. Parameters: the RegionMode; samples per bin and axis, or 0 to adapt
 * them; whether a region is at least one pixel wide and high. */
KERNEL(K_REGION_POOL, region_pool)

/* Float32 queries [B, T, H, G, K], keys [B, T, H, K], values [B, T, H, V], a state
 * [B, H, K, V], optional factors of decay [B, T, H, K], optional rates of the delta rule
 * [B, T, H] -> outputs [B, T, H, G, V], the last state, every state [B, T or 0, H, K, V]. */
KERNEL(K_LINEAR_ATTENTION, linear_attention)

/* -> an int64 scalar: how many runs the context has finished. */
KERNEL(K_RUN_NUMBER, run_number, .impure = true)

/* Integers x -> the same. Fails if one breaks the rule. Parameter: the ValueRule. */
KERNEL(K_CHECK_VALUES, check_values)

/* float64 [batch, n, n] -> their inverses. A singular matrix gives infinities or NaN. */
KERNEL(K_INVERSE, inverse)

/* x [planes, runs, n] of a type as K_CUMULATE takes, int64 starts [runs] -> [planes, length]:
 * zeros, to which each run is added from its start on. Parameter: the distance between its
 * elements. */
KERNEL(K_OVERLAP_ADD, overlap_add)

/* A convolution without padding, of float32 planes [images * groups, C, D, H, phases, W] and
 * weights [groups, C, three axes of taps, outputs] -> [images * groups, outputs, three axes]. A
 * line's elements are dealt among as many phases as its stride. Parameters: the strides of D and H,
 * and then the three dilations. */
KERNEL(K_PLANAR_CONV, planar_conv)

/* Float32 costs [m, n] -> int32 [2, m + n]: -1s, and then the rows and the columns of the cheapest
 * path from the first cell to the last. */
KERNEL(K_TIME_WARP, time_warp)

/* x [planes, m, n] of elements of at most 32 bits, int64 rows [r] and columns [c], neither negative
 * -> [planes, r, c]: the elements where those rows and columns cross. */
KERNEL(K_GATHER_GRID, gather_grid)

/* Real points [m, k], and others [k, n] -> the squares of the distances between them, [m, n]. */
KERNEL(K_DISTANCES, distances)

/* The kernels of kernels/builtin/ml.h, with their operands. KERNEL(ID, name, fields...) makes the
 * id, declares tile_name and run_name, and fills in the Builtin. Model files hold the ids, so new
 * kernels go at the end. */

/* Features [rows, width] of float32 or float64, int32 nodes [n, 4] (see ForestNode), int32
 * trees [t, 2] (see ForestTree), leaf weights [leaves, span] of the features' type, the int32
 * first target of each leaf [leaves] -> [rows, targets]. Parameter: the ForestAggregate. */
KERNEL(K_FOREST, forest)

/* x, ascending keys [n], both int64, float64 or strings by number -> the int64 position of each
 * element among the keys, or n if it is absent. A NaN may be the last key, and then matches
 * NaN. */
KERNEL(K_LOOKUP, lookup)

/* Float32 [rows, classes * (classes - 1) / 2]: for each i < j, the probability of class i given
 * that it is i or j -> the probabilities of the classes, [rows, classes]. */
KERNEL(K_COUPLE_PAIRS, couple_pairs)

/* The sums of K_FOREST, bit for bit, and much faster on many rows. Its operands, of float32, then
 * int32 columns [c, 3] (see BinnedColumn), their float32 cuts, int32 trees [t, 3] (see BinnedTree),
 * their int32 moves [m, 2] and their float32 weights. Parameters: the fewest rows that are worth
 * binning; 0, or a width w, in which case feature w + i of the nodes is the negation of feature i.
 */
KERNEL(K_BINNED_FOREST, binned_forest)

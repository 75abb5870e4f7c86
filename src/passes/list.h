/* The rewrites, in the order in which they run. An entry gives the name that users know a pass by,
 * and declares its function. A LOSSY_PASS changes the model, so it runs only on request. */
PASS("attention", fuse_attention)
PASS("layout", sink_transposes)
PASS("padding", fold_padding)
PASS("dequantized", join_dequantized)
PASS("requantized", shorten_requantization)
PASS("scales", fold_scales)
LOSSY_PASS("weights", compress_weights)
PASS("tables", gather_before_widening)
PASS("divisors", invert_divisors)
PASS("picks", pick_early)
PASS("siblings", merge_matmuls)
PASS("winograd", allow_winograd)
PASS("bands", run_in_bands)
PASS("reductions", split_reductions)
PASS("activations", round_activations)
PASS("bytes", mark_byte_products) /* last, since rebuilding a matmul drops its mark */

#undef PASS
#undef LOSSY_PASS

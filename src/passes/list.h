/* The rewrites, in the order in which they run. An entry gives the name that users know a pass by,
 * and declares its function. A LOSSY_PASS changes the model, so it runs only on request, which is
 * when that field of PassOptions is set. A TARGET_PASS works on a copy of the module for each
 * target, and for the built-in kernels with a target of NULL. */
PASS("attention", fuse_attention)
PASS("thin", widen_thin_matmuls)
PASS("planar", convolve_on_planes)
PASS("layout", sink_transposes)
PASS("padding", fold_padding)
PASS("dequantized", join_dequantized)
PASS("requantized", shorten_requantization)
PASS("winograd", allow_winograd)
LOSSY_PASS("precision", allow_16_bits, precision)
PASS("scales", fold_scales)
LOSSY_PASS("weights", compress_weights, weights)
PASS("tables", gather_before_widening)
PASS("divisors", invert_divisors)
PASS("picks", pick_early)
PASS("gathers", join_gathers)
PASS("distances", find_distances)
PASS("siblings", merge_matmuls)
PASS("reductions", split_reductions)

/* An error budget is shared out here, while each layer is still one node. */
TARGET_PASS("bands", run_in_bands)
TARGET_PASS("bytes", encode_bytes)
TARGET_PASS("narrow", encode_weights)
TARGET_PASS("activations", round_activations)

#undef PASS
#undef LOSSY_PASS
#undef TARGET_PASS

/* The microkernels, from the most preferred. MICROKERNEL(name) lists the Microkernel PER_ISA(name),
 * which a file of this folder defines. A PREPACKED one needs a B that the compiler has packed. */
MICROKERNEL(f32_dots)
PREPACKED(int16_fip)
PREPACKED(int16_vnni)
PREPACKED(bfloat16_bfdot)
PREPACKED(int16)
PREPACKED(f32_fip)
MICROKERNEL(f32_gemv)
MICROKERNEL(f32_axpy)
MICROKERNEL(f32)
MICROKERNEL(f64)
MICROKERNEL(i32)
MICROKERNEL(i64)

MICROKERNEL(int8_smmla)
MICROKERNEL(int8_dot)
PREPACKED(int8_pairs_centred)
PREPACKED(int8_pairs)
MICROKERNEL(int8_widened)

PREPACKED(groups_dot)
PREPACKED(groups_pairs)
PREPACKED(weight_only_fip)
PREPACKED(weight_only)

#undef MICROKERNEL
#undef PREPACKED

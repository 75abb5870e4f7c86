/* The kernels of the library. LIBRARY_KERNEL(ID, name) numbers one, and declares the LibraryKernel
 * PER_ISA(name), which its family's *_simd.c file defines. */
LIBRARY_KERNEL(L_INTERPRETER, interpreter_kernel)
LIBRARY_KERNEL(L_POOL, pool_kernel)
LIBRARY_KERNEL(L_ATTENTION, attention_kernel)
LIBRARY_KERNEL(L_RECURRENT, recurrent_kernel)
LIBRARY_KERNEL(L_GEMM, gemm_kernel)
LIBRARY_KERNEL(L_DEPTHWISE, depthwise_kernel)
LIBRARY_KERNEL(L_WINOGRAD, winograd_kernel)

#undef LIBRARY_KERNEL

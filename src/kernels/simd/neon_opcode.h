/* Arm's newer instructions, as numbers. Clang 14 refuses their names unless the whole file may use
 * them, and the kernel library must also run on CPUs that lack them. */
#pragma once

/* Runs the instruction whose bits are `opcode`, but for the numbers of its three vector registers.
 * It adds to `sums`. */
#define NEON_OPCODE(opcode, sums, a, b)                                                            \
    __asm__ inline(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,"                                 \
                   "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"                             \
                   ".set .Lv\\n, \\n\n"                                                            \
                   ".endr\n"                                                                       \
                   ".inst " #opcode " + .L%0 + .L%1 * 32 + .L%2 * 65536"                           \
                   : "+w"(sums)                                                                    \
                   : "w"(a), "w"(b))

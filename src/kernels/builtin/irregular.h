/* Built-in kernels for what no regular primitive expresses. All operands are dense. */
#pragma once

#include "kernels/builtin/builtin.h"

enum {
    BEFORE_IRREGULAR_KERNELS = FIRST_KERNEL_OF(FAMILY_IRREGULAR) - 1,
#define KERNEL(id, ...) id,
#include "kernels/builtin/irregular/list.h"
#undef KERNEL
};

typedef enum { CUMULATE_SUM, CUMULATE_PRODUCT, CUMULATE_LOG_SUM_EXP, CUMULATION_COUNT } Cumulation;

typedef enum {
    SCATTER_REPLACE, /* the others need floats or integers of 32 or 64 bits */
    SCATTER_ADD,
    SCATTER_MUL,
    SCATTER_MAX,
    SCATTER_MIN,
    SCATTER_MODE_COUNT
} ScatterMode;

typedef enum {
    REGION_MEAN_OF_SAMPLES, /* ONNX's RoiAlign */
    REGION_MAX_OF_SAMPLES,
    REGION_MAX_OF_PIXELS, /* ONNX's MaxRoiPool */
    REGION_MODE_COUNT
} RegionMode;

typedef enum {
    RULE_DIVISOR,  /* not 0 */
    RULE_POSITION, /* int64, and not negative */
} ValueRule;

/* Never more than FOURIER_TABLE_FACTOR * n. */
int64_t fourier_table_length(int64_t n);
enum { FOURIER_TABLE_FACTOR = 9 };

extern const BuiltinFamily irregular_kernels;

/* Stands in for a library of generated code. The ids are those of generated.h. */
#include "generated.h"
#include "ingot/plugin.h"

#include <pthread.h>
#include <unistd.h>

#ifndef ABI
#define ABI INGOT_ABI_VERSION
#endif

typedef struct {
    const int64_t *params;
    const float *x;
    float *y;
} Unary;

/* A test can patch this in the image to get another library. */
static const volatile int64_t mark = LIBRARY_MARK;

static int32_t add_parameter(const void *args, ingot_work *work) {
    const Unary *a = args;
    volatile float *scratch = work->scratch;
    for (int64_t i = work->begin; i < work->end; i++) {
        if (a->x[i] < 0) {
            work->fault = (ingot_fault){.index = i, .limit = 7, .source = 1};
            return INGOT_KERNEL_BAD_INDEX;
        }
        *scratch = a->x[i];
        a->y[i] = *scratch + (float)a->params[0];
    }
    return INGOT_KERNEL_OK;
}

static int32_t add_twice(const void *args, ingot_work *work) {
    const Unary *members = args;
    work->end = members[0].params[1];
    return add_parameter(&members[0], work) || add_parameter(&members[1], work);
}

/* Slow, so that every thread gets its turn even on one core. */
static int32_t divide_by_three(const void *args, ingot_work *work) {
    const Unary *a = args;
    for (int64_t i = work->begin; i < work->end; i++) {
        a->y[2 * i] = a->x[i] / 3;
        a->y[2 * i + 1] = (float)((uintptr_t)pthread_self() >> 12 & 0xFFFFFF);
        usleep(500);
    }
    return INGOT_KERNEL_OK;
}

static int32_t give_mark(const void *args, ingot_work *work) {
    (void)work;
    **((int64_t *const *)args + 1) = mark;
    return INGOT_KERNEL_OK;
}

static ingot_kernel *const kernels[] = {[G_ADD] = add_parameter,
                                        [G_ADD_TWICE] = add_twice,
                                        [G_THIRD] = divide_by_three,
                                        [G_MARK] = give_mark};
INGOT_API const ingot_generated_table ingot_generated = {ABI, G_COUNT, kernels};

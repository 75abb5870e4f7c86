/* Where a heavy kernel sends its results. */
#pragma once

#include "kernels/epilogue/epilogue.h"
#include "kernels/epilogue/post_op.h"
#include "kernels/library/library.h"
#include "kernels/simd/per_isa.h"

typedef enum {
    EPILOGUE_GENERATED,   /* a function of the model's generated code */
    EPILOGUE_INTERPRETED, /* its parameters are a program for kernels/interpreter/ */
    EPILOGUE_POST_OPS,    /* see post_op.h */
} EpilogueKind;

enum { SINK_MAX_STREAMS = 4 };

/* The part of a descriptor that names the step's epilogue. */
typedef struct {
    int64_t kind;
    int64_t function;                  /* if it is generated: its place in that table */
    int64_t first_param, first_tensor; /* the epilogue's own follow the kernel's */
    int64_t post_ops;                  /* if it has those: a bit for each kind among them */
    /* For prefetching: the float32 tensors that it reads or writes in step with the results. */
    int64_t stream_count;
    struct {
        int64_t tensor, row_stride;
    } streams[SINK_MAX_STREAMS];
} EpilogueDescriptor;

typedef struct {
    ingot_kernel *epilogue;
    const int64_t *params;
    void *const *tensors;
    ingot_work *work;
    uint32_t post_ops; /* not 0 if `params` are post-ops, which a kernel may apply by itself */
} Sink;

static inline void sink_deliver(const Sink *sink, Block block) {
    sink->epilogue(&(EpilogueArgs){sink->params, sink->tensors, block}, sink->work);
}

#ifdef KERNEL_ISA
/* For a step of the library. */
Sink PER_ISA(sink_of_step)(const BuiltinArgs *args, const EpilogueDescriptor *epilogue,
                           ingot_work *work);

/* Only stores the results, in `*output`: a dense matrix of float32 or int32. The sink points at
 * `room`. */
Sink PER_ISA(sink_of_matrix)(void *const *output, int64_t columns, PostOp *room);
#endif

/* The calling convention of every kernel: built-in, generated or custom. */
#ifndef INGOT_PLUGIN_H
#define INGOT_PLUGIN_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define INGOT_ABI_VERSION 1

/* What a kernel returns. */
enum {
    INGOT_KERNEL_OK = 0,
    INGOT_KERNEL_INVALID = 1,  /* bad arguments or data; see ingot_fault.message */
    INGOT_KERNEL_INTERNAL = 2, /* likewise */
    INGOT_KERNEL_TIMEOUT = 3,
    INGOT_KERNEL_BAD_INDEX = 4, /* see ingot_fault.index and limit */
};

/* Why a kernel failed. */
typedef struct {
    const char *message; /* must outlive the call */
    int64_t index, limit;
    int32_t source; /* which of the step's source nodes is at fault */
} ingot_fault;

/* The runtime's functions, for kernels that need them. Later releases add to the end. */
typedef struct ingot_services ingot_services;
struct ingot_services {
    size_t size;
    /* Inside a model a string is an int64 number, and equal strings have equal numbers. These two
     * are for steps of one work item. An unknown number is the empty string, and -1 means that
     * memory ran out. Text stays valid until the run ends. */
    ingot_string (*string_text)(const ingot_services *self, int64_t number);
    int64_t (*string_number)(const ingot_services *self, const char *text, int64_t length);
    /* Differs on every call, and between contexts. */
    uint64_t (*fresh_seed)(const ingot_services *self);
};

/* One thread's share of a step. A kernel's results must not depend on how items are shared out. */
typedef struct {
    int64_t begin, end; /* work items; never empty */
    void *scratch;      /* this thread's alone, aligned to 64 bytes, with undefined contents */
    const ingot_services *services;
    ingot_fault fault;
} ingot_work;

/* `args` is the step's argument block, laid out as its args format says. */
typedef int32_t ingot_kernel(const void *args, ingot_work *work);

/* Where a tensor's elements lie, relative to its address. */
typedef struct {
    ingot_dtype dtype; /* INGOT_UNDEFINED for an absent optional input */
    int32_t rank;
    const int64_t *shape;
    const int64_t *strides; /* in elements; may be zero or negative */
} ingot_tensor_desc;

/* All that a step knows once shapes are known. It is computed again when they change. */
typedef struct {
    const char *op_type;
    const ingot_tensor_desc *inputs, *outputs;
    int32_t input_count, output_count;
    const int64_t *params; /* the step's parameters, with sizes evaluated */
    int64_t param_count;

    /* Set by the kernel's tiling function. */
    void *tiling_data; /* room for whatever the kernel precomputes, aligned to 8 bytes */
    int64_t tiling_key;
    int64_t block_dim;     /* the number of work items; 1 unless set */
    int64_t scratch_bytes; /* per thread */
    int64_t cost;          /* of all items, in multiply-adds of a well-vectorised loop */
} ingot_tiling;

/* The one symbol, `ingot_generated`, that a library of generated code exports. */
typedef struct {
    uint32_t abi_version;
    uint32_t kernel_count;
    ingot_kernel *const *kernels;
} ingot_generated_table;

#ifdef __cplusplus
}
#endif
#endif

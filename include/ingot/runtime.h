/* Load a compiled model and run it.
 *
 * A model is immutable, and any number of threads may share it. A context holds one caller's
 * bindings, workspace and state, and serves one thread at a time. Structs that start with `size`
 * can grow: zero them and set `size` to their sizeof. */
#ifndef INGOT_RUNTIME_H
#define INGOT_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define INGOT_API __attribute__((visibility("default")))
#define INGOT_VERSION "1.0.0"
#define INGOT_MAX_RANK 16

/* The version of the library in use, which may be newer than INGOT_VERSION. */
INGOT_API const char *ingot_version(void);

/* A function that can fail returns NULL on success, or an error that the caller frees. */
typedef struct ingot_error ingot_error;

typedef enum {
    INGOT_ERROR_ARGUMENT = 1,      /* a bad option or call */
    INGOT_ERROR_IO = 2,            /* a file cannot be read or written */
    INGOT_ERROR_INVALID_MODEL = 3, /* a damaged or inconsistent model */
    INGOT_ERROR_UNSUPPORTED = 4,   /* a valid model that this release or this CPU cannot run */
    INGOT_ERROR_INPUT = 5,         /* an input of the wrong name, type or shape */
    INGOT_ERROR_RUN = 6,           /* a step refused its data, such as an index out of range */
    INGOT_ERROR_MEMORY = 7,
    INGOT_ERROR_CANCELLED = 8,
    INGOT_ERROR_INTERNAL = 9, /* a bug in Ingot */
} ingot_error_kind;

INGOT_API ingot_error_kind ingot_error_get_kind(const ingot_error *error);
/* Valid until the error is freed. */
INGOT_API const char *ingot_error_message(const ingot_error *error);
INGOT_API void ingot_error_free(ingot_error *error);

/* In a model's inputs and outputs, types narrower than a byte take one byte per element, in its
 * low bits, as they do in NumPy. A bool is a byte that holds 0 or 1. */
typedef enum {
    INGOT_FLOAT = 0,
    INGOT_FLOAT16 = 1,
    INGOT_INT8 = 2,
    INGOT_INT32 = 3,
    INGOT_UINT8 = 4,
    INGOT_INT16 = 6,
    INGOT_UINT16 = 7,
    INGOT_UINT32 = 8,
    INGOT_INT64 = 9,
    INGOT_UINT64 = 10,
    INGOT_DOUBLE = 11,
    INGOT_BOOL = 12,
    INGOT_STRING = 13, /* elements are ingot_string */
    INGOT_DUAL_SUB_INT8 = 14,
    INGOT_DUAL_SUB_UINT8 = 15,
    INGOT_COMPLEX64 = 16,
    INGOT_COMPLEX128 = 17,
    INGOT_QINT8 = 18,
    INGOT_QINT16 = 19,
    INGOT_QINT32 = 20,
    INGOT_QUINT8 = 21,
    INGOT_QUINT16 = 22,
    INGOT_RESOURCE = 23,
    INGOT_STRING_REF = 24,
    INGOT_DUAL = 25,
    INGOT_VARIANT = 26,
    INGOT_BFLOAT16 = 27,
    INGOT_UNDEFINED = 28,
    INGOT_INT4 = 29,
    INGOT_UINT1 = 30,
    INGOT_INT2 = 31,
    INGOT_UINT2 = 32,
    INGOT_COMPLEX32 = 33,
    INGOT_HIFLOAT8 = 34,
    INGOT_FLOAT8_E5M2 = 35,
    INGOT_FLOAT8_E4M3FN = 36,
    INGOT_FLOAT8_E8M0 = 37,
    INGOT_FLOAT6_E3M2 = 38,
    INGOT_FLOAT6_E2M3 = 39,
    INGOT_FLOAT4_E2M1 = 40,
    INGOT_FLOAT4_E1M2 = 41,
    INGOT_HIFLOAT4 = 42,
    INGOT_UINT4 = 64,
    INGOT_FLOAT8_E4M3FNUZ = 65,
    INGOT_FLOAT8_E5M2FNUZ = 66,
} ingot_dtype;

typedef struct {
    const char *text; /* need not end in NUL */
    int64_t length;
} ingot_string;

/* A dense row-major tensor. It owns nothing. */
typedef struct {
    void *data;
    size_t bytes; /* the room at `data` */
    const int64_t *shape;
    int32_t rank;
    ingot_dtype dtype;
} ingot_tensor;

typedef struct ingot_model ingot_model;
typedef struct ingot_context ingot_context;

typedef struct {
    size_t size;
    int32_t refuse_code;       /* fail on a .ingot file that embeds native code */
    int32_t skip_weight_check; /* do not read the weights to see that they are undamaged */
} ingot_load_options;

/* `options` may be NULL. A file of up to 32 MiB is read into memory. A larger one is mapped, and if
 * it is then rewritten, runs fail with INGOT_ERROR_IO; replace it by renaming instead. */
INGOT_API ingot_error *ingot_model_load(const char *path, const ingot_load_options *options,
                                        ingot_model **out_model);
/* `data` may be freed once the call returns. */
INGOT_API ingot_error *ingot_model_load_memory(const void *data, size_t bytes,
                                               const ingot_load_options *options,
                                               ingot_model **out_model);
/* Contexts keep their model alive, so the order of freeing does not matter. */
INGOT_API void ingot_model_free(ingot_model *model);

/* An input or output. The model owns it, and later releases may add fields at its end. */
typedef struct {
    const char *name;
    ingot_dtype dtype;
    int32_t rank;
    const int64_t *shape;         /* -1 where the size is open */
    const char *const *dim_names; /* of each open size; "" otherwise */
    /* An ONNX sequence, optional or map travels as neighbouring ports of one name. `onnx_type`
     * describes the whole, such as "seq(tensor(float))", and `part` this port's share of it.
     * For a plain tensor `part` is "". */
    const char *onnx_type;
    const char *part;
    /* Not 0 for an input whose value was compiled in. Feed that value, or a NULL `data`. */
    int32_t fixed;
    /* Not 0 for an output whose rank varies from run to run. `rank` is then its highest. */
    int64_t open_rank;
} ingot_port;

INGOT_API size_t ingot_model_input_count(const ingot_model *model);
INGOT_API size_t ingot_model_output_count(const ingot_model *model);
/* NULL when `index` is out of range. */
INGOT_API const ingot_port *ingot_model_input(const ingot_model *model, size_t index);
INGOT_API const ingot_port *ingot_model_output(const ingot_model *model, size_t index);
/* Entry `index` of the model's metadata. Returns 0 past the last one. */
INGOT_API int ingot_model_metadata(const ingot_model *model, size_t index, const char **out_key,
                                   const char **out_value);

typedef struct {
    size_t size;
    int32_t threads;  /* the most for one run; 0: the usable physical cores of one NUMA node */
    int32_t reserved; /* 0 */
} ingot_context_options;

/* `options` may be NULL. */
INGOT_API ingot_error *ingot_context_create(ingot_model *model,
                                            const ingot_context_options *options,
                                            ingot_context **out_context);
INGOT_API void ingot_context_free(ingot_context *context);

/* Tells what a run on inputs of these shapes would give, without reading their data. Each output
 * gets its dtype, rank, shape and bytes, and a NULL `data`. An output whose size depends on data
 * gets a NULL `shape` and 0 bytes. Shapes stay valid until the context's next call. */
INGOT_API ingot_error *ingot_prepare(ingot_context *context, const ingot_tensor *inputs,
                                     size_t input_count, ingot_tensor *outputs,
                                     size_t output_count);

/* Runs the model on one tensor per port. Inputs are read in place and never written. An output
 * with `data` is written there, within its `bytes`; it must not overlap another output, and an
 * input that it overlaps is copied first. An output with NULL `data` is pointed at memory of the
 * context, which is valid until the next call. Every output gets its dtype, rank and shape. After
 * an error the context remains usable. */
INGOT_API ingot_error *ingot_run(ingot_context *context, const ingot_tensor *inputs,
                                 size_t input_count, ingot_tensor *outputs, size_t output_count);

/* A model compiled with the option "state" keeps some outputs in the context as the next run's
 * inputs, and has no ports for them. A run that fails leaves them as they were. This returns them
 * to zeros, or to empty along an axis that grows, as in a new context. */
INGOT_API void ingot_context_reset_state(ingot_context *context);

/* How many positions the states that grow in place hold, such as the tokens in a key-value cache.
 * Fails if there are no such states, or their lengths differ. */
INGOT_API ingot_error *ingot_context_state_length(const ingot_context *context,
                                                  int64_t *out_length);
/* Cuts those states back to their first `length` positions, in constant time. Fails if another
 * state has been replaced since they were that long, as a recurrent one is by every run. */
INGOT_API ingot_error *ingot_context_truncate_state(ingot_context *context, int64_t length);

/* Writes the states to `data`, within its `room`, and tells how many bytes they take. With a NULL
 * `data` it only tells. */
INGOT_API ingot_error *ingot_context_save_state(const ingot_context *context, void *data,
                                                size_t room, size_t *out_bytes);
/* These two replace the context's states with saved ones, or with another context's, which must
 * come from the same compiled model. A refusal changes nothing, but INGOT_ERROR_MEMORY leaves the
 * states reset. `data` may have any alignment. */
INGOT_API ingot_error *ingot_context_restore_state(ingot_context *context, const void *data,
                                                   size_t bytes);
INGOT_API ingot_error *ingot_context_copy_state(ingot_context *context,
                                                const ingot_context *source);

/* Makes the run in progress, if there is one, fail with INGOT_ERROR_CANCELLED once its current step
 * is done. It has no effect on a run that has not begun, so repeat it until ingot_run returns. Any
 * thread or signal handler may call this while the context exists. */
INGOT_API void ingot_cancel(ingot_context *context);

/* The workspace, which holds intermediate tensors, that a run on inputs of these shapes needs.
 * Their data is not read. Fails if the answer depends on data. */
INGOT_API ingot_error *ingot_workspace_size(ingot_context *context, const ingot_tensor *inputs,
                                            size_t input_count, size_t *out_bytes);
/* Lends the context its workspace, at any alignment; a run that needs more then fails. Nothing is
 * kept there between runs, so contexts that take turns may share one. With NULL, the context goes
 * back to allocating its own. */
INGOT_API void ingot_context_set_workspace(ingot_context *context, void *memory, size_t bytes);

#ifdef __cplusplus
}
#endif
#endif

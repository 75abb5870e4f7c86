/* Compile an ONNX model into one .ingot file.
 *
 * Once its options are set, any number of threads may compile with one ingot_compiler. */
#ifndef INGOT_COMPILER_H
#define INGOT_COMPILER_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The choices of one compilation. The functions that take it as const accept NULL for defaults. */
typedef struct ingot_compiler ingot_compiler;

INGOT_API ingot_error *ingot_compiler_create(ingot_compiler **out_compiler);
INGOT_API void ingot_compiler_free(ingot_compiler *compiler);

/* Sets an option by the name and text of its command-line flag, such as ("dim", "batch=1") or
 * ("no-codegen", NULL). Options that take lists may be set several times. The text is copied, and
 * an error changes nothing. */
INGOT_API ingot_error *ingot_compiler_set(ingot_compiler *compiler, const char *option,
                                          const char *value);

/* Fixes an input's value for this compilation. The tensor is copied. */
INGOT_API ingot_error *ingot_compiler_set_const(ingot_compiler *compiler, const char *input,
                                                const ingot_tensor *value);

/* Adds one set of real inputs, on which the option "max-error" measures. `inputs` names each of the
 * `values`, or holds NULL for the next input that has none. `label` names the sample in messages.
 * All is copied, and none of it is written to the disk. */
INGOT_API ingot_error *ingot_compiler_add_sample(ingot_compiler *compiler, const char *label,
                                                 const char *const *inputs,
                                                 const ingot_tensor *values, size_t count);

/* Handlers are called on the thread that compiles, and their text lasts only for the call. */

/* Receives what the user should know although the compilation goes on. */
typedef void ingot_warning_handler(void *user, const char *message);
INGOT_API void ingot_compiler_on_warning(ingot_compiler *compiler, ingot_warning_handler *handler,
                                         void *user);

/* Hears what the compilation is doing, often. Anything but 0 ends it with INGOT_ERROR_CANCELLED. */
typedef int ingot_progress_handler(void *user, const char *activity);
INGOT_API void ingot_compiler_on_progress(ingot_compiler *compiler, ingot_progress_handler *handler,
                                          void *user);

/* Receives lines for people to read: what "max-error" chose, the error and the expected gain. */
typedef void ingot_report_handler(void *user, const char *report);
INGOT_API void ingot_compiler_on_report(ingot_compiler *compiler, ingot_report_handler *handler,
                                        void *user);

/* Writes `output_path` atomically: after an error, a file already there is untouched. */
INGOT_API ingot_error *ingot_compile(const ingot_compiler *compiler, const char *onnx_path,
                                     const char *output_path);
/* A model in memory cannot use external data. */
INGOT_API ingot_error *ingot_compile_memory(const ingot_compiler *compiler, const void *onnx,
                                            size_t bytes, const char *output_path);

/* Compiles an ONNX model through the user's cache, and loads it. A compiled model can run code, so
 * it is taken only from a path that ends in ".ingot". The caller frees the model. */
INGOT_API ingot_error *ingot_model_open(const ingot_compiler *compiler, const char *path,
                                        const ingot_load_options *options, ingot_model **out_model);
/* Takes only ONNX, and keeps its weights off the disk. `data` may be freed once the call returns.
 */
INGOT_API ingot_error *ingot_model_open_memory(const ingot_compiler *compiler, const void *data,
                                               size_t bytes, const ingot_load_options *options,
                                               ingot_model **out_model);

#ifdef __cplusplus
}
#endif
#endif

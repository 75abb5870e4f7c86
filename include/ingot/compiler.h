/* Compile an ONNX model into one .ingot file. Any number of threads may compile at once. */
#ifndef INGOT_COMPILER_H
#define INGOT_COMPILER_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The choices of one compilation. */
typedef struct ingot_compiler ingot_compiler;

INGOT_API ingot_error *ingot_compiler_create(ingot_compiler **out_compiler);
INGOT_API void ingot_compiler_free(ingot_compiler *compiler);

/* Sets an option by the name and text of its command-line flag, such as ("dim", "batch=1") or
 * ("no-codegen", NULL). Options that take lists may be set several times. */
INGOT_API ingot_error *ingot_compiler_set(ingot_compiler *compiler, const char *option,
                                          const char *value);

/* Fixes an input's value for this compilation. The tensor is copied. */
INGOT_API ingot_error *ingot_compiler_set_const(ingot_compiler *compiler, const char *input,
                                                const ingot_tensor *value);

/* Receives what the user should know although the compilation goes on. */
typedef void ingot_warning_handler(void *user, const char *message);
INGOT_API void ingot_compiler_on_warning(ingot_compiler *compiler, ingot_warning_handler *handler,
                                         void *user);

/* Writes `output_path` atomically: after an error, a file already there is untouched. */
INGOT_API ingot_error *ingot_compile(const ingot_compiler *compiler, const char *onnx_path,
                                     const char *output_path);

#ifdef __cplusplus
}
#endif
#endif

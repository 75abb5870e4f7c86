/* What the files of the extension share. Everything here needs the GIL. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL ingot_array_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "session/session.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t),
               "shapes pass between NumPy and Ingot as they are");

/* For the tables of methods, whose entries differ in type. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Frees the failure, raises it unless an exception is already on its way, and returns NULL. */
PyObject *raise_status(Status failure);
/* Names in a model need not be valid UTF-8. */
PyObject *to_str(const char *text);
/* As ONNX Runtime shows one: a number, a name or None for each axis. */
PyObject *shape_list(int rank, const int64_t *sizes, const char *const *names);
/* Appends `item`, which may be NULL after an error, and gives up the reference to it. */
bool append_new(PyObject *list, PyObject *item);

typedef struct {
    const ingot_port *port;
    PyObject *name;
    PyArray_Descr *type;
    bool fixed; /* an input that need not be fed */
} EnginePort;

/* A program, with what running it on arrays needs to know. */
typedef struct {
    PyObject ob_base;
    Program *program;
    Py_ssize_t input_count, output_count, required_count;
    EnginePort *inputs, *outputs;
    PyObject *output_numbers; /* by name */
    bool plain;               /* every port is a whole tensor, and no input is text */
    bool varies;              /* a run's time may depend on its data without bound */
    bool state_resizes;       /* the outputs' shapes may change although the inputs' do not */
} Engine;

/* The base class of RunOptions. */
typedef struct {
    PyObject ob_base;
    atomic_bool terminate;
} StopFlag;

extern PyTypeObject engine_type, runner_type, session_type, stop_flag_type;

/* The flag of a RunOptions, and NULL for any other object. */
static inline const atomic_bool *stop_flag_of(PyObject *run_options) {
    bool has_one = run_options && PyObject_TypeCheck(run_options, &stop_flag_type);
    return has_one ? &((StopFlag *)run_options)->terminate : NULL;
}

/* Retains the program. */
PyObject *engine_new(Program *program);

/* Whether a model can use `object` in place as a tensor of this type. */
static inline bool is_ready_array(PyObject *object, PyArray_Descr *type) {
    PyArrayObject *array = (PyArrayObject *)object;
    return PyArray_Check(object) && PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY_RO) &&
           PyArray_NDIM(array) <= INGOT_MAX_RANK &&
           (PyArray_DESCR(array) == type || PyArray_EquivTypes(PyArray_DESCR(array), type));
}

/* Returns the list of outputs. Each input is a ready array, or None for a fixed one. `outputs` is
 * NULL, or has for each a ready and writable array to fill, or None. The caller keeps all alive. */
PyObject *engine_run(Engine *engine, PyObject *const *inputs, PyObject *const *outputs,
                     const atomic_bool *stop);
/* Has the slot's next run ask for its outputs' shapes again. */
void forget_shapes(Slot *slot);

PyObject *engine_reset_state(PyObject *self, PyObject *unused);
PyObject *engine_state_length(PyObject *self, PyObject *unused);
PyObject *engine_truncate_state(PyObject *self, PyObject *length);
PyObject *engine_save_state(PyObject *self, PyObject *unused);
PyObject *engine_restore_state(PyObject *self, PyObject *saved);
PyObject *engine_copy_state(PyObject *self, PyObject *source);

/* Memory that large outputs take turns in, so that a run seldom touches fresh pages. */
typedef struct {
    PyObject *blocks[3];
} Recycler;

/* An uninitialised array that nothing else refers to. */
PyObject *recycled_array(Recycler *recycler, PyArray_Descr *type, const ingot_tensor *like);
void recycler_clear(Recycler *recycler);

/* Views a private array of objects, and turns into str those that are not str or bytes. The caller
 * frees the result with PyMem_Free. */
ingot_string *strings_of(PyArrayObject *array);
/* Fills an array of the tensor's shape and type. */
bool copy_into_array(PyArrayObject *array, const ingot_tensor *tensor);

/* A source is a path as str, or a model as bytes. Returns what keeps it alive. */
PyObject *model_source(PyObject *source, const char **out_path, Bytes *out_bytes);
/* From the lists that _native.pyi describes. NULL after an error. */
ingot_compiler *compiler_of(PyObject *flags, PyObject *values, PyObject *samples);
/* Views a pair of a type's number and a contiguous array, until tensor_forget. */
bool tensor_of(PyObject *typed_array, ingot_tensor *out_tensor);
void tensor_forget(ingot_tensor *tensor);
PyObject *signature_tuple(const Signature *signature);

/* A call of the library that may compile, and then does so without the GIL. */
typedef struct {
    PyObject *listener;
    PyThreadState *paused; /* NULL while it has the GIL */
} Unlocked;

/* Both return what passes the library's news to `listener`. The first keeps the GIL until there is
 * any, which suits a call that is usually short. */
Listener listen_to(Unlocked *unlocked, PyObject *listener);
Listener give_up_gil(Unlocked *unlocked, PyObject *listener);
/* Raises a failure. Returns whether no exception is on its way. */
bool take_back_gil(Unlocked *unlocked, Status outcome);

PyObject *open_session(PyObject *module, PyObject *arguments);
PyObject *compile_model(PyObject *module, PyObject *arguments);
PyObject *convert_array(PyObject *module, PyObject *arguments);
PyObject *relabel_bfloat16(PyObject *module, PyObject *capsule);
PyObject *read_signature(PyObject *module, PyObject *source);

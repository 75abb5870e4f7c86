/* What compiling takes from Python, and compiling to a file. It runs without the GIL. */
#include "native.h"

#include "compiler/compilation.h"
#include "compiler/folder.h"
#include "model/read.h"
#include "onnx/metadata.h"

PyObject *model_source(PyObject *source, const char **out_path, Bytes *out_bytes) {
    PyObject *encoded = NULL;
    if (PyBytes_Check(source)) {
        *out_bytes =
            (Bytes){(uint8_t *)PyBytes_AS_STRING(source), (size_t)PyBytes_GET_SIZE(source)};
        return Py_NewRef(source);
    }
    if (PyUnicode_FSConverter(source, &encoded))
        *out_path = PyBytes_AS_STRING(encoded);
    return encoded;
}

/* Returns whether an exception is on its way. Python's signal handlers run in any such call. */
static bool tell(Unlocked *unlocked, const char *method, const char *text) {
    if (unlocked->paused)
        PyEval_RestoreThread(unlocked->paused);
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallMethod(unlocked->listener, method, "N", to_str(text)));
    bool raised = PyErr_Occurred();
    unlocked->paused = PyEval_SaveThread();
    return raised;
}

static void on_warning(void *unlocked, const char *message) {
    tell(unlocked, "warning", message);
}

static void on_report(void *unlocked, const char *report) {
    tell(unlocked, "report", report);
}

static int on_progress(void *unlocked, const char *activity) {
    return tell(unlocked, "progress", activity);
}

Listener listen_to(Unlocked *unlocked, PyObject *listener) {
    *unlocked = (Unlocked){listener};
    return (Listener){on_warning, on_progress, unlocked, on_report};
}

Listener give_up_gil(Unlocked *unlocked, PyObject *listener) {
    Listener handlers = listen_to(unlocked, listener);
    unlocked->paused = PyEval_SaveThread();
    return handlers;
}

bool take_back_gil(Unlocked *unlocked, Status outcome) {
    if (unlocked->paused)
        PyEval_RestoreThread(unlocked->paused);
    if (outcome)
        raise_status(outcome);
    return !PyErr_Occurred();
}

bool tensor_of(PyObject *typed_array, ingot_tensor *out_tensor) {
    int dtype;
    PyArrayObject *array;
    if (!PyArg_ParseTuple(typed_array, "iO!", &dtype, &PyArray_Type, &array))
        return false;
    *out_tensor = (ingot_tensor){PyArray_DATA(array), (size_t)PyArray_NBYTES(array),
                                 PyArray_DIMS(array), PyArray_NDIM(array), (DType)dtype};
    if (dtype == INGOT_STRING) {
        out_tensor->data = strings_of(array);
        out_tensor->bytes = (size_t)PyArray_SIZE(array) * sizeof(ingot_string);
    }
    return out_tensor->data;
}

void tensor_forget(ingot_tensor *tensor) {
    if (tensor->dtype == INGOT_STRING)
        PyMem_Free(tensor->data);
}

static bool configure(ingot_compiler *compiler, PyObject *flags, PyObject *values) {
    Status status = OK;
    for (Py_ssize_t i = 0; !status && i < PyList_GET_SIZE(flags); i++) {
        const char *name, *text;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(flags, i), "sz", &name, &text))
            return false;
        status = ingot_compiler_set(compiler, name, text);
    }
    for (Py_ssize_t i = 0; !status && i < PyList_GET_SIZE(values); i++) {
        const char *name;
        PyObject *typed_array;
        ingot_tensor tensor;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(values, i), "sO", &name, &typed_array) ||
            !tensor_of(typed_array, &tensor))
            return false;
        status = ingot_compiler_set_const(compiler, name, &tensor);
        tensor_forget(&tensor);
    }
    return !status || raise_status(status);
}

static bool add_sample(ingot_compiler *compiler, PyObject *sample) {
    const char *label;
    PyObject *values;
    if (!PyArg_ParseTuple(sample, "sO!", &label, &PyList_Type, &values))
        return false;
    const size_t count = (size_t)PyList_GET_SIZE(values);
    const char **inputs = PyMem_Calloc(count, sizeof *inputs);
    ingot_tensor *tensors = PyMem_Calloc(count, sizeof *tensors);
    bool good = (inputs && tensors) || PyErr_NoMemory();
    for (size_t i = 0; good && i < count; i++) {
        PyObject *typed_array;
        good = PyArg_ParseTuple(PyList_GET_ITEM(values, i), "zO", &inputs[i], &typed_array) &&
               tensor_of(typed_array, &tensors[i]);
    }
    Status status = good ? ingot_compiler_add_sample(compiler, label, inputs, tensors, count) : OK;
    for (size_t i = 0; tensors && i < count; i++)
        tensor_forget(&tensors[i]);
    PyMem_Free(tensors);
    PyMem_Free(inputs);
    return good && (!status || raise_status(status));
}

ingot_compiler *compiler_of(PyObject *flags, PyObject *values, PyObject *samples) {
    ingot_compiler *compiler;
    Status status = ingot_compiler_create(&compiler);
    if (status)
        return (ingot_compiler *)raise_status(status);
    bool good = configure(compiler, flags, values);
    for (Py_ssize_t i = 0; good && i < PyList_GET_SIZE(samples); i++)
        good = add_sample(compiler, PyList_GET_ITEM(samples, i));
    if (good)
        return compiler;
    ingot_compiler_free(compiler);
    return NULL;
}

typedef struct {
    Arena arena;
    const char *path, *output;
    Bytes source, file;
    ingot_compiler *compiler;
    bool compiled;
    Signature signature;
} Job;

static void compile(void *state) {
    Job *job = state;
    Compilation compilation = compilation_start(&job->arena, job->compiler, job->path, job->source);
    if (job->output) {
        compile_to_file(&compilation, job->output);
        return;
    }
    refuse_disguised_program(&job->arena, compilation.source);
    job->file = model_file_of(&compilation);
}

static PyObject *run_compilation(Job *job, PyObject *listener) {
    Unlocked unlocked;
    Listener handlers = give_up_gil(&unlocked, listener);
    ingot_compiler_on_warning(job->compiler, handlers.on_warning, handlers.user);
    ingot_compiler_on_progress(job->compiler, handlers.on_progress, handlers.user);
    ingot_compiler_on_report(job->compiler, handlers.on_report, handlers.user);
    if (!take_back_gil(&unlocked, about_model(arena_try(&job->arena, compile, job), job->path)))
        return NULL;
    return PyBytes_FromStringAndSize((const char *)job->file.data, (Py_ssize_t)job->file.size);
}

PyObject *compile_model(PyObject *module, PyObject *arguments) {
    (void)module;
    Job job = {0};
    PyObject *source, *output, *flags, *values, *samples, *listener, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "OO!O!O!OO", &source, &PyList_Type, &flags, &PyList_Type,
                          &values, &PyList_Type, &samples, &output, &listener))
        return NULL;
    job.output = output == Py_None ? NULL : PyBytes_AsString(output);
    PyObject *kept = PyErr_Occurred() ? NULL : model_source(source, &job.path, &job.source);
    if (kept && (job.compiler = compiler_of(flags, values, samples)))
        result = run_compilation(&job, listener);
    arena_release(&job.arena);
    ingot_compiler_free(job.compiler);
    Py_XDECREF(kept);
    return result;
}

static PyObject *declared_list(DeclaredPorts ports) {
    PyObject *list = PyList_New(0);
    EACH (port, ports)
        if (list &&
            !append_new(list, Py_BuildValue("NsNN", to_str(port->name), port->onnx_type,
                                            shape_list(port->rank, port->sizes, port->dim_names),
                                            PyBool_FromLong(port->has_default))))
            Py_CLEAR(list);
    return list;
}

/* The fields of the ONNX message, or else the author's entries. */
static PyObject *metadata_list(const Signature *signature, bool fields) {
    PyObject *list = PyList_New(0);
    EACH (entry, signature->metadata) {
        const char *field = metadata_field(entry->key);
        const char *key = field ? field : metadata_authors_key(entry->key);
        if (list && (field != NULL) == fields &&
            !append_new(list, Py_BuildValue("NN", to_str(key), to_str(entry->value))))
            Py_CLEAR(list);
    }
    return list;
}

PyObject *signature_tuple(const Signature *signature) {
    return Py_BuildValue("NNNN", declared_list(signature->inputs),
                         declared_list(signature->outputs), metadata_list(signature, true),
                         metadata_list(signature, false));
}

static void find_signature(void *state) {
    Job *job = state;
    Bytes source = job->path ? map_in(&job->arena, job->path) : job->source;
    job->compiled = is_model_file(source);
    if (!job->compiled)
        job->signature = onnx_signature(&job->arena, source, job->path, &(ImportOptions){0});
}

PyObject *read_signature(PyObject *module, PyObject *source) {
    (void)module;
    Job job = {0};
    PyObject *kept = model_source(source, &job.path, &job.source), *result = NULL;
    if (!kept)
        return NULL;
    Unlocked unlocked;
    give_up_gil(&unlocked, NULL);
    if (take_back_gil(&unlocked,
                      about_model(arena_try(&job.arena, find_signature, &job), job.path)))
        result = job.compiled ? Py_NewRef(Py_None) : signature_tuple(&job.signature);
    arena_release(&job.arena);
    Py_DECREF(kept);
    return result;
}

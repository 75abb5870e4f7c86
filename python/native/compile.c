/* Compiling and loading, which run without the GIL. */
#include "native.h"

#include "compiler/compilation.h"
#include "model/read.h"

typedef struct {
    Arena arena;
    const char *path, *output;
    Bytes source;
    ingot_compiler *compiler;
    ingot_load_options load_options;
    PyObject *warnings;
    PyThreadState *paused;
    Compilation compilation;
    ingot_model *model;
    Signature signature;
    bool compiled_already;
} Job;

/* A source is a path as str, or a model as bytes. Returns what keeps it alive. */
static PyObject *set_source(Job *job, PyObject *source) {
    PyObject *encoded = NULL;
    if (PyBytes_Check(source)) {
        job->source =
            (Bytes){(uint8_t *)PyBytes_AS_STRING(source), (size_t)PyBytes_GET_SIZE(source)};
        return Py_NewRef(source);
    }
    if (PyUnicode_FSConverter(source, &encoded))
        job->path = PyBytes_AS_STRING(encoded);
    return encoded;
}

static void keep_warning(void *user, const char *message) {
    Job *job = user;
    PyEval_RestoreThread(job->paused);
    if (!PyErr_Occurred())
        append_new(job->warnings, to_str(message));
    job->paused = PyEval_SaveThread();
}

static int look_for_signals(void *user, const char *activity) {
    (void)activity;
    Job *job = user;
    PyEval_RestoreThread(job->paused);
    bool stop = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    job->paused = PyEval_SaveThread();
    return stop;
}

static bool run_job(Job *job, void (*body)(void *state)) {
    job->paused = PyEval_SaveThread();
    Status status = about_model(arena_try(&job->arena, body, job), job->path);
    PyEval_RestoreThread(job->paused);
    if (status)
        raise_status(status);
    return !PyErr_Occurred();
}

static Status set_const(ingot_compiler *compiler, const char *name, int dtype,
                        PyArrayObject *array) {
    ingot_tensor tensor = {PyArray_DATA(array), (size_t)PyArray_NBYTES(array), PyArray_DIMS(array),
                           PyArray_NDIM(array), (DType)dtype};
    if (dtype != INGOT_STRING)
        return ingot_compiler_set_const(compiler, name, &tensor);
    tensor.data = strings_of(array);
    tensor.bytes = (size_t)PyArray_SIZE(array) * sizeof(ingot_string);
    Status status = ingot_compiler_set_const(compiler, name, &tensor);
    PyMem_Free(tensor.data);
    return status;
}

static bool configure(Job *job, PyObject *options, PyObject *values) {
    Status status = ingot_compiler_create(&job->compiler);
    for (Py_ssize_t i = 0; !status && i < PyList_GET_SIZE(options); i++) {
        const char *name, *text;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(options, i), "sz", &name, &text))
            return false;
        status = ingot_compiler_set(job->compiler, name, text);
    }
    for (Py_ssize_t i = 0; !status && i < PyList_GET_SIZE(values); i++) {
        const char *name;
        int dtype;
        PyArrayObject *array;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(values, i), "siO!", &name, &dtype, &PyArray_Type,
                              &array))
            return false;
        status = set_const(job->compiler, name, dtype, array);
    }
    if (status)
        return raise_status(status);
    ingot_compiler_on_warning(job->compiler, keep_warning, job);
    ingot_compiler_on_progress(job->compiler, look_for_signals, job);
    return true;
}

static void compile(void *state) {
    Job *job = state;
    job->compilation = compilation_start(&job->arena, job->compiler, job->path, job->source);
    if (job->output)
        compile_to_file(&job->compilation, job->output);
    else
        open_model(&job->compilation, &job->load_options, &job->model);
}

static void list_needs(const Job *job, PyObject *needs) {
    static const char *const kinds[] = {
        [NEED_RANK] = "rank", [NEED_SHAPE] = "shape", [NEED_VALUE] = "value"};
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    EACH (need, job->compilation.needs)
        if (!append_new(needs, Py_BuildValue("Ns", to_str(need->input), kinds[need->kind])))
            break;
    PyErr_Restore(type, value, traceback);
}

PyObject *compile_model(PyObject *module, PyObject *arguments) {
    (void)module;
    Job job = {.load_options = {sizeof job.load_options}};
    PyObject *source, *output, *options, *values, *needs, *result = NULL;
    int threads;
    if (!PyArg_ParseTuple(arguments, "OOO!O!ipO!O!", &source, &output, &PyList_Type, &options,
                          &PyList_Type, &values, &threads, &job.load_options.refuse_code,
                          &PyList_Type, &job.warnings, &PyList_Type, &needs))
        return NULL;
    job.output = output == Py_None ? NULL : PyBytes_AsString(output);
    PyObject *kept = PyErr_Occurred() ? NULL : set_source(&job, source);
    if (kept && configure(&job, options, values) && run_job(&job, compile)) {
        result = job.output ? Py_NewRef(Py_None) : engine_new(job.model, threads);
    } else {
        ingot_model_free(job.model);
        list_needs(&job, needs);
    }
    arena_release(&job.arena);
    ingot_compiler_free(job.compiler);
    Py_XDECREF(kept);
    return result;
}

static void find_signature(void *state) {
    Job *job = state;
    Bytes source = compilation_start(&job->arena, NULL, job->path, job->source).source;
    job->compiled_already = is_model_file(source);
    if (!job->compiled_already)
        job->signature = onnx_signature(&job->arena, source, job->path);
}

static PyObject *declared_list(const DeclaredPort *ports, int count) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++) {
        const DeclaredPort *port = &ports[i];
        if (!append_new(list, Py_BuildValue("NsNN", to_str(port->name), port->onnx_type,
                                            shape_list(port->rank, port->sizes, port->dim_names),
                                            PyBool_FromLong(port->has_default))))
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *signature_tuple(const Signature *signature) {
    PyObject *metadata = PyList_New(0);
    EACH (entry, signature->metadata)
        if (metadata &&
            !append_new(metadata, Py_BuildValue("NN", to_str(entry->key), to_str(entry->value))))
            Py_CLEAR(metadata);
    return Py_BuildValue("NNN", declared_list(signature->inputs.items, signature->inputs.count),
                         declared_list(signature->outputs.items, signature->outputs.count),
                         metadata);
}

PyObject *read_signature(PyObject *module, PyObject *source) {
    (void)module;
    Job job = {0};
    PyObject *kept = set_source(&job, source), *result = NULL;
    if (kept && run_job(&job, find_signature))
        result = job.compiled_already ? Py_NewRef(Py_None) : signature_tuple(&job.signature);
    arena_release(&job.arena);
    Py_XDECREF(kept);
    return result;
}

/* The extension module, ingot._native. Its interface is described by ingot/_native.pyi. */
#define IMPORTS_NUMPY
#include "native.h"

#include "compiler/c_compiler.h"

PyObject *to_str(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

bool append_new(PyObject *list, PyObject *item) {
    bool appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return appended;
}

PyObject *raise_status(Status failure) {
    PyObject *errors = PyErr_Occurred() ? NULL : PyImport_ImportModule("ingot._errors");
    PyObject *exception = !errors ? NULL
                                  : PyObject_CallMethod(errors, "exception_for", "iy",
                                                        (int)ingot_error_get_kind(failure),
                                                        ingot_error_message(failure));
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(errors);
    ingot_error_free(failure);
    return NULL;
}

static PyObject *map_of_row(PyObject *keys, const float *row) {
    PyObject *map = PyDict_New();
    for (Py_ssize_t i = 0; map && i < PyList_GET_SIZE(keys); i++) {
        PyObject *value = PyFloat_FromDouble(row[i]);
        if (!value || PyDict_SetItem(map, PyList_GET_ITEM(keys, i), value) != 0)
            Py_CLEAR(map);
        Py_XDECREF(value);
    }
    return map;
}

/* ZipMap's result. In Python, building it takes longer than a small classifier does. */
static PyObject *maps_of_rows(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *keys;
    PyArrayObject *rows;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &keys, &PyArray_Type, &rows))
        return NULL;
    if (PyArray_TYPE(rows) != NPY_FLOAT32 || !PyArray_ISCARRAY_RO(rows) ||
        PyArray_NDIM(rows) != 2 || PyArray_DIM(rows, 1) != PyList_GET_SIZE(keys))
        return PyErr_Format(PyExc_ValueError, "expected dense float32 rows with a value per key");
    PyObject *maps = PyList_New(0);
    for (npy_intp i = 0; maps && i < PyArray_DIM(rows, 0); i++)
        if (!append_new(maps, map_of_row(keys, PyArray_GETPTR2(rows, i, 0))))
            Py_CLEAR(maps);
    return maps;
}

static PyObject *offer_zig_at(PyObject *module, PyObject *path) {
    (void)module;
    PyObject *encoded;
    if (!PyUnicode_FSConverter(path, &encoded))
        return NULL;
    offer_zig(PyBytes_AS_STRING(encoded));
    Py_DECREF(encoded);
    Py_RETURN_NONE;
}

static PyObject *set_seed(PyObject *module, PyObject *number) {
    (void)module;
    uint64_t seed = PyLong_AsUnsignedLongLongMask(number);
    if (PyErr_Occurred())
        return NULL;
    program_set_seed(seed);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"compile_model", compile_model, METH_VARARGS, NULL},
    {"convert_array", convert_array, METH_VARARGS, NULL},
    {"maps_of_rows", maps_of_rows, METH_VARARGS, NULL},
    {"offer_zig", offer_zig_at, METH_O, NULL},
    {"open_session", open_session, METH_VARARGS, NULL},
    {"read_signature", read_signature, METH_O, NULL},
    {"relabel_bfloat16", relabel_bfloat16, METH_O, NULL},
    {"set_seed", set_seed, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ingot._native", NULL, -1, functions};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    import_array();
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (PyModule_AddType(module, &engine_type) < 0 || PyModule_AddType(module, &runner_type) < 0 ||
         PyModule_AddType(module, &session_type) < 0 ||
         PyModule_AddType(module, &stop_flag_type) < 0 ||
         PyModule_AddStringConstant(module, "stand_in_variable", STAND_IN_VARIABLE) < 0 ||
         PyModule_AddStringConstant(module, "version", ingot_version()) < 0))
        Py_CLEAR(module);
    return module;
}

/* The extension module, ingot._native. Its interface is described by ingot/_native.pyi. */
#define IMPORTS_NUMPY
#include "native.h"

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

static PyMethodDef functions[] = {
    {"compile_model", compile_model, METH_VARARGS, NULL},
    {"convert_array", convert_array, METH_VARARGS, NULL},
    {"read_signature", read_signature, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ingot._native", NULL, -1, functions};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    import_array();
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &engine_type) < 0 ||
                   PyModule_AddType(module, &session_type) < 0 ||
                   PyModule_AddStringConstant(module, "version", ingot_version()) < 0))
        Py_CLEAR(module);
    return module;
}

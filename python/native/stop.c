/* The StopFlag type: the attribute `terminate`, which a run reads without the GIL. */
#include "native.h"

static PyObject *get_terminate(PyObject *self, void *unused) {
    (void)unused;
    return PyBool_FromLong(((StopFlag *)self)->terminate);
}

static int set_terminate(PyObject *self, PyObject *value, void *unused) {
    (void)unused;
    int truth = value ? PyObject_IsTrue(value) : 0;
    if (truth >= 0)
        ((StopFlag *)self)->terminate = truth;
    return truth < 0 ? -1 : 0;
}

static PyGetSetDef attributes[] = {
    {"terminate", get_terminate, set_terminate,
     "While it is true, runs with these options end after their current step."},
    {0},
};

PyTypeObject stop_flag_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ingot._native.StopFlag",
    .tp_basicsize = sizeof(StopFlag),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_getset = attributes,
    .tp_new = PyType_GenericNew,
};

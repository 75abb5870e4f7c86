/* The base class of InferenceSession. Its `run` serves the usual call without entering Python
 * code, and leaves all others, errors included, to the subclass's `_run`. */
#include "native.h"

enum { MOST_PORTS = 256 };

typedef struct {
    PyObject ob_base;
    Engine *engine; /* NULL if no call is usual */
} Runner;

/* Borrowed references. */
static bool find_inputs(const Engine *engine, PyObject *feeds, PyObject **out_inputs) {
    if (!PyDict_CheckExact(feeds) || PyDict_GET_SIZE(feeds) != engine->required_count)
        return false;
    for (Py_ssize_t i = 0; i < engine->input_count; i++) {
        const EnginePort *port = &engine->inputs[i];
        out_inputs[i] = port->fixed ? Py_None : PyDict_GetItemWithError(feeds, port->name);
        if (!port->fixed && (!out_inputs[i] || !is_ready_array(out_inputs[i], port->type)))
            return false;
    }
    return true;
}

/* -1 if there is none of that name. */
static Py_ssize_t output_number(const Engine *engine, PyObject *name) {
    PyObject *number =
        PyUnicode_CheckExact(name) ? PyDict_GetItemWithError(engine->output_numbers, name) : NULL;
    return number ? PyLong_AsSsize_t(number) : -1;
}

/* Returns how many were asked for, where 0 means all, or -1 for anything unusual. */
static Py_ssize_t find_outputs(const Engine *engine, PyObject *names, Py_ssize_t *out_numbers) {
    if (names == Py_None)
        return 0;
    if ((!PyList_CheckExact(names) && !PyTuple_CheckExact(names)) || Py_SIZE(names) > MOST_PORTS)
        return -1;
    bool all = Py_SIZE(names) == engine->output_count;
    for (Py_ssize_t i = 0; i < Py_SIZE(names); i++) {
        out_numbers[i] = output_number(engine, PySequence_Fast_ITEMS(names)[i]);
        if (out_numbers[i] < 0)
            return -1;
        all &= out_numbers[i] == i;
    }
    return all ? 0 : Py_SIZE(names);
}

static PyObject *run_usual(Engine *engine, PyObject **inputs, const Py_ssize_t *wanted,
                           Py_ssize_t wanted_count, const atomic_bool *stop) {
    /* Another thread may empty the dictionary during the run. */
    Py_INCREF(engine);
    for (Py_ssize_t i = 0; i < engine->input_count; i++)
        Py_INCREF(inputs[i]);
    PyObject *results = engine_run(engine, inputs, NULL, stop);
    for (Py_ssize_t i = 0; i < engine->input_count; i++)
        Py_DECREF(inputs[i]);
    Py_DECREF(engine);
    if (!results || !wanted_count)
        return results;
    PyObject *chosen = PyList_New(wanted_count);
    for (Py_ssize_t i = 0; chosen && i < wanted_count; i++)
        PyList_SET_ITEM(chosen, i, Py_NewRef(PyList_GET_ITEM(results, wanted[i])));
    Py_DECREF(results);
    return chosen;
}

/* Puts the arguments in order. False if there is any but these. */
static bool sort_arguments(PyObject *const *arguments, Py_ssize_t count, PyObject *keywords,
                           PyObject *out_sorted[3]) {
    static const char *const names[] = {"output_names", "input_feed", "run_options"};
    if (count > 3)
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        out_sorted[i] = arguments[i];
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++) {
        Py_ssize_t i = count;
        while (i < 3 && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, k), names[i]))
            i++;
        if (i == 3)
            return false;
        out_sorted[i] = arguments[count + k];
    }
    return out_sorted[0] && out_sorted[1];
}

static PyObject *run(PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                     PyObject *keywords) {
    Engine *engine = ((Runner *)self)->engine;
    PyObject *sorted[3] = {0}, *inputs[MOST_PORTS];
    Py_ssize_t wanted[MOST_PORTS];
    if (engine && sort_arguments(arguments, count, keywords, sorted)) {
        Py_ssize_t wanted_count = find_outputs(engine, sorted[0], wanted);
        if (wanted_count >= 0 && find_inputs(engine, sorted[1], inputs)) {
            PyObject *results =
                run_usual(engine, inputs, wanted, wanted_count, stop_flag_of(sorted[2]));
            if (results || !PyErr_ExceptionMatches(PyExc_ValueError))
                return results;
            PyErr_Clear(); /* the inputs were refused, and the general way may have a remedy */
        }
    }
    PyObject *general = PyErr_Occurred() ? NULL : PyObject_GetAttrString(self, "_run");
    PyObject *results =
        general ? PyObject_Vectorcall(general, arguments, (size_t)count, keywords) : NULL;
    Py_XDECREF(general);
    return results;
}

static PyObject *use_engine(PyObject *self, PyObject *object) {
    if (!PyObject_TypeCheck(object, &engine_type))
        return PyErr_Format(PyExc_TypeError, "expected an Engine");
    Engine *engine = (Engine *)object;
    if (engine->plain && engine->input_count <= MOST_PORTS)
        Py_XSETREF(((Runner *)self)->engine, (Engine *)Py_NewRef(object));
    Py_RETURN_NONE;
}

static void runner_free(PyObject *self) {
    Py_XDECREF(((Runner *)self)->engine);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"run", METHOD(run), METH_FASTCALL | METH_KEYWORDS,
     "run($self, output_names, input_feed, run_options=None, *, out=None)\n--\n\n"
     "Run the model on a dictionary of inputs, and return the named outputs, or all for None.\n\n"
     "`out` maps output names to arrays to fill. Other outputs are new arrays."},
    {"_use_engine", use_engine, METH_O, NULL},
    {0},
};

PyTypeObject runner_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ingot._native.Runner",
    .tp_basicsize = sizeof(Runner),
    .tp_dealloc = runner_free,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_methods = methods,
    .tp_new = PyType_GenericNew,
};

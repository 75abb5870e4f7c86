/* The Engine type: a loaded model that runs on one array per port. */
#include "native.h"

#include "runtime/load/model.h"
#include "runtime/observe.h"

static void free_ports(EnginePort *ports, Py_ssize_t count) {
    for (Py_ssize_t i = 0; ports && i < count; i++) {
        Py_XDECREF(ports[i].name);
        Py_XDECREF(ports[i].type);
    }
    PyMem_Free(ports);
}

static void engine_free(PyObject *self) {
    Engine *engine = (Engine *)self;
    free_ports(engine->inputs, engine->input_count);
    free_ports(engine->outputs, engine->output_count);
    Py_XDECREF(engine->output_numbers);
    program_release(engine->program);
    Py_TYPE(self)->tp_free(self);
}

static bool describe_port(Engine *engine, const ingot_port *port, EnginePort *out_port) {
    PyObject *types = PyImport_ImportModule("ingot._dtypes");
    PyObject *type = types ? PyObject_CallMethod(types, "numpy_type", "i", (int)port->dtype) : NULL;
    Py_XDECREF(types);
    *out_port = (EnginePort){port, type ? to_str(port->name) : NULL, (PyArray_Descr *)type};
    if (!out_port->name)
        return false;
    PyUnicode_InternInPlace(&out_port->name);
    engine->plain &= !*port->part;
    return true;
}

static bool describe_ports(Engine *engine) {
    const ingot_model *model = engine->program->model;
    const Plan *plan = model_plan(model);
    for (Py_ssize_t i = 0; i < engine->input_count; i++) {
        EnginePort *input = &engine->inputs[i];
        if (!describe_port(engine, ingot_model_input(model, (size_t)i), input))
            return false;
        input->fixed = input->port->fixed;
        engine->required_count += !input->fixed;
        engine->plain &= input->port->dtype != INGOT_STRING;
    }
    for (Py_ssize_t i = 0; i < engine->output_count; i++) {
        EnginePort *output = &engine->outputs[i];
        if (!describe_port(engine, ingot_model_output(model, (size_t)i), output))
            return false;
        PyObject *number = PyLong_FromSsize_t(i);
        bool stored = number && PyDict_SetItem(engine->output_numbers, output->name, number) == 0;
        Py_XDECREF(number);
        if (!stored)
            return false;
    }
    for (int i = plan_given_inputs(plan); i < plan->inputs.count; i++) {
        SizeIds past = plan->inputs.items[i].shape;
        SizeIds next = plan->outputs.items[i + plan->outputs.count - plan->inputs.count].shape;
        for (int axis = 0; axis < past.count; axis++)
            engine->state_resizes |= past.items[axis] != next.items[axis];
    }
    for (uint32_t i = 0; i < (uint32_t)plan->stages.count; i++) {
        const PlanStage *stage = &plan->stages.items[i];
        engine->varies |= stage->reads.count > 0 || stage->next <= i || stage->otherwise <= i;
    }
    return true;
}

PyObject *engine_new(Program *program) {
    Engine *engine = (Engine *)PyType_GenericAlloc(&engine_type, 0);
    if (!engine)
        return NULL;
    const ingot_model *model = program->model;
    engine->program = program_retain(program);
    engine->plain = true;
    engine->input_count = (Py_ssize_t)ingot_model_input_count(model);
    engine->output_count = (Py_ssize_t)ingot_model_output_count(model);
    engine->inputs = PyMem_Calloc((size_t)engine->input_count, sizeof(EnginePort));
    engine->outputs = PyMem_Calloc((size_t)engine->output_count, sizeof(EnginePort));
    engine->output_numbers = engine->inputs && engine->outputs ? PyDict_New() : PyErr_NoMemory();
    if (!engine->output_numbers || !describe_ports(engine))
        Py_CLEAR(engine);
    return (PyObject *)engine;
}

static bool check_arrays(PyObject *arrays, const EnginePort *ports, Py_ssize_t count,
                         bool written) {
    if (!PyTuple_Check(arrays) || PyTuple_GET_SIZE(arrays) != count) {
        PyErr_SetString(PyExc_TypeError, "expected a tuple with an entry for each port");
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *array = PyTuple_GET_ITEM(arrays, i);
        bool good = array == Py_None
                        ? written || ports[i].fixed
                        : is_ready_array(array, ports[i].type) &&
                              (!written || PyArray_ISWRITEABLE((PyArrayObject *)array));
        if (!good) {
            raise_status(
                fail(INGOT_ERROR_INPUT, "%s '%s' needs a %scontiguous %s array of at most %d axes",
                     written ? "output" : "input", ports[i].port->name, written ? "writable, " : "",
                     dtype_name(ports[i].port->dtype), INGOT_MAX_RANK));
            return false;
        }
    }
    return true;
}

static PyObject *run(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    Engine *engine = (Engine *)self;
    const atomic_bool *stop = count == 3 ? stop_flag_of(arguments[2]) : NULL;
    if (count != 2 && !stop)
        return PyErr_Format(PyExc_TypeError, "a bound run takes no arguments but a RunOptions");
    PyObject *inputs = arguments[0], *outputs = arguments[1];
    if (!check_arrays(inputs, engine->inputs, engine->input_count, false) ||
        !check_arrays(outputs, engine->outputs, engine->output_count, true))
        return NULL;
    return engine_run(engine, PySequence_Fast_ITEMS(inputs), PySequence_Fast_ITEMS(outputs), stop);
}

PyObject *shape_list(int rank, const int64_t *sizes, const char *const *names) {
    PyObject *shape = PyList_New(0);
    for (int axis = 0; shape && axis < rank; axis++) {
        PyObject *size = sizes[axis] >= 0 ? PyLong_FromLongLong(sizes[axis])
                         : *names[axis]   ? to_str(names[axis])
                                          : Py_NewRef(Py_None);
        if (!append_new(shape, size))
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *port_list(const EnginePort *ports, Py_ssize_t count) {
    PyObject *list = PyList_New(0);
    for (const EnginePort *entry = ports; list && entry < ports + count; entry++) {
        const ingot_port *port = entry->port;
        if (!append_new(list, Py_BuildValue("OssONN", entry->name, port->onnx_type, port->part,
                                            entry->type,
                                            shape_list(port->rank, port->shape, port->dim_names),
                                            PyBool_FromLong(entry->fixed))))
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *describe(PyObject *self, PyObject *unused) {
    (void)unused;
    const Engine *engine = (Engine *)self;
    return Py_BuildValue("NN", port_list(engine->inputs, engine->input_count),
                         port_list(engine->outputs, engine->output_count));
}

static PyObject *file_bytes(PyObject *self, PyObject *unused) {
    (void)unused;
    Bytes file = ((Engine *)self)->program->model->contents.bytes;
    return PyBytes_FromStringAndSize((const char *)file.data, (Py_ssize_t)file.size);
}

static PyObject *batching_obstacle(PyObject *self, PyObject *unused) {
    (void)unused;
    const char *obstacle = ((Engine *)self)->program->model->file->batching_obstacle;
    return obstacle ? to_str(obstacle) : Py_NewRef(Py_None);
}

static PyObject *has_state(PyObject *self, PyObject *unused) {
    (void)unused;
    return PyBool_FromLong(((Engine *)self)->program->stateful);
}

static PyMethodDef methods[] = {
    {"run", METHOD(run), METH_FASTCALL, NULL},
    {"reset_state", engine_reset_state, METH_NOARGS, NULL},
    {"state_length", engine_state_length, METH_NOARGS, NULL},
    {"truncate_state", engine_truncate_state, METH_O, NULL},
    {"save_state", engine_save_state, METH_NOARGS, NULL},
    {"restore_state", engine_restore_state, METH_O, NULL},
    {"copy_state", engine_copy_state, METH_O, NULL},
    {"describe", describe, METH_NOARGS, NULL},
    {"batching_obstacle", batching_obstacle, METH_NOARGS, NULL},
    {"has_state", has_state, METH_NOARGS, NULL},
    {"file", file_bytes, METH_NOARGS, NULL},
    {0},
};

PyTypeObject engine_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ingot._native.Engine",
    .tp_basicsize = sizeof(Engine),
    .tp_dealloc = engine_free,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = methods,
};

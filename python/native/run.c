/* One run: arrays in, arrays out. Small models spend most of their time here. */
#include "native.h"

#include "runtime/machine.h"
#include "runtime/observe.h"
#include "tensor/dtype.h"

enum {
    /* Giving up the GIL can mean waiting milliseconds to get it back, so short runs keep it. */
    SHORT_RUN_NS = 25000,
    TIMED_EVERY = 64,
    /* Runs longer than this look for Ctrl-C between steps, this often. */
    PATIENCE_NS = 50000000,
};

typedef struct {
    int64_t shape[INGOT_MAX_RANK];
    /* If its size depends on data, this is a guess: the last run's, or else a NULL shape. */
    ingot_tensor tensor;
    bool certain;
    Recycler recycler;
} Expected;

/* What is remembered of the last run in one of the program's slots. */
typedef struct {
    Slot *slot;
    const atomic_bool *stop; /* of the run in progress */
    ingot_tensor *inputs, *outputs;
    int64_t (*input_shapes)[INGOT_MAX_RANK];
    Expected *expected;
    Py_ssize_t output_count;
    bool prepared; /* whether `expected` is for the shapes in `inputs` */
    int64_t last_ns, looked_ns;
    unsigned runs;
    PyThreadState *paused;
} Caller;

/* A session may drop a program on a thread that has given up the GIL. */
static void free_caller(void *front) {
    Caller *caller = front;
    PyGILState_STATE state = PyGILState_Ensure();
    for (Py_ssize_t i = 0; caller->expected && i < caller->output_count; i++)
        recycler_clear(&caller->expected[i].recycler);
    PyMem_Free(caller->inputs);
    PyMem_Free(caller->outputs);
    PyMem_Free(caller->input_shapes);
    PyMem_Free(caller->expected);
    PyMem_Free(caller);
    PyGILState_Release(state);
}

static Caller *new_caller(const Engine *engine, Slot *slot) {
    Caller *caller = PyMem_Calloc(1, sizeof *caller);
    if (!caller)
        return (Caller *)PyErr_NoMemory();
    caller->inputs = PyMem_Calloc((size_t)engine->input_count, sizeof *caller->inputs);
    caller->input_shapes = PyMem_Calloc((size_t)engine->input_count, sizeof *caller->input_shapes);
    caller->outputs = PyMem_Calloc((size_t)engine->output_count, sizeof *caller->outputs);
    caller->expected = PyMem_Calloc((size_t)engine->output_count, sizeof *caller->expected);
    caller->output_count = engine->output_count;
    caller->slot = slot;
    if (!caller->inputs || !caller->input_shapes || !caller->outputs || !caller->expected) {
        free_caller(caller);
        return (Caller *)PyErr_NoMemory();
    }
    context_let_outputs_spill(slot->context);
    slot->front = caller;
    slot->free_front = free_caller;
    return caller;
}

static void set_input(Caller *caller, Py_ssize_t index, const ingot_port *port, PyObject *object) {
    PyArrayObject *array = object == Py_None ? NULL : (PyArrayObject *)object;
    ingot_tensor *tensor = &caller->inputs[index];
    int rank = array ? PyArray_NDIM(array) : port->rank;
    const int64_t *shape = array ? PyArray_DIMS(array) : port->shape;
    int64_t *kept = caller->input_shapes[index];
    bool same = rank == tensor->rank && !array == !tensor->data;
    for (int axis = 0; axis < rank; axis++) {
        same &= kept[axis] == shape[axis];
        kept[axis] = shape[axis];
    }
    if (!same || !caller->prepared) {
        caller->prepared = false;
        *tensor = (ingot_tensor){NULL, array ? (size_t)PyArray_NBYTES(array) : 0, kept, rank,
                                 port->dtype};
    }
    tensor->data = array ? PyArray_DATA(array) : NULL;
}

static bool set_text_inputs(const Engine *engine, Caller *caller, PyObject *const *inputs) {
    bool good = true;
    for (Py_ssize_t i = 0; i < engine->input_count; i++) {
        ingot_tensor *tensor = &caller->inputs[i];
        if (tensor->dtype == INGOT_STRING && tensor->data) {
            tensor->data = good ? strings_of((PyArrayObject *)inputs[i]) : NULL;
            tensor->bytes = (size_t)PyArray_SIZE((PyArrayObject *)inputs[i]) * sizeof(ingot_string);
            good = tensor->data != NULL;
        }
    }
    return good;
}

static void free_text_inputs(const Engine *engine, Caller *caller) {
    for (Py_ssize_t i = 0; i < engine->input_count; i++)
        if (caller->inputs[i].dtype == INGOT_STRING)
            PyMem_Free(caller->inputs[i].data);
}

static void expect(Expected *expected, const ingot_tensor *output) {
    expected->tensor = *output;
    bool known = output->dtype != INGOT_STRING && output->shape;
    expected->tensor.shape = known ? expected->shape : NULL;
    for (int axis = 0; known && axis < output->rank; axis++)
        expected->shape[axis] = output->shape[axis];
}

static Status prepare(const Engine *engine, Caller *caller) {
    TRY(ingot_prepare(caller->slot->context, caller->inputs, (size_t)engine->input_count,
                      caller->outputs, (size_t)engine->output_count));
    for (Py_ssize_t i = 0; i < engine->output_count; i++) {
        Expected *expected = &caller->expected[i];
        expect(expected, &caller->outputs[i]);
        expected->certain = expected->tensor.shape != NULL;
    }
    caller->prepared = true;
    caller->runs = 0;
    return OK;
}

static bool has_shape(PyArrayObject *array, const ingot_tensor *tensor) {
    return PyArray_NDIM(array) == tensor->rank &&
           PyArray_CompareLists(PyArray_DIMS(array), tensor->shape, tensor->rank);
}

static bool overlaps(PyArrayObject *array, const ingot_tensor *tensors, Py_ssize_t count) {
    uintptr_t start = (uintptr_t)PyArray_DATA(array), end = start + (size_t)PyArray_NBYTES(array);
    for (const ingot_tensor *tensor = tensors; tensor < tensors + count; tensor++)
        if (start < (uintptr_t)tensor->data + tensor->bytes && (uintptr_t)tensor->data < end)
            return true;
    return false;
}

static void refuse_shape(const EnginePort *port, PyArrayObject *array, const ingot_tensor *tensor) {
    PyObject *wanted = PyArray_IntTupleFromIntp(tensor->rank, tensor->shape);
    PyObject *given = PyArray_IntTupleFromIntp(PyArray_NDIM(array), PyArray_DIMS(array));
    PyObject *message = wanted && given
                            ? PyUnicode_FromFormat("output %R has shape %R, but its array has %R",
                                                   port->name, wanted, given)
                            : NULL;
    const char *text = message ? PyUnicode_AsUTF8(message) : NULL;
    if (text)
        raise_status(fail(INGOT_ERROR_INPUT, "%s", text));
    Py_XDECREF(message);
    Py_XDECREF(given);
    Py_XDECREF(wanted);
}

/* An output that cannot be written in place stays in the context's memory, and is copied after. */
static bool set_outputs(const Engine *engine, Caller *caller, PyObject *const *given,
                        PyObject *results) {
    for (Py_ssize_t i = 0; i < engine->output_count; i++) {
        Expected *expected = &caller->expected[i];
        PyObject *object = NULL;
        bool in_place = expected->tensor.shape != NULL;
        if (given && given[i] != Py_None) {
            PyArrayObject *array = (PyArrayObject *)given[i];
            in_place = expected->certain;
            if (in_place && !has_shape(array, &expected->tensor)) {
                refuse_shape(&engine->outputs[i], array, &expected->tensor);
                return false;
            }
            object = Py_NewRef(given[i]);
            in_place = in_place && !overlaps(array, caller->inputs, engine->input_count) &&
                       !overlaps(array, caller->outputs, i);
        } else if (in_place) {
            object =
                recycled_array(&expected->recycler, engine->outputs[i].type, &expected->tensor);
            if (!object)
                return false;
        }
        PyList_SET_ITEM(results, i, object);
        caller->outputs[i].data = in_place ? PyArray_DATA((PyArrayObject *)object) : NULL;
        caller->outputs[i].bytes = in_place ? expected->tensor.bytes : 0;
    }
    return true;
}

static bool collect_outputs(const Engine *engine, Caller *caller, PyObject *const *given,
                            PyObject *results) {
    for (Py_ssize_t i = 0; i < engine->output_count; i++) {
        ingot_tensor *tensor = &caller->outputs[i];
        Expected *expected = &caller->expected[i];
        PyArrayObject *array = (PyArrayObject *)PyList_GET_ITEM(results, i);
        if (array && PyArray_DATA(array) == tensor->data &&
            (expected->certain || has_shape(array, tensor)))
            continue;
        if (!given || given[i] == Py_None) {
            tensor->bytes = (size_t)PyArray_MultiplyList(tensor->shape, tensor->rank) *
                            (size_t)dtype_size(tensor->dtype);
            expect(expected, tensor);
            PyObject *fitting =
                recycled_array(&expected->recycler, engine->outputs[i].type, tensor);
            bool copied = fitting && copy_into_array((PyArrayObject *)fitting, tensor);
            PyList_SetItem(results, i, fitting); /* only now may a wrong guess be freed */
            if (!copied)
                return false;
        } else if (!has_shape(array, tensor)) {
            refuse_shape(&engine->outputs[i], array, tensor);
            return false;
        } else if (!copy_into_array(array, tensor)) {
            return false;
        }
    }
    return true;
}

static void look_for_signals(void *user, const StepTiming *timing) {
    Caller *caller = user;
    if (timing->end_ns - caller->looked_ns < PATIENCE_NS)
        return;
    PyEval_RestoreThread(caller->paused);
    if (PyErr_Occurred() || PyErr_CheckSignals() < 0)
        ingot_cancel(caller->slot->context);
    caller->paused = PyEval_SaveThread();
    caller->looked_ns = now_ns();
}

static Status run_model(const Engine *engine, Caller *caller) {
    return slot_run(caller->slot, caller->inputs, (size_t)engine->input_count, caller->outputs,
                    (size_t)engine->output_count, caller->stop);
}

/* The last run on these shapes says how long this one will take. */
static bool execute(const Engine *engine, Caller *caller) {
    bool unknown = caller->runs++ == 0 || engine->varies;
    bool is_short = !unknown && caller->last_ns < SHORT_RUN_NS;
    Status status;
    if (is_short && caller->runs % TIMED_EVERY) {
        status = run_model(engine, caller);
    } else if (is_short) {
        int64_t start = now_ns();
        status = run_model(engine, caller);
        caller->last_ns = now_ns() - start;
    } else {
        bool watched = unknown || caller->last_ns > PATIENCE_NS;
        if (watched)
            context_observe(caller->slot->context, look_for_signals, caller);
        caller->paused = PyEval_SaveThread();
        int64_t start = caller->looked_ns = now_ns();
        status = run_model(engine, caller);
        caller->last_ns = now_ns() - start;
        PyEval_RestoreThread(caller->paused);
        if (watched)
            context_observe(caller->slot->context, NULL, NULL);
        if (!status && PyErr_Occurred())
            return false;
    }
    if (status)
        raise_status(status);
    return !status;
}

static PyObject *run_with(const Engine *engine, Caller *caller, PyObject *const *outputs) {
    Status status = caller->prepared ? OK : prepare(engine, caller);
    if (status)
        return raise_status(status);
    PyObject *results = PyList_New(engine->output_count);
    if (!results)
        return NULL;
    /* Other threads must not find the list, through the garbage collector, while it has gaps. */
    PyObject_GC_UnTrack(results);
    bool good = set_outputs(engine, caller, outputs, results) && execute(engine, caller) &&
                collect_outputs(engine, caller, outputs, results);
    PyObject_GC_Track(results);
    if (!good)
        Py_CLEAR(results);
    return results;
}

void forget_shapes(Slot *slot) {
    if (slot->front)
        ((Caller *)slot->front)->prepared = false;
}

PyObject *engine_run(Engine *engine, PyObject *const *inputs, PyObject *const *outputs,
                     const atomic_bool *stop) {
    Slot *slot;
    Status status = program_take(engine->program, &slot);
    if (status)
        return raise_status(status);
    Caller *caller = slot->front ? slot->front : new_caller(engine, slot);
    if (!caller) {
        slot_give_back(slot);
        return NULL;
    }
    caller->stop = stop;
    for (Py_ssize_t i = 0; i < engine->input_count; i++)
        set_input(caller, i, engine->inputs[i].port, inputs[i]);
    PyObject *results = NULL;
    if (engine->plain || set_text_inputs(engine, caller, inputs))
        results = run_with(engine, caller, outputs);
    if (!engine->plain)
        free_text_inputs(engine, caller);
    caller->prepared &= !engine->state_resizes;
    slot_give_back(slot);
    return results;
}

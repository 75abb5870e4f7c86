/* The Session type: the C library's session, which InferenceSession translates for. */
#include "native.h"

typedef struct {
    PyObject ob_base;
    Session *session;
    PyObject *source;   /* keeps alive the bytes that the session borrows */
    PyObject *wrap;     /* makes of an Engine what Python knows a program by */
    PyObject *programs; /* those made so far, by the address of their Program */
} SessionObject;

/* Takes over the session. */
static PyObject *session_object(Session *session, PyObject *source, PyObject *wrap) {
    SessionObject *object = (SessionObject *)PyType_GenericAlloc(&session_type, 0);
    if (!object) {
        session_free(session);
        return NULL;
    }
    *object =
        (SessionObject){object->ob_base, session, Py_NewRef(source), Py_NewRef(wrap), PyDict_New()};
    if (!object->programs)
        Py_CLEAR(object);
    return (PyObject *)object;
}

static void free_object(PyObject *self) {
    SessionObject *object = (SessionObject *)self;
    Py_XDECREF(object->programs);
    session_free(object->session);
    Py_DECREF(object->source);
    Py_DECREF(object->wrap);
    Py_TYPE(self)->tp_free(self);
}

/* Borrows the names. The caller frees the sizes with PyMem_Free. */
static bool read_sizes(PyObject *pairs, LenientOptions *lenient) {
    lenient->sizes.count = (int)PyList_GET_SIZE(pairs);
    lenient->sizes.items = PyMem_Calloc((size_t)lenient->sizes.count, sizeof(FixedDim));
    if (!lenient->sizes.items)
        return PyErr_NoMemory();
    PyObject **pair = PySequence_Fast_ITEMS(pairs);
    EACH (size, lenient->sizes)
        if (!PyArg_ParseTuple(*pair++, "sL", &size->name, &size->size))
            return false;
    return true;
}

PyObject *open_session(PyObject *module, PyObject *arguments) {
    (void)module;
    SessionRequest request = {.load = {sizeof request.load}};
    PyObject *source, *flags, *values, *samples, *sizes, *listener, *wrap, *result = NULL;
    int compiled;
    const char *fingerprint;
    Py_ssize_t fingerprint_size;
    if (!PyArg_ParseTuple(arguments, "OO!O!O!yO!ipppy#OO", &source, &PyList_Type, &flags,
                          &PyList_Type, &values, &PyList_Type, &samples, &request.lenient.flags,
                          &PyList_Type, &sizes, &request.threads, &compiled,
                          &request.load.refuse_code, &request.load.skip_weight_check, &fingerprint,
                          &fingerprint_size, &listener, &wrap))
        return NULL;
    request.compiled = compiled;
    request.fingerprint = fingerprint_size == sizeof(Digest) ? (const Digest *)fingerprint : NULL;
    PyObject *kept = model_source(source, &request.path, &request.bytes);
    ingot_compiler *compiler =
        kept && read_sizes(sizes, &request.lenient) ? compiler_of(flags, values, samples) : NULL;
    if (compiler) {
        Unlocked unlocked;
        Session *session;
        Status status =
            session_open(compiler, &request, give_up_gil(&unlocked, listener), &session);
        if (take_back_gil(&unlocked, status))
            result = session_object(session, kept, wrap);
        else
            session_free(session);
    }
    PyMem_Free(request.lenient.sizes.items);
    Py_XDECREF(kept);
    return result;
}

static PyObject *copy(PyObject *self, PyObject *unused) {
    (void)unused;
    const SessionObject *object = (SessionObject *)self;
    Session *session;
    Status status = session_copy(object->session, &session);
    return status ? raise_status(status) : session_object(session, object->source, object->wrap);
}

/* An entry's Engine keeps its Program alive, and so its address taken. Freeing an entry can let
 * other threads in, so the entries are gone through in a copy. */
static bool forget_retired(PyObject *programs) {
    PyObject *entries = PyDict_Copy(programs), *address, *wrapped;
    for (Py_ssize_t at = 0; entries && PyDict_Next(entries, &at, &address, &wrapped);)
        if (((const Program *)PyLong_AsVoidPtr(address))->retired &&
            PyDict_DelItem(programs, address) != 0)
            PyErr_Clear();
    Py_XDECREF(entries);
    return entries;
}

static PyObject *wrap_once(const SessionObject *object, Program *program) {
    PyObject *address = PyLong_FromVoidPtr(program);
    if (!address)
        return NULL;
    PyObject *known = Py_XNewRef(PyDict_GetItemWithError(object->programs, address));
    if (!known && !PyErr_Occurred() && forget_retired(object->programs)) {
        PyObject *made = PyObject_CallFunction(object->wrap, "N", engine_new(program));
        known = made ? Py_XNewRef(PyDict_SetDefault(object->programs, address, made)) : NULL;
        Py_XDECREF(made);
    }
    Py_DECREF(address);
    return known;
}

static PyObject *usual(PyObject *self, PyObject *unused) {
    (void)unused;
    const SessionObject *object = (SessionObject *)self;
    Program *program = session_usual_program(object->session);
    return program ? wrap_once(object, program) : Py_NewRef(Py_None);
}

static PyObject *select_program(PyObject *self, PyObject *arguments) {
    const SessionObject *object = (SessionObject *)self;
    Py_ssize_t count = session_signature(object->session)->inputs.count;
    PyObject *given, *listener, *result = NULL;
    int again;
    if (!PyArg_ParseTuple(arguments, "O!Op", &PyTuple_Type, &given, &listener, &again))
        return NULL;
    if (PyTuple_GET_SIZE(given) != count)
        return PyErr_Format(PyExc_TypeError, "expected an entry for each input");
    ingot_tensor *feeds = PyMem_Calloc((size_t)count, sizeof *feeds);
    if (!feeds)
        return PyErr_NoMemory();
    bool good = true;
    for (Py_ssize_t i = 0; good && i < count; i++)
        good = PyTuple_GET_ITEM(given, i) == Py_None ||
               tensor_of(PyTuple_GET_ITEM(given, i), &feeds[i]);
    if (good) {
        Unlocked unlocked;
        Program *program;
        Status status = (again ? session_select_again : session_select)(
            object->session, feeds, listen_to(&unlocked, listener), &program);
        if (take_back_gil(&unlocked, status))
            result = wrap_once(object, program);
        program_release(program);
    }
    for (Py_ssize_t i = 0; i < count; i++)
        tensor_forget(&feeds[i]);
    PyMem_Free(feeds);
    return result;
}

static PyObject *signature(PyObject *self, PyObject *unused) {
    (void)unused;
    return signature_tuple(session_signature(((SessionObject *)self)->session));
}

static PyObject *origin(PyObject *self, PyObject *unused) {
    (void)unused;
    SessionOrigin found = session_origin(((SessionObject *)self)->session);
    return Py_BuildValue("y#Ny#", found.fingerprint.bytes, (Py_ssize_t)sizeof found.fingerprint,
                         PyBool_FromLong(found.compiled), found.spare.data,
                         (Py_ssize_t)found.spare.size);
}

static PyMethodDef methods[] = {
    {"copy", copy, METH_NOARGS, NULL},
    {"origin", origin, METH_NOARGS, NULL},
    {"select", select_program, METH_VARARGS, NULL},
    {"signature", signature, METH_NOARGS, NULL},
    {"usual", usual, METH_NOARGS, NULL},
    {0},
};

PyTypeObject session_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ingot._native.Session",
    .tp_basicsize = sizeof(SessionObject),
    .tp_dealloc = free_object,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = methods,
};

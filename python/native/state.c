/* The methods of an engine that read or change its state. */
#include "native.h"

/* NULL after an error, as when another call is running. */
static Slot *take_slot(PyObject *engine) {
    Slot *slot;
    Status status = program_take(((Engine *)engine)->program, &slot);
    return status ? (Slot *)raise_status(status) : slot;
}

static PyObject *finish_change(Slot *slot, Status status) {
    forget_shapes(slot);
    slot_give_back(slot);
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

PyObject *engine_reset_state(PyObject *self, PyObject *unused) {
    (void)unused;
    if (!((Engine *)self)->program->stateful)
        Py_RETURN_NONE;
    Slot *slot = take_slot(self);
    if (!slot)
        return NULL;
    ingot_context_reset_state(slot->context);
    return finish_change(slot, OK);
}

PyObject *engine_state_length(PyObject *self, PyObject *unused) {
    (void)unused;
    Slot *slot = take_slot(self);
    if (!slot)
        return NULL;
    int64_t length;
    Status status = ingot_context_state_length(slot->context, &length);
    slot_give_back(slot);
    return status ? raise_status(status) : PyLong_FromLongLong(length);
}

PyObject *engine_truncate_state(PyObject *self, PyObject *length) {
    int64_t kept = PyLong_AsLongLong(length);
    Slot *slot = PyErr_Occurred() ? NULL : take_slot(self);
    return slot ? finish_change(slot, ingot_context_truncate_state(slot->context, kept)) : NULL;
}

PyObject *engine_save_state(PyObject *self, PyObject *unused) {
    (void)unused;
    Slot *slot = take_slot(self);
    if (!slot)
        return NULL;
    size_t bytes;
    Status status = ingot_context_save_state(slot->context, NULL, 0, &bytes);
    PyObject *saved = status ? NULL : PyBytes_FromStringAndSize(NULL, (Py_ssize_t)bytes);
    if (saved) {
        char *data = PyBytes_AS_STRING(saved);
        PyThreadState *paused = PyEval_SaveThread();
        status = ingot_context_save_state(slot->context, data, bytes, &bytes);
        PyEval_RestoreThread(paused);
    }
    slot_give_back(slot);
    if (!status)
        return saved;
    Py_XDECREF(saved);
    return raise_status(status);
}

/* Keeps the GIL, so that no thread changes the bytes once they have been checked. */
PyObject *engine_restore_state(PyObject *self, PyObject *saved) {
    Py_buffer view;
    if (PyObject_GetBuffer(saved, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    PyObject *result = NULL;
    Slot *slot = take_slot(self);
    if (slot)
        result = finish_change(
            slot, ingot_context_restore_state(slot->context, view.buf, (size_t)view.len));
    PyBuffer_Release(&view);
    return result;
}

/* Keeps the GIL, so that threads can copy one source without finding it busy. */
PyObject *engine_copy_state(PyObject *self, PyObject *source) {
    if (!PyObject_TypeCheck(source, &engine_type))
        return PyErr_Format(PyExc_TypeError, "a state is copied from an engine");
    Slot *to = take_slot(self);
    if (!to)
        return NULL;
    Slot *from = ((Engine *)source)->program == ((Engine *)self)->program ? to : take_slot(source);
    if (!from) {
        slot_give_back(to);
        return NULL;
    }
    Status status = ingot_context_copy_state(to->context, from->context);
    if (from != to)
        slot_give_back(from);
    return finish_change(to, status);
}

/* NumPy arrays for outputs, and text in both directions. */
#include "native.h"

#include "base/memory.h"

/* Below this, malloc reuses memory well by itself. */
enum { RECYCLED_BYTES = 16 << 10 };

/* Every array made from a block refers to it, views of views included. So a block that only the
 * recycler refers to is free. */
static PyObject *take_block(Recycler *recycler, npy_intp bytes) {
    PyObject **place = NULL;
    for (PyObject **block = recycler->blocks; block < recycler->blocks + COUNT(recycler->blocks);
         block++) {
        if (*block && Py_REFCNT(*block) > 1)
            continue;
        npy_intp room = *block ? PyArray_SIZE((PyArrayObject *)*block) : 0;
        if (room >= bytes && room / 2 <= bytes)
            return Py_NewRef(*block);
        if (!place || *block)
            place = block;
    }
    /* A caller who keeps every result must not stop the recycling of later ones. */
    if (!place)
        place = recycler->blocks;
    PyObject *fresh = PyArray_SimpleNew(1, &bytes, NPY_UINT8);
    Py_XSETREF(*place, Py_XNewRef(fresh));
    return fresh;
}

PyObject *recycled_array(Recycler *recycler, PyArray_Descr *type, const ingot_tensor *like) {
    PyObject *block = NULL;
    char *data = NULL;
    if (like->bytes >= RECYCLED_BYTES && like->dtype != INGOT_STRING) {
        block = take_block(recycler, (npy_intp)like->bytes + MEMORY_ALIGNMENT);
        if (!block)
            return NULL;
        data = PyArray_BYTES((PyArrayObject *)block);
        data += -(uintptr_t)data % MEMORY_ALIGNMENT;
    }
    Py_INCREF(type);
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, type, like->rank, like->shape, NULL, data,
                                           block ? NPY_ARRAY_CARRAY : 0, NULL);
    if (!array)
        Py_XDECREF(block);
    else if (block && PyArray_SetBaseObject((PyArrayObject *)array, block) < 0)
        Py_CLEAR(array);
    return array;
}

void recycler_clear(Recycler *recycler) {
    for (size_t i = 0; i < COUNT(recycler->blocks); i++)
        Py_CLEAR(recycler->blocks[i]);
}

/* As in ONNX Runtime, the None and NaN in a column of text read "None" and "nan". */
static bool view_string(PyObject **item, ingot_string *out_string) {
    if (!*item || !(PyBytes_Check(*item) || PyUnicode_Check(*item))) {
        PyObject *spelled = PyObject_Str(*item ? *item : Py_None);
        if (!spelled)
            return false;
        Py_XSETREF(*item, spelled);
    }
    Py_ssize_t length = 0;
    const char *text =
        PyBytes_Check(*item) ? PyBytes_AS_STRING(*item) : PyUnicode_AsUTF8AndSize(*item, &length);
    *out_string = (ingot_string){text, PyBytes_Check(*item) ? PyBytes_GET_SIZE(*item) : length};
    return text != NULL;
}

ingot_string *strings_of(PyArrayObject *array) {
    npy_intp count = PyArray_SIZE(array);
    ingot_string *strings = PyMem_Calloc((size_t)count + 1, sizeof *strings);
    if (!strings)
        return (ingot_string *)PyErr_NoMemory();
    PyObject **items = PyArray_DATA(array);
    for (npy_intp i = 0; i < count; i++) {
        if (!view_string(&items[i], &strings[i])) {
            PyMem_Free(strings);
            return NULL;
        }
    }
    return strings;
}

bool copy_into_array(PyArrayObject *array, const ingot_tensor *tensor) {
    if (tensor->dtype != INGOT_STRING) {
        if (PyArray_NBYTES(array))
            memmove(PyArray_DATA(array), tensor->data, (size_t)PyArray_NBYTES(array));
        return true;
    }
    PyObject **items = PyArray_DATA(array);
    const ingot_string *strings = tensor->data;
    /* Equal strings have one address, so labels and words that come again share an object. */
    enum { SEEN_BITS = 9 };
    npy_intp seen[1 << SEEN_BITS] = {0};
    for (npy_intp i = 0, count = PyArray_SIZE(array); i < count; i++) {
        npy_intp *earlier =
            &seen[(uintptr_t)strings[i].text * 0x9E3779B97F4A7C15U >> (64 - SEEN_BITS)];
        bool repeats = *earlier < i && strings[*earlier].text == strings[i].text &&
                       strings[*earlier].length == strings[i].length;
        PyObject *text =
            repeats ? Py_NewRef(items[*earlier])
                    : PyUnicode_DecodeUTF8(strings[i].text, strings[i].length, "surrogateescape");
        if (!text)
            return false;
        *earlier = i;
        Py_XSETREF(items[i], text);
    }
    return true;
}

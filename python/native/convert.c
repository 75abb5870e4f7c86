/* The binding of tensor/convert.h. */
#include "native.h"

#include "tensor/convert.h"

typedef struct {
    Arena arena;
    Conversion conversion;
    ingot_tensor input, result;
} Job;

static void convert(void *state) {
    Job *job = state;
    job->result = convert_tensor(&job->arena, job->input, &job->conversion);
}

static bool fits_rank(Py_ssize_t rank) {
    if (rank > INGOT_MAX_RANK)
        raise_status(fail(INGOT_ERROR_ARGUMENT, "a tensor has at most %d axes, not %zd",
                          INGOT_MAX_RANK, rank));
    return rank <= INGOT_MAX_RANK;
}

static bool read_extents(PyObject *tuple, Extents *out) {
    Py_ssize_t rank = PyTuple_Size(tuple);
    if (rank < 0 || !fits_rank(rank))
        return false;
    for (out->rank = 0; out->rank < rank && !PyErr_Occurred(); out->rank++)
        out->dims[out->rank] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, out->rank));
    return !PyErr_Occurred();
}

/* The type's number, and an array of raw elements. */
static PyObject *to_python(const ingot_tensor *tensor) {
    PyArray_Descr *raw = NULL;
    PyObject *spelling = PyUnicode_FromFormat("V%d", dtype_size(tensor->dtype));
    bool known = spelling && PyArray_DescrConverter(spelling, &raw);
    Py_XDECREF(spelling);
    PyObject *array = known ? PyArray_SimpleNewFromDescr(tensor->rank, tensor->shape, raw) : NULL;
    if (array)
        copy_into_array((PyArrayObject *)array, tensor);
    return array ? Py_BuildValue("iN", (int)tensor->dtype, array) : NULL;
}

PyObject *convert_array(PyObject *module, PyObject *arguments) {
    (void)module;
    Job job = {0};
    Conversion *c = &job.conversion;
    PyArrayObject *array;
    PyObject *shape;
    int dtype, unpack, pack;
    long long c0;
    if (!PyArg_ParseTuple(arguments, "O!izzzzOLpp", &PyArray_Type, &array, &dtype, &c->from_format,
                          &c->to_format, &c->from_dtype, &c->to_dtype, &shape, &c0, &unpack, &pack))
        return NULL;
    Extents extents;
    if (!fits_rank(PyArray_NDIM(array)) || (shape != Py_None && !read_extents(shape, &extents)))
        return NULL;
    if (!PyArray_IS_C_CONTIGUOUS(array) || PyArray_ITEMSIZE(array) != dtype_size((DType)dtype))
        return raise_status(fail(INGOT_ERROR_ARGUMENT, "the array is not dense, or not %s",
                                 dtype_name((DType)dtype)));
    c->shape = shape == Py_None ? NULL : &extents;
    c->c0 = c0;
    c->unpack = unpack;
    c->pack = pack;
    job.input = (ingot_tensor){PyArray_DATA(array), (size_t)PyArray_NBYTES(array),
                               PyArray_DIMS(array), PyArray_NDIM(array), (DType)dtype};

    PyThreadState *thread = PyEval_SaveThread();
    Status status = arena_try(&job.arena, convert, &job);
    PyEval_RestoreThread(thread);
    PyObject *result = status ? raise_status(status) : to_python(&job.result);
    arena_release(&job.arena);
    return result;
}

/* NumPy reads DLPack, but not its bfloat16. */
#include "native.h"

/* How DLPack's DLTensor starts. */
typedef struct {
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t kind, bits;
} TensorHead;

enum { DLPACK_UNSIGNED = 1, DLPACK_BFLOAT = 4 };

PyObject *relabel_bfloat16(PyObject *module, PyObject *capsule) {
    (void)module;
    if (!PyCapsule_IsValid(capsule, "dltensor"))
        Py_RETURN_FALSE;
    TensorHead *tensor = PyCapsule_GetPointer(capsule, "dltensor");
    if (tensor->kind != DLPACK_BFLOAT || tensor->bits != 16)
        Py_RETURN_FALSE;
    tensor->kind = DLPACK_UNSIGNED;
    Py_RETURN_TRUE;
}

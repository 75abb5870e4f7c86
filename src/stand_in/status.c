/* Statuses, and their codes. */
#include "stand_in/objects.h"

/* A kind from here on is one of ONNX Runtime's codes. */
enum { FIRST_CODE = 1 << 16 };

OrtStatus *CreateStatus(OrtErrorCode code, const char *message) {
    return fail((ingot_error_kind)(FIRST_CODE + code), "%s", message ? message : "");
}

Status with_code(Status failure, OrtErrorCode code) {
    Status coded = CreateStatus(code, ingot_error_message(failure));
    ingot_error_free(failure);
    return coded;
}

OrtErrorCode GetErrorCode(const OrtStatus *status) {
    if (!status)
        return ORT_OK;
    unsigned kind = ingot_error_get_kind(status);
    switch (kind) {
    case INGOT_ERROR_ARGUMENT:
    case INGOT_ERROR_INPUT:
    case INGOT_ERROR_RUN: return ORT_INVALID_ARGUMENT;
    case INGOT_ERROR_INVALID_MODEL: return ORT_INVALID_GRAPH;
    case INGOT_ERROR_UNSUPPORTED: return ORT_NOT_IMPLEMENTED;
    default: return kind >= FIRST_CODE ? (OrtErrorCode)(kind - FIRST_CODE) : ORT_FAIL;
    }
}

const char *GetErrorMessage(const OrtStatus *status) {
    return status ? ingot_error_message(status) : "";
}

void ReleaseStatus(OrtStatus *status) {
    ingot_error_free(status);
}

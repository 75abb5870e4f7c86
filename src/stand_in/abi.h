/* The types of ONNX Runtime's C interface, under its names and with its numbers and layouts. */
#pragma once

#include "base/status.h"

/* The release whose interface this is. Its second number is the version of the table. */
#define ORT_RELEASE "1.32.0"
enum { ORT_API_VERSION = 32 };

typedef enum {
    ORT_OK = 0,
    ORT_FAIL = 1,
    ORT_INVALID_ARGUMENT = 2,
    ORT_NO_SUCHFILE = 3,
    ORT_INVALID_PROTOBUF = 7,
    ORT_NOT_IMPLEMENTED = 9,
    ORT_INVALID_GRAPH = 10,
    ORT_MODEL_LOAD_CANCELED = 12,
} OrtErrorCode;

typedef enum {
    ONNX_TYPE_UNKNOWN = 0,
    ONNX_TYPE_TENSOR = 1,
    ONNX_TYPE_SEQUENCE = 2,
    ONNX_TYPE_MAP = 3,
    ONNX_TYPE_OPTIONAL = 6,
} ONNXType;

/* The others have ONNX's numbers. */
typedef enum { ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED = 0 } ONNXTensorElementDataType;

typedef enum { ORT_LOGGING_LEVEL_WARNING = 2 } OrtLoggingLevel;
typedef enum { ORT_DISABLE_ALL = 0, ORT_ENABLE_ALL = 99 } GraphOptimizationLevel;
typedef enum { OrtInvalidAllocator = -1, OrtDeviceAllocator = 0 } OrtAllocatorType;
typedef enum { OrtMemTypeCPU = -1, OrtMemTypeDefault = 0 } OrtMemType;
typedef enum { OrtMemoryInfoDeviceType_CPU = 0 } OrtMemoryInfoDeviceType;
typedef enum { OrtDeviceMemoryType_DEFAULT = 0 } OrtDeviceMemoryType;

/* A status is Ingot's own error, so it passes through as it is. */
typedef struct ingot_error OrtStatus;

typedef struct OrtEnv OrtEnv;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtModelMetadata OrtModelMetadata;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtPrepackedWeightsContainer OrtPrepackedWeightsContainer;
typedef struct OrtArenaCfg OrtArenaCfg;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtThreadingOptions OrtThreadingOptions;
typedef struct OrtValue OrtValue;

/* One struct describes every kind of type. */
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtTypeInfo OrtMapTypeInfo;
typedef struct OrtTypeInfo OrtOptionalTypeInfo;
typedef struct OrtTypeInfo OrtSequenceTypeInfo;

/* Programs may bring their own. */
typedef struct OrtAllocator OrtAllocator;
struct OrtAllocator {
    uint32_t version;
    void *(*Alloc)(OrtAllocator *self, size_t bytes);
    void (*Free)(OrtAllocator *self, void *memory);
    const OrtMemoryInfo *(*Info)(const OrtAllocator *self);
    void *(*Reserve)(OrtAllocator *self, size_t bytes);
    void (*optional_functions[8])(void);
};

typedef void (*OrtLoggingFunction)(void *user, OrtLoggingLevel level, const char *category,
                                   const char *log_id, const char *place, const char *message);
typedef void (*RunAsyncCallbackFn)(void *user, OrtValue **outputs, size_t count, OrtStatus *status);

/* The functions that slots.h calls IMPLEMENTED, by file. ONNX Runtime's manual describes them. */
#pragma once

#include "stand_in/abi.h"

/* allocators.c */
OrtStatus *GetAllocatorWithDefaultOptions(OrtAllocator **out);
OrtStatus *CreateAllocator(const OrtSession *session, const OrtMemoryInfo *memory,
                           OrtAllocator **out);
OrtStatus *AllocatorAlloc(OrtAllocator *allocator, size_t bytes, void **out);
OrtStatus *AllocatorFree(OrtAllocator *allocator, void *memory);
OrtStatus *AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **out);
OrtStatus *CreateMemoryInfo(const char *name, OrtAllocatorType allocator_type, int id,
                            OrtMemType memory_type, OrtMemoryInfo **out);
OrtStatus *CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType memory_type,
                               OrtMemoryInfo **out);
void ReleaseMemoryInfo(OrtMemoryInfo *memory);
OrtStatus *CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *out);
OrtStatus *MemoryInfoGetName(const OrtMemoryInfo *memory, const char **out);
OrtStatus *MemoryInfoGetId(const OrtMemoryInfo *memory, int *out);
OrtStatus *MemoryInfoGetMemType(const OrtMemoryInfo *memory, OrtMemType *out);
OrtStatus *MemoryInfoGetType(const OrtMemoryInfo *memory, OrtAllocatorType *out);
void MemoryInfoGetDeviceType(const OrtMemoryInfo *memory, OrtMemoryInfoDeviceType *out);
OrtStatus *CreateArenaCfg(size_t most_bytes, int strategy, int first_bytes, int most_dead_bytes,
                          OrtArenaCfg **out);
OrtStatus *CreateArenaCfgV2(const char *const *keys, const size_t *values, size_t count,
                            OrtArenaCfg **out);
OrtStatus *CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **out);

/* binding.c */
OrtStatus *CreateIoBinding(OrtSession *session, OrtIoBinding **out);
void ClearBoundInputs(OrtIoBinding *binding);
void ClearBoundOutputs(OrtIoBinding *binding);
void ReleaseIoBinding(OrtIoBinding *binding);
OrtStatus *BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value);
OrtStatus *BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value);
OrtStatus *BindOutputToDevice(OrtIoBinding *binding, const char *name, const OrtMemoryInfo *memory);
OrtStatus *RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                          const OrtIoBinding *given);
OrtStatus *GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator,
                               char **out_names, size_t **out_lengths, size_t *out_count);
OrtStatus *GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator,
                                OrtValue ***out_values, size_t *out_count);

/* containers.c */
OrtStatus *CreateValue(const OrtValue *const *items, size_t count, ONNXType kind, OrtValue **out);
OrtStatus *GetValueCount(const OrtValue *value, size_t *out);
OrtStatus *GetValue(const OrtValue *value, int index, OrtAllocator *allocator, OrtValue **out);

/* environment.c */
OrtStatus *CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction function, void *user,
                                                         OrtLoggingLevel level, const char *log_id,
                                                         const OrtThreadingOptions *threading,
                                                         OrtEnv **out);
OrtStatus *CreateEnvWithCustomLogger(OrtLoggingFunction function, void *user, OrtLoggingLevel level,
                                     const char *log_id, OrtEnv **out);
OrtStatus *CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char *log_id,
                                          const OrtThreadingOptions *threading, OrtEnv **out);
OrtStatus *CreateEnv(OrtLoggingLevel level, const char *log_id, OrtEnv **out);
OrtStatus *UpdateEnvWithCustomLogLevel(OrtEnv *environment, OrtLoggingLevel level);
void ReleaseEnv(OrtEnv *environment);
OrtStatus *CreateThreadingOptions(OrtThreadingOptions **out);
OrtStatus *SetGlobalIntraOpNumThreads(OrtThreadingOptions *threading, int threads);
void ReleaseThreadingOptions(OrtThreadingOptions *threading);
OrtStatus *GetAvailableProviders(char ***out_names, int *out_count);
OrtStatus *ReleaseAvailableProviders(char **names, int count);
OrtStatus *SessionOptionsAppendExecutionProvider(OrtSessionOptions *options, const char *name,
                                                 const char *const *keys, const char *const *values,
                                                 size_t count);
OrtStatus *GetEpDevices(const OrtEnv *environment, const OrtEpDevice *const **out_devices,
                        size_t *out_count);
const char *GetBuildInfoString(void);

/* options.c */
OrtStatus *CreateSessionOptions(OrtSessionOptions **out);
OrtStatus *CloneSessionOptions(const OrtSessionOptions *options, OrtSessionOptions **out);
void ReleaseSessionOptions(OrtSessionOptions *options);
OrtStatus *SetIntraOpNumThreads(OrtSessionOptions *options, int threads);
OrtStatus *DisablePerSessionThreads(OrtSessionOptions *options);
OrtStatus *SetSessionGraphOptimizationLevel(OrtSessionOptions *options,
                                            GraphOptimizationLevel level);
OrtStatus *SetOptimizedModelFilePath(OrtSessionOptions *options, const char *path);
OrtStatus *EnableProfiling(OrtSessionOptions *options, const char *prefix);
OrtStatus *DisableProfiling(OrtSessionOptions *options);
OrtStatus *SetSessionLogSeverityLevel(OrtSessionOptions *options, int level);
OrtStatus *SessionOptionsSetLoadCancellationFlag(OrtSessionOptions *options, bool cancel);
OrtStatus *SetUserLoggingFunction(OrtSessionOptions *options, OrtLoggingFunction function,
                                  void *user);
OrtStatus *AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                          int64_t size);
OrtStatus *AddSessionConfigEntry(OrtSessionOptions *options, const char *key, const char *value);
OrtStatus *HasSessionConfigEntry(const OrtSessionOptions *options, const char *key, int *out);
OrtStatus *GetSessionConfigEntry(const OrtSessionOptions *options, const char *key, char *value,
                                 size_t *size);
OrtStatus *CreateRunOptions(OrtRunOptions **out);
void ReleaseRunOptions(OrtRunOptions *options);
OrtStatus *RunOptionsSetTerminate(OrtRunOptions *options);
OrtStatus *RunOptionsUnsetTerminate(OrtRunOptions *options);
OrtStatus *RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int level);
OrtStatus *RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *out);
OrtStatus *RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int level);
OrtStatus *RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *out);
OrtStatus *RunOptionsSetRunTag(OrtRunOptions *options, const char *tag);
OrtStatus *RunOptionsGetRunTag(const OrtRunOptions *options, const char **out);
OrtStatus *AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *value);
const char *GetRunConfigEntry(const OrtRunOptions *options, const char *key);

/* pairs.c */
void CreateKeyValuePairs(OrtKeyValuePairs **out);
void AddKeyValuePair(OrtKeyValuePairs *pairs, const char *key, const char *value);
const char *GetKeyValue(const OrtKeyValuePairs *pairs, const char *key);
void GetKeyValuePairs(const OrtKeyValuePairs *pairs, const char *const **out_keys,
                      const char *const **out_values, size_t *out_count);
void RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key);
void ReleaseKeyValuePairs(OrtKeyValuePairs *pairs);

/* run.c */
OrtStatus *Run(OrtSession *session, const OrtRunOptions *options, const char *const *input_names,
               const OrtValue *const *inputs, size_t input_count, const char *const *output_names,
               size_t output_count, OrtValue **outputs);
OrtStatus *RunAsync(OrtSession *session, const OrtRunOptions *options,
                    const char *const *input_names, const OrtValue *const *inputs,
                    size_t input_count, const char *const *output_names, size_t output_count,
                    OrtValue **outputs, RunAsyncCallbackFn callback, void *user);

/* sessions.c */
OrtStatus *CreateSession(const OrtEnv *environment, const char *path,
                         const OrtSessionOptions *options, OrtSession **out);
OrtStatus *CreateSessionFromArray(const OrtEnv *environment, const void *model, size_t bytes,
                                  const OrtSessionOptions *options, OrtSession **out);
OrtStatus *CreateSessionWithPrepackedWeightsContainer(const OrtEnv *environment, const char *path,
                                                      const OrtSessionOptions *options,
                                                      OrtPrepackedWeightsContainer *container,
                                                      OrtSession **out);
OrtStatus *CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *environment, const void *model, size_t bytes, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *container, OrtSession **out);
void ReleaseSession(OrtSession *session);
OrtStatus *SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out);

/* signature.c */
OrtStatus *SessionGetInputCount(const OrtSession *session, size_t *out);
OrtStatus *SessionGetInputName(const OrtSession *session, size_t index, OrtAllocator *allocator,
                               char **out);
OrtStatus *SessionGetInputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **out);
OrtStatus *SessionGetOutputCount(const OrtSession *session, size_t *out);
OrtStatus *SessionGetOutputName(const OrtSession *session, size_t index, OrtAllocator *allocator,
                                char **out);
OrtStatus *SessionGetOutputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **out);
OrtStatus *SessionGetOverridableInitializerCount(const OrtSession *session, size_t *out);
OrtStatus *SessionGetOverridableInitializerName(const OrtSession *session, size_t index,
                                                OrtAllocator *allocator, char **out);
OrtStatus *SessionGetOverridableInitializerTypeInfo(const OrtSession *session, size_t index,
                                                    OrtTypeInfo **out);
OrtStatus *SessionGetMemoryInfoForInputs(const OrtSession *session, const OrtMemoryInfo **out,
                                         size_t count);
OrtStatus *SessionGetMemoryInfoForOutputs(const OrtSession *session, const OrtMemoryInfo **out,
                                          size_t count);
void ReleaseModelMetadata(OrtModelMetadata *metadata);
OrtStatus *SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **out);
OrtStatus *ModelMetadataGetProducerName(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                        char **out);
OrtStatus *ModelMetadataGetGraphName(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                     char **out);
OrtStatus *ModelMetadataGetGraphDescription(const OrtModelMetadata *metadata,
                                            OrtAllocator *allocator, char **out);
OrtStatus *ModelMetadataGetDomain(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                  char **out);
OrtStatus *ModelMetadataGetDescription(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                       char **out);
OrtStatus *ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *out);
OrtStatus *ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata,
                                                OrtAllocator *allocator, const char *key,
                                                char **out);
OrtStatus *ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata,
                                                 OrtAllocator *allocator, char ***out_keys,
                                                 int64_t *out_count);

/* status.c */
OrtStatus *CreateStatus(OrtErrorCode code, const char *message);
OrtErrorCode GetErrorCode(const OrtStatus *status);
const char *GetErrorMessage(const OrtStatus *status);
void ReleaseStatus(OrtStatus *status);

/* strings.c */
OrtStatus *FillStringTensorElement(OrtValue *value, const char *text, size_t index);
OrtStatus *FillStringTensor(OrtValue *value, const char *const *texts, size_t count);
OrtStatus *GetResizedStringTensorElementBuffer(OrtValue *value, size_t index, size_t length,
                                               char **out);
OrtStatus *GetStringTensorElementLength(const OrtValue *value, size_t index, size_t *out);
OrtStatus *GetStringTensorElement(const OrtValue *value, size_t room, size_t index, void *out);
OrtStatus *GetStringTensorDataLength(const OrtValue *value, size_t *out);
OrtStatus *GetStringTensorContent(const OrtValue *value, void *out, size_t room,
                                  size_t *out_offsets, size_t count);

/* tensors.c */
void ReleaseValue(OrtValue *value);
OrtStatus *CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *shape, size_t rank,
                                  ONNXTensorElementDataType type, OrtValue **out);
OrtStatus *CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *memory, void *data, size_t bytes,
                                          const int64_t *shape, size_t rank,
                                          ONNXTensorElementDataType type, OrtValue **out);
OrtStatus *CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *deleter, void *data, size_t bytes,
                                                    const int64_t *shape, size_t rank,
                                                    ONNXTensorElementDataType type, OrtValue **out);
OrtStatus *GetTensorData(const OrtValue *value, const void **out);
OrtStatus *GetTensorMutableData(OrtValue *value, void **out);
OrtStatus *GetTensorSizeInBytes(const OrtValue *value, size_t *out);
OrtStatus *TensorAt(OrtValue *value, const int64_t *indices, size_t count, void **out);
OrtStatus *GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                     ONNXTensorElementDataType *out_type,
                                                     const int64_t **out_shape, size_t *out_rank);
OrtStatus *GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **out);
OrtStatus *GetValueType(const OrtValue *value, ONNXType *out);
OrtStatus *HasValue(const OrtValue *value, int *out);
OrtStatus *IsTensor(const OrtValue *value, int *out);
OrtStatus *IsSparseTensor(const OrtValue *value, int *out);

/* types.c */
OrtStatus *CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **out);
void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info);
OrtStatus *SetTensorElementType(OrtTensorTypeAndShapeInfo *info, ONNXTensorElementDataType type);
OrtStatus *SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *sizes, size_t rank);
OrtStatus *SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char **names, size_t count);
OrtStatus *GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                ONNXTensorElementDataType *out);
OrtStatus *GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *out);
OrtStatus *GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *out, size_t room);
OrtStatus *GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char **out,
                                 size_t room);
OrtStatus *GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *out);
bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info);
OrtStatus *GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **out);
void ReleaseTypeInfo(OrtTypeInfo *type);
OrtStatus *GetTypeInfo(const OrtValue *value, OrtTypeInfo **out);
OrtStatus *GetOnnxTypeFromTypeInfo(const OrtTypeInfo *type, ONNXType *out);
OrtStatus *GetDenotationFromTypeInfo(const OrtTypeInfo *type, const char **out, size_t *out_length);
OrtStatus *CastTypeInfoToTensorInfo(const OrtTypeInfo *type, const OrtTensorTypeAndShapeInfo **out);
OrtStatus *CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *type, const OrtSequenceTypeInfo **out);
OrtStatus *CastTypeInfoToMapTypeInfo(const OrtTypeInfo *type, const OrtMapTypeInfo **out);
OrtStatus *CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *type, const OrtOptionalTypeInfo **out);
OrtStatus *GetMapKeyType(const OrtMapTypeInfo *type, ONNXTensorElementDataType *out);
OrtStatus *GetSequenceElementType(const OrtSequenceTypeInfo *type, OrtTypeInfo **out);
OrtStatus *GetMapValueType(const OrtMapTypeInfo *type, OrtTypeInfo **out);
OrtStatus *GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo *type, OrtTypeInfo **out);

/* The options of sessions and of runs. Those that have no effect are IGNORED in slots.h. */
#include "stand_in/objects.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

OrtStatus *CreateSessionOptions(OrtSessionOptions **out) {
    NOT_NULL(out);
    CREATE(*out);
    (*out)->log_level = -1;
    return OK;
}

OrtStatus *CloneSessionOptions(const OrtSessionOptions *options, OrtSessionOptions **out) {
    NOT_NULL(options && out);
    OrtSessionOptions *copy;
    CREATE(copy);
    *copy = *options;
    copy->entries = copy->sizes = (OrtKeyValuePairs){0};
    Status status = pairs_set_all(&copy->entries, &options->entries);
    if (!status)
        status = pairs_set_all(&copy->sizes, &options->sizes);
    if (status)
        ReleaseSessionOptions(copy);
    else
        *out = copy;
    return status;
}

void ReleaseSessionOptions(OrtSessionOptions *options) {
    if (!options)
        return;
    pairs_clear(&options->entries);
    pairs_clear(&options->sizes);
    memory_free(options);
}

OrtStatus *SetIntraOpNumThreads(OrtSessionOptions *options, int threads) {
    NOT_NULL(options);
    options->threads = (int)larger(threads, 0);
    return OK;
}

OrtStatus *DisablePerSessionThreads(OrtSessionOptions *options) {
    NOT_NULL(options);
    options->uses_environments_threads = true;
    return OK;
}

OrtStatus *SetSessionGraphOptimizationLevel(OrtSessionOptions *options,
                                            GraphOptimizationLevel level) {
    NOT_NULL(options);
    options->unoptimised = level == ORT_DISABLE_ALL;
    return OK;
}

OrtStatus *SetOptimizedModelFilePath(OrtSessionOptions *options, const char *path) {
    NOT_NULL(options && path);
    options->wants_optimised_model = *path != '\0';
    return OK;
}

OrtStatus *EnableProfiling(OrtSessionOptions *options, const char *prefix) {
    NOT_NULL(options && prefix);
    options->wants_profile = true;
    return OK;
}

OrtStatus *DisableProfiling(OrtSessionOptions *options) {
    NOT_NULL(options);
    options->wants_profile = false;
    return OK;
}

OrtStatus *SetSessionLogSeverityLevel(OrtSessionOptions *options, int level) {
    NOT_NULL(options);
    options->log_level = level;
    return OK;
}

OrtStatus *SessionOptionsSetLoadCancellationFlag(OrtSessionOptions *options, bool cancel) {
    NOT_NULL(options);
    options->load_is_cancelled = cancel;
    return OK;
}

OrtStatus *SetUserLoggingFunction(OrtSessionOptions *options, OrtLoggingFunction function,
                                  void *user) {
    NOT_NULL(options);
    options->log_function = function;
    options->log_user = user;
    return OK;
}

OrtStatus *AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                          int64_t size) {
    NOT_NULL(options && name);
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, size);
    return pairs_set(&options->sizes, name, digits);
}

OrtStatus *AddSessionConfigEntry(OrtSessionOptions *options, const char *key, const char *value) {
    NOT_NULL(options && key && value);
    return pairs_set(&options->entries, key, value);
}

OrtStatus *HasSessionConfigEntry(const OrtSessionOptions *options, const char *key, int *out) {
    NOT_NULL(options && key && out);
    *out = GetKeyValue(&options->entries, key) != NULL;
    return OK;
}

/* `size` holds the room at `value`, and gets the room that is needed. `value` may be NULL. */
OrtStatus *GetSessionConfigEntry(const OrtSessionOptions *options, const char *key, char *value,
                                 size_t *size) {
    NOT_NULL(options && key && size);
    const char *found = GetKeyValue(&options->entries, key);
    if (!found)
        return fail(INGOT_ERROR_ARGUMENT, "the session options have no entry '%s'", key);
    bool fits = !value || *size > strlen(found);
    *size = strlen(found) + 1;
    if (!fits)
        return fail(INGOT_ERROR_ARGUMENT, "the entry '%s' needs %zu bytes", key, *size);
    if (value)
        memcpy(value, found, *size);
    return OK;
}

OrtStatus *CreateRunOptions(OrtRunOptions **out) {
    NOT_NULL(out);
    CREATE(*out);
    (*out)->log_level = -1;
    return OK;
}

void ReleaseRunOptions(OrtRunOptions *options) {
    if (!options)
        return;
    pairs_clear(&options->entries);
    memory_free(options->tag);
    memory_free(options);
}

OrtStatus *RunOptionsSetTerminate(OrtRunOptions *options) {
    NOT_NULL(options);
    options->terminate = true;
    return OK;
}

OrtStatus *RunOptionsUnsetTerminate(OrtRunOptions *options) {
    NOT_NULL(options);
    options->terminate = false;
    return OK;
}

OrtStatus *RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int level) {
    NOT_NULL(options);
    options->log_level = level;
    return OK;
}

OrtStatus *RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *out) {
    NOT_NULL(options && out);
    *out = options->log_level;
    return OK;
}

OrtStatus *RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int level) {
    NOT_NULL(options);
    options->log_verbosity = level;
    return OK;
}

OrtStatus *RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *out) {
    NOT_NULL(options && out);
    *out = options->log_verbosity;
    return OK;
}

OrtStatus *RunOptionsSetRunTag(OrtRunOptions *options, const char *tag) {
    NOT_NULL(options && tag);
    return replace_text(&options->tag, tag);
}

OrtStatus *RunOptionsGetRunTag(const OrtRunOptions *options, const char **out) {
    NOT_NULL(options && out);
    *out = options->tag ? options->tag : "";
    return OK;
}

OrtStatus *AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *value) {
    NOT_NULL(options && key && value);
    return pairs_set(&options->entries, key, value);
}

const char *GetRunConfigEntry(const OrtRunOptions *options, const char *key) {
    return options ? GetKeyValue(&options->entries, key) : NULL;
}

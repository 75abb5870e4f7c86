/* Environments: the log, the default number of threads, and the one provider. */
#include "compiler/c_compiler.h"
#include "stand_in/objects.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

struct OrtThreadingOptions {
    int threads;
};

static const char provider[] = "CPUExecutionProvider";

void log_warning(const Log *log, const char *message) {
    if (log->least_level > ORT_LOGGING_LEVEL_WARNING)
        return;
    if (log->function)
        log->function(log->user, ORT_LOGGING_LEVEL_WARNING, "ingot", log->id, "", message);
    else
        fprintf(stderr, "ingot: warning: %s\n", message);
}

/* In a wheel this library is in ingot/lib, and the `compiler` extra is beside `ingot`. */
static void offer_wheels_zig(void) {
    Dl_info self;
    const char *slash = dladdr(provider, &self) ? strrchr(self.dli_fname, '/') : NULL;
    char path[PATH_MAX];
    if (slash && snprintf(path, sizeof path, "%.*s/../../ziglang/zig",
                          (int)(slash - self.dli_fname), self.dli_fname) < (int)sizeof path)
        offer_zig(path);
}

OrtStatus *CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction function, void *user,
                                                         OrtLoggingLevel level, const char *log_id,
                                                         const OrtThreadingOptions *threading,
                                                         OrtEnv **out) {
    NOT_NULL(out);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, offer_wheels_zig);
    CREATE(*out);
    **out = (OrtEnv){{function, user, (int)level}, threading ? threading->threads : 0};
    snprintf((*out)->log.id, sizeof(*out)->log.id, "%s", log_id ? log_id : "");
    return OK;
}

OrtStatus *CreateEnvWithCustomLogger(OrtLoggingFunction function, void *user, OrtLoggingLevel level,
                                     const char *log_id, OrtEnv **out) {
    return CreateEnvWithCustomLoggerAndGlobalThreadPools(function, user, level, log_id, NULL, out);
}

OrtStatus *CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char *log_id,
                                          const OrtThreadingOptions *threading, OrtEnv **out) {
    return CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, level, log_id, threading, out);
}

OrtStatus *CreateEnv(OrtLoggingLevel level, const char *log_id, OrtEnv **out) {
    return CreateEnvWithGlobalThreadPools(level, log_id, NULL, out);
}

OrtStatus *UpdateEnvWithCustomLogLevel(OrtEnv *environment, OrtLoggingLevel level) {
    NOT_NULL(environment);
    environment->log.least_level = (int)level;
    return OK;
}

void ReleaseEnv(OrtEnv *environment) {
    memory_free(environment);
}

OrtStatus *CreateThreadingOptions(OrtThreadingOptions **out) {
    NOT_NULL(out);
    CREATE(*out);
    return OK;
}

OrtStatus *SetGlobalIntraOpNumThreads(OrtThreadingOptions *threading, int threads) {
    NOT_NULL(threading);
    threading->threads = (int)larger(threads, 0);
    return OK;
}

void ReleaseThreadingOptions(OrtThreadingOptions *threading) {
    memory_free(threading);
}

OrtStatus *GetAvailableProviders(char ***out_names, int *out_count) {
    NOT_NULL(out_names && out_count);
    CREATE(*out_names);
    **out_names = (char *)provider;
    *out_count = 1;
    return OK;
}

OrtStatus *ReleaseAvailableProviders(char **names, int count) {
    (void)count;
    memory_free(names);
    return OK;
}

OrtStatus *SessionOptionsAppendExecutionProvider(OrtSessionOptions *options, const char *name,
                                                 const char *const *keys, const char *const *values,
                                                 size_t count) {
    (void)keys, (void)values, (void)count;
    NOT_NULL(options && name);
    if (strcmp(name, provider) == 0 || strcmp(name, "CPU") == 0)
        return OK;
    return fail(INGOT_ERROR_UNSUPPORTED, "Ingot runs on the CPU, and has no provider '%s'", name);
}

/* The devices that a program could choose among. */
OrtStatus *GetEpDevices(const OrtEnv *environment, const OrtEpDevice *const **out_devices,
                        size_t *out_count) {
    static const OrtEpDevice *const none[1];
    NOT_NULL(environment && out_devices && out_count);
    *out_devices = none;
    *out_count = 0;
    return OK;
}

const char *GetBuildInfoString(void) {
    return "Ingot " INGOT_VERSION ", standing in for ONNX Runtime " ORT_RELEASE;
}

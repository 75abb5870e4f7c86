/* Opening a session. */
#include "compiler/compilation.h"
#include "compiler/folder.h"
#include "runtime/machine.h"
#include "stand_in/objects.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const int64_t patience_ns = 3000000000;

static void on_warning(void *watcher, const char *message) {
    log_warning(((const Watcher *)watcher)->log, message);
}

static int on_progress(void *user, const char *activity) {
    (void)activity;
    Watcher *watcher = user;
    if (!watcher->speak_at_ns)
        watcher->speak_at_ns = now_ns() + patience_ns;
    if (now_ns() > watcher->speak_at_ns) {
        watcher->speak_at_ns = INT64_MAX;
        if (isatty(STDERR_FILENO))
            log_warning(watcher->log, "compiling the model, which takes a while");
    }
    return watcher->stop && *watcher->stop;
}

Listener watcher_listener(Watcher *watcher) {
    return (Listener){on_warning, on_progress, watcher};
}

typedef struct {
    Arena arena;
    const OrtSessionOptions *options;
    SessionRequest request;
    OrtSession *session;
} Opening;

static void open_as_requested(void *state) {
    Opening *opening = state;
    Arena *arena = &opening->arena;
    const OrtSessionOptions *options = opening->options;
    SessionRequest *request = &opening->request;
    request->lenient.flags = getenv(STAND_IN_VARIABLE);
    for (size_t i = 0; i < options->sizes.count; i++)
        PUSH(arena, request->lenient.sizes,
             {options->sizes.keys[i], strtoll(options->sizes.values[i], NULL, 10)});
    if (options->unoptimised)
        request->lenient.flags = arena_printf(arena, "--disable-pass=all %s",
                                              request->lenient.flags ? request->lenient.flags : "");
    ingot_compiler *compiler;
    arena_check(arena, ingot_compiler_create(&compiler));
    Watcher watcher = {&opening->session->log, &options->load_is_cancelled};
    arena_check(arena, session_open(compiler, request, watcher_listener(&watcher),
                                    &opening->session->session));
}

static void parse(void *state) {
    Opening *opening = state;
    const SessionRequest *request = &opening->request;
    onnx_signature(&opening->arena,
                   request->path ? map_in(&opening->arena, request->path) : request->bytes,
                   request->path, &(ImportOptions){0});
}

/* ONNX Runtime has finer codes for a model that does not open. */
static Status with_openings_code(Opening *opening, Status failure) {
    ingot_error_kind kind = ingot_error_get_kind(failure);
    const char *path = opening->request.path;
    if (kind == INGOT_ERROR_CANCELLED)
        return with_code(failure, ORT_MODEL_LOAD_CANCELED);
    if (kind == INGOT_ERROR_IO && path && access(path, F_OK) != 0)
        return with_code(failure, ORT_NO_SUCHFILE);
    Status unparsed =
        kind == INGOT_ERROR_INVALID_MODEL ? arena_try(&opening->arena, parse, opening) : OK;
    ingot_error_free(unparsed);
    return unparsed ? with_code(failure, ORT_INVALID_PROTOBUF) : failure;
}

static Log log_for(const OrtEnv *environment, const OrtSessionOptions *options) {
    Log log = environment->log;
    if (options->log_level >= 0)
        log.least_level = options->log_level;
    if (options->log_function) {
        log.function = options->log_function;
        log.user = options->log_user;
    }
    return log;
}

static Status open_session(const OrtEnv *environment, const OrtSessionOptions *options,
                           const char *path, Bytes bytes, OrtSession **out_session) {
    static const OrtSessionOptions defaults = {.log_level = -1};
    options = options ? options : &defaults;
    OrtSession *session;
    CREATE(session);
    session->log = log_for(environment, options);
    if (options->wants_profile)
        log_warning(&session->log, "Ingot writes no profile; use the command 'ingot profile'");
    if (options->wants_optimised_model)
        log_warning(&session->log,
                    "Ingot writes no optimised ONNX model; 'ingot compile' writes a compiled one");
    /* The program may free its bytes, and the session may have to compile them again. */
    if (!path && (session->bytes = memory_alloc_large(bytes.size)))
        bytes.data = memcpy(session->bytes, bytes.data, bytes.size);
    Opening opening = {.options = options, .request = {path, bytes}, .session = session};
    opening.request.load.size = sizeof opening.request.load;
    opening.request.threads =
        options->uses_environments_threads ? environment->threads : options->threads;
    Status status = path || session->bytes ? arena_try(&opening.arena, open_as_requested, &opening)
                                           : out_of_memory();
    if (status) {
        status = with_openings_code(&opening, status);
        ReleaseSession(session);
    }
    arena_release(&opening.arena);
    *out_session = status ? NULL : session;
    return status;
}

OrtStatus *CreateSession(const OrtEnv *environment, const char *path,
                         const OrtSessionOptions *options, OrtSession **out) {
    NOT_NULL(environment && path && out);
    return open_session(environment, options, path, (Bytes){0}, out);
}

OrtStatus *CreateSessionFromArray(const OrtEnv *environment, const void *model, size_t bytes,
                                  const OrtSessionOptions *options, OrtSession **out) {
    NOT_NULL(environment && model && out);
    return open_session(environment, options, NULL, (Bytes){model, bytes}, out);
}

OrtStatus *CreateSessionWithPrepackedWeightsContainer(const OrtEnv *environment, const char *path,
                                                      const OrtSessionOptions *options,
                                                      OrtPrepackedWeightsContainer *container,
                                                      OrtSession **out) {
    (void)container;
    return CreateSession(environment, path, options, out);
}

OrtStatus *CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *environment, const void *model, size_t bytes, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *container, OrtSession **out) {
    (void)container;
    return CreateSessionFromArray(environment, model, bytes, options, out);
}

void ReleaseSession(OrtSession *session) {
    if (!session)
        return;
    session_free(session->session);
    memory_free(session->bytes);
    memory_free(session);
}

/* No profile was written, so it has no name. */
OrtStatus *SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out) {
    NOT_NULL(session && allocator && out);
    return allocate_text(allocator, "", out);
}

#include "session/session.h"

#include "base/memory.h"
#include "runtime/load/model.h"
#include "session/specialise.h"
#include "session/variants.h"

#include <string.h>

struct Session {
    Recipe *recipe;
    RunCounter *runs;
    Program *usual;
    Variants variants;
};

/* Takes over a reference to the recipe. */
static Status start(Recipe *recipe, Session **out_session) {
    Session *session = *out_session = memory_alloc(sizeof *session);
    if (!session) {
        recipe_release(recipe);
        return out_of_memory();
    }
    session->recipe = recipe;
    session->runs = run_counter_create();
    Status status = session->runs ? OK : out_of_memory();
    if (!status && recipe->usual)
        status = program_create(recipe->usual, recipe->threads, session->runs, &session->usual);
    if (status) {
        session_free(session);
        *out_session = NULL;
    }
    return status;
}

Status session_open(ingot_compiler *compiler, const SessionRequest *request, Listener listener,
                    Session **out_session) {
    *out_session = NULL;
    Recipe *recipe;
    TRY(recipe_open(compiler, request, listener, &recipe));
    return start(recipe, out_session);
}

Status session_copy(const Session *session, Session **out_copy) {
    session->recipe->references++;
    return start(session->recipe, out_copy);
}

void session_free(Session *session) {
    if (!session)
        return;
    variants_free(&session->variants);
    program_release(session->usual);
    run_counter_release(session->runs);
    recipe_release(session->recipe);
    memory_free(session);
}

const Signature *session_signature(const Session *session) {
    return &session->recipe->signature;
}

Program *session_usual_program(const Session *session) {
    return session->usual;
}

static Status find_or_compile(Session *session, const Specialisation *wanted, Listener listener,
                              Program **out_program) {
    if (wanted->is_usual) {
        *out_program = program_retain(session->usual);
        return OK;
    }
    const CompileOptions *options = &wanted->compiler.options;
    Digest key = sha256_finish(options->fingerprint);
    TRY(variants_find(&session->variants, key, listener, out_program));
    if (*out_program)
        return OK;
    ingot_model *model = NULL;
    Status status = recipe_compile(session->recipe, options, listener, &model);
    if (!status)
        status = program_create(model, session->recipe->threads, session->runs, out_program);
    ingot_model_free(model);
    variants_finish(&session->variants, key, *out_program);
    return status;
}

static Status select_program(Session *session, const ingot_tensor *feeds, bool refused,
                             Listener listener, Program **out_program) {
    *out_program = NULL;
    for (;;) {
        Specialisation wanted;
        Status status = specialise_options(session->recipe, feeds, refused, &wanted);
        if (!status)
            status = find_or_compile(session, &wanted, listener, out_program);
        arena_release(&wanted.compiler.arena);
        if (!status || !learn_from_failure(session->recipe, feeds, &wanted, status))
            return status;
        ingot_error_free(status);
    }
}

Status session_select(Session *session, const ingot_tensor *feeds, Listener listener,
                      Program **out_program) {
    return select_program(session, feeds, false, listener, out_program);
}

Status session_select_again(Session *session, const ingot_tensor *feeds, Listener listener,
                            Program **out_program) {
    return select_program(session, feeds, true, listener, out_program);
}

SessionOrigin session_origin(const Session *session) {
    const Recipe *recipe = session->recipe;
    const Source *source = recipe->source;
    SessionOrigin origin = {recipe->fingerprint, source->compiled};
    if (!source->path || source->files.count > 1)
        return origin;
    Bytes bytes = source->compiled ? recipe->usual->contents.bytes : source->bytes;
    Digest identity = file_identity(source->path);
    if (bytes.size <= LARGEST_COPIED_MODEL ||
        memcmp(&identity, &source->files.items[0].identity, sizeof identity) != 0)
        origin.spare = bytes;
    return origin;
}

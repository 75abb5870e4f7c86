/* A session: a model of either kind, run by any number of threads, and compiled again when an ONNX
 * model's inputs call for another structure. The fronts only translate values and errors.
 *
 * It owns its model, so what happens to the files afterwards changes no answer. Every function is
 * safe in any thread, and in the child of a fork at any moment. */
#pragma once

#include "compiler/options.h"
#include "session/program.h"

typedef struct Session Session;

/* Hears of the compilation that a call starts or waits for, on that call's thread. There is
 * progress to hear before anything that takes long. Starts zeroed. */
typedef struct {
    ingot_warning_handler *on_warning;
    ingot_progress_handler *on_progress;
    void *user;
    ingot_report_handler *on_report;
} Listener;

/* Options that come from a program written for ONNX Runtime. They suit any model: a compiled one
 * passes over all of them, and an ONNX one over the sizes that it lacks. Starts zeroed. */
typedef struct {
    const char *flags; /* or NULL; as on the command line, from STAND_IN_VARIABLE */
    LIST(FixedDim) sizes;
} LenientOptions;

#define STAND_IN_VARIABLE "INGOT_STAND_IN_OPTIONS"

typedef struct {
    const char *path; /* or NULL for `bytes`, which must outlive the session and its copies */
    Bytes bytes;
    bool compiled; /* it must be a compiled model, and is trusted as one whatever its name */
    ingot_load_options load;
    int threads;
    LenientOptions lenient;
    const Digest *fingerprint; /* if set, the model must be the one that had it */
} SessionRequest;

/* Takes over `compiler`, whether or not it succeeds. */
MUST_CHECK Status session_open(ingot_compiler *compiler, const SessionRequest *request,
                               Listener listener, Session **out_session);
/* Shares the model, and has contexts, and so a state, of its own. */
MUST_CHECK Status session_copy(const Session *session, Session **out_copy);
void session_free(Session *session);

/* The inputs and outputs, one for each value. An input that is compiled in has a default. */
const Signature *session_signature(const Session *session);

/* The program for inputs that replace no default. NULL if the structure depends on the inputs. It
 * lasts as long as the session. */
Program *session_usual_program(const Session *session);

/* Finds or compiles the program for these inputs: one for each of the signature's, with a NULL
 * `data` if it is not fed. For a sequence, give any one of its tensors. A compilation holds up only
 * the calls that need its result. The caller releases the program. */
MUST_CHECK Status session_select(Session *session, const ingot_tensor *feeds, Listener listener,
                                 Program **out_program);
/* The same, after a run has refused these inputs with INGOT_ERROR_INPUT. If sizes of one name
 * differ, it gives a program that allows that; otherwise the one that it gave before. */
MUST_CHECK Status session_select_again(Session *session, const ingot_tensor *feeds,
                                       Listener listener, Program **out_program);

/* What it takes to open the same model in another process. */
typedef struct {
    Digest fingerprint; /* of the model and the options; it shows accidents, not attacks */
    bool compiled;
    /* The model itself, if it came from one file that is small or no longer at its path. Valid as
     * long as the session. */
    Bytes spare;
} SessionOrigin;

SessionOrigin session_origin(const Session *session);

/* One run: values in, values out. */
#include "compiler/typed.h"
#include "runtime/load/model.h"
#include "stand_in/parts.h"

#include <pthread.h>
#include <string.h>

/* The arguments of Run. */
typedef struct {
    OrtSession *session;
    const OrtRunOptions *options; /* or NULL */
    const char *const *input_names;
    const OrtValue *const *inputs;
    size_t input_count;
    const char *const *output_names;
    size_t output_count;
    OrtValue **outputs; /* NULL where the run is to make one */
} RunArguments;

typedef struct {
    Arena arena;
    const RunArguments *call;
    const Signature *signature;
    const atomic_bool *stop;
    const OrtValue **feeds; /* for each input of the signature; NULL if it is not fed */
    OrtValue **results;     /* for each output of the call, with a reference */
    Program *program;
    Status refusal; /* of that program */
    Slot *slot;
    ingot_tensor *inputs, *outputs; /* for each port of the program */
} Running;

/* Programs mostly name the ports in the model's order, so the search starts at `guess`. */
static int port_number(Arena *arena, DeclaredPorts ports, const char *what, const char *name,
                       size_t guess) {
    if (!name)
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "the name of %s %zu is a null pointer", what,
                   guess);
    for (size_t i = 0; i < (size_t)ports.count; i++) {
        int number = (int)((guess + i) % (size_t)ports.count);
        if (strcmp(ports.items[number].name, name) == 0)
            return number;
    }
    Strings known = {0};
    EACH (port, ports)
        PUSH(arena, known, port->name);
    arena_fail(arena, INGOT_ERROR_INPUT, "the model has no %s '%s'%s", what, name,
               suggest(arena, name, known));
}

/* Returns whether a default is replaced. */
static bool match_inputs(Running *r) {
    const RunArguments *call = r->call;
    bool replaces_default = false;
    r->feeds = NEW(&r->arena, const OrtValue *, r->signature->inputs.count);
    for (size_t i = 0; i < call->input_count; i++) {
        int number = port_number(&r->arena, r->signature->inputs, "input", call->input_names[i], i);
        if (!call->inputs[i])
            arena_fail(&r->arena, INGOT_ERROR_ARGUMENT, "input '%s' is a null pointer",
                       call->input_names[i]);
        r->feeds[number] = call->inputs[i];
        replaces_default |= r->signature->inputs.items[number].has_default;
    }
    return replaces_default;
}

/* `again` is for after a program has refused the inputs. */
static Program *select_program(Running *r, bool again) {
    ingot_tensor *samples = NEW(&r->arena, ingot_tensor, r->signature->inputs.count);
    for (int i = 0; i < r->signature->inputs.count; i++) {
        const OrtValue *sample = r->feeds[i];
        if (sample && sample->kind == ONNX_TYPE_SEQUENCE && sample->item_count)
            sample = sample->items[0];
        if (sample && sample->kind == ONNX_TYPE_TENSOR)
            samples[i] = fed_tensor(sample);
    }
    Watcher watcher = {&r->call->session->log, r->stop};
    Program *program;
    arena_check(&r->arena,
                (again ? session_select_again : session_select)(
                    r->call->session->session, samples, watcher_listener(&watcher), &program));
    return program;
}

/* Takes a slot of the program, and learns the outputs' shapes from it. */
static void prepare(Running *r) {
    const ingot_model *model = r->program->model;
    size_t input_count = ingot_model_input_count(model),
           output_count = ingot_model_output_count(model);
    r->inputs = NEW(&r->arena, ingot_tensor, input_count);
    r->outputs = NEW(&r->arena, ingot_tensor, output_count);
    for (int i = 0, port = 0; (size_t)port < input_count; port += part_count(&model->inputs[port]))
        value_to_parts(&r->arena, &model->inputs[port], r->feeds[i++], &r->inputs[port]);
    Slot *slot;
    arena_check(&r->arena, program_take(r->program, &slot));
    r->slot = slot;
    arena_check(&r->arena,
                ingot_prepare(slot->context, r->inputs, input_count, r->outputs, output_count));
}

/* The first port of each output of the call. */
static int *match_outputs(Running *r) {
    const ingot_port *ports = r->program->model->outputs;
    int *firsts = NEW(&r->arena, int, r->signature->outputs.count);
    for (int i = 1; i < r->signature->outputs.count; i++)
        firsts[i] = firsts[i - 1] + part_count(&ports[firsts[i - 1]]);
    int *wanted = NEW(&r->arena, int, r->call->output_count);
    for (size_t i = 0; i < r->call->output_count; i++)
        wanted[i] = firsts[port_number(&r->arena, r->signature->outputs, "output",
                                       r->call->output_names[i], i)];
    return wanted;
}

static void require_fit(Running *r, int port, const OrtValue *given) {
    const ingot_port *about = &r->program->model->outputs[port];
    const ingot_tensor *output = &r->outputs[port];
    bool fits = given->kind == ONNX_TYPE_TENSOR && !*about->part &&
                given->tensor.dtype == output->dtype && given->tensor.rank == output->rank;
    for (int axis = 0; fits && output->shape && axis < output->rank; axis++)
        fits = given->shape[axis] == output->shape[axis];
    if (!fits)
        arena_fail(
            &r->arena, INGOT_ERROR_INPUT,
            "the value given for output '%s' has another type or shape than the result; give "
            "none, and the run makes one",
            about->name);
}

/* A tensor of numbers whose shape is known by now is written straight into its value. */
static void place_output(Running *r, int port, const OrtValue *given, OrtValue **out_result) {
    ingot_tensor *output = &r->outputs[port];
    if (given) {
        require_fit(r, port, given);
        *out_result = value_retain(given);
    }
    if (*r->program->model->outputs[port].part || output->dtype == INGOT_STRING || !output->shape ||
        output->data)
        return;
    if (!given)
        arena_check(&r->arena, tensor_create(&default_allocator, output->dtype, output->shape,
                                             (size_t)output->rank, out_result));
    output->data = (*out_result)->tensor.data;
}

static void collect_output(Running *r, int port, OrtValue **result) {
    const ingot_tensor *output = &r->outputs[port];
    if (!*result) {
        arena_check(&r->arena, value_from_parts(&r->program->model->outputs[port], output, result));
    } else if ((*result)->tensor.data != output->data) {
        require_fit(r, port, *result);
        arena_check(&r->arena, tensor_write(*result, 0, output->data, (*result)->elements));
    }
}

static void run_program(void *state) {
    Running *r = state;
    const RunArguments *call = r->call;
    prepare(r);
    const ingot_model *model = r->program->model;
    const int *wanted = match_outputs(r);
    for (size_t i = 0; i < call->output_count; i++)
        place_output(r, wanted[i], call->outputs[i], &r->results[i]);
    arena_check(&r->arena, slot_run(r->slot, r->inputs, ingot_model_input_count(model), r->outputs,
                                    ingot_model_output_count(model), r->stop));
    for (size_t i = 0; i < call->output_count; i++)
        collect_output(r, wanted[i], &r->results[i]);
}

/* Gives the caller the outputs that were made, if the run succeeds. */
static Status try_program(Running *r) {
    Status status = arena_try(&r->arena, run_program, r);
    if (r->slot)
        slot_give_back(r->slot);
    r->slot = NULL;
    for (size_t i = 0; i < r->call->output_count; i++) {
        if (status || r->call->outputs[i])
            ReleaseValue(r->results[i]);
        else
            r->call->outputs[i] = r->results[i];
        r->results[i] = NULL;
    }
    return status;
}

static void run_call(void *state) {
    Running *r = state;
    r->results = NEW(&r->arena, OrtValue *, r->call->output_count);
    bool replaces_default = match_inputs(r);
    Program *usual = session_usual_program(r->call->session->session);
    r->program = usual && !replaces_default ? program_retain(usual) : select_program(r, false);
    r->refusal = try_program(r);
    if (!r->refusal || ingot_error_get_kind(r->refusal) != INGOT_ERROR_INPUT)
        return;
    /* Sizes of one name may differ, which another program allows. */
    Program *first = r->program;
    r->program = select_program(r, true);
    bool is_other = r->program != first;
    program_release(first);
    if (is_other) {
        ingot_error_free(r->refusal);
        r->refusal = try_program(r);
    }
}

static Status check_call(const RunArguments *call) {
    if (!call->session || (call->input_count && (!call->input_names || !call->inputs)) ||
        !call->output_names || !call->outputs)
        return fail(INGOT_ERROR_ARGUMENT, "a run was given a null pointer");
    return call->output_count ? OK : fail(INGOT_ERROR_ARGUMENT, "a run needs at least one output");
}

static Status serve(const RunArguments *call) {
    /* The arena starts on the stack: its first block would cost more than a small model's run. */
    _Alignas(16) uint8_t room[2048] = {0};
    Running r = {{.next = room, .end = room + sizeof room},
                 call,
                 session_signature(call->session->session),
                 call->options ? &call->options->terminate : NULL};
    Status status = arena_try(&r.arena, run_call, &r);
    program_release(r.program);
    arena_release(&r.arena);
    if (status)
        ingot_error_free(r.refusal);
    return status ? status : r.refusal;
}

OrtStatus *Run(OrtSession *session, const OrtRunOptions *options, const char *const *input_names,
               const OrtValue *const *inputs, size_t input_count, const char *const *output_names,
               size_t output_count, OrtValue **outputs) {
    RunArguments call = {session,     options,      input_names,  inputs,
                         input_count, output_names, output_count, outputs};
    TRY(check_call(&call));
    return serve(&call);
}

typedef struct {
    RunArguments call;
    RunAsyncCallbackFn callback;
    void *user;
} Errand;

static void *run_errand(void *state) {
    Errand errand = *(Errand *)state;
    memory_free(state);
    Status status = serve(&errand.call);
    errand.callback(errand.user, errand.call.outputs, status ? 0 : errand.call.output_count,
                    status);
    return NULL;
}

/* The caller keeps all the arguments alive until the callback, which owns the status. */
OrtStatus *RunAsync(OrtSession *session, const OrtRunOptions *options,
                    const char *const *input_names, const OrtValue *const *inputs,
                    size_t input_count, const char *const *output_names, size_t output_count,
                    OrtValue **outputs, RunAsyncCallbackFn callback, void *user) {
    NOT_NULL(callback);
    RunArguments call = {session,     options,      input_names,  inputs,
                         input_count, output_names, output_count, outputs};
    TRY(check_call(&call));
    Errand *errand;
    CREATE(errand);
    *errand = (Errand){call, callback, user};
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_errand, errand) != 0) {
        memory_free(errand);
        return fail(INGOT_ERROR_MEMORY, "no thread can be started for the run");
    }
    pthread_detach(thread);
    return OK;
}

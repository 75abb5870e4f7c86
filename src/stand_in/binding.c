/* IoBinding: the arguments of Run, given beforehand. */
#include "stand_in/values.h"

#include <string.h>

/* In the order in which they were first bound. */
typedef struct {
    char **names;
    OrtValue **values; /* NULL for an output that the run is to make */
    size_t count;
} Bound;

struct OrtIoBinding {
    Bound inputs, outputs;
    OrtValue **results; /* of the last run, one for each output; NULL if there are none */
};

static Status append(Bound *bound, const char *name) {
    size_t count = bound->count;
    char **names = memory_alloc((count + 1) * sizeof *names);
    OrtValue **values = memory_alloc((count + 1) * sizeof *values);
    Status status = names && values ? replace_text(&names[count], name) : out_of_memory();
    for (size_t i = 0; !status && i < count; i++) {
        names[i] = bound->names[i];
        values[i] = bound->values[i];
    }
    memory_free(status ? names : bound->names);
    memory_free(status ? values : bound->values);
    if (!status)
        *bound = (Bound){names, values, count + 1};
    return status;
}

static Status bind_value(Bound *bound, const char *name, const OrtValue *value) {
    size_t i = 0;
    while (i < bound->count && strcmp(bound->names[i], name) != 0)
        i++;
    if (i == bound->count)
        TRY(append(bound, name));
    OrtValue *replaced = bound->values[i];
    bound->values[i] = value ? value_retain(value) : NULL;
    ReleaseValue(replaced);
    return OK;
}

static void clear(Bound *bound) {
    for (size_t i = 0; i < bound->count; i++) {
        memory_free(bound->names[i]);
        ReleaseValue(bound->values[i]);
    }
    memory_free(bound->names);
    memory_free(bound->values);
    *bound = (Bound){0};
}

static void forget_results(OrtIoBinding *binding) {
    for (size_t i = 0; binding->results && i < binding->outputs.count; i++)
        ReleaseValue(binding->results[i]);
    memory_free(binding->results);
    binding->results = NULL;
}

OrtStatus *CreateIoBinding(OrtSession *session, OrtIoBinding **out) {
    NOT_NULL(session && out);
    CREATE(*out);
    return OK;
}

void ClearBoundInputs(OrtIoBinding *binding) {
    if (binding)
        clear(&binding->inputs);
}

void ClearBoundOutputs(OrtIoBinding *binding) {
    if (!binding)
        return;
    forget_results(binding);
    clear(&binding->outputs);
}

void ReleaseIoBinding(OrtIoBinding *binding) {
    ClearBoundInputs(binding);
    ClearBoundOutputs(binding);
    memory_free(binding);
}

OrtStatus *BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    NOT_NULL(binding && name && value);
    return bind_value(&binding->inputs, name, value);
}

OrtStatus *BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    NOT_NULL(binding && name && value);
    forget_results(binding);
    return bind_value(&binding->outputs, name, value);
}

OrtStatus *BindOutputToDevice(OrtIoBinding *binding, const char *name,
                              const OrtMemoryInfo *memory) {
    NOT_NULL(binding && name && memory);
    forget_results(binding);
    return bind_value(&binding->outputs, name, NULL);
}

OrtStatus *RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                          const OrtIoBinding *given) {
    NOT_NULL(given);
    OrtIoBinding *binding = (OrtIoBinding *)given;
    const Bound *inputs = &binding->inputs, *outputs = &binding->outputs;
    if (!outputs->count)
        return fail(INGOT_ERROR_ARGUMENT, "no output is bound");
    forget_results(binding);
    if (!(binding->results = memory_alloc(outputs->count * sizeof *binding->results)))
        return out_of_memory();
    for (size_t i = 0; i < outputs->count; i++)
        binding->results[i] = outputs->values[i] ? value_retain(outputs->values[i]) : NULL;
    Status status = Run(session, options, (const char *const *)inputs->names,
                        (const OrtValue *const *)inputs->values, inputs->count,
                        (const char *const *)outputs->names, outputs->count, binding->results);
    if (status)
        forget_results(binding);
    return status;
}

/* The names follow one another, with no NUL between them. */
OrtStatus *GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator,
                               char **out_names, size_t **out_lengths, size_t *out_count) {
    NOT_NULL(binding && allocator && out_names && out_lengths && out_count);
    const Bound *outputs = &binding->outputs;
    void *names = NULL, *lengths = NULL;
    size_t bytes = 0;
    for (size_t i = 0; i < outputs->count; i++)
        bytes += strlen(outputs->names[i]);
    if (outputs->count) {
        TRY(allocate(allocator, bytes, &names));
        Status status = allocate(allocator, outputs->count * sizeof(size_t), &lengths);
        if (status) {
            allocator->Free(allocator, names);
            return status;
        }
    }
    *out_names = names;
    *out_lengths = lengths;
    *out_count = outputs->count;
    for (size_t i = 0; i < outputs->count; i++) {
        (*out_lengths)[i] = strlen(outputs->names[i]);
        names = mempcpy(names, outputs->names[i], (*out_lengths)[i]);
    }
    return OK;
}

OrtStatus *GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator,
                                OrtValue ***out_values, size_t *out_count) {
    NOT_NULL(binding && allocator && out_values && out_count);
    const Bound *outputs = &binding->outputs;
    OrtValue *const *values = binding->results ? binding->results : outputs->values;
    for (size_t i = 0; i < outputs->count; i++)
        if (!values[i])
            return fail(INGOT_ERROR_ARGUMENT, "output '%s' has no value before a run",
                        outputs->names[i]);
    void *room = NULL;
    if (outputs->count)
        TRY(allocate(allocator, outputs->count * sizeof *values, &room));
    *out_values = room;
    *out_count = outputs->count;
    for (size_t i = 0; i < outputs->count; i++)
        (*out_values)[i] = value_retain(values[i]);
    return OK;
}

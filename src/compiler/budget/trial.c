#include "compiler/budget/trial.h"

#include "passes/precision/layers.h"
#include "runtime/context.h"

#include <string.h>

/* Feeding. */

static bool is_switches(const ingot_port *port) {
    return strcmp(port->part, SWITCHES_PART) == 0;
}

/* As the command's --input has them: the parts of a sequence or an optional are NAME.PART. */
static Strings input_names(const Trial *trial) {
    Strings names = {0};
    for (size_t i = 0; i < trial->input_count; i++) {
        const ingot_port *port = ingot_model_input(trial->model, i);
        if (!is_switches(port))
            PUSH(trial->arena, names,
                 arena_printf(trial->arena, "%s%s%s", port->name, *port->part ? "." : "",
                              port->part));
    }
    return names;
}

static int port_named(Arena *arena, const Sample *sample, Strings names, const char *name) {
    Text list = {arena};
    EACH (known, names) {
        if (strcmp(*known, name) == 0)
            return (int)(known - names.items);
        text_printf(&list, "%s'%s'", list.length ? ", " : "", *known);
    }
    arena_fail(arena, INGOT_ERROR_INPUT,
               "%s holds '%s', but the model has no such input%s\nits inputs are: %s",
               sample->label, name, suggest(arena, name, names), text_string(&list));
}

static void match_sample(const Trial *trial, const Sample *sample, Strings names,
                         ingot_tensor *row) {
    Arena *arena = trial->arena;
    EACH (value, sample->values)
        if (value->input) {
            ingot_tensor *place = &row[port_named(arena, sample, names, value->input)];
            if (place->data)
                arena_fail(arena, INGOT_ERROR_INPUT, "%s holds '%s' twice", sample->label,
                           value->input);
            *place = value->value;
        }
    int next = 0;
    EACH (value, sample->values) {
        if (value->input)
            continue;
        while (next < names.count &&
               (row[next].data || ingot_model_input(trial->model, (size_t)next)->fixed))
            next++;
        if (next == names.count)
            arena_fail(arena, INGOT_ERROR_INPUT, "%s holds more arrays than the model has inputs",
                       sample->label);
        row[next] = value->value;
    }
}

static void check_input(Arena *arena, const Sample *sample, const char *name,
                        const ingot_port *port, ingot_tensor *input) {
    if (!input->data && port->fixed)
        *input = (ingot_tensor){NULL, 0, port->shape, port->rank, port->dtype};
    else if (!input->data)
        arena_fail(arena, INGOT_ERROR_INPUT, "%s lacks the input '%s'", sample->label, name);
    else if (input->dtype != port->dtype)
        arena_fail(arena, INGOT_ERROR_INPUT,
                   "%s has '%s' in %s, but the model takes %s; convert it with astype",
                   sample->label, name, dtype_name(input->dtype), dtype_name(port->dtype));
}

static void feed_samples(Trial *trial) {
    Arena *arena = trial->arena;
    const Samples samples = trial->compilation->compiler->options.samples;
    const Strings names = input_names(trial);
    ingot_tensor switches = {0};
    if ((size_t)names.count < trial->input_count) {
        const ingot_port *port = ingot_model_input(trial->model, (size_t)names.count);
        trial->formats = NEW(arena, int32_t, port->shape[0]);
        switches = (ingot_tensor){trial->formats, (size_t)port->shape[0] * sizeof(int32_t),
                                  port->shape, 1, INGOT_INT32};
    }
    ingot_tensor *row = trial->inputs =
        NEW(arena, ingot_tensor, (size_t)samples.count * trial->input_count);
    EACH (sample, samples) {
        match_sample(trial, sample, names, row);
        for (int i = 0; i < names.count; i++)
            check_input(arena, sample, names.items[i], ingot_model_input(trial->model, (size_t)i),
                        &row[i]);
        if (trial->formats)
            row[names.count] = switches;
        row += trial->input_count;
    }
}

/* Running. */

static void close_trial(void *state) {
    Trial *trial = state;
    ingot_context_free(trial->context);
    ingot_model_free(trial->model);
}

Trial *open_trial(const Compilation *compilation, Modules modules, const Target *target,
                  const char *activity) {
    Arena *arena = arena_child(compilation->arena);
    Trial *trial = COPY(arena, Trial, (&(Trial){arena, compilation, activity}), 1);
    arena_defer(arena, close_trial, trial);
    load_interpreted(compilation, arena, modules, target, &trial->model);
    arena_check(arena, ingot_context_create(trial->model, NULL, &trial->context));
    trial->input_count = ingot_model_input_count(trial->model);
    trial->output_count = ingot_model_output_count(trial->model);
    trial->outputs = NEW(arena, ingot_tensor, trial->output_count);
    feed_samples(trial);
    return trial;
}

static Status try_sample(Trial *trial, int sample) {
    report_progress(trial->compilation, trial->arena, "%s", trial->activity);
    /* Random operators give the same numbers on every run, or they would count as error. */
    trial->context->seed_is_given = true;
    trial->context->seed = trial->context->finished_runs = 0;
    memset(trial->outputs, 0, trial->output_count * sizeof *trial->outputs);
    return status_in(ingot_run(trial->context, trial->inputs + (size_t)sample * trial->input_count,
                               trial->input_count, trial->outputs, trial->output_count),
                     "%s", trial->compilation->compiler->options.samples.items[sample].label);
}

void run_sample(Trial *trial, int sample) {
    arena_check(trial->arena, try_sample(trial, sample));
}

/* Measuring. */

References find_references(Arena *arena, const Trial *trial) {
    const int samples = trial->compilation->compiler->options.samples.count;
    References references = {0};
    for (size_t i = 0; i < trial->output_count; i++) {
        const ingot_port *port = ingot_model_output(trial->model, i);
        if (dtype_kind(port->dtype) == KIND_FLOAT && strcmp(port->part, PROBE_PART) != 0)
            PUSH(arena, references,
                 {arena_printf(arena, "%s", port->name), i, NEW(arena, ingot_tensor, samples)});
    }
    if (!references.count)
        arena_fail(arena, INGOT_ERROR_ARGUMENT,
                   "--max-error measures float outputs, and the model has none; add one, such as "
                   "its scores, with --outputs");
    return references;
}

static int64_t elements_of(const ingot_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

void keep_references(Arena *arena, References references, const Trial *trial, int sample) {
    EACH (reference, references) {
        ingot_tensor kept = trial->outputs[reference->port];
        kept.bytes = (size_t)(elements_of(&kept) * dtype_size(kept.dtype));
        kept.data = COPY(arena, uint8_t, kept.data, kept.bytes);
        kept.shape = COPY(arena, int64_t, kept.shape, kept.rank);
        reference->by_sample[sample] = kept;
    }
}

static double element_at(const ingot_tensor *tensor, int64_t i) {
    if (tensor->dtype == INGOT_FLOAT)
        return ((const float *)tensor->data)[i];
    return dtype_read_double(tensor->dtype, (char *)tensor->data + i * dtype_size(tensor->dtype));
}

static double relative_error(const ingot_tensor *got, const ingot_tensor *wanted) {
    bool same_shape = got->rank == wanted->rank;
    for (int axis = 0; same_shape && axis < got->rank; axis++)
        same_shape = got->shape[axis] == wanted->shape[axis];
    if (!same_shape)
        return INFINITY;
    double noise = 0, signal = 0;
    for (int64_t i = 0, count = elements_of(got); i < count; i++) {
        const double x = element_at(got, i), y = element_at(wanted, i);
        if (isfinite(x) && isfinite(y)) {
            noise += (x - y) * (x - y);
            signal += y * y;
        } else if (x != y && !(isnan(x) && isnan(y))) {
            return INFINITY;
        }
    }
    return noise == 0 ? 0 : isinf(noise) ? INFINITY : sqrt(noise / signal);
}

double sample_error(Trial *trial, References references, int sample, double *worst) {
    const Status failure = try_sample(trial, sample);
    if (failure && ingot_error_get_kind(failure) != INGOT_ERROR_RUN &&
        ingot_error_get_kind(failure) != INGOT_ERROR_INPUT)
        arena_raise(trial->arena, failure);
    if (failure) {
        ingot_error_free(failure);
        return INFINITY;
    }
    double largest = 0;
    for (int i = 0; i < references.count; i++) {
        const Reference *reference = &references.items[i];
        const double error =
            relative_error(&trial->outputs[reference->port], &reference->by_sample[sample]);
        largest = fmax(largest, error);
        if (worst)
            worst[i] = fmax(worst[i], error);
    }
    return largest;
}

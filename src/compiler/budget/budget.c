#include "compiler/budget/budget.h"

#include "base/printable.h"
#include "compiler/budget/search.h"

/* Two to calibrate and two to check. */
enum { MIN_SAMPLES = 4 };

typedef struct {
    Compilation *compilation;
    Arena *arena;
    Modules modules;
    const Target *tuned; /* the target whose times count */
    Targets runnable;    /* those that this machine runs, or else its own */
    bool runs_all;
    double limit;
    Layers layers;
    References references;
    double time_between; /* the layers */
    int32_t *formats;
    double *errors[2]; /* by reference: the largest of the checking and the calibrating samples */
} Budget;

void check_budget_options(Arena *arena, const CompileOptions *options) {
    const char *problem = NULL;
    if (!options->has_budget)
        problem = options->samples.count ? "--samples serve --max-error; give that too" : NULL;
    else if (options->precision != PRECISION_FLOAT32 || options->weights != WEIGHTS_AS_GIVEN)
        problem = "--max-error chooses each layer's precision; leave out --precision and --weights";
    else if (options->import.states.count)
        problem = "--max-error cannot measure the error that builds up in a --state; "
                  "use --precision fast";
    else if (!options->samples.count)
        problem = "--max-error needs --samples: real inputs, on which to measure the error";
    else if (options->samples.count < MIN_SAMPLES)
        problem = arena_printf(arena,
                               "--max-error needs at least %d different samples, and has %d; half "
                               "calibrate and half check, so 16 or more are better",
                               MIN_SAMPLES, options->samples.count);
    if (problem)
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "%s", problem);
}

static Modules alone(Arena *arena, const Module *module) {
    Modules modules = {0};
    PUSH(arena, modules, module);
    return modules;
}

static void find_targets(Budget *b) {
    const Targets targets = compilation_targets(b->compilation);
    EACH (target, targets)
        if (cpu_meets((*target)->elf_machine, (*target)->features))
            PUSH(b->arena, b->runnable, *target);
    b->runs_all = b->runnable.count == targets.count;
    if (!b->runnable.count) {
        const Target *native;
        arena_check(b->arena, target_find("native", &native));
        PUSH(b->arena, b->runnable, native);
    }
    b->tuned = (targets.count ? targets : b->runnable).items[0];
}

/* Calibrating. */

/* Runs the float32 model, for its outputs, the layers' statistics and their sizes. */
static void observe(Budget *b) {
    const Module *probed = with_probes(b->modules.items[0], b->layers);
    Trial *trial = open_trial(b->compilation, alone(b->arena, probed), b->runnable.items[0],
                              "calibrating on the samples");
    b->references = find_references(b->arena, trial);
    for (int i = 0; i < b->compilation->compiler->options.samples.count; i++) {
        run_sample(trial, i);
        keep_references(b->arena, b->references, trial, i);
        if (calibrates(i))
            b->time_between += record_probes(
                b->layers, trial->outputs + b->modules.items[0]->outputs.count, b->tuned);
    }
    arena_release(trial->arena);
}

static void withdraw(Layer *layer, Format format) {
    layer->offers[format] = false;
    layer->time[format] = INFINITY;
}

/* Leaves each layer the formats that are quicker than its more exact ones. */
static void settle_offers(const Budget *b, Layer *layer) {
    const bool has_kernels = !b->compilation->compiler->options.no_codegen;
    const double *time = layer->time;
    /* Integer sums are the same on every CPU, but what 16 bits give has to be seen. */
    if (!has_kernels || !b->runs_all || time[FORMAT_16_BITS] >= time[FORMAT_FLOAT32])
        withdraw(layer, FORMAT_16_BITS);
    report_progress(b->compilation, b->arena, "rounding the weights");
    if (has_kernels && time[FORMAT_INT8] < fmin(time[FORMAT_FLOAT32], time[FORMAT_16_BITS]))
        layer->int8 = calibrate_int8(b->compilation->arena, b->modules.items[0], layer->node,
                                     layer->channels);
    if (!layer->int8)
        withdraw(layer, FORMAT_INT8);
}

/* Choosing. */

static Modules with_chosen_formats(const Budget *b) {
    const Module *general = b->modules.items[0];
    Modules modules = alone(b->compilation->arena, with_formats(general, b->layers, b->formats));
    for (int i = 1; i < b->modules.count; i++)
        PUSH(b->compilation->arena, modules,
             gear_with_formats(b->modules.items[i], general, b->layers, b->formats, b->tuned));
    return modules;
}

/* Whether the model that these moves make keeps to the budget, with the kernels that it will have.
 */
static bool passes_check(Budget *b, Moves moves) {
    make_moves(moves, moves.count, b->layers, b->formats);
    for (size_t i = 0; i < COUNT(b->errors); i++)
        b->errors[i] = NEW(b->arena, double, b->references.count);
    if (!moves.count)
        return true;
    const Modules modules = with_chosen_formats(b);
    bool within = true;
    for (int t = 0; within && t < b->runnable.count; t++) {
        Trial *trial =
            open_trial(b->compilation, modules, b->runnable.items[t], "checking the error");
        for (int i = 0; within && i < b->compilation->compiler->options.samples.count; i++)
            within = sample_error(trial, b->references, i, b->errors[calibrates(i)]) <= b->limit;
        arena_release(trial->arena);
    }
    return within;
}

static Moves quickest_moves(const Budget *b) {
    Moves moves = {0};
    for (int i = 0; i < b->layers.count; i++) {
        Format format = FORMAT_COUNT - 1;
        while (!b->layers.items[i].offers[format])
            format--;
        if (format != FORMAT_FLOAT32)
            PUSH(b->arena, moves, {i, format});
    }
    return moves;
}

static void choose_formats(Budget *b) {
    if (passes_check(b, quickest_moves(b)))
        return;
    const Module *switched = with_switches(b->modules.items[0], b->layers);
    Trial *trial = open_trial(b->compilation, alone(b->arena, switched), b->runnable.items[0],
                              "measuring each layer's error");
    Moves moves = search_moves(b->arena, trial, b->layers, b->references, b->limit);
    arena_release(trial->arena);
    for (int undone = 1; !passes_check(b, moves); undone *= 2)
        moves.count = (int)larger(moves.count - undone, 0);
}

/* Reporting. */

static const char *const format_names[FORMAT_COUNT] = {"float32", "16 bits", "int8"};

/* For names from the model. */
static const char *printable(Arena *arena, const char *name) {
    char *text = NEW(arena, char, write_printable(NULL, name, false) + 1);
    write_printable(text, name, false);
    return text;
}

static const char *why_float32(const Budget *b) {
    if (b->compilation->compiler->options.no_codegen)
        return "--no-codegen has no narrow kernels";
    if (quickest_moves(b).count)
        return "nothing narrower meets the budget";
    return arena_printf(b->arena, "no layer that may be narrower would be quicker on %s",
                        b->tuned->name);
}

static void describe_choice(const Budget *b, Text *text) {
    int counts[FORMAT_COUNT] = {0};
    double before = b->time_between, after = b->time_between;
    for (int i = 0; i < b->layers.count; i++) {
        counts[b->formats[i]]++;
        before += b->layers.items[i].time[FORMAT_FLOAT32];
        after += b->layers.items[i].time[b->formats[i]];
    }
    if (counts[FORMAT_FLOAT32] == b->layers.count) {
        text_printf(text, "the model stays in float32, because %s", why_float32(b));
        return;
    }
    text_printf(text, "each layer's precision, and its share of the time:\n");
    for (int i = 0; i < b->layers.count; i++) {
        const Layer *layer = &b->layers.items[i];
        text_printf(text, "  %-7s %3.0f%%  %s\n", format_names[b->formats[i]],
                    100 * layer->time[b->formats[i]] / after,
                    printable(b->arena, layer->node->origin->text));
    }
    text_printf(text, "layers: %d in int8, %d in 16 bits, %d in float32\n", counts[FORMAT_INT8],
                counts[FORMAT_16_BITS], counts[FORMAT_FLOAT32]);
    const int samples = b->compilation->compiler->options.samples.count;
    for (int i = 0; i < b->references.count; i++)
        text_printf(text,
                    "error of '%s': at most %.2g on the %d samples that calibrated, and %.2g on "
                    "the other %d\n",
                    printable(b->arena, b->references.items[i].name), b->errors[true][i],
                    samples - samples / 2, b->errors[false][i], samples / 2);
    text_printf(text, "expected speed on %s: %.1f times that of float32", b->tuned->name,
                before / after);
}

static void report_choice(const Budget *b) {
    const ingot_compiler *compiler = b->compilation->compiler;
    Text text = {b->arena};
    text_printf(&text, "with --max-error %g, ", compiler->options.max_error);
    describe_choice(b, &text);
    if (!b->runs_all)
        text_printf(&text, "\n16 bits were not tried, since this CPU cannot run every target");
    if (compiler->on_report)
        compiler->on_report(compiler->report_user, text_string(&text));
}

/* The fewer samples check, the likelier another input is to be worse than them all, so the more is
 * held back. Some always is, since compiled loops add in another order than the trials' do. */
static double limit_of(const CompileOptions *options) {
    const int checking = options->samples.count / 2;
    return options->max_error * fmin(checking / (checking + 1.0), 0.97);
}

Modules meet_budget(Compilation *compilation, Modules modules) {
    Budget b = {compilation, arena_child(compilation->arena), modules,
                .limit = limit_of(&compilation->compiler->options)};
    find_targets(&b);
    b.layers = find_layers(b.arena, modules.items[0], b.tuned);
    b.formats = NEW(b.arena, int32_t, b.layers.count);
    observe(&b);
    EACH (layer, b.layers)
        settle_offers(&b, layer);
    choose_formats(&b);
    report_choice(&b);
    modules = with_chosen_formats(&b);
    arena_release(b.arena);
    return modules;
}

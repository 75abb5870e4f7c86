#include "compiler/options.h"

#include "base/memory.h"
#include "compiler/budget/samples.h"
#include "compiler/folder.h"
#include "compiler/image_settings.h"
#include "compiler/tensor_file.h"
#include "compiler/typed.h"
#include "onnx/input_layout.h"

#include <string.h>
#include <strings.h>

/* A later setting for the same name replaces the earlier one. The list is built afresh, so that a
 * copy of the options from before stays as it was. */
#define REPLACE(arena, list, key, entry)                                                           \
    do {                                                                                           \
        __typeof__(list) kept_ = {0};                                                              \
        EACH (old_, list)                                                                          \
            if (strcmp(old_->key, (entry).key) != 0)                                               \
                PUSH(arena, kept_, *old_);                                                         \
        PUSH(arena, kept_, entry);                                                                 \
        (list) = kept_;                                                                            \
    } while (0)

static void set_shape(Arena *arena, CompileOptions *options, const char *value) {
    NamedShapes shapes = parse_named_shapes(arena, value);
    EACH (shape, shapes)
        REPLACE(arena, options->import.shapes, input, *shape);
}

static void set_dim(Arena *arena, CompileOptions *options, const char *value) {
    NamedShapes entries = parse_named_sizes(arena, value);
    EACH (entry, entries)
        REPLACE(arena, options->dims, input, *entry);
    __typeof__(options->import.dims) fixed = {0};
    EACH (entry, options->dims)
        if (entry->rank == 1)
            PUSH(arena, fixed, {entry->input, entry->sizes[0]});
    options->import.dims = fixed;
}

static void copy_strings(Arena *arena, Sha256 *hash, ingot_string *strings, int64_t count) {
    for (ingot_string *string = strings; string < strings + count; string++) {
        string->text = COPY(arena, char, string->text, string->length);
        sha256_add_field(hash, string->text, (size_t)string->length);
    }
}

static FixedValue copy_value(Arena *arena, Sha256 *hash, const char *input,
                             const ingot_tensor *given) {
    bool is_text = given->dtype == INGOT_STRING;
    int64_t element = is_text ? (int64_t)sizeof(ingot_string) : dtype_size(given->dtype);
    int64_t bytes = element;
    bool valid =
        element && given->rank >= 0 && given->rank <= MAX_RANK && (given->shape || !given->rank);
    for (int i = 0; valid && i < given->rank; i++)
        valid = given->shape[i] >= 0 && checked_mul(bytes, given->shape[i], &bytes);
    if (!valid || (size_t)bytes > given->bytes || (bytes && !given->data))
        arena_fail(arena, INGOT_ERROR_ARGUMENT,
                   "the type, shape and bytes of the value for '%s' do not agree", input);

    FixedValue fixed = {arena_printf(arena, "%s", input), *given};
    fixed.value.shape = COPY(arena, int64_t, given->shape, given->rank);
    fixed.value.data = COPY(arena, uint8_t, given->data, bytes);
    fixed.value.bytes = (size_t)bytes;
    sha256_add_text(hash, input);
    sha256_add(hash, &given->dtype, sizeof given->dtype);
    sha256_add_field(hash, given->shape, (size_t)given->rank * sizeof(int64_t));
    if (is_text)
        copy_strings(arena, hash, fixed.value.data, bytes / element);
    else
        sha256_add_field(hash, given->data, (size_t)bytes);
    return fixed;
}

static void fix_value(Arena *arena, CompileOptions *options, const char *input,
                      const ingot_tensor *given) {
    FixedValue fixed = copy_value(arena, &options->fingerprint, input, given);
    REPLACE(arena, options->import.values, input, fixed);
}

static void set_const(Arena *arena, CompileOptions *options, const char *value) {
    NamedFile named = parse_named_file(arena, value);
    if (!named.name)
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "'%s' names no input; write NAME=FILE.npy", value);
    ingot_tensor tensor = read_tensor_file(arena, named.path);
    fix_value(arena, options, named.name, &tensor);
}

static void set_input_layout(Arena *arena, CompileOptions *options, const char *value) {
    Strings entries = parse_list(arena, value);
    EACH (entry, entries) {
        InputLayout layout = parse_input_layout(arena, *entry);
        REPLACE(arena, options->import.layouts, input, layout);
    }
}

static void set_image_input(Arena *arena, CompileOptions *options, const char *value) {
    ImageInput image = parse_image_input(arena, value);
    REPLACE(arena, options->import.images, input, image);
}

static void add_names(Arena *arena, Strings *list, const char *value) {
    Strings names = parse_list(arena, value);
    EACH (name, names)
        PUSH(arena, *list, *name);
}

static void set_outputs(Arena *arena, CompileOptions *options, const char *value) {
    add_names(arena, &options->import.outputs, value);
}

static int stars_in(const char *name) {
    const char *first = strchr(name, '*');
    return !first ? 0 : strchr(first + 1, '*') ? 2 : 1;
}

static void set_state(Arena *arena, CompileOptions *options, const char *value) {
    Strings entries = parse_list(arena, value);
    EACH (entry, entries) {
        const char *equals = strchr(*entry, '=');
        if (!equals || equals == *entry || !equals[1])
            arena_fail(arena, INGOT_ERROR_ARGUMENT, "'%s' is no pair; write INPUT=OUTPUT", *entry);
        StatePair pair = {arena_printf(arena, "%.*s", (int)(equals - *entry), *entry), equals + 1};
        if (stars_in(pair.input) > 1 || stars_in(pair.input) != stars_in(pair.output))
            arena_fail(arena, INGOT_ERROR_ARGUMENT,
                       "'%s' needs one * on each side, as in past.*=present.*, or none", *entry);
        PUSH(arena, options->import.states, pair);
    }
}

static void set_state_capacity(Arena *arena, CompileOptions *options, const char *value) {
    FixedShape number;
    if (!parse_shape(arena, value, &number) || number.rank != 1 || number.sizes[0] < 1)
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "'%s' is no capacity; write a positive number",
                   value);
    options->import.state_capacity = number.sizes[0];
}

/* Keeps the more demanding targets first, since the loader takes the first that the CPU meets. */
static Targets with_target(Arena *arena, Targets targets, const Target *added) {
    Targets sorted = {0};
    int i = 0;
    for (; i < targets.count && target_rank(targets.items[i]) >= target_rank(added); i++) {
        if (targets.items[i] == added)
            return targets;
        PUSH(arena, sorted, targets.items[i]);
    }
    PUSH(arena, sorted, added);
    for (; i < targets.count; i++)
        PUSH(arena, sorted, targets.items[i]);
    return sorted;
}

static void set_target(Arena *arena, CompileOptions *options, const char *value) {
    Strings names = parse_list(arena, value);
    EACH (name, names) {
        const Target *target;
        arena_check(arena, target_find(*name, &target));
        options->targets = with_target(arena, options->targets, target);
        sha256_add_text(&options->fingerprint, target->name);
    }
}

static void set_weights(Arena *arena, CompileOptions *options, const char *value) {
    static const char *const names[] = {
        [WEIGHTS_FP16] = "fp16", [WEIGHTS_INT8] = "int8", [WEIGHTS_INT4] = "int4"};
    for (WeightFormat format = WEIGHTS_FP16; format < COUNT(names); format++)
        if (strcasecmp(value, names[format]) == 0) {
            options->weights = format;
            return;
        }
    arena_fail(arena, INGOT_ERROR_ARGUMENT,
               "'%s' is no format of weights; write fp16, int8 or int4", value);
}

static void set_skip_padding(Arena *arena, CompileOptions *options, const char *value) {
    options->import.padding_mask = arena_printf(arena, "%s", value);
}

static void set_precision(Arena *arena, CompileOptions *options, const char *value) {
    if (strcasecmp(value, "fast") == 0)
        options->precision = PRECISION_FAST;
    else if (strcasecmp(value, "float32") == 0 || strcasecmp(value, "fp32") == 0)
        options->precision = PRECISION_FLOAT32;
    else
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "'%s' is no precision; write float32 or fast",
                   value);
}

static void set_max_error(Arena *arena, CompileOptions *options, const char *value) {
    const char *end = value + strlen(value), *percent = strrchr(value, '%');
    const bool in_percent = percent && !*trimmed(arena, percent + 1, end);
    double error;
    if (!parse_number(arena, trimmed(arena, value, in_percent ? percent : end), &error))
        arena_fail(arena, INGOT_ERROR_ARGUMENT,
                   "'%s' is no number; write it like 0.05, with a point, or like 5%%", value);
    options->max_error = in_percent ? error / 100 : error;
    options->has_budget = true;
    if (options->max_error < 0 || options->max_error >= 1)
        arena_fail(arena, INGOT_ERROR_ARGUMENT,
                   "'%s' is no relative error, which is from 0 to below 1; write 0.05 or 5%% for a "
                   "twentieth of an output's size",
                   value);
}

/* A sample that repeats another is left out, or it would check what it had calibrated. */
static void add_sample(Arena *arena, CompileOptions *options, const char *label,
                       const char *const *inputs, const ingot_tensor *values, size_t count) {
    Sample sample = {arena_printf(arena, "%s", label)};
    Sha256 hash = {0};
    for (size_t i = 0; i < count; i++) {
        PUSH(arena, sample.values,
             copy_value(arena, &hash, inputs[i] ? inputs[i] : "", &values[i]));
        if (!inputs[i])
            sample.values.items[i].input = NULL;
    }
    sample.digest = sha256_finish(hash);
    EACH (other, options->samples)
        if (memcmp(&other->digest, &sample.digest, sizeof sample.digest) == 0)
            return;
    sha256_add_text(&options->fingerprint, "sample");
    sha256_add(&options->fingerprint, &sample.digest, sizeof sample.digest);
    PUSH(arena, options->samples, sample);
}

static void add_sample_file(Arena *arena, CompileOptions *options, const char *path) {
    Arena *scratch = arena_child(arena);
    const Bytes file = map_in(scratch, path);
    if (!is_npz(file))
        arena_fail(arena, INGOT_ERROR_INPUT,
                   "'%s' is no .npz file; write it with np.savez(FILE, NAME=array)", path);
    const NpzArrays arrays = npz_parse(scratch, file, path, options->inflater);
    const char **inputs = NEW(scratch, const char *, arrays.count);
    ingot_tensor *values = NEW(scratch, ingot_tensor, arrays.count);
    for (int i = 0; i < arrays.count; i++) {
        inputs[i] = npz_keyword(&arrays.items[i]);
        values[i] = arrays.items[i].tensor;
    }
    add_sample(arena, options, arena_printf(scratch, "sample '%s'", path), inputs, values,
               (size_t)arrays.count);
    arena_release(scratch);
}

static void set_samples(Arena *arena, CompileOptions *options, const char *value) {
    Arena *scratch = arena_child(arena);
    const Strings files = sample_files(scratch, value);
    EACH (file, files)
        add_sample_file(arena, options, *file);
    arena_release(scratch);
}

static void set_keep_float32(Arena *arena, CompileOptions *options, const char *value) {
    add_names(arena, &options->keep_float32, value);
}

/* Copied, so that what is embedded is what the fingerprint stands for. */
static void set_ops(Arena *arena, CompileOptions *options, const char *value) {
    Arena *mapping = arena_child(arena);
    Bytes image = map_in(mapping, value);
    image.data = COPY(arena, uint8_t, image.data, image.size);
    arena_release(mapping);
    sha256_add_field(&options->fingerprint, image.data, image.size);
    PUSH(arena, options->plugins, (PluginFile){arena_printf(arena, "%s", value), image});
}

static void set_data_root(Arena *arena, CompileOptions *options, const char *value) {
    PUSH(arena, options->import.data_roots, arena_printf(arena, "%s", value));
}

static void set_separate_dims(Arena *arena, CompileOptions *options, const char *value) {
    (void)arena, (void)value;
    options->import.separate_dims = true;
}

static void set_no_codegen(Arena *arena, CompileOptions *options, const char *value) {
    (void)arena, (void)value;
    options->no_codegen = true;
}

static void set_require_codegen(Arena *arena, CompileOptions *options, const char *value) {
    (void)arena, (void)value;
    options->require_codegen = true;
}

static void set_compile_loops(Arena *arena, CompileOptions *options, const char *value) {
    static const char *const names[] = {
        [COMPILE_HOT_LOOPS] = "hot", [COMPILE_ALL_LOOPS] = "all", [COMPILE_NO_LOOPS] = "none"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcmp(value, names[i]) == 0) {
            options->loops = (LoopChoice)i;
            return;
        }
    arena_fail(arena, INGOT_ERROR_ARGUMENT, "'%s' is no choice of loops; write hot, all or none",
               value);
}

static void set_emit_c(Arena *arena, CompileOptions *options, const char *value) {
    options->emit_c = arena_printf(arena, "%s", value);
}

static void set_disable_pass(Arena *arena, CompileOptions *options, const char *value) {
    if (strcmp(value, "all") == 0)
        options->no_passes = true;
    else
        add_names(arena, &options->disabled_passes, value);
}

static void set_dump_ir(Arena *arena, CompileOptions *options, const char *value) {
    options->dump_ir = arena_printf(arena, "%s", value);
}

const CompileOption compile_options[] = {
    {"shape", "NAME=1x3x224x224", "fix an input's shape; ? leaves a size open", set_shape},
    {"dim", "NAME=SIZE", "fix a named size (batch=1), or add variants (batch=1,4,8)", set_dim},
    {"separate-dims", NULL, "let open sizes differ even if they have one name", set_separate_dims},
    {"const", "NAME=FILE", "fix an input's value, from a .npy or .pb file", set_const},
    {"input-layout", "NAME=NHWC", "take an NCHW input in this order instead", set_input_layout},
    {"image-input", "NAME:SETTINGS", "take frames of bytes: 'x:format=bgr;resize=crop;std=255'",
     set_image_input},
    {"outputs", "NAME,...", "return these tensors, which may be inner ones", set_outputs},
    {"state", "INPUT=OUTPUT", "keep an output as the next run's input; * pairs many", set_state},
    {"state-capacity", "N", "how long a state may grow; by default 8192", set_state_capacity},
    {"target", "CPU,...", "native (the default), x86-64, x86-64-v3, x86-64-v4, aarch64 and more",
     set_target},
    {"weights", "FORMAT", "round float weights to fp16, int8 or int4: smaller, but less exact",
     set_weights, .lossy = true},
    {"skip-padding", "MASK", "compute only the tokens at which this input is 1; the rest give 0",
     set_skip_padding},
    {"precision", "MODE",
     "float32 (the default), or fast: products in 16 bits, which is less exact", set_precision,
     .lossy = true},
    {"max-error", "E", "use int8 and 16 bits as far as each output's relative error stays within E",
     set_max_error, .lossy = true},
    {"samples", "PATH", "a folder of .npz files, each with real inputs, for --max-error",
     set_samples, .lossy = true},
    {"keep-float32", "NAME,...", "exempt these nodes or operator types from less precision",
     set_keep_float32},
    {"ops", "LIB.so", "take custom operators from this library, and embed it", set_ops},
    {"data-root", "DIR", "let links to external data lead into this folder", set_data_root},
    {"compile-loops", "WHICH", "hot (the default), all or none; the others are interpreted",
     set_compile_loops},
    {"no-codegen", NULL, "use only built-in kernels: slower, but the file holds no code",
     set_no_codegen},
    {"require-codegen", NULL, "fail, instead of warning, if the C compiler does",
     set_require_codegen},
    {"emit-c", "DIR", "keep the generated C", set_emit_c},
    {"disable-pass", "NAME,...", "skip these rewrites, or all", set_disable_pass},
    {"dump-ir", "DIR", "write the graph after each rewrite, and the loops", set_dump_ir},
    {0},
};

ingot_error *ingot_compiler_create(ingot_compiler **out_compiler) {
    *out_compiler = memory_alloc(sizeof **out_compiler);
    return *out_compiler ? OK : out_of_memory();
}

void ingot_compiler_free(ingot_compiler *compiler) {
    if (compiler)
        arena_release(&compiler->arena);
    memory_free(compiler);
}

typedef struct {
    Arena *arena;
    CompileOptions options; /* a copy, kept only on success */
    const char *name, *text;
    const ingot_tensor *tensor;
    NeedKind need;
    const char *const *inputs; /* of a sample, whose values start at `tensor` */
    size_t count;
} Setting;

static const CompileOption *find_option(Arena *arena, const char *name) {
    Strings known = {0};
    for (const CompileOption *option = compile_options; option->name; option++) {
        if (strcmp(option->name, name) == 0)
            return option;
        PUSH(arena, known, option->name);
    }
    arena_fail(arena, INGOT_ERROR_ARGUMENT, "there is no such option%s",
               suggest(arena, name, known));
}

static void apply_text(void *state) {
    Setting *setting = state;
    const CompileOption *option = find_option(setting->arena, setting->name);
    const char *text = setting->text ? setting->text : "";
    if (option->value && !*text)
        arena_fail(setting->arena, INGOT_ERROR_ARGUMENT, "it needs a value, such as %s",
                   option->value);
    if (!option->value && *text)
        arena_fail(setting->arena, INGOT_ERROR_ARGUMENT, "it takes no value");
    if (option->apply != set_require_codegen) {
        if (!setting->options.first_set)
            setting->options.first_set = option->name;
        sha256_add_text(&setting->options.fingerprint, option->name);
        sha256_add_text(&setting->options.fingerprint, text);
    }
    option->apply(setting->arena, &setting->options, text);
}

static void apply_tensor(void *state) {
    Setting *setting = state;
    if (!setting->options.first_set)
        setting->options.first_set = "const";
    setting->options.has_callers_data = true;
    sha256_add_text(&setting->options.fingerprint, "tensor");
    fix_value(setting->arena, &setting->options, setting->name, setting->tensor);
}

static void apply_sample(void *state) {
    Setting *setting = state;
    if (!setting->options.first_set)
        setting->options.first_set = "samples";
    setting->options.has_callers_data = true;
    add_sample(setting->arena, &setting->options, setting->name, setting->inputs, setting->tensor,
               setting->count);
}

static void apply_shape(void *state) {
    Setting *setting = state;
    Arena *arena = setting->arena;
    int rank = setting->tensor->rank;
    int64_t *sizes = NEW(arena, int64_t, rank);
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = setting->need == NEED_RANK ? -1 : setting->tensor->shape[axis];
    FixedShape shape = {arena_printf(arena, "%s", setting->name), rank, sizes};
    sha256_add_text(&setting->options.fingerprint, "sizes");
    sha256_add_text(&setting->options.fingerprint, shape.input);
    sha256_add_field(&setting->options.fingerprint, sizes, (size_t)rank * sizeof *sizes);
    REPLACE(arena, setting->options.import.shapes, input, shape);
}

static void apply_opening(void *state) {
    Setting *setting = state;
    Arena *arena = setting->arena;
    ImportOptions *import = &setting->options.import;
    __typeof__(import->values) others = {0};
    EACH (value, import->values)
        if (strcmp(value->input, setting->name) != 0)
            PUSH(arena, others, *value);
    import->values = others;
    MOVE_LIST(arena, import->fed_defaults);
    PUSH(arena, import->fed_defaults, arena_printf(arena, "%s", setting->name));
    sha256_add_text(&setting->options.fingerprint, "open");
    sha256_add_text(&setting->options.fingerprint, setting->name);
}

static Status apply(ingot_compiler *compiler, void (*body)(void *state), Setting setting) {
    setting.arena = &compiler->arena;
    setting.options = compiler->options;
    TRY(arena_try(setting.arena, body, &setting));
    compiler->options = setting.options;
    return OK;
}

ingot_error *ingot_compiler_set(ingot_compiler *compiler, const char *option, const char *value) {
    if (!compiler || !option)
        return fail(INGOT_ERROR_ARGUMENT, "ingot_compiler_set needs a compiler and an option");
    return status_in(apply(compiler, apply_text, (Setting){.name = option, .text = value}),
                     "option '%s'", option);
}

ingot_error *ingot_compiler_set_const(ingot_compiler *compiler, const char *input,
                                      const ingot_tensor *value) {
    if (!compiler || !input || !value)
        return fail(INGOT_ERROR_ARGUMENT, "ingot_compiler_set_const takes no NULL argument");
    return apply(compiler, apply_tensor, (Setting){.name = input, .tensor = value});
}

ingot_error *ingot_compiler_add_sample(ingot_compiler *compiler, const char *label,
                                       const char *const *inputs, const ingot_tensor *values,
                                       size_t count) {
    if (!compiler || !label || (count && (!inputs || !values)))
        return fail(INGOT_ERROR_ARGUMENT, "ingot_compiler_add_sample takes no NULL argument");
    const Setting setting = {.name = label, .tensor = values, .inputs = inputs, .count = count};
    return status_in(apply(compiler, apply_sample, setting), "%s", label);
}

Status compiler_open_input(ingot_compiler *compiler, const char *input) {
    return apply(compiler, apply_opening, (Setting){.name = input});
}

Status compiler_meet_need(ingot_compiler *compiler, Need need, const ingot_tensor *fed) {
    if (fed->rank < 0 || fed->rank > MAX_RANK)
        return fail(INGOT_ERROR_INPUT, "input '%s' has %d axes, and the limit is %d", need.input,
                    fed->rank, MAX_RANK);
    return apply(compiler, need.kind == NEED_VALUE ? apply_tensor : apply_shape,
                 (Setting){.name = need.input, .tensor = fed, .need = need.kind});
}

void ingot_compiler_on_warning(ingot_compiler *compiler, ingot_warning_handler *handler,
                               void *user) {
    compiler->on_warning = handler;
    compiler->warning_user = user;
}

void ingot_compiler_on_progress(ingot_compiler *compiler, ingot_progress_handler *handler,
                                void *user) {
    compiler->on_progress = handler;
    compiler->progress_user = user;
}

void ingot_compiler_on_report(ingot_compiler *compiler, ingot_report_handler *handler, void *user) {
    compiler->on_report = handler;
    compiler->report_user = user;
}

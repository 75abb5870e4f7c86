#include "codegen/kernel.h"

#include "base/memory.h"
#include "codegen/generator.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { HEAVY_KERNEL_WEIGHT = 70, TEXT_PER_WEIGHT = 50 };

Kernel *kernel_create(Generator *g, const char *label) {
    Kernel *k = NEW(g->scratch, Kernel, 1);
    *k = (Kernel){.generator = g,
                  .arena = g->scratch,
                  .launch = {.kind = STEP_GENERATED, .label = label},
                  .body = {g->scratch},
                  .epilogue = {g->scratch},
                  .text = &k->body,
                  .depth = 1};
    return k;
}

Kernel *kernel_begin(const HeavyJob *job, const char *label) {
    Kernel *k = kernel_create(job->generator, label);
    k->source.weight = HEAVY_KERNEL_WEIGHT;
    origins_add(k->arena, &k->launch.sources, job->node->origin);
    return k;
}

void add_once(Arena *arena, Strings *strings, const char *text) {
    EACH (known, *strings)
        if (strcmp(*known, text) == 0)
            return;
    PUSH(arena, *strings, text);
}

void kernel_include(Kernel *k, const char *header) {
    add_once(k->arena, &k->source.headers, header);
}

void kernel_line(Kernel *k, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *line = arena_vprintf(k->arena, format, arguments);
    va_end(arguments);
    text_printf(k->text, "%*s%s\n", 4 * (k->depth - (line[0] == '}')), "", line);
    for (const char *c = line; *c; c++)
        k->depth += (*c == '{') - (*c == '}');
}

static const char *replace(Arena *arena, const char *text, const char *mark, const char *name) {
    Text out = {arena};
    for (const char *found; (found = strstr(text, mark)); text = found + strlen(mark)) {
        text_append(&out, text, (size_t)(found - text));
        text_append(&out, name, strlen(name));
    }
    text_append(&out, text, strlen(text));
    return text_string(&out);
}

const char *kernel_define(Kernel *k, const char *text) {
    Map *known = &k->generator->definitions_by_text;
    void **name = map_slot(known, text, strlen(text));
    if (!*name)
        *name = arena_printf(known->arena, "shared%zu", known->count);
    add_once(k->arena, &k->source.definitions, replace(k->arena, text, "@", *name));
    return *name;
}

const char *kernel_size(Kernel *k, Dim size) {
    if (dim_is(size, INT64_MIN))
        return "INT64_MIN";
    if (dim_is_static(size))
        return arena_printf(k->arena, size.constant < 0 ? "(%" PRId64 "L)" : "%" PRId64 "L",
                            size.constant);
    Dims *params = &k->launch.params;
    int index = 0;
    while (index < params->count && !dim_same(params->items[index], size))
        index++;
    if (index == params->count)
        PUSH(k->arena, *params, size);
    return arena_printf(k->arena, "size%d", index);
}

/* Spelled as a whole mantissa and an exponent, since printf's own forms follow the locale. */
const char *float_literal(Arena *arena, double value, bool single) {
    const char *sign = signbit(value) ? "-" : "";
    const char *suffix = single ? "f" : "";
    if (isnan(value))
        return arena_printf(arena, "__builtin_nan%s(\"\")", suffix);
    if (isinf(value))
        return arena_printf(arena, "(%s__builtin_inf%s())", sign, suffix);
    int exponent;
    uint64_t mantissa = (uint64_t)ldexp(frexp(fabs(value), &exponent), 53);
    int zeros = mantissa ? __builtin_ctzll(mantissa) : 53;
    return arena_printf(arena, "(%s0x%" PRIx64 "p%d%s)", sign, mantissa >> zeros,
                        exponent - 53 + zeros, suffix);
}

static int find_operand(const Views *operands, View view) {
    for (int i = 0; i < operands->count; i++) {
        const View *known = &operands->items[i];
        if (known->storage == view.storage && known->dtype == view.dtype &&
            dim_same(known->layout.offset, view.layout.offset))
            return i;
    }
    return -1;
}

static const char *operand(Kernel *k, Views *operands, const char *prefix, View view) {
    int index = find_operand(operands, view);
    if (index < 0) {
        index = operands->count;
        PUSH(k->arena, *operands, view);
    }
    return arena_printf(k->arena, "%s%d", prefix, index);
}

const char *kernel_write(Kernel *k, View view) {
    return operand(k, &k->launch.outputs, "output", view);
}

const char *kernel_read(Kernel *k, View view) {
    if (!view.storage)
        return "NULL";
    if (find_operand(&k->launch.outputs, view) >= 0)
        return kernel_write(k, view);
    return operand(k, &k->launch.inputs, "input", view);
}

View kernel_pointer(Kernel *k, Storage *storage, Dim *offset) {
    int index = 0;
    while (index < k->pointers.count && k->pointers.items[index].storage != storage)
        index++;
    /* An empty slice that runs backwards starts before its tensor. */
    Dim start = dim_max(*offset, dim_of(0));
    if (index == k->pointers.count)
        PUSH(k->arena, k->pointers, view_from(k->generator->arena, storage, start));
    View view = k->pointers.items[index];
    *offset = dim_sub(*offset, view.layout.offset);
    return view;
}

static const void *run_packing(const void *state, Arena *temporary) {
    const Packing *packing = state;
    uint8_t *bytes = arena_alloc(temporary, packing->bytes + MEMORY_ALIGNMENT, 1);
    bytes += -(uintptr_t)bytes % MEMORY_ALIGNMENT;
    packing->pack(packing->state, bytes, temporary);
    return bytes;
}

View packed_view(Generator *g, Packing packing) {
    const char *key = arena_printf(g->scratch, "%p %s", (const void *)packing.source, packing.key);
    Storage **storage = (Storage **)map_slot(&g->packings, key, strlen(key));
    Dim bytes = dim_of((int64_t)packing.bytes);
    if (!*storage) {
        *storage = storage_create(g->schedule, STORAGE_CONSTANT, INGOT_UINT8, bytes);
        (*storage)->blob = (Blob){packing.bytes, run_packing, COPY(g->arena, Packing, &packing, 1)};
    }
    return view_from(g->arena, *storage, dim_of(0));
}

const char *kernel_packed(Kernel *k, Packing packing) {
    return arena_printf(k->arena, "((const void *)%s)",
                        kernel_read(k, packed_view(k->generator, packing)));
}

static void declare_operands(Text *out, const Views *operands, const char *qualifier,
                             const char *prefix, int first) {
    for (int i = 0; i < operands->count; i++)
        text_printf(out, "    %s%s *const %s%d = tensors[%d];\n", qualifier,
                    dtype_suffix(operands->items[i].dtype), prefix, i, first + i);
}

/* Names the slots of GENERATED_ARGS_FORMAT, or the fields of EpilogueArgs. */
static const char *unpack_arguments(const Kernel *k) {
    Text out = {k->arena};
    if (k->is_epilogue)
        text_printf(&out, "    const EpilogueArgs *const given = args;\n"
                          "    const i64 *const sizes = given->params;\n"
                          "    void *const *const tensors = given->tensors;\n"
                          "    Block block = given->block;\n");
    else
        text_printf(&out, "    const i64 *const sizes = *(const i64 *const *)args;\n"
                          "    void *const *const tensors = (void *const *)args + 1;\n");
    for (int i = 0; i < k->launch.params.count; i++)
        text_printf(&out, "    const i64 size%d = sizes[%d];\n", i, i);
    declare_operands(&out, &k->launch.inputs, "const ", "input", 0);
    declare_operands(&out, &k->launch.outputs, "", "output", k->launch.inputs.count);
    return text_string(&out);
}

static Strings kept_strings(Arena *arena, Strings strings) {
    Strings kept = {0};
    EACH (text, strings)
        PUSH(arena, kept, arena_printf(arena, "%s", *text));
    return kept;
}

static uint32_t intern_source(Kernel *k) {
    Generator *g = k->generator;
    const char *arguments = unpack_arguments(k);
    Text text = {k->arena};
    if (k->epilogue.length)
        text_printf(&text,
                    "static void " OWN_NAME "_epilogue(const void *args, Block block) {\n%s%s}\n\n",
                    arguments, text_string(&k->epilogue));
    text_printf(&text,
                "int32_t " OWN_NAME "(const void *args, ingot_work *work) {\n%s%s"
                "    return INGOT_KERNEL_OK;\n}\n",
                arguments, text_string(&k->body));
    KernelSource **source = (KernelSource **)map_slot(&g->sources_by_text, text.data, text.length);
    if (!*source) {
        k->source.number = (uint32_t)g->sources.count;
        k->source.weight += (int64_t)text.length / TEXT_PER_WEIGHT;
        k->source.text = replace(g->arena, text.data, OWN_NAME,
                                 arena_printf(k->arena, "k%" PRIu32, k->source.number));
        k->source.headers = kept_strings(g->arena, k->source.headers);
        k->source.definitions = kept_strings(g->arena, k->source.definitions);
        *source = COPY(g->arena, KernelSource, &k->source, 1);
        PUSH(g->arena, g->sources, *source);
    }
    return (*source)->number;
}

Launch kernel_finish(Kernel *k, KernelWork work) {
    k->launch.kernel = intern_source(k);
    k->launch.items = work.items;
    k->launch.scratch_bytes = work.scratch_bytes;
    k->launch.cost = work.cost;
    k->launch.flops = work.flops;
    if (work.slow_path)
        k->launch.slow_path = work.slow_path;
    Arena *lasting = k->generator->arena;
    k->launch.label = arena_printf(lasting, "%s", k->launch.label);
    MOVE_LIST(lasting, k->launch.inputs);
    MOVE_LIST(lasting, k->launch.outputs);
    MOVE_LIST(lasting, k->launch.params);
    MOVE_LIST(lasting, k->launch.sources);
    return k->launch;
}

void kernel_end(Kernel *k, KernelWork work) {
    PUSH(k->generator->arena, k->generator->task->launches, kernel_finish(k, work));
}

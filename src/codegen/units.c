/* Shares the kernels out among translation units. Their number depends on the model alone, so the
 * library is the same however many cores compile it. */
#include "codegen/generator.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Each unit parses the headers and compiles the shared definitions again. */
enum { WEIGHT_PER_UNIT = 1500, MAX_UNITS = 16 };

static bool first_time(Map *seen, const char *text) {
    void **slot = map_slot(seen, text, strlen(text));
    bool first = !*slot;
    *slot = seen;
    return first;
}

static void write_table(const Generator *g, Text *out) {
    text_printf(out, "\n");
    EACH (source, g->sources)
        text_printf(out, "ingot_kernel k%" PRIu32 ";\n", (*source)->number);
    text_printf(out, "\nstatic ingot_kernel *const kernels[] = {\n");
    EACH (source, g->sources)
        text_printf(out, "    k%" PRIu32 ",\n", (*source)->number);
    text_printf(out,
                "};\n\nINGOT_API const ingot_generated_table ingot_generated = "
                "{INGOT_ABI_VERSION, %d, kernels};\n",
                g->sources.count);
}

static const char *write_unit(const Generator *g, KernelSource *const *sources, int first,
                              int end) {
    Text out = {g->arena};
    Map seen = {g->arena};
    text_printf(&out, "#include \"kernels/simd/loops.h\"\n");
    for (int i = first; i < end; i++)
        EACH (header, sources[i]->headers)
            if (first_time(&seen, *header))
                text_printf(&out, "#include \"kernels/%s\"\n", *header);
    for (int i = first; i < end; i++) {
        EACH (definition, sources[i]->definitions)
            if (first_time(&seen, *definition))
                text_printf(&out, "\n%s\n", *definition);
        text_printf(&out, "\n%s", sources[i]->text);
    }
    if (end == g->sources.count)
        write_table(g, &out);
    return text_string(&out);
}

static const char *first_header(const KernelSource *source) {
    return source->headers.count ? source->headers.items[0] : "";
}

static int compare_by_header(const void *first, const void *second) {
    const KernelSource *a = *(KernelSource *const *)first, *b = *(KernelSource *const *)second;
    int order = strcmp(first_header(a), first_header(b));
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

Strings write_units(const Generator *g) {
    /* Kernels with the same header stay together, so that few units have to read it. */
    KernelSource **sources = COPY(g->arena, KernelSource *, g->sources.items, g->sources.count);
    qsort(sources, (size_t)g->sources.count, sizeof *sources, compare_by_header);
    int64_t total = 0;
    EACH (source, g->sources)
        total += (*source)->weight;
    int64_t count = total < WEIGHT_PER_UNIT ? 1 : round_up(total / WEIGHT_PER_UNIT, 2);
    count = smaller(count, MAX_UNITS);
    Strings units = {0};
    int64_t done = 0;
    for (int first = 0, i = 0; i < g->sources.count; i++) {
        done += sources[i]->weight;
        if (i + 1 < g->sources.count && done * count < total * (units.count + 1))
            continue;
        PUSH(g->arena, units, write_unit(g, sources, first, i + 1));
        first = i + 1;
    }
    return units;
}

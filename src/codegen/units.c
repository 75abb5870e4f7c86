/* Shares the kernels out among translation units. Their number depends on the model alone, so the
 * library is the same however many cores compile it. */
#include "codegen/generator.h"

#include <inttypes.h>
#include <string.h>

/* Each unit parses the headers and compiles the shared definitions again. */
enum { WEIGHT_PER_UNIT = 1000, MAX_UNITS = 16 };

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

static const char *write_unit(const Generator *g, int first, int end) {
    KernelSource *const *sources = g->sources.items;
    Text out = {g->arena};
    Map seen = {g->arena};
    text_printf(&out, "#include \"kernels/templates/loops.h\"\n");
    for (int i = first; i < end; i++)
        EACH (header, sources[i]->headers)
            if (first_time(&seen, *header))
                text_printf(&out, "#include \"kernels/templates/%s\"\n", *header);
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

Strings write_units(const Generator *g) {
    int64_t total = 0;
    EACH (source, g->sources)
        total += (*source)->weight;
    int64_t count = total < WEIGHT_PER_UNIT ? 1 : round_up(total / WEIGHT_PER_UNIT, 2);
    count = smaller(count, MAX_UNITS);
    Strings units = {0};
    int64_t done = 0;
    for (int first = 0, i = 0; i < g->sources.count; i++) {
        done += g->sources.items[i]->weight;
        if (i + 1 < g->sources.count && done * count < total * (units.count + 1))
            continue;
        PUSH(g->arena, units, write_unit(g, first, i + 1));
        first = i + 1;
    }
    return units;
}

#include "codegen/custom_code.h"

#include "codegen/generator.h"
#include "ir/custom.h"

/* Such as "float x, float y". */
static const char *operand_list(Arena *arena, const Node *node, const char *before,
                                const char *symbols, const char *after) {
    Text text = {arena};
    for (int i = 0; i < node->input_count; i++)
        text_printf(&text, "%s%s%c%s", i ? ", " : "", before, symbols[i], after);
    return text_string(&text);
}

const char *expression_pattern(Kernel *k, const Node *node, bool vectors) {
    Arena *arena = k->arena;
    const char *name = kernel_define(
        k, arena_printf(
               arena, "#include <math.h>\nstatic inline float @(%s) {\n    return %s;\n}\n",
               operand_list(arena, node, "float ", "xyzw", ""), node->call.custom->expression));
    /* A loop of fixed length, which the C compiler vectorises if it can. */
    if (vectors)
        name = kernel_define(k, arena_printf(arena,
                                             "static inline vf32 @(%s) {\n"
                                             "    vf32 result = x;\n"
                                             "    for (int lane = 0; lane < LANES; lane++)\n"
                                             "        result[lane] = %s(%s);\n"
                                             "    return result;\n"
                                             "}\n",
                                             operand_list(arena, node, "vf32 ", "xyzw", ""), name,
                                             operand_list(arena, node, "", "xyzw", "[lane]")));
    return arena_printf(arena, "%s($*)", name);
}

/* Modules and their strings. */
#include "ir/build/emit.h"

Module *module_create(Arena *arena) {
    Module *module = NEW(arena, Module, 1);
    module->arena = module->graph_arena = arena;
    module->dims = dim_pool_create(arena);
    struct ModuleTables tables = {{arena}, {arena}, {arena}, arena_child(arena)};
    module->tables = COPY(arena, struct ModuleTables, &tables, 1);
    ir_intern_string(module, (Bytes){(const uint8_t *)"", 0});
    return module;
}

int64_t ir_intern_string(Module *module, Bytes text) {
    void **slot = map_slot(&module->tables->strings, text.data, text.size);
    if (!*slot) {
        PUSH(module->arena, module->strings,
             (Bytes){arena_copy(module->arena, text.data, text.size, 1), text.size});
        *slot = (void *)(intptr_t)module->strings.count;
    }
    return (intptr_t)*slot - 1;
}

const char *primitive_name(Primitive primitive) {
    static const char *const names[PRIMITIVE_COUNT] = {
        [P_INPUT] = "input",
        [P_CONSTANT] = "constant",
        [P_SIZES] = "sizes",
        [P_IOTA] = "iota",
        [P_SCALAR] = "scalar",
        [P_SELECT] = "select",
        [P_CAST] = "cast",
        [P_EXPRESSION] = "expression",
        [P_WRAP_INDEX] = "wrap_index",
        [P_RESHAPE] = "reshape",
        [P_TRANSPOSE] = "transpose",
        [P_BROADCAST] = "broadcast",
        [P_SLICE] = "slice",
        [P_CONCAT] = "concat",
        [P_GATHER] = "gather",
        [P_REDUCE] = "reduce",
        [P_MATMUL] = "matmul",
        [P_CONV] = "conv",
        [P_POOL] = "pool",
        [P_ATTENTION] = "attention",
        [P_RECURRENT] = "recurrent",
        [P_CALL] = "call",
        [P_CHECK] = "check",
        [P_READ_SIZES] = "read_sizes",
        [P_IF] = "if",
        [P_LOOP] = "loop",
    };
    return names[primitive];
}

#include "session/lenient.h"

#include "compiler/compilation.h"

#include <inttypes.h>
#include <string.h>

static bool is_flag(const char *word) {
    return strncmp(word, "--", 2) == 0;
}

typedef struct {
    Arena *arena;
    ingot_compiler *compiler;
    const char *text;
} Line;

static void set_flags(void *state) {
    const Line *line = state;
    Strings words = parse_words(line->arena, line->text);
    for (const char **word = words.items; word && word < words.items + words.count; word++) {
        if (!is_flag(*word))
            arena_fail(line->arena, INGOT_ERROR_ARGUMENT,
                       "'%s' is no option; write them as for 'ingot compile': --weights int8",
                       *word);
        char *name = arena_printf(line->arena, "%s", *word + 2), *equals = strchr(name, '=');
        const char *value = equals ? equals + 1 : NULL;
        if (equals)
            *equals = '\0';
        else if (word + 1 < words.items + words.count && !is_flag(word[1]))
            value = *++word;
        arena_check(line->arena, ingot_compiler_set(line->compiler, name, value));
    }
}

void apply_lenient_flags(Arena *arena, ingot_compiler *compiler, const SessionRequest *request) {
    if (!request->lenient.flags || request->compiled || names_a_program(request->path))
        return;
    Status status = arena_try(arena, set_flags, &(Line){arena, compiler, request->lenient.flags});
    arena_check(arena, status_in(status, STAND_IN_VARIABLE));
}

static bool has_size(const Signature *signature, const char *name) {
    EACH (input, signature->inputs)
        for (int axis = 0; axis < input->rank; axis++)
            if (onnx_names_a_size(name) && strcmp(input->dim_names[axis], name) == 0)
                return true;
    return false;
}

void apply_lenient_sizes(Arena *arena, ingot_compiler *compiler, LenientOptions lenient,
                         const Signature *signature) {
    EACH (size, lenient.sizes) {
        const char *setting = arena_printf(arena, "%s=%" PRId64, size->name, size->size);
        if (has_size(signature, size->name))
            arena_check(arena, ingot_compiler_set(compiler, "dim", setting));
    }
}

/* Prints a program of the vector IR by filling in the patterns of c_forms.c. */
#include "codegen/c_forms.h"
#include "codegen/custom_code.h"
#include "codegen/generator.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Kernel *k;
    const char **texts; /* by position: the C expression for an instruction's value */
} Printer;

/* These are written out wherever they are used. */
static bool is_inline(VectorOpcode opcode) {
    return opcode != V_SCRATCH && (opcode <= V_GREATER || opcode == V_ELEMENT || opcode == V_SPLAT);
}

static bool is_statement(VectorOpcode opcode) {
    return (opcode >= V_STORE && opcode <= V_PREFETCH) || opcode == V_WRAP_INDEX ||
           opcode == V_ASSIGN || opcode >= V_LOOP;
}

static const char *c_type(const VectorOp *in) {
    return in->vector ? vector_type(in).vector : dtype_suffix(in->dtype);
}

static void add_operand(const Printer *p, Text *out, const VectorOp *operand, const char *half) {
    text_printf(out, "%s%s", p->texts[operand->position], operand->vector ? half : "");
}

static void fill(const Printer *p, Text *out, const VectorOp *in, const char *pattern,
                 const char *half) {
    for (const char *c = pattern; *c; c++) {
        if (*c != '$') {
            text_append(out, c, 1);
            continue;
        }
        switch (*++c) {
        case 'N': text_printf(out, "v%d", in->position); break;
        case 'O': text_printf(out, "%s", scalar_ops[in->op].name); break;
        case 'T': text_printf(out, "%s", dtype_suffix(in->dtype)); break;
        case 'S': text_printf(out, "%s", dtype_suffix(in->operands[0]->dtype)); break;
        case 'B': text_printf(out, "%d", 8 * dtype_size(in->operands[0]->dtype)); break;
        case 'C': text_printf(out, "%s", c_type(in)); break;
        case 'R': text_printf(out, "%s", vector_type(in).in_register); break;
        case 'U': text_printf(out, "%s", vector_type(in).as_unsigned); break;
        case '*':
            for (int i = 0; i < MAX_OPERANDS && in->operands[i]; i++) {
                text_printf(out, "%s", i ? ", " : "");
                add_operand(p, out, in->operands[i], half);
            }
            break;
        default: add_operand(p, out, in->operands[*c - '0'], half);
        }
    }
}

static const char *literal_text(Arena *arena, DType dtype, uint64_t bits) {
    if (dtype == INGOT_FLOAT || dtype == INGOT_DOUBLE)
        return float_literal(arena, dtype_read_double(dtype, &bits), dtype == INGOT_FLOAT);
    return arena_printf(arena, "(%s)%" PRIu64 "UL", dtype_suffix(dtype), bits);
}

static const char *text_of(const Printer *p, const VectorOp *in) {
    Kernel *k = p->k;
    switch (in->opcode) {
    case V_SIZE: return kernel_size(k, in->size);
    case V_LITERAL: return literal_text(k->arena, in->dtype, in->bits);
    case V_TENSOR: return kernel_read(k, in->view);
    default: break;
    }
    CForm form =
        in->opcode == V_CALL ? (CForm){expression_pattern(k, in->node, in->vector)} : c_form_of(in);
    if (!form.pattern)
        arena_fail(k->arena, INGOT_ERROR_INTERNAL, "instruction %d on %s has no form in C",
                   (int)in->opcode, dtype_name(in->dtype));
    if (form.header)
        kernel_include(k, form.header);
    if (in->vector && vector_type(in).header)
        kernel_include(k, vector_type(in).header);

    Text text = {k->arena};
    bool by_register = form.pattern[0] == '|';
    if (by_register && is_wide(in->dtype)) {
        text_printf(&text, "{");
        fill(p, &text, in, form.pattern + 1, ".low");
        text_printf(&text, ", ");
        fill(p, &text, in, form.pattern + 1, ".high");
        text_printf(&text, "}");
    } else {
        fill(p, &text, in, form.pattern + by_register, "");
    }
    return text_string(&text);
}

static void print_instruction(const Printer *p, const VectorOp *in) {
    const char *text = text_of(p, in);
    if (is_inline(in->opcode)) {
        p->texts[in->position] = text;
        return;
    }
    p->texts[in->position] = arena_printf(p->k->arena, "v%d", in->position);
    if (!is_statement(in->opcode) && text[strlen(text) - 1] != ';') {
        kernel_line(p->k, "const %s v%d = %s;", c_type(in), in->position, text);
        return;
    }
    for (size_t length; *text; text += length + (text[length] == '\n')) {
        length = strcspn(text, "\n");
        kernel_line(p->k, "%.*s", (int)length, text);
    }
}

/* The lowering offers values, such as a row's position, without knowing whether any is wanted. */
static const bool *find_needed(const VectorProgram *program) {
    bool *needed = NEW(program->arena, bool, program->instructions.count);
    for (int i = program->instructions.count - 1; i >= 0; i--) {
        const VectorOp *in = program->instructions.items[i];
        needed[i] |= is_statement(in->opcode);
        for (int j = 0; needed[i] && j < MAX_OPERANDS && in->operands[j]; j++)
            needed[in->operands[j]->position] = true;
    }
    return needed;
}

void print_program(const VectorProgram *program) {
    Printer p = {program->kernel, NEW(program->arena, const char *, program->instructions.count)};
    const bool *needed = find_needed(program);
    EACH (in, program->instructions)
        if (needed[(*in)->position])
            print_instruction(&p, *in);
}

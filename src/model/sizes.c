#include "model/sizes.h"

#include "base/text.h"

#include <inttypes.h>

int64_t size_op_apply(SizeOp op, int64_t a, int64_t b, int64_t c) {
    switch (op) {
    case SIZE_DIV:
        if (a == INT64_MIN && b == -1)
            return INT64_MAX;
        return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
    case SIZE_SMALLER: return smaller(a, b);
    case SIZE_LARGER: return larger(a, b);
    case SIZE_LESS: return a < b;
    case SIZE_EQUAL: return a == b;
    case SIZE_SLICE: return a;
    default: return a ? b : c;
    }
}

bool size_evaluate(const Plan *plan, SizeId id, int64_t *values) {
    const PlanSize *size = &plan->sizes.items[id];
    int64_t *out = &values[id];
    if (size_operand_count(size->op) == 0) {
        if (size->op == SIZE_CONSTANT)
            *out = size->constant;
        return true;
    }
    int64_t a = values[size->a], b = values[size->b];
    if (size->op == SIZE_ADD)
        return checked_add(a, b, out);
    if (size->op == SIZE_MUL)
        return checked_mul(a, b, out);
    *out = size_op_apply(size->op, a, b, size->op == SIZE_SELECT ? values[size->c] : 0);
    return size->op != SIZE_DIV || a != INT64_MIN || b != -1;
}

enum { LONGEST_TEXT = 200, DEEPEST_TEXT = 32 };

static void print_size(Text *text, const Plan *plan, SizeId id, bool bracket_sums, int depth) {
    static const char *const functions[] = {
        [SIZE_DIV] = "div",   [SIZE_SMALLER] = "min", [SIZE_LARGER] = "max",
        [SIZE_LESS] = "less", [SIZE_EQUAL] = "equal", [SIZE_SELECT] = "select",
    };
    const PlanSize *size = &plan->sizes.items[id];
    if (text->length > LONGEST_TEXT || depth > DEEPEST_TEXT) {
        text_printf(text, "...");
    } else if (size->op == SIZE_CONSTANT) {
        text_printf(text, "%" PRId64, size->constant);
    } else if (size->op == SIZE_VARIABLE) {
        text_printf(text, "%s", size->name && *size->name ? size->name : "?");
    } else if (size->op == SIZE_SLICE) {
        print_size(text, plan, size->a, bracket_sums, depth + 1);
    } else if (size->op == SIZE_ADD || size->op == SIZE_MUL) {
        bool sum = size->op == SIZE_ADD;
        text_printf(text, "%s", sum && bracket_sums ? "(" : "");
        print_size(text, plan, size->a, !sum, depth + 1);
        text_printf(text, sum ? " + " : "*");
        print_size(text, plan, size->b, !sum, depth + 1);
        text_printf(text, "%s", sum && bracket_sums ? ")" : "");
    } else {
        const SizeId operands[] = {size->a, size->b, size->c};
        text_printf(text, "%s", functions[size->op]);
        for (int i = 0; i < size_operand_count(size->op); i++) {
            text_printf(text, i ? ", " : "(");
            print_size(text, plan, operands[i], false, depth + 1);
        }
        text_printf(text, ")");
    }
}

const char *size_text(Arena *arena, const Plan *plan, SizeId id) {
    Text text = {.arena = arena};
    print_size(&text, plan, id, false, 0);
    return text_string(&text);
}

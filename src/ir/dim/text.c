/* Sizes as people read them. */
#include "base/text.h"
#include "ir/dim.h"

#include <inttypes.h>

/* Atoms are shared, so the full text can be exponentially long. */
enum { MAX_TEXT = 400 };

static void write_dim(Text *out, Dim d);

static void write_operand(Text *out, Dim d) {
    bool bare = dim_is_static(d) || dim_as_atom(d);
    text_printf(out, "%s", bare ? "" : "(");
    write_dim(out, d);
    text_printf(out, "%s", bare ? "" : ")");
}

static void write_atom(Text *out, const DimAtom *atom) {
    static const char *const infix[] = {
        [SIZE_DIV] = " / ", [SIZE_LESS] = " < ", [SIZE_EQUAL] = " == ", [SIZE_SELECT] = " ? "};
    if (atom->op == SIZE_VARIABLE) {
        text_printf(out, "%s", atom->name);
    } else if (atom->op == SIZE_SLICE) {
        text_printf(out, "slice of ");
        write_operand(out, atom->a);
    } else if (atom->op == SIZE_SMALLER || atom->op == SIZE_LARGER) {
        text_printf(out, "%s(", atom->op == SIZE_SMALLER ? "min" : "max");
        write_dim(out, atom->a);
        text_printf(out, ", ");
        write_dim(out, atom->b);
        text_printf(out, ")");
    } else {
        text_printf(out, "(");
        write_operand(out, atom->a);
        text_printf(out, "%s", infix[atom->op]);
        write_operand(out, atom->b);
        if (atom->op == SIZE_SELECT) {
            text_printf(out, " : ");
            write_operand(out, atom->c);
        }
        text_printf(out, ")");
    }
}

static uint64_t write_sign(Text *out, int64_t number, bool first) {
    text_printf(out, "%s", number < 0 ? (first ? "-" : " - ") : (first ? "" : " + "));
    return number < 0 ? -(uint64_t)number : (uint64_t)number;
}

static void write_dim(Text *out, Dim d) {
    for (int t = 0; d.terms && t < d.terms->count; t++) {
        if (out->length > MAX_TEXT) {
            text_printf(out, "...");
            return;
        }
        const DimTerm *term = &d.terms->items[t];
        uint64_t coefficient = write_sign(out, term->coefficient, t == 0);
        if (coefficient != 1)
            text_printf(out, "%" PRIu64 "*", coefficient);
        for (int i = 0; i < term->count && (i == 0 || out->length <= MAX_TEXT); i++) {
            text_printf(out, "%s", i ? "*" : "");
            write_atom(out, term->atoms[i]);
        }
    }
    if (!d.terms || d.constant != 0)
        text_printf(out, "%" PRIu64, write_sign(out, d.constant, !d.terms));
}

const char *dim_text(Arena *arena, Dim d) {
    Text out = {arena};
    write_dim(&out, d);
    return text_string(&out);
}

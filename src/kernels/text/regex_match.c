/* Runs a regular expression by following all its possible states at once (Thompson's method), so
 * the time is at most the text's length times the program's, whatever the pattern. */
#include "base/utf8.h"
#include "kernels/text/functions.h"

enum { NO_CHARACTER = -1 };

typedef struct {
    const RegexStep *program;
    int64_t length;
    int64_t *visits; /* for each step, the last round that reached it */
    int64_t round;
    int64_t *pending, pending_count;
    int64_t *waiting, waiting_count; /* the steps that want a character */
} Matcher;

static void reach(Matcher *m, int64_t step) {
    if (step < 0 || step >= m->length || m->visits[step] == m->round)
        return;
    m->visits[step] = m->round;
    m->pending[m->pending_count++] = step;
}

static bool is_word_character(int32_t c) {
    return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static bool is_at(int32_t place, int32_t before, int32_t after) {
    switch (place) {
    case AT_TEXT_START: return before == NO_CHARACTER;
    case AT_TEXT_END: return after == NO_CHARACTER;
    case AT_LINE_START: return before == NO_CHARACTER || before == '\n';
    case AT_LINE_END: return after == NO_CHARACTER || after == '\n';
    case AT_WORD_EDGE: return is_word_character(before) != is_word_character(after);
    case AT_NO_WORD_EDGE: return is_word_character(before) == is_word_character(after);
    default: return false;
    }
}

/* Follows every pending step that consumes nothing. Returns whether one accepts. */
static bool settle(Matcher *m, int32_t before, int32_t after) {
    bool accepted = false;
    m->waiting_count = 0;
    while (m->pending_count > 0) {
        int64_t at = m->pending[--m->pending_count];
        RegexStep step = m->program[at];
        accepted |= step.op == REGEX_ACCEPT;
        if (step.op == REGEX_SET)
            m->waiting[m->waiting_count++] = at;
        if (step.op == REGEX_WHERE && is_at(step.a, before, after))
            reach(m, at + 1);
        if (step.op == REGEX_FORK) {
            reach(m, at + step.a);
            reach(m, at + step.b);
        }
    }
    return accepted;
}

static void consume(Matcher *m, int32_t character) {
    m->round++;
    for (int64_t i = 0; i < m->waiting_count; i++) {
        int64_t first = m->waiting[i] + 1, end = first + m->program[first - 1].a;
        for (int64_t range = first; range < smaller(end, m->length); range++)
            if (character >= m->program[range].a && character <= m->program[range].b)
                reach(m, end);
    }
}

static bool matches(Matcher *m, ingot_string text) {
    m->round++;
    reach(m, 0);
    int32_t before = NO_CHARACTER;
    for (int64_t position = 0; position < text.length && m->pending_count > 0;) {
        int32_t character = utf8_next(text, &position);
        settle(m, before, character);
        consume(m, character);
        before = character;
    }
    return settle(m, before, NO_CHARACTER);
}

const char *tile_regex_match(ingot_tiling *step) {
    const char *problem = tile_each_string(step, 2, 0);
    REQUIRE(!problem, problem);
    const Operand *program = &step->inputs[1];
    REQUIRE(step->inputs->dtype == INGOT_STRING && step->outputs->dtype == INGOT_BOOL &&
                operand_is(program, INGOT_INT32, 2) && program->shape[0] > 0 &&
                program->shape[1] == 3,
            "a regular expression has operands of the wrong type or shape");
    step->scratch_bytes = saturating_mul(program->shape[0], 3 * sizeof(int64_t));
    return NULL;
}

int32_t run_regex_match(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t length = args->tiling->inputs[1].shape[0], *scratch = work->scratch;
    Matcher matcher = {args->data[1], length, scratch, .pending = scratch + length,
                       .waiting = scratch + 2 * length};
    for (int64_t i = 0; i < length; i++)
        matcher.visits[i] = 0;
    for (int64_t i = 0, n = operand_elements(args->tiling->outputs); i < n; i++)
        ((uint8_t *)args->data[2])[i] = matches(&matcher, text_at(work, args->data[0], i));
    return INGOT_KERNEL_OK;
}

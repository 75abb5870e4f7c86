/* Runs a regular expression by following all its possible states at once (Thompson's method), so
 * a match takes at most the text's length times the program's, whatever the pattern. Splitting
 * tries one at each position. */
#include "base/utf8.h"
#include "kernels/builtin/text/functions.h"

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

/* Where the longest match from `position` ends, or -1. `before` is the character before that. */
static int64_t longest_match(Matcher *m, ingot_string text, int64_t position, int32_t before) {
    m->round++;
    reach(m, 0);
    int64_t end = -1;
    while (m->pending_count > 0) {
        int64_t here = position;
        int32_t character = here < text.length ? utf8_next(text, &position) : NO_CHARACTER;
        end = settle(m, before, character) ? here : end;
        if (character != NO_CHARACTER)
            consume(m, character);
        before = character;
    }
    return end;
}

/* Matches of ASCII texts build a deterministic automaton as they go, and so take one look-up
 * for each character. What it has no room for is left to longest_match. */
enum { DFA_STEPS = 256, DFA_STATES = 128, ASCII = 128 };
enum { DFA_UNKNOWN, DFA_DEAD, DFA_START };
enum { DFA_ACCEPTS = DFA_STATES }; /* in a transition: a match ends before the character */

/* All that the rest of a match depends on. */
typedef struct {
    uint64_t pending[DFA_STEPS / 64];
    int64_t before; /* stands for all the characters that is_at treats alike */
} DfaKey;

typedef struct {
    int count;
    uint8_t starts[3]; /* by the class of the character before, if there is one */
    DfaKey keys[DFA_STATES];
    uint8_t next[DFA_STATES][ASCII];
    int8_t accepts[DFA_STATES]; /* -1 until it is known */
} Dfa;

static const char class_members[] = {' ', 'a', '\n'};

static int class_of(int32_t character) {
    return is_word_character(character) + 2 * (character == '\n');
}

static uint8_t state_for(Dfa *dfa, const DfaKey *key) {
    for (int state = DFA_START; state < dfa->count; state++)
        if (memcmp(&dfa->keys[state], key, sizeof *key) == 0)
            return (uint8_t)state;
    if (dfa->count == DFA_STATES)
        return DFA_UNKNOWN;
    dfa->keys[dfa->count] = *key;
    dfa->accepts[dfa->count] = -1;
    memset(dfa->next[dfa->count], DFA_UNKNOWN, ASCII);
    return (uint8_t)dfa->count++;
}

static bool settle_state(Matcher *m, const DfaKey *key, int32_t after) {
    m->round++;
    for (size_t word = 0; word < COUNT(key->pending); word++)
        for (uint64_t steps = key->pending[word]; steps; steps &= steps - 1)
            reach(m, 64 * (int64_t)word + __builtin_ctzll(steps));
    return settle(m, (int32_t)key->before, after);
}

static void start_dfa(Dfa *dfa) {
    dfa->count = DFA_START;
    state_for(dfa, &(DfaKey){{1}, NO_CHARACTER});
    for (size_t i = 0; i < COUNT(dfa->starts); i++)
        dfa->starts[i] = state_for(dfa, &(DfaKey){{1}, class_members[i]});
}

static uint8_t add_transition(Dfa *dfa, Matcher *m, int state, int32_t character) {
    bool accepts = settle_state(m, &dfa->keys[state], character);
    consume(m, character);
    DfaKey key = {.before = class_members[class_of(character)]};
    bool alive = m->pending_count > 0;
    while (m->pending_count > 0) {
        int64_t step = m->pending[--m->pending_count];
        key.pending[step / 64] |= UINT64_C(1) << step % 64;
    }
    uint8_t next = alive ? state_for(dfa, &key) : DFA_DEAD;
    return dfa->next[state][character] = next && accepts ? next | DFA_ACCEPTS : next;
}

/* As longest_match. */
static inline int64_t match(Dfa *dfa, Matcher *m, ingot_string text, int64_t position,
                            int32_t before) {
    if (m->length > DFA_STEPS)
        return longest_match(m, text, position, before);
    size_t state = before == NO_CHARACTER ? DFA_START : dfa->starts[class_of(before)];
    int64_t end = -1;
    for (int64_t i = position; i < text.length; i++) {
        uint8_t character = (uint8_t)text.text[i];
        size_t next = character < ASCII ? dfa->next[state][character] : DFA_UNKNOWN;
        if (__builtin_expect(next >= DFA_START && next < DFA_ACCEPTS, 1)) {
            state = next;
            continue;
        }
        if (!next &&
            (character >= ASCII || !(next = add_transition(dfa, m, (int)state, character))))
            return longest_match(m, text, position, before);
        end = next & DFA_ACCEPTS ? i : end;
        if ((state = next % DFA_STATES) == DFA_DEAD)
            return end;
    }
    if (dfa->accepts[state] < 0)
        dfa->accepts[state] = (int8_t)settle_state(m, &dfa->keys[state], NO_CHARACTER);
    return dfa->accepts[state] ? text.length : end;
}

static bool is_program(const Operand *program) {
    return operand_is(program, INGOT_INT32, 2) && program->shape[0] > 0 && program->shape[1] == 3;
}

enum { SCRATCH_PER_STEP = 3 * sizeof(int64_t) };

/* The programs are the inputs after the first. Scratch memory holds an automaton for each, and then
 * a matcher's lists for the longest. */
static int64_t dfa_bytes(const ingot_tiling *step) {
    return (step->input_count - 1) * (int64_t)sizeof(Dfa);
}

static int64_t scratch_for(const ingot_tiling *step, int64_t longest) {
    return saturating_add(dfa_bytes(step), saturating_mul(longest, SCRATCH_PER_STEP));
}

/* This also starts the automata. */
static Matcher matcher_in(const ingot_tiling *step, ingot_work *work) {
    Dfa *dfa = work->scratch;
    for (int input = 1; input < step->input_count; input++)
        start_dfa(dfa++);
    int64_t room = (step->scratch_bytes - dfa_bytes(step)) / SCRATCH_PER_STEP;
    int64_t *scratch = (int64_t *)dfa;
    for (int64_t i = 0; i < room; i++)
        scratch[i] = 0;
    return (Matcher){.visits = scratch, .pending = scratch + room, .waiting = scratch + 2 * room};
}

static void choose_program(Matcher *m, const BuiltinArgs *args, int input) {
    m->program = args->data[input];
    m->length = args->tiling->inputs[input].shape[0];
}

const char *tile_regex_match(ingot_tiling *step) {
    const char *problem = tile_each_string(step, 2, 0);
    REQUIRE(!problem, problem);
    REQUIRE(step->inputs->dtype == INGOT_STRING && step->outputs->dtype == INGOT_BOOL &&
                is_program(&step->inputs[1]),
            "a regular expression has operands of the wrong type or shape");
    step->scratch_bytes = scratch_for(step, step->inputs[1].shape[0]);
    return NULL;
}

int32_t run_regex_match(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    Matcher matcher = matcher_in(args->tiling, work);
    choose_program(&matcher, args, 1);
    for (int64_t i = 0, n = operand_elements(args->tiling->outputs); i < n; i++) {
        ingot_string text = text_at(work, args->data[0], i);
        ((uint8_t *)args->data[2])[i] =
            match(work->scratch, &matcher, text, 0, NO_CHARACTER) == text.length;
    }
    return INGOT_KERNEL_OK;
}

enum { KEEP_MATCHES, FEWEST_CHARACTERS, SPLIT_PARAMS };

const char *tile_regex_split(ingot_tiling *step) {
    int64_t inputs = step->input_count;
    REQUIRE(inputs >= 2 && inputs <= 1 + MAX_SPLIT_PROGRAMS &&
                step_has(step, (int)inputs, 2, SPLIT_PARAMS) && step_dense(step),
            "splitting has the wrong operands");
    const Operand *x = step->inputs, *pieces = step->outputs;
    REQUIRE(operand_is(x, INGOT_STRING, 1) && operand_is(pieces, INGOT_STRING, 2) &&
                pieces->shape[0] == x->shape[0] && pieces[1].dtype == INGOT_INT64 &&
                operands_same_shape(x, &pieces[1]),
            "splitting has operands of the wrong type or shape");
    int64_t room = 0;
    for (int i = 1; i < inputs; i++) {
        REQUIRE(is_program(&x[i]), "a regular expression has the wrong type or shape");
        room = larger(room, x[i].shape[0]);
    }
    step->scratch_bytes = scratch_for(step, room);
    step->cost = saturating_mul(x->shape[0], 16 * STRING_COST);
    return NULL;
}

typedef struct {
    const BuiltinArgs *args;
    ingot_work *work;
    Matcher matcher;
    int64_t *row, width, count;
    bool out_of_memory;
} Splitter;

static void split(Splitter *s, ingot_string text, int input);

/* Hands bytes [begin, end) on to the next program or to the result, unless they are too few. */
static bool take_piece(Splitter *s, ingot_string text, int64_t begin, int64_t end, int input) {
    int64_t position = begin, missing = larger(s->args->tiling->params[FEWEST_CHARACTERS], 1);
    for (; missing > 0 && position < end; missing--)
        utf8_next(text, &position);
    if (missing > 0)
        return false;
    if (input + 1 < s->args->tiling->input_count)
        split(s, (ingot_string){text.text + begin, end - begin}, input + 1);
    else if (s->count++ < s->width)
        s->out_of_memory |=
            !put_text(s->work, s->row, s->count - 1, text.text + begin, end - begin);
    return true;
}

static void split(Splitter *s, ingot_string text, int input) {
    bool keep_matches = s->args->tiling->params[KEEP_MATCHES];
    int64_t position = 0, gap_start = 0;
    for (int32_t before = NO_CHARACTER; position < text.length;) {
        choose_program(&s->matcher, s->args, input);
        int64_t end =
            match((Dfa *)s->work->scratch + input - 1, &s->matcher, text, position, before);
        if (keep_matches && !take_piece(s, text, position, end, input)) {
            end = position;
        } else if (!keep_matches && end > position) {
            take_piece(s, text, gap_start, position, input);
            gap_start = end;
        }
        do
            before = utf8_next(text, &position);
        while (position < end);
    }
    if (!keep_matches)
        take_piece(s, text, gap_start, text.length, input);
}

int32_t run_regex_split(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const ingot_tiling *step = args->tiling;
    int64_t *pieces = args->data[step->input_count], *counts = args->data[step->input_count + 1];
    Splitter s = {args, work, matcher_in(step, work), .width = step->outputs->shape[1]};
    for (int64_t i = 0; i < step->inputs->shape[0] && !s.out_of_memory; i++) {
        s.row = s.width ? pieces + i * s.width : NULL;
        s.count = 0;
        split(&s, text_at(work, args->data[0], i), 1);
        counts[i] = s.count;
        for (int64_t j = s.count; j < s.width; j++)
            s.out_of_memory |= !put_text(work, s.row, j, "", 0);
    }
    return s.out_of_memory ? no_memory_for_text(work) : INGOT_KERNEL_OK;
}

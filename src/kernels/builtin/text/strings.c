/* Joining, splitting, recasing and ordering strings. */
#include "base/memory.h"
#include "base/utf8.h"
#include "kernels/builtin/text/functions.h"

#include <stdlib.h>
#include <string.h>
#include <wctype.h>

/* Room for a string being built. Its contents do not survive growth. */
typedef struct {
    char *bytes;
    size_t size;
} Room;

static bool make_room(Room *room, int64_t size) {
    if (!room->bytes || (size_t)size > room->size) {
        memory_free(room->bytes);
        room->size = 2 * (size_t)size + 64;
        room->bytes = memory_alloc(room->size);
    }
    return room->bytes;
}

static void copy_text(char *to, ingot_string text) {
    if (text.length > 0)
        memcpy(to, text.text, (size_t)text.length);
}

const char *tile_string_concat(ingot_tiling *step) {
    const char *problem = tile_each_string(step, 2, 0);
    REQUIRE(!problem, problem);
    REQUIRE(step->inputs[0].dtype == INGOT_STRING && step->inputs[1].dtype == INGOT_STRING &&
                step->outputs->dtype == INGOT_STRING &&
                operands_same_shape(&step->inputs[1], step->outputs),
            "only strings of one shape can be joined");
    return NULL;
}

int32_t run_string_concat(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    Room room = {0};
    bool ok = true;
    for (int64_t i = 0, n = operand_elements(args->tiling->outputs); i < n && ok; i++) {
        ingot_string head = text_at(work, args->data[0], i), tail = text_at(work, args->data[1], i);
        ok = make_room(&room, head.length + tail.length);
        if (ok) {
            copy_text(room.bytes, head);
            copy_text(room.bytes + head.length, tail);
            ok = put_text(work, args->data[2], i, room.bytes, head.length + tail.length);
        }
    }
    memory_free(room.bytes);
    return ok ? INGOT_KERNEL_OK : no_memory_for_text(work);
}

const char *tile_string_split(ingot_tiling *step) {
    REQUIRE(step_has(step, 2, 2, 1) && step_dense(step), "splitting has the wrong operands");
    const Operand *x = step->inputs, *pieces = step->outputs, *counts = pieces + 1;
    REQUIRE(operand_is(x, INGOT_STRING, 1) && operand_is(x + 1, INGOT_STRING, 0) &&
                operand_is(pieces, INGOT_STRING, 2) && pieces->shape[0] == x->shape[0] &&
                counts->dtype == INGOT_INT64 && operands_same_shape(x, counts),
            "splitting has operands of the wrong type or shape");
    step->cost = saturating_mul(x->shape[0], 4 * STRING_COST);
    return NULL;
}

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Takes the next piece from *position on, or all that is left if it is the `last`. */
static bool next_piece(ingot_string text, ingot_string delimiter, bool last, int64_t *position,
                       ingot_string *piece) {
    int64_t start = *position, end = text.length;
    if (delimiter.length == 0) {
        while (start < text.length && is_space(text.text[start]))
            start++;
        if (start >= text.length)
            return false;
        for (end = start; end < text.length && (last || !is_space(text.text[end]));)
            end++;
    } else if (start > text.length) {
        return false;
    } else if (!last && start < text.length) {
        const char *found = memmem(text.text + start, (size_t)(text.length - start), delimiter.text,
                                   (size_t)delimiter.length);
        end = found ? found - text.text : text.length;
    }
    *piece = (ingot_string){end > start ? text.text + start : "", end - start};
    *position = end + delimiter.length;
    return true;
}

int32_t run_string_split(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t n = args->tiling->outputs->shape[0], width = args->tiling->outputs->shape[1];
    int64_t most_splits = args->tiling->params[0], *counts = args->data[3];
    ingot_string delimiter = text_at(work, args->data[1], 0), piece;
    for (int64_t i = 0; i < n; i++) {
        ingot_string text = text_at(work, args->data[0], i);
        int64_t count = 0, position = 0;
        for (; next_piece(text, delimiter, count == most_splits, &position, &piece); count++)
            if (count < width &&
                !put_text(work, args->data[2], i * width + count, piece.text, piece.length))
                return no_memory_for_text(work);
        counts[i] = count;
        for (; count < width; count++)
            if (!put_text(work, args->data[2], i * width + count, "", 0))
                return no_memory_for_text(work);
    }
    return INGOT_KERNEL_OK;
}

/* Words repeat, so results are remembered in a direct-mapped table. Zeros are a true entry: the
 * empty string has no case. */
typedef struct {
    int64_t from, to;
} Recased;

static int64_t recased_count(const ingot_tiling *step) {
    int64_t count = 1;
    while (count < smaller(operand_elements(step->outputs), 1 << 16))
        count *= 2;
    return count;
}

const char *tile_string_case(ingot_tiling *step) {
    const char *problem = tile_each_string(step, 1, 1);
    REQUIRE(!problem, problem);
    REQUIRE(step->inputs->dtype == INGOT_STRING && step->outputs->dtype == INGOT_STRING,
            "only strings have a case");
    step->scratch_bytes = recased_count(step) * (int64_t)sizeof(Recased);
    return NULL;
}

char *recase_text(ingot_string text, bool upper, locale_t *unicode, char *to) {
    for (int64_t position = 0; position < text.length;) {
        int32_t code = (uint8_t)text.text[position] < 0x80 ? text.text[position++]
                                                           : utf8_next(text, &position);
        if (code < 0x80) {
            int32_t first = upper ? 'a' : 'A';
            *to++ = (char)(code >= first && code < first + 26 ? code ^ 0x20 : code);
        } else if (code > LAST_CODE_POINT) {
            *to++ = text.text[position - 1];
        } else {
            if (!*unicode && !(*unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0)))
                return NULL;
            to = utf8_put(to, upper ? towupper_l((wint_t)code, *unicode)
                                    : towlower_l((wint_t)code, *unicode));
        }
    }
    return to;
}

int32_t run_string_case(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    Room room = {0};
    locale_t unicode = (locale_t)0;
    int32_t result = INGOT_KERNEL_OK;
    const int64_t *x = args->data[0];
    int64_t *y = args->data[1], count = recased_count(args->tiling);
    Recased *known = memset(work->scratch, 0, (size_t)count * sizeof *known);
    for (int64_t i = 0, n = operand_elements(args->tiling->outputs); i < n && !result; i++) {
        Recased *entry = &known[x[i] & (count - 1)];
        y[i] = entry->to;
        if (entry->from == x[i])
            continue;
        ingot_string text = text_at(work, args->data[0], i);
        if (!make_room(&room, 2 * text.length)) {
            result = no_memory_for_text(work);
            break;
        }
        char *end = recase_text(text, args->tiling->params[0], &unicode, room.bytes);
        if (!end)
            result = kernel_invalid(work, NO_UNICODE_TABLES);
        else if (end - room.bytes == text.length &&
                 memcmp(room.bytes, text.text, (size_t)text.length) == 0)
            y[i] = x[i];
        else if (!put_text(work, y, i, room.bytes, end - room.bytes))
            result = no_memory_for_text(work);
        *entry = (Recased){x[i], y[i]};
    }
    if (unicode)
        freelocale(unicode);
    memory_free(room.bytes);
    return result;
}

typedef struct {
    ingot_string text;
    int64_t index;
} RankedText;

const char *tile_string_rank(ingot_tiling *step) {
    const char *problem = tile_each_string(step, 1, 0);
    REQUIRE(!problem, problem);
    REQUIRE(step->inputs->dtype == INGOT_STRING && step->outputs->dtype == INGOT_INT64,
            "the ranks of strings are int64");
    step->scratch_bytes = saturating_mul(operand_elements(step->inputs), sizeof(RankedText));
    return NULL;
}

static int compare_texts(const void *left, const void *right) {
    ingot_string a = ((const RankedText *)left)->text, b = ((const RankedText *)right)->text;
    int64_t shared = smaller(a.length, b.length);
    int order = shared > 0 ? memcmp(a.text, b.text, (size_t)shared) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

int32_t run_string_rank(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t n = operand_elements(args->tiling->inputs), *ranks = args->data[1];
    RankedText *texts = work->scratch;
    for (int64_t i = 0; i < n; i++)
        texts[i] = (RankedText){text_at(work, args->data[0], i), i};
    if (n > 1)
        qsort(texts, (size_t)n, sizeof *texts, compare_texts);
    for (int64_t i = 0, rank = 0; i < n; i++) {
        rank += i > 0 && compare_texts(&texts[i - 1], &texts[i]) != 0;
        ranks[texts[i].index] = rank;
    }
    return INGOT_KERNEL_OK;
}

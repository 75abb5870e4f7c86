/* Makes docs/operators.md from the operator table. With --write it replaces the page; otherwise it
 * checks that the page is current. Run it from the repository's root. */
#include "base/file.h"
#include "onnx/operators.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const char page_path[] = "docs/operators.md";

static const char introduction[] =
    "# Operators\n"
    "\n"
    "Ingot gives each operator its own opset's meaning, from the opset listed up to %d (%d for\n"
    "`ai.onnx.ml`). A model's own functions are expanded. The training and preview domains and\n"
    "ImageDecoder are not supported. `tests/operators/test_conformance.py` runs ONNX's node tests "
    "and lists\n"
    "its few exceptions.\n"
    "\n"
    "Of `com.microsoft`, it has what ONNX Runtime's quantisers and optimisers and the common\n"
    "converters write for a CPU. Neither that domain nor `ai.onnx.ml` needs to be imported.\n"
    "These are refused:\n"
    "\n"
    "| operators | what to use |\n"
    "|--|--|\n"
    "| BeamSearch, WhisperBeamSearch, GreedySearch, Sampling | Optimum's export, with a loop of "
    "your own round its decoder |\n"
    "| the domain `com.microsoft.nchwc` | the original model, or one saved at "
    "`ORT_ENABLE_EXTENDED` |\n"
    "| those that run only on a GPU, and others that are not listed | the model from before ONNX "
    "Runtime's optimiser, or a [custom operator](custom-operators.md) |\n"
    "\n"
    "This page is made from the table in `src/onnx/ops/` by `build/test_operator_page --write`.\n"
    "\n"
    "## Inputs that decide structure\n"
    "\n"
    "Sizes, pads, starts and ends may be computed while running. Where axes, or the length of a\n"
    "shape, come from an input that is a list of integers, `ingot compile` names that input and "
    "asks\n"
    "for `--const` or `--shape`, and an `InferenceSession` compiles again by itself for each "
    "value\n"
    "that it is fed. An initializer that is also listed as an input is compiled in likewise.\n"
    "\n"
    "A rank may depend on sizes or data, as after Squeeze or an If, and change within a Loop. So "
    "may\n"
    "one or two axes of a node, as when they follow a Loop's counter, and any number in a\n"
    "reduction or Squeeze up to rank 6. The file then holds code for\n"
    "each case, and a case that is invalid is an error of the run that meets it. An output whose\n"
    "rank varies has `ingot_port.open_rank` set, and an empty `shape` in `get_outputs`. Such a "
    "model\n"
    "cannot have several sizes in `--dim`.\n"
    "\n"
    "A Loop appends to a carried sequence, or along the first axis of a carried tensor, and "
    "scatters\n"
    "into one, in place: also within an If or an inner Loop. SequenceAt takes constant time.\n"
    "\n"
    "## Sequences, optionals and maps\n"
    "\n"
    "In Python these are lists, `None` and dictionaries. In C and on the command line, each is a\n"
    "few neighbouring ports of one name, told apart by `ingot_port.part`:\n"
    "\n"
    "| type | parts |\n"
    "|--|--|\n"
    "| sequence | `values`: all elements, flattened and joined; `shapes`: int64 `[length, 16]`, "
    "each row padded with -1 |\n"
    "| optional | `present`: a bool scalar; then `value`, or the parts of a sequence |\n"
    "| map | `keys` `[n]`; `values` `[n]`, or `[maps, n]` for a sequence of maps |\n";

typedef LIST(const OpDef *) Entries;

static int by_name_then_opset(const void *a, const void *b) {
    const OpDef *x = *(const OpDef *const *)a, *y = *(const OpDef *const *)b;
    int order = strcmp(x->name, y->name);
    return order ? order : x->since - y->since;
}

static Entries entries_of(Arena *arena, const char *domain) {
    Entries entries = {0};
    for (const OpDef *const *family = operator_families; *family; family++)
        for (const OpDef *def = *family; def->name; def++)
            if (strcmp(def->domain ? def->domain : "ai.onnx", domain) == 0)
                PUSH(arena, entries, def);
    qsort(entries.items, (size_t)entries.count, sizeof *entries.items, by_name_then_opset);
    return entries;
}

static void print_types(Text *page, unsigned types) {
    static const struct {
        unsigned set;
        const char *name;
    } names[] = {{ANY_TYPE, "any"},   {FLOATS, "float"},      {INTEGERS, "integer"},
                 {SIGNED, "signed"},  {UNSIGNED, "unsigned"}, {BOOLS, "bool"},
                 {STRINGS, "string"}, {COMPLEXES, "complex"}};
    for (size_t i = 0; i < COUNT(names); i++) {
        if ((types & names[i].set) == names[i].set) {
            types &= ~names[i].set;
            text_printf(page, "%s%s", names[i].name, types ? ", " : "");
        }
    }
}

static void print_domain(Text *page, const char *domain) {
    text_printf(page, "\n## %s\n\n| operator | from opset | first input | notes |\n|--|--|--|--|\n",
                domain);
    Entries entries = entries_of(page->arena, domain);
    EACH (entry, entries) {
        text_printf(page, "| %s | %d | ", (*entry)->name, (*entry)->since);
        print_types(page, (*entry)->types);
        text_printf(page, " | %s |\n", (*entry)->note ? (*entry)->note : "");
    }
}

static void print_page(void *state) {
    Text *page = state;
    text_printf(page, introduction, NEWEST_OPSET, NEWEST_ML_OPSET);
    print_domain(page, "ai.onnx");
    print_domain(page, ML_DOMAIN);
    print_domain(page, MICROSOFT_DOMAIN);
}

static void page_is_current(void **state) {
    const Text *page = *state;
    Bytes file;
    assert_null(file_map(page_path, &file));
    bool same = file.size == page->length && memcmp(file.data, page->data, file.size) == 0;
    file_unmap(file);
    if (!same)
        fail_msg("%s is stale: run build/test_operator_page --write", page_path);
}

int main(int argc, char **argv) {
    Arena arena = {0};
    Text page = {.arena = &arena};
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(page_is_current, &page)};
    bool failed = arena_try(&arena, print_page, &page);
    if (!failed && argc == 2 && strcmp(argv[1], "--write") == 0)
        failed = file_write_atomically(page_path, page.data, page.length);
    else if (!failed)
        failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_release(&arena);
    return failed;
}

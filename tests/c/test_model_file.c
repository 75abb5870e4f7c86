/* The file format and the loader. */
#include "base/hash.h"
#include "libraries/generated.h"
#include "model/schema.h"
#include "plans.h"
#include "process.h"

#include <pthread.h>

static Arena shared;
static Bytes library;

/* y = x + w + w, with w stored under two names. */
static Draft *weighted(void) {
    Draft *d = draft_create();
    SizeIds shape = IDS(number(d, 2));
    const float w[] = {1, 2};
    PlanOperand sum = local(d, INGOT_FLOAT, shape, 0, 1);
    add_scalar(
        d, S_ADD,
        OPERANDS(input(d, "x", INGOT_FLOAT, shape), constant(d, INGOT_FLOAT, shape, w, 8), sum));
    add_scalar(
        d, S_ADD,
        OPERANDS(sum, constant(d, INGOT_FLOAT, shape, w, 8), output(d, "y", INGOT_FLOAT, shape)));
    return d;
}

static Bytes written(Draft *d) {
    expect_ok(draft_write(d));
    return read_file(&shared, d->path);
}

static Status load_and_run(Bytes bytes, const ingot_tensor *x, ingot_tensor y) {
    ingot_model *model = NULL;
    ingot_context *context = NULL;
    Status status = ingot_model_load_memory(bytes.data, bytes.size, NULL, &model);
    status = status ? status : ingot_context_create(model, NULL, &context);
    status = status ? status : ingot_run(context, x, x != NULL, &y, 1);
    ingot_context_free(context);
    ingot_model_free(model);
    return status;
}

static void is_repeatable_and_stores_equal_blobs_once(void **state) {
    (void)state;
    Draft *d = weighted();
    Bytes first = written(d), second = written(d);
    assert_int_equal(first.size, second.size);
    assert_memory_equal(first.data, second.data, first.size);
    ModelFile *file = model_read(&shared, first);
    assert_int_equal(file->weight_bytes, 8);
    assert_ptr_equal(file->blobs.items[0].bytes.data, file->blobs.items[1].bytes.data);
    assert_int_equal((file->blobs.items[0].bytes.data - first.data) % 64, 0);
    float y[2];
    ingot_tensor x = FLOATS(((float[]){10, 20}), 2);
    expect_ok(load_and_run(first, &x, (ingot_tensor){y, 8}));
    assert_memory_equal(y, ((float[]){12, 24}), 8);

    expect_ok(model_verify_blobs(file));
    *(uint8_t *)file->blobs.items[0].bytes.data ^= 1;
    expect_error(model_verify_blobs(file), INGOT_ERROR_INVALID_MODEL, "wrong checksum");
    draft_free(d);
}

static Section *sections_of(Bytes file) {
    return (Section *)(file.data + ((const FileHeader *)file.data)->table_offset);
}

static void reseal(Bytes file) {
    FileHeader *header = (FileHeader *)file.data;
    Section *sections = sections_of(file);
    for (uint32_t i = 0; i < header->section_count; i++)
        sections[i].hash = hash_bytes(file.data + sections[i].offset, sections[i].bytes, 0);
    header->table_hash = hash_bytes(sections, header->section_count * sizeof(Section), 0);
    header->header_hash = hash_bytes(header, offsetof(FileHeader, header_hash), 0);
}

static void catches_damage(void **state) {
    (void)state;
    Draft *d = weighted();
    Bytes file = written(d);
    ingot_tensor x = FLOATS(((float[]){10, 20}), 2);
    for (size_t size = 0; size < file.size; size++)
        expect_error(load_and_run((Bytes){file.data, size}, &x, (ingot_tensor){0}),
                     INGOT_ERROR_INVALID_MODEL, size < 8 ? "not an Ingot model" : "truncated");
    Section plan = sections_of(file)[1];
    int refused = 0;
    for (uint8_t *byte = (uint8_t *)file.data + plan.offset;
         byte < file.data + plan.offset + plan.bytes; byte++)
        for (int bit = 0; bit < 8; bit++) {
            *byte ^= (uint8_t)(1 << bit);
            expect_error(load_and_run(file, &x, (ingot_tensor){0}), INGOT_ERROR_INVALID_MODEL,
                         "checksum");
            /* Behind the checksum, a plan may still be a valid one, but it must do no harm. */
            reseal(file);
            Status status = load_and_run(file, &x, (ingot_tensor){0});
            refused += status != OK;
            ingot_error_free(status);
            *byte ^= (uint8_t)(1 << bit);
            reseal(file);
        }
    assert_true(refused > (int)plan.bytes * 4);
    draft_free(d);
}

static void knows_what_it_does_not_know(void **state) {
    (void)state;
    Draft *d = weighted();
    d->image.operator_states = (Bytes){(const uint8_t *)"news", 4};
    Bytes file = written(d);
    ingot_tensor x = FLOATS(((float[]){10, 20}), 2);
    sections_of(file)[2].type = 1000;
    reseal(file);
    expect_error(load_and_run(file, &x, (ingot_tensor){0}), INGOT_ERROR_UNSUPPORTED, "type 1000");
    sections_of(file)[2].flags = SECTION_OPTIONAL;
    reseal(file);
    expect_ok(load_and_run(file, &x, (ingot_tensor){0}));
    ((FileHeader *)file.data)->version = 2;
    reseal(file);
    expect_error(load_and_run(file, &x, (ingot_tensor){0}), INGOT_ERROR_UNSUPPORTED, "version 2");

    last_stage(d)->claims.items[0].last_step = 0;
    expect_error(draft_write(d), INGOT_ERROR_INVALID_MODEL, "outside its lifetime");
    assert_int_equal(read_file(&shared, d->path).size, file.size);
    draft_free(d);
}

static Draft *marker(Bytes image) {
    Draft *d = draft_create();
    d->library = image;
    add_step(d, STEP_GENERATED, G_MARK, OPERANDS(output(d, "mark", INGOT_INT64, (SizeIds){0})))
        ->items = number(d, 1);
    return d;
}

static void refuses_code_that_it_must_not_run(void **state) {
    (void)state;
    int64_t mark;
    ingot_tensor y = {&mark, 8};
    ingot_model *model;
    Draft *d = marker(library);
    expect_ok(load_and_run(written(d), NULL, y));
    expect_error(
        ingot_model_load(d->path, &(ingot_load_options){sizeof(ingot_load_options), 1}, &model),
        INGOT_ERROR_UNSUPPORTED, "embeds native code");
    d->library = build_library(&d->arena, "tests/c/libraries/generated.c", "-DABI=99");
    expect_error(load_and_run(written(d), NULL, y), INGOT_ERROR_UNSUPPORTED, "ABI version 99");
    ((uint8_t *)d->library.data)[18] = 2;
    expect_error(load_and_run(written(d), NULL, y), INGOT_ERROR_UNSUPPORTED, "ELF machine 2");

    Target future = {"future", cpu_elf_machine(), UINT64_C(1) << 40};
    PUSH(&d->arena, d->image.variants, (Variant){&d->plan, &future, d->library});
    expect_error(load_and_run(written(d), NULL, y), INGOT_ERROR_UNSUPPORTED, "compiled for future");
    Target present = {"present", cpu_elf_machine()};
    PUSH(&d->arena, d->image.variants, (Variant){&d->plan, &present, library});
    expect_ok(load_and_run(written(d), NULL, y));
    draft_free(d);
}

typedef struct {
    Bytes file;
    int64_t first, count, wrong;
} Churn;

/* Pairs of threads use the same marks, so they share libraries as they come and go. */
static void *churn(void *state) {
    Churn *c = state;
    void *place = memmem(c->file.data, c->file.size, &(int64_t){LIBRARY_MARK}, 8);
    for (int64_t mark = c->first; mark < c->first + c->count; mark++) {
        int64_t found = -1;
        memcpy(place, &mark, sizeof mark);
        reseal(c->file);
        Status status = load_and_run(c->file, NULL, (ingot_tensor){&found, 8});
        c->wrong += status || found != mark;
    }
    return NULL;
}

static void a_thousand_libraries_come_and_go(void **state) {
    (void)state;
    Draft *d = marker(library);
    int descriptors = count_entries("/proc/self/fd");
    Churn churns[4];
    pthread_t threads[COUNT(churns)];
    for (size_t i = 0; i < COUNT(churns); i++)
        churns[i] = (Churn){written(d), (int64_t)i / 2 * 500, 500};
    for (size_t i = 0; i < COUNT(churns); i++)
        pthread_create(&threads[i], NULL, churn, &churns[i]);
    for (size_t i = 0; i < COUNT(churns); i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(churns[i].wrong, 0);
    }
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    assert_int_equal(count_mappings("memfd:ingot"), 0);

    ingot_context *first = draft_open(d, 1), *second = draft_open(d, 1);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    ingot_context_free(first);
    ingot_context_free(second);
    draft_free(d);
}

static void a_library_that_stays_loaded_is_not_mistaken_for_the_next(void **state) {
    (void)state;
    Draft *d = marker(build_library(&shared, "tests/c/libraries/generated.c", "-Wl,-z,nodelete"));
    Churn stuck = {written(d), 0, 5};
    churn(&stuck);
    assert_int_equal(stuck.wrong, 0);
    draft_free(d);
}

int main(void) {
    library = build_library(&shared, "tests/c/libraries/generated.c", NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_repeatable_and_stores_equal_blobs_once),
        cmocka_unit_test(catches_damage),
        cmocka_unit_test(knows_what_it_does_not_know),
        cmocka_unit_test(refuses_code_that_it_must_not_run),
        cmocka_unit_test(a_thousand_libraries_come_and_go),
        cmocka_unit_test(a_library_that_stays_loaded_is_not_mistaken_for_the_next),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_release(&shared);
    return failed;
}

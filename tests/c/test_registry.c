/* The registry of custom operators, their libraries and their saved states. */
#include "plans.h"
#include "runtime/load/plugins.h"

#include <pthread.h>

static Arena arena;
static Registry *registry;
static _Atomic int created, destroyed;
static bool refuse_to_create;

static int32_t succeed(ingot_node *node) {
    (void)node;
    return INGOT_KERNEL_OK;
}

/* These two would deadlock if they ran under the registry's lock. */
static void *create(void) {
    registry_has_creator(registry, "A");
    usleep(2000);
    created += !refuse_to_create;
    return refuse_to_create ? NULL : calloc(1, 1);
}

static void destroy(void *instance) {
    registry_has_creator(registry, "A");
    destroyed++;
    free(instance);
}

static int32_t save(void *instance, ingot_string *out) {
    *out = (ingot_string){instance, 1};
    return INGOT_KERNEL_OK;
}

static int32_t load(void *instance, ingot_string saved) {
    *(char *)instance = *saved.text;
    return *saved.text == '!' ? INGOT_KERNEL_TIMEOUT : INGOT_KERNEL_OK;
}

static const ingot_operator portable = {sizeof portable,   .outputs = INGOT_PORTS({"y"}),
                                        .create = create,  .destroy = destroy,
                                        .save = save,      .load = load,
                                        .execute = succeed};

static Status add(const char *type, uint32_t capabilities) {
    ingot_operator op = portable;
    op.type = type;
    op.capabilities = capabilities;
    return registry_add(registry, &op);
}

static int set_up(void **state) {
    (void)state;
    registry = registry_create();
    created = destroyed = 0;
    return add("B", 0) || add("A", 0) || add("Plain", INGOT_CAN_EXECUTE);
}

static int tear_down(void **state) {
    (void)state;
    registry_free(registry);
    arena_release(&arena);
    return created != destroyed;
}

static void assert_types(const char *expected) {
    Strings types = {0};
    registry_list(registry, &arena, &types);
    const char *joined = "";
    EACH (type, types)
        joined = arena_printf(&arena, "%s%s ", joined, *type);
    assert_string_equal(joined, expected);
}

static void keeps_creators_and_instances_apart(void **state) {
    (void)state;
    const Instance *instance, *again;
    expect_error(registry_add(registry, NULL), INGOT_ERROR_ARGUMENT, "NULL or has no type");
    expect_error(add("", 0), INGOT_ERROR_ARGUMENT, "no type");
    expect_error(add("Idle", INGOT_CAN_SAVE), INGOT_ERROR_ARGUMENT, "has no `execute`");
    expect_error(add("A", INGOT_CAN_EXECUTE), INGOT_ERROR_ARGUMENT, "'A' is defined twice");
    ingot_operator odd = {sizeof odd, "Odd", .outputs = INGOT_PORTS({"y", .cut = 2}),
                          .execute = succeed};
    expect_error(registry_add(registry, &odd), INGOT_ERROR_ARGUMENT, "neither 0 nor 1");
    expect_error(registry_get(registry, "C", &instance), INGOT_ERROR_UNSUPPORTED, "'C' is unknown");
    assert_types("A B Plain ");

    refuse_to_create = true;
    expect_error(registry_get(registry, "A", &instance), INGOT_ERROR_RUN, "failed to create");
    refuse_to_create = false;
    assert_true(registry_has_creator(registry, "A") && !registry_find(registry, "A"));
    expect_ok(registry_get(registry, "A", &instance));
    expect_ok(registry_get(registry, "A", &again));
    assert_true(instance == again && instance == registry_find(registry, "A") &&
                instance->op->save);
    assert_int_equal(created, 1);

    registry_remove(registry, (const char *[]){"C", "A"}, 2);
    assert_int_equal(destroyed, 1);
    assert_types("B Plain ");
}

static void *use_registry(void *name) {
    const Instance *instance = NULL, *own;
    bool failed = registry_get(registry, "A", &instance);
    for (int i = 0; i < 5; i++) {
        failed |= add(name, 0) || registry_get(registry, name, &own);
        registry_remove(registry, (const char *[]){name}, 1);
    }
    return failed ? NULL : (void *)instance;
}

static void creates_once_for_many_threads(void **state) {
    (void)state;
    char names[][2] = {"s", "t", "u", "v", "w", "x", "y", "z"};
    pthread_t threads[COUNT(names)];
    for (size_t i = 0; i < COUNT(names); i++)
        pthread_create(&threads[i], NULL, use_registry, names[i]);
    for (size_t i = 0; i < COUNT(names); i++) {
        void *instance;
        pthread_join(threads[i], &instance);
        assert_true(instance && instance == registry_find(registry, "A"));
    }
    assert_int_equal(created - destroyed, 1);
}

static void takes_all_libraries_or_none(void **state) {
    (void)state;
    const char *source = "tests/c/libraries/operators.c";
    Bytes good = build_library(&arena, source, NULL);
    const struct {
        Bytes second;
        ingot_error_kind kind;
        const char *message;
    } cases[] = {
        {good, INGOT_ERROR_ARGUMENT, "defined twice"},
        {build_library(&arena, source, "-DABI=2"), INGOT_ERROR_UNSUPPORTED, "ABI version 2"},
        {build_library(&arena, "tests/c/libraries/generated.c", NULL), INGOT_ERROR_ARGUMENT,
         "exports no operators"},
        {{good.data, 3000}, INGOT_ERROR_INVALID_MODEL, "truncated"},
    };
    int culprit;
    for (size_t i = 0; i < COUNT(cases); i++) {
        expect_error(registry_add_plugins(registry, (Bytes[]){good, cases[i].second}, 2, &culprit),
                     cases[i].kind, cases[i].message);
        assert_int_equal(culprit, 1);
        assert_types("A B Plain ");
    }
    expect_ok(add("Reverse", 0));
    expect_error(registry_add_plugins(registry, &good, 1, &culprit), INGOT_ERROR_ARGUMENT,
                 "'Reverse'");
    registry_remove(registry, (const char *[]){"Reverse"}, 1);
    assert_types("A B Plain ");
    expect_ok(registry_add_plugins(registry, &good, 1, &culprit));
    assert_types("A B Join Plain Reverse RowSum Shift SliceRows test::Count ");
}

static int hook_calls;

static void register_or_withdraw(int loading) {
    ingot_operator op = portable;
    op.type = "Early";
    hook_calls++;
    if (loading)
        expect_ok(ingot_operator_register(&op));
    else
        ingot_operator_unregister(op.type);
}

static void a_plugin_leaves_the_process_registry_alone(void **state) {
    (void)state;
    const char *hook = arena_printf(&arena, "-DHOOK=%juU", (uintmax_t)register_or_withdraw);
    Bytes image = build_library(&arena, "tests/c/libraries/constructors.c", hook);
    Registry *own = registry_create();
    int culprit;
    expect_ok(registry_add_plugins(own, &image, 1, &culprit));
    assert_int_equal(hook_calls, 1);
    assert_false(registry_has_creator(process_registry(), "Early"));

    register_or_withdraw(true);
    registry_free(own);
    assert_int_equal(hook_calls, 3);
    assert_true(registry_has_creator(process_registry(), "Early"));
    register_or_withdraw(false);
    assert_false(registry_has_creator(process_registry(), "Early"));
}

#define BYTES(text)                                                                                \
    { (const uint8_t *)text, sizeof text - 1 }
#define RECORD(name, payload) "KSCK\1\0\0\0\1\0\0\0" name payload

static void restore(void *bytes) {
    arena_check(&arena, registry_restore(registry, partition_decode(&arena, *(Bytes *)bytes)));
}

static void save_nothing(void *unused) {
    (void)unused;
    partition_encode(&arena, (OperatorStates){&(OperatorState){"Foo"}, 1, 1});
}

static void restores_all_states_or_none(void **state) {
    (void)state;
    OperatorState states[] = {{"Foo", BYTES("\1\2")}, {"A", BYTES("x")}};
    Bytes saved = partition_encode(&arena, (OperatorStates){states, 2, 2});
    Bytes expected = BYTES(RECORD("A", "x") "KSCK\3\0\0\0\2\0\0\0Foo\1\2");
    assert_int_equal(saved.size, expected.size);
    assert_memory_equal(saved.data, expected.data, expected.size);
    expect_error(arena_try(&arena, save_nothing, NULL), INGOT_ERROR_ARGUMENT, "saved 0 bytes");

    expect_ok(arena_try(&arena, restore, &(Bytes)BYTES(RECORD("A", "1"))));
    struct {
        Bytes bytes;
        ingot_error_kind kind;
        const char *message;
    } cases[] = {
        {{0}, INGOT_ERROR_ARGUMENT, "empty"},
        {BYTES(RECORD("A", "2") "KSCK"), INGOT_ERROR_INVALID_MODEL, "within a record's header"},
        {BYTES(RECORD("A", "2") "KSCX\1\0\0\0\1\0\0\0B2"), INGOT_ERROR_INVALID_MODEL, "magic"},
        {BYTES(RECORD("A", "2") "KSCK\377\377\377\377\3\0\0\0B2"), INGOT_ERROR_INVALID_MODEL,
         "passes its end"},
        {BYTES(RECORD("A", "2") "KSCK\2\0\0\0\1\0\0\0B\0x"), INGOT_ERROR_INVALID_MODEL, "NUL"},
        {BYTES(RECORD("A", "2") RECORD("A", "3")), INGOT_ERROR_INVALID_MODEL, "two records"},
        {BYTES(RECORD("A", "2") RECORD("C", "3")), INGOT_ERROR_UNSUPPORTED, "'C' is unknown"},
        {BYTES(RECORD("A", "2") "KSCK\5\0\0\0\1\0\0\0Plainx"), INGOT_ERROR_INVALID_MODEL,
         "cannot load"},
        {BYTES(RECORD("A", "2") RECORD("B", "!")), INGOT_ERROR_INVALID_MODEL, "with status 3"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        expect_error(arena_try(&arena, restore, &cases[i].bytes), cases[i].kind, cases[i].message);
        assert_int_equal(*(char *)registry_find(registry, "A")->state, '1');
        assert_null(registry_find(registry, "B"));
    }
    expect_ok(arena_try(&arena, restore, &(Bytes)BYTES(RECORD("A", "2") RECORD("B", "3"))));
    assert_int_equal(*(char *)registry_find(registry, "A")->state, '2');
    assert_int_equal(*(char *)registry_find(registry, "B")->state, '3');
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(keeps_creators_and_instances_apart, set_up, tear_down),
        cmocka_unit_test_setup_teardown(creates_once_for_many_threads, set_up, tear_down),
        cmocka_unit_test_setup_teardown(takes_all_libraries_or_none, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_plugin_leaves_the_process_registry_alone, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(restores_all_states_or_none, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

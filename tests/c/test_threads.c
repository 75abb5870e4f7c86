/* The thread pool, through models that use it. */
#include "libraries/generated.h"
#include "plans.h"
#include "process.h"
#include "runtime/exec/pool.h"
#include "runtime/machine.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <time.h>

enum { LENGTH = 1003, COSTLY = 100 * 1000 * 1000 };

static Arena shared;
static Bytes library;

static ingot_context *open_kernel(uint32_t kernel, int64_t cost, int threads) {
    Draft *d = draft_create();
    d->library = library;
    SizeId n = variable(d, "n");
    PlanStep *step = add_step(
        d, STEP_GENERATED, kernel,
        OPERANDS(input(d, "x", INGOT_FLOAT, IDS(n)),
                 output(d, "y", INGOT_FLOAT, IDS(n, number(d, kernel == G_THIRD ? 2 : 1)))));
    PUSH(&d->arena, step->params, number(d, 5));
    PUSH(&d->arena, step->sources, "Second node");
    step->items = n;
    step->cost = number(d, cost);
    step->scratch_bytes = number(d, 4);
    ingot_context *context = draft_open(d, threads);
    draft_free(d);
    return context;
}

static int thread_count(void) {
    return count_entries("/proc/self/task");
}

static bool adds_five(ingot_context *context, int64_t length) {
    float x[LENGTH], y[LENGTH] = {0};
    for (int i = 0; i < LENGTH; i++)
        x[i] = (float)i;
    ingot_tensor in = FLOATS(x, length);
    bool right = !ingot_run(context, &in, 1, &(ingot_tensor){y, sizeof y}, 1);
    for (int i = 0; i < LENGTH; i++)
        right &= y[i] == (i < length ? (float)i + 5 : 0);
    return right;
}

static void covers_every_item_at_every_width(void **state) {
    (void)state;
    for (int threads = 1; threads <= 9; threads += 2) {
        ingot_context *context = open_kernel(G_ADD, COSTLY, threads);
        for (int64_t length = 0; length <= LENGTH; length += 1 + length / 4)
            assert_true(adds_five(context, length));
        ingot_context_free(context);
    }
}

static void reports_the_lowest_fault(void **state) {
    (void)state;
    ingot_context *context = open_kernel(G_ADD, COSTLY, 4);
    float x[LENGTH] = {0};
    for (int bad = LENGTH - 1; bad >= 0; bad -= 37) {
        char message[80];
        x[bad] = -1;
        sprintf(message, "Second node: index %d is out of range for size 7", bad);
        ingot_tensor in = FLOATS(x, LENGTH);
        expect_error(ingot_run(context, &in, 1, &(ingot_tensor){0}, 1), INGOT_ERROR_RUN, message);
    }
    assert_true(adds_five(context, LENGTH));
    ingot_context_free(context);
}

static void workers_round_as_the_caller_does(void **state) {
    (void)state;
    enum { ITEMS = 64 };
    ingot_context *context = open_kernel(G_THIRD, COSTLY, 3);
    float x[ITEMS], y[ITEMS][2];
    for (int i = 0; i < ITEMS; i++)
        x[i] = 1;
    ingot_tensor in = FLOATS(x, ITEMS);
    for (int down = 0; down < 2; down++) {
        fesetround(down ? FE_DOWNWARD : FE_TONEAREST);
        Status status = ingot_run(context, &in, 1, &(ingot_tensor){y, sizeof y}, 1);
        fesetround(FE_TONEAREST);
        expect_ok(status);
        int handovers = 0;
        for (int i = 0; i < ITEMS; i++) {
            assert_true(y[i][0] == (down ? 0x1.555554p-2F : 0x1.555556p-2F));
            handovers += i && y[i][1] != y[i - 1][1];
        }
        assert_true(handovers > 0);
    }
    ingot_context_free(context);
}

static int64_t cpu_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void starts_late_and_goes_to_sleep(void **state) {
    (void)state;
    ingot_context *small = open_kernel(G_ADD, 1000, 4), *large = open_kernel(G_ADD, COSTLY, 4);
    int before = thread_count();
    assert_true(adds_five(small, LENGTH));
    assert_int_equal(thread_count(), before);
    assert_true(adds_five(large, LENGTH));
    assert_in_range(thread_count(), before + 3, before + 4); /* a sanitizer may add one */
    usleep(50 * 1000);
    int64_t used = cpu_ns();
    usleep(100 * 1000);
    assert_true(cpu_ns() - used < 10 * 1000 * 1000);
    assert_true(adds_five(large, LENGTH));
    ingot_context_free(small);
    ingot_context_free(large);
}

enum { CALLERS = 8, CALLS = 40 };

static void *call_repeatedly(void *context) {
    bool right = true;
    for (int call = 0; call < CALLS; call++)
        right &= adds_five(context, LENGTH - call);
    return right ? context : NULL;
}

/* Runs each context on a thread of its own, and returns how many workers there are afterwards. */
static int workers_after_calls(ingot_context *const contexts[CALLERS]) {
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, call_repeatedly, contexts[i]), 0);
    for (int i = 0; i < CALLERS; i++) {
        void *result;
        pthread_join(callers[i], &result);
        assert_non_null(result);
    }
    return count_threads_named("ingot");
}

static void concurrent_contexts_share_the_cores(void **state) {
    (void)state;
    ingot_context *contexts[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        contexts[i] = open_kernel(G_ADD, COSTLY, 4);
    assert_in_range(workers_after_calls(contexts), 1, larger(usable_cores(), 4) - 1);
    for (int i = 0; i < CALLERS; i++)
        ingot_context_free(contexts[i]);
    for (int tries = 0; tries < 1000 && count_threads_named("ingot"); tries++)
        usleep(1000); /* a thread that has been joined leaves /proc a moment later */
    assert_int_equal(count_threads_named("ingot"), 0);
}

static void do_nothing(void *state, int thread) {
    (void)state, (void)thread;
}

static void leases_make_way_for_each_other(void **state) {
    (void)state;
    int limit = usable_cores() + 5; /* so that the budget is the same on every machine */
    Lease leases[3], *first = leases, *second = leases + 1, *other_group = leases + 2;
    for (int i = 0; i < 3; i++)
        leases[i] = (Lease){i < 2 ? first : other_group, limit, NEW(&shared, PoolWorker *, limit),
                            do_nothing};
    expect_ok(lease_begin(first, limit));
    assert_int_equal(first->count, limit);
    expect_ok(lease_begin(second, limit));
    assert_int_equal(second->count, 0);
    lease_rebalance(first);
    assert_int_equal(first->count, limit - 1);
    lease_end(first);
    lease_rebalance(second);
    assert_int_equal(second->count, limit);
    lease_end(second);

    /* Cores are to spare for a lease with a higher limit, unless its group holds the workers. */
    first->limit = second->limit = 2;
    expect_ok(lease_begin(first, 2));
    expect_ok(lease_begin(second, 2));
    expect_ok(lease_begin(other_group, limit));
    assert_int_equal(first->count, 2);
    assert_int_equal(second->count, 0);
    assert_int_equal(other_group->count, limit - 4);
    for (int i = 0; i < 3; i++)
        lease_release(&leases[i]);
}

static void survives_fork(void **state) {
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip();
#endif
    ingot_context *used = open_kernel(G_ADD, COSTLY, 3), *unused = open_kernel(G_ADD, COSTLY, 3);
    assert_true(adds_five(used, LENGTH) && adds_five(unused, LENGTH));
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        bool right = adds_five(used, LENGTH) && thread_count() >= 3;
        ingot_context_free(used);
        ingot_context_free(unused);
        _exit(!right);
    }
    int status;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    ingot_context_free(used);
    ingot_context_free(unused);
}

static void put_file(const char *folder, const char *name, const char *text) {
    char *path = arena_printf(&shared, "%s/%s", folder, name);
    expect_ok(file_write_atomically(path, text, strlen(text)));
    arena_defer(&shared, remove_file, path);
}

static void remove_folder(void *path) {
    rmdir(path);
}

static char *temporary_folder(void) {
    char *path = mkdtemp(arena_printf(&shared, "/tmp/ingot-XXXXXX"));
    arena_defer(&shared, remove_folder, path);
    return path;
}

static char *subfolder(const char *parent, const char *name) {
    char *path = arena_printf(&shared, "%s/%s", parent, name);
    mkdir(path, 0700);
    arena_defer(&shared, remove_folder, path);
    return path;
}

/* The lists are written as Linux writes them in /sys/devices/system. */
typedef struct {
    const char *online;
    const char *siblings[12]; /* by CPU */
    const char *online_nodes;
    const char *nodes[4];
} Machine;

static const Topology *topology_of(Machine machine) {
    char *root = temporary_folder(), *cpus = subfolder(root, "cpu");
    put_file(cpus, "online", machine.online);
    for (size_t i = 0; i < COUNT(machine.siblings); i++)
        if (machine.siblings[i])
            put_file(subfolder(subfolder(cpus, arena_printf(&shared, "cpu%zu", i)), "topology"),
                     "thread_siblings_list", machine.siblings[i]);
    char *nodes = subfolder(root, "node");
    if (machine.online_nodes)
        put_file(nodes, "online", machine.online_nodes);
    for (size_t i = 0; i < COUNT(machine.nodes); i++)
        if (machine.nodes[i])
            put_file(subfolder(nodes, arena_printf(&shared, "node%zu", i)), "cpulist",
                     machine.nodes[i]);
    Topology *topology = NEW(&shared, Topology, 1);
    topology_read(root, topology);
    return topology;
}

static int node_cores(const Topology *topology, unsigned long affinity) {
    return topology_node_cores(topology, &(CpuSet){{affinity}});
}

static void defaults_to_the_physical_cores_of_one_node(void **state) {
    (void)state;
    const Topology *two_sockets =
        topology_of((Machine){"0-11\n",
                              {"0,6\n", "1,7\n", "2,8\n", "3,9\n", "4,10\n", "5,11\n", "0,6\n",
                               "1,7\n", "2,8\n", "3,9\n", "4,10\n", "5,11\n"},
                              "0-1\n",
                              {"0-2,6-8\n", "3-5,9-11\n"}});
    assert_int_equal(node_cores(two_sockets, 0xFFF), 3);
    assert_int_equal(node_cores(two_sockets, 0x041), 1); /* both threads of one core */
    assert_int_equal(node_cores(two_sockets, 0x0C0), 2); /* only the second threads of two */
    assert_int_equal(node_cores(two_sockets, 0x019), 2); /* one core here, and two there */
    assert_int_equal(node_cores(two_sockets, 0), 1);

    const Topology *hybrid_without_numa =
        topology_of((Machine){"0-6\n", {"0-1\n", "0-1\n", "2-3\n", "2-3\n", "4\n", "5\n", "6\n"}});
    assert_int_equal(node_cores(hybrid_without_numa, 0x7F), 5);

    /* CPU 1 is offline, there is no node 1, and node 3 has only memory. */
    const Topology *gaps = topology_of((Machine){
        "0,2-4\n", {"0\n", NULL, "2\n", "3\n", "4\n"}, "0,2-3\n", {"0\n", NULL, "2-4\n", "\n"}});
    assert_int_equal(node_cores(gaps, 0x1D), 3);

    const Topology *hidden = topology_of((Machine){""});
    assert_int_equal(node_cores(hidden, 0xFF), 8);
}

static void respects_affinity_and_quotas(void **state) {
    (void)state;
    cpu_set_t all, one;
    sched_getaffinity(0, sizeof all, &all);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    assert_int_equal(usable_cores(), 1);
    assert_int_equal(default_threads(), 1);
    sched_setaffinity(0, sizeof all, &all);

    char *root = temporary_folder(), *inner = subfolder(root, "inner");
    put_file(inner, "cpu.max", "max 100000\n");
    assert_int_equal(cgroup_core_limit(root, "/inner"), 0);
    put_file(root, "cpu.cfs_quota_us", "650000\n");
    put_file(root, "cpu.cfs_period_us", "100000\n");
    assert_int_equal(cgroup_core_limit(root, "/inner/missing"), 6);
    put_file(inner, "cpu.max", "50000 100000\n");
    assert_int_equal(cgroup_core_limit(root, "/inner"), 1);
}

int main(void) {
    library = build_library(&shared, "tests/c/libraries/generated.c", NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(starts_late_and_goes_to_sleep),
        cmocka_unit_test(covers_every_item_at_every_width),
        cmocka_unit_test(reports_the_lowest_fault),
        cmocka_unit_test(workers_round_as_the_caller_does),
        cmocka_unit_test(concurrent_contexts_share_the_cores),
        cmocka_unit_test(leases_make_way_for_each_other),
        cmocka_unit_test(survives_fork),
        cmocka_unit_test(defaults_to_the_physical_cores_of_one_node),
        cmocka_unit_test(respects_affinity_and_quotas),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_release(&shared);
    return failed;
}

#include "cli/harness.h"
#include "cli/output.h"
#include "runtime/machine.h"
#include "runtime/observe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* Runs are timed in batches at least this long, so that reading the clock does not count. */
    BATCH_NS = 50000,
    FEWEST_BATCHES = 5,
};

static int64_t time_batch(Harness *harness, int64_t runs) {
    int64_t start = now_ns();
    repeat_run(harness, runs);
    return now_ns() - start;
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static const char *input_shapes(const Harness *harness) {
    Text text = {.arena = harness->arena};
    for (size_t i = 0; i < harness->input_count; i++) {
        const ingot_tensor *input = &harness->inputs[i];
        if (input->data)
            text_printf(&text, "%s%s: %s", text.length ? ", " : "",
                        json_string(text.arena, ingot_model_input(harness->model, i)->name),
                        sizes_text(text.arena, input->rank, input->shape));
    }
    return text_string(&text);
}

static void bench(Invocation *call) {
    Arena *arena = call->arena;
    int64_t budget = (int64_t)(1e9 * flag_number(call, "seconds", 1, 0, 86400));
    Harness harness = open_harness(call, true);
    int64_t start = now_ns();
    warm_up(&harness);
    double first = (double)(now_ns() - start);
    int64_t batch = 1;
    while (time_batch(&harness, batch) < BATCH_NS || time_batch(&harness, batch) < BATCH_NS)
        batch *= 2;

    LIST(double) times = {0};
    for (int64_t end = now_ns() + budget; times.count < FEWEST_BATCHES || now_ns() < end;)
        PUSH(arena, times, (double)time_batch(&harness, batch) / (double)batch);
    qsort(times.items, (size_t)times.count, sizeof *times.items, compare_times);
    double least = times.items[0], median = times.items[times.count / 2];
    double slow = times.items[times.count - 1 - times.count / 10];
    int64_t runs = batch * times.count;
    int threads = context_thread_count(harness.context);

    if (flag_text(call, "json"))
        printf("{\"median_us\": %.4f, \"min_us\": %.4f, \"p90_us\": %.4f, \"first_us\": %.4f, "
               "\"runs\": %" PRId64 ", \"threads\": %d, \"inputs\": {%s}}\n",
               median / 1e3, least / 1e3, slow / 1e3, first / 1e3, runs, threads,
               input_shapes(&harness));
    else
        printf("median %s per run (fastest %s, 90%% within %s, first %s); %" PRId64
               " runs on up to %d thread%s\n",
               time_text(arena, median), time_text(arena, least), time_text(arena, slow),
               time_text(arena, first), runs, threads, threads == 1 ? "" : "s");
}

const Command bench_command = {
    "bench",
    "MODEL",
    1,
    1,
    .summary = "Time a model, on seeded inputs where none are given",
    .examples = "ingot bench model.ingot --threads 1\n"
                "ingot bench model.ingot --dim batch=8 --json\n"
                "ingot bench model.onnx --input ids=ids.npy\n",
    .flags = (const Flag[]){INPUT_FLAG,
                            THREADS_FLAG,
                            {"seconds", "S", "how long to measure; by default 1"},
                            {"json", NULL, "print JSON"},
                            {0}},
    .compiles = true,
    .run = bench,
};

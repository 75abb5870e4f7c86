#include "base/file.h"
#include "cli/harness.h"
#include "cli/output.h"
#include "runtime/machine.h"
#include "runtime/observe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_RUNS = 3, MOST_RUNS = 101 };

/* A step's share of each run. A step in a loop is called several times in one. */
typedef struct {
    const PlanStep *step;
    int number; /* counts through all stages */
    double ns[MOST_RUNS], median;
    int64_t calls, flops; /* of the last run */
    int threads;
    int steps; /* more than one where rows are summed */
    const char *slow_path;
} Row;

typedef struct {
    Arena *arena;
    Row *rows;
    int row_count;
    int *first_rows; /* of each stage */
    int run;
    StepTiming *events; /* of the last run */
    int64_t event_count, event_room;
} Profile;

/* It runs inside the model, so it must not raise. */
static void record(void *user, const StepTiming *timing) {
    Profile *profile = user;
    if (!timing->step)
        return;
    Row *row = &profile->rows[profile->first_rows[timing->stage] + timing->index];
    row->ns[profile->run] += (double)(timing->end_ns - timing->start_ns);
    row->calls++;
    row->flops += timing->flops;
    row->threads = timing->threads;
    if (profile->event_count < profile->event_room)
        profile->events[profile->event_count] = *timing;
    profile->event_count++;
}

static Profile make_profile(Arena *arena, const Plan *plan) {
    Profile profile = {arena, .first_rows = NEW(arena, int, plan->stages.count)};
    for (int i = 0; i < plan->stages.count; i++) {
        profile.first_rows[i] = profile.row_count;
        EACH (step, plan->stages.items[i].steps)
            profile.row_count += 1 + sliced_members(step);
    }
    profile.rows = NEW(arena, Row, profile.row_count);
    Row *row = profile.rows;
    int number = 0;
    EACH (stage, plan->stages) {
        EACH (step, stage->steps) {
            for (int i = 0; i <= sliced_members(step); i++, row++) {
                row->step = i ? &step->members.items[i - 1] : step;
                row->number = number;
                row->steps = 1;
                row->slow_path = row->step->slow_path;
            }
            number++;
        }
    }
    return profile;
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static int slowest_first(const void *left, const void *right) {
    return compare_times(&((const Row *)right)->median, &((const Row *)left)->median);
}

static void measure(Profile *profile, Harness *harness, int64_t budget) {
    warm_up(harness);
    context_observe(harness->context, record, profile);
    int64_t end = now_ns() + budget;
    for (; profile->run < MOST_RUNS && (profile->run < FEWEST_RUNS || now_ns() < end);
         profile->run++) {
        if (profile->event_count > profile->event_room) {
            profile->event_room = profile->event_count;
            profile->events = NEW(profile->arena, StepTiming, profile->event_room);
        }
        profile->event_count = 0;
        for (int i = 0; i < profile->row_count; i++)
            profile->rows[i].calls = profile->rows[i].flops = 0;
        repeat_run(harness, 1);
    }
    for (Row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
        qsort(row->ns, (size_t)profile->run, sizeof *row->ns, compare_times);
        row->median = row->ns[profile->run / 2];
    }
}

static int compare_labels(const void *left, const void *right) {
    const Row *a = left, *b = right;
    int order = strcmp(a->step->label, b->step->label);
    return order ? order : a->number - b->number;
}

/* The first step of each label stands for them all. */
static void sum_by_label(Profile *profile) {
    qsort(profile->rows, (size_t)profile->row_count, sizeof(Row), compare_labels);
    int count = 0;
    for (const Row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
        if (!count || strcmp(profile->rows[count - 1].step->label, row->step->label) != 0) {
            profile->rows[count++] = *row;
            continue;
        }
        Row *sum = &profile->rows[count - 1];
        sum->steps++;
        sum->median += row->median;
        sum->calls += row->calls;
        sum->flops += row->flops;
        sum->threads = (int)larger(sum->threads, row->threads);
        sum->slow_path = *sum->slow_path ? sum->slow_path : row->slow_path;
    }
    profile->row_count = count;
}

static double gigaflops(double flops, double ns) {
    return ns > 0 ? flops / ns : 0;
}

static void print_table(const Profile *profile) {
    Arena *arena = profile->arena;
    const Row *end = profile->rows + profile->row_count;
    double total = 0, flops = 0;
    for (const Row *row = profile->rows; row < end; row++) {
        total += row->median;
        flops += (double)row->flops;
    }
    printf("step       time   share  GFLOP/s  threads  what\n");
    for (const Row *row = profile->rows; row < end; row++) {
        if (!row->calls)
            continue;
        printf("%4d  %9s  %5.1f%%  %7s  %7d  %s", row->number, time_text(arena, row->median),
               100 * row->median / total,
               row->flops ? arena_printf(arena, "%.1f", gigaflops((double)row->flops, row->median))
                          : "",
               row->threads, plain(arena, row->step->label));
        if (row->steps > 1)
            printf(" (%d steps)", row->steps);
        if (row->calls > row->steps)
            printf(" (%lld calls)", (long long)row->calls);
        if (*row->slow_path)
            printf("  [slow path: %s]", plain(arena, row->slow_path));
        printf("  <- %s\n", sources_text(arena, row->step->sources, 2));
    }
    printf(" all  %9s  100.0%%  %7.1f           medians of %d runs\n", time_text(arena, total),
           gigaflops(flops, total), profile->run);
}

static void print_json(const Profile *profile) {
    Arena *arena = profile->arena;
    printf("{\"runs\": %d, \"steps\": [", profile->run);
    for (const Row *row = profile->rows; row < profile->rows + profile->row_count; row++)
        printf(
            "%s\n  {\"step\": %d, \"label\": %s, \"us\": %.3f, \"calls\": %lld, \"flops\": %lld, "
            "\"threads\": %d, \"steps\": %d, \"slow_path\": %s, \"sources\": %s}",
            row > profile->rows ? "," : "", row->number, json_string(arena, row->step->label),
            row->median / 1e3, (long long)row->calls, (long long)row->flops, row->threads,
            row->steps, json_string(arena, row->slow_path),
            json_strings(arena, row->step->sources));
    printf("\n]}\n");
}

/* In the Trace Event format, which Perfetto and chrome://tracing open. */
static void write_trace(const Profile *profile, const char *path) {
    Arena *arena = profile->arena;
    Text text = {.arena = arena};
    text_printf(&text, "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [");
    for (int64_t i = 0; i < smaller(profile->event_count, profile->event_room); i++) {
        const StepTiming *event = &profile->events[i];
        text_printf(
            &text,
            "%s\n  {\"name\": %s, \"cat\": \"step\", \"ph\": \"X\", \"pid\": 1, \"tid\": 1, "
            "\"ts\": %.3f, \"dur\": %.3f, \"args\": {\"flops\": %lld, \"threads\": %d, "
            "\"slow_path\": %s, \"sources\": %s}}",
            i ? "," : "", json_string(arena, event->step->label),
            (double)(event->start_ns - profile->events->start_ns) / 1e3,
            (double)(event->end_ns - event->start_ns) / 1e3, (long long)event->flops,
            event->threads, json_string(arena, event->step->slow_path),
            json_strings(arena, event->step->sources));
    }
    text_printf(&text, "\n]}\n");
    arena_check(arena, file_write_atomically(path, text.data, text.length));
}

static void profile_model(Invocation *call) {
    int64_t budget = (int64_t)(1e9 * flag_number(call, "seconds", 1, 0, 86400));
    Harness harness = open_harness(call, true);
    Profile profile = make_profile(call->arena, model_plan(harness.model));
    measure(&profile, &harness, budget);
    if (flag_text(call, "trace"))
        write_trace(&profile, flag_text(call, "trace"));
    if (flag_text(call, "by-label"))
        sum_by_label(&profile);
    if (flag_text(call, "sort") || flag_text(call, "by-label"))
        qsort(profile.rows, (size_t)profile.row_count, sizeof(Row), slowest_first);
    if (flag_text(call, "json"))
        print_json(&profile);
    else
        print_table(&profile);
}

const Command profile_command = {
    "profile",
    "MODEL",
    1,
    1,
    .summary = "Show where a model's time goes, step by step",
    .examples = "ingot profile model.ingot --threads 1 --sort\n"
                "ingot profile model.onnx --input ids=ids.npy --trace trace.json\n",
    .flags = (const Flag[]){INPUT_FLAG,
                            THREADS_FLAG,
                            {"seconds", "S", "the longest to measure; by default 1"},
                            {"sort", NULL, "list the slowest steps first"},
                            {"by-label", NULL, "sum the steps that do the same, slowest first"},
                            {"json", NULL, "print JSON"},
                            {"trace", "FILE.json", "also write one run as a trace for Perfetto"},
                            {0}},
    .compiles = true,
    .run = profile_model,
};

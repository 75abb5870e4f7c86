/* Rounding errors of different layers are nearly independent, so their variances at the outputs
 * add. That makes the choice a knapsack problem, whose items are ranked by the time saved for a
 * unit of variance. The sums only rank and suggest: every choice that is kept has been run. */
#include "compiler/budget/search.h"

#include <string.h>

enum {
    /* A variance is the mean over at most this many samples, and over fewer in a deep model. */
    MAX_RANKING_SAMPLES = 4,
    RANKING_RUNS = 256,
    /* If 16 bits everywhere give this many times less error than allowed, they count as free. */
    NEGLIGIBLE = 4,
    MAX_FURTHER_TRIES = 6,
};

typedef double Variances[FORMAT_COUNT];

typedef struct {
    Arena *arena;
    Trial *trial;
    Layers layers;
    References references;
    double limit;
    int sample_count;
    Variances *variances; /* by layer: what each format adds to the squared error */
} Search;

void make_moves(Moves moves, int count, Layers layers, int32_t *out_formats) {
    memset(out_formats, 0, (size_t)layers.count * sizeof *out_formats);
    for (int i = 0; i < count; i++)
        out_formats[moves.items[i].layer] = (int32_t)moves.items[i].format;
}

static double time_saved(const Search *s, Move move, const int32_t *formats) {
    const double *time = s->layers.items[move.layer].time;
    return time[formats[move.layer]] - time[move.format];
}

static double variance_added(const Search *s, Move move, const int32_t *formats) {
    return s->variances[move.layer][move.format] - s->variances[move.layer][formats[move.layer]];
}

/* Ranking. */

/* Of the trial's present formats, on a few calibrating samples from all over the list. */
static double measure_variance(const Search *s) {
    const int pairs = (s->sample_count + 1) / 2;
    const int count =
        (int)smaller(smaller(ceil_div(RANKING_RUNS, s->layers.count), MAX_RANKING_SAMPLES), pairs);
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += pow(sample_error(s->trial, s->references, 2 * (i * pairs / count), NULL), 2);
    return sum / count;
}

static void measure_layers(const Search *s) {
    int32_t *formats = s->trial->formats;
    for (int i = 0; i < s->layers.count; i++)
        formats[i] = s->layers.items[i].offers[FORMAT_16_BITS] ? FORMAT_16_BITS : FORMAT_FLOAT32;
    double base = measure_variance(s);
    const bool is_free = sqrt(base) <= s->limit / NEGLIGIBLE;
    if (!is_free) {
        make_moves((Moves){0}, 0, s->layers, formats);
        base = 0;
    }
    for (int i = 0; i < s->layers.count; i++) {
        const int32_t usual = formats[i];
        for (Format format = is_free ? FORMAT_INT8 : FORMAT_16_BITS; format < FORMAT_COUNT;
             format++) {
            formats[i] = (int32_t)format;
            if (s->layers.items[i].offers[format])
                s->variances[i][format] = fmax(measure_variance(s) - base, 0);
        }
        formats[i] = usual;
    }
}

/* Leaves out the moves that would exceed the limit by themselves. */
static Moves rank_moves(const Search *s) {
    int32_t *formats = NEW(s->arena, int32_t, s->layers.count);
    const double allowed = s->limit * s->limit;
    for (Moves moves = {0};;) {
        Move best = {0};
        double best_worth = 0;
        for (Move move = {0}; move.layer < s->layers.count; move.layer++)
            for (move.format = FORMAT_16_BITS; move.format < FORMAT_COUNT; move.format++) {
                const double worth =
                    time_saved(s, move, formats) / fmax(variance_added(s, move, formats), 0x1p-100);
                if (worth > best_worth && s->variances[move.layer][move.format] <= allowed) {
                    best = move;
                    best_worth = worth;
                }
            }
        if (best_worth == 0)
            return moves;
        formats[best.layer] = (int32_t)best.format;
        PUSH(s->arena, moves, best);
    }
}

/* Choosing. */

/* The largest error of any sample after the first `count` moves, or one that exceeds the limit. */
static double error_after(const Search *s, Moves moves, int count) {
    make_moves(moves, count, s->layers, s->trial->formats);
    double largest = 0;
    for (int i = s->sample_count - 1; i >= 0 && largest <= s->limit; i--)
        largest = fmax(largest, sample_error(s->trial, s->references, i, NULL));
    return largest;
}

/* How many of the first moves fit. */
static int bisect(const Search *s, Moves moves, double *out_error) {
    int fitting = 0, too_many = moves.count + 1;
    *out_error = 0;
    while (too_many - fitting > 1) {
        const int count = (fitting + too_many) / 2;
        const double error = error_after(s, moves, count);
        if (error > s->limit) {
            too_many = count;
            continue;
        }
        fitting = count;
        *out_error = error;
    }
    return fitting;
}

Moves search_moves(Arena *arena, Trial *trial, Layers layers, References references, double limit) {
    const Search s = {arena,
                      trial,
                      layers,
                      references,
                      limit,
                      trial->compilation->compiler->options.samples.count,
                      NEW(arena, Variances, layers.count)};
    measure_layers(&s);
    Moves moves = rank_moves(&s);
    double error;
    int count = bisect(&s, moves, &error);
    /* Smaller moves may fit where a large one did not. */
    for (int next = count + 1, tries = 0; next < moves.count && tries < MAX_FURTHER_TRIES; next++) {
        const Move move = moves.items[count] = moves.items[next];
        make_moves(moves, count, layers, trial->formats);
        if (error * error + variance_added(&s, move, trial->formats) > limit * limit)
            continue;
        tries++;
        const double with_it = error_after(&s, moves, count + 1);
        if (with_it <= limit) {
            error = with_it;
            count++;
        }
    }
    moves.count = count;
    return moves;
}

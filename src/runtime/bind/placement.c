#include "runtime/bind/placement.h"

#include "runtime/bind/slab.h"

#include <stdlib.h>

enum {
    /* Only this many buffers that live at once are fitted into gaps, which keeps the work linear.
     * The longest-lived of the rest go on a stack above them. */
    MOST_FITTED = 96,
    ALIGNMENT = 64,
    PAGE = 4096,
    PHASES = 8,
    LARGE = 64 << 10,
};
static const int64_t largest_workspace = INT64_C(1) << 61;

/* Ties go by address, so that the order never depends on the sort. */
static int order(int64_t a, int64_t b, const Placed *first, const Placed *second) {
    return a != b ? (a > b) - (a < b) : (first > second) - (first < second);
}

static int earliest_first(const void *left, const void *right) {
    const Placed *a = *(Placed *const *)left, *b = *(Placed *const *)right;
    return order(a->first_step, b->first_step, a, b);
}

static int largest_first(const void *left, const void *right) {
    const Placed *a = *(Placed *const *)left, *b = *(Placed *const *)right;
    return order(b->bytes, a->bytes, a, b);
}

static int lowest_first(const void *left, const void *right) {
    const Placed *a = *(Placed *const *)left, *b = *(Placed *const *)right;
    return order(a->start, b->start, a, b);
}

static void find_neighbours(Arena *arena, const BufferPlacer *placer) {
    Placed *alive[MOST_FITTED + 1];
    int count = 0;
    for (int i = 0; i < placer->count; i++) {
        Placed *born = placer->by_time[i];
        int kept = 0;
        for (int k = 0; k < count; k++)
            if (alive[k]->last_step >= born->first_step)
                alive[kept++] = alive[k];
        count = kept;
        alive[count++] = born;
        if (count > MOST_FITTED) {
            int longest = count - 1;
            for (int k = 0; k < count; k++)
                if (alive[k]->last_step > alive[longest]->last_step)
                    longest = k;
            alive[longest]->stacked = true;
            alive[longest] = alive[--count];
        }
        for (int k = 0; k < count && !born->stacked; k++)
            if (alive[k] != born) {
                PUSH(arena, born->neighbours, alive[k]);
                PUSH(arena, alive[k]->neighbours, born);
            }
    }
}

BufferPlacer placer_create(Arena *arena, Placed *buffers, int count) {
    BufferPlacer placer = {count, NEW(arena, Placed *, count), NEW(arena, Placed *, count),
                           NEW(arena, Placed *, count)};
    for (int i = 0; i < count; i++)
        placer.by_time[i] = placer.by_size[i] = &buffers[i];
    qsort(placer.by_time, (size_t)count, sizeof(Placed *), earliest_first);
    find_neighbours(arena, &placer);
    return placer;
}

static int64_t footprint(const Placed *buffer) {
    return round_up(buffer->bytes, ALIGNMENT) + SLACK_BYTES + (buffer->bytes >= LARGE ? PAGE : 0);
}

/* Streams at nearly the same place within their pages fight over cache sets, and the CPU takes
 * loads from one for loads of what was just stored to the other. So a large buffer moves, within
 * its padding, to a part of the page that its neighbours do not start in. */
static int64_t staggered(int64_t start, Placed *const *others, int count) {
    static const int spread[PHASES] = {0, 4, 2, 6, 1, 5, 3, 7};
    int users[PHASES] = {0}, best = 0;
    for (int i = 0; i < count; i++)
        users[others[i]->offset % PAGE / (PAGE / PHASES)] += others[i]->bytes >= LARGE;
    for (int i = 0; i < PHASES; i++)
        if (users[spread[i]] < users[best])
            best = spread[i];
    return start + (best * (PAGE / PHASES) - start % PAGE + PAGE) % PAGE;
}

static void fit_in_smallest_gap(Placed *buffer, Placed **others) {
    int count = 0;
    EACH (neighbour, buffer->neighbours)
        if ((*neighbour)->end)
            others[count++] = *neighbour;
    qsort(others, (size_t)count, sizeof *others, lowest_first);

    int64_t needed = footprint(buffer), free_from = 0, best = -1, best_gap = INT64_MAX;
    for (int i = 0; i < count; i++) {
        int64_t gap = others[i]->start - free_from;
        if (gap >= needed && gap < best_gap) {
            best = free_from;
            best_gap = gap;
        }
        free_from = larger(free_from, others[i]->end);
    }
    buffer->start = best < 0 ? free_from : best;
    buffer->end = buffer->start + needed;
    buffer->offset =
        buffer->bytes >= LARGE ? staggered(buffer->start, others, count) : buffer->start;
}

static int64_t stack_the_rest(const BufferPlacer *placer, int64_t floor) {
    Placed **stack = placer->scratch;
    int depth = 0;
    int64_t top = floor;
    for (int i = 0; i < placer->count; i++) {
        Placed *buffer = placer->by_time[i];
        if (!buffer->stacked)
            continue;
        while (depth && stack[depth - 1]->last_step < buffer->first_step)
            depth--;
        buffer->offset = buffer->start = depth ? stack[depth - 1]->end : floor;
        buffer->end = buffer->start + footprint(buffer);
        stack[depth++] = buffer;
        top = larger(top, buffer->end);
    }
    return top;
}

int64_t placer_place(const BufferPlacer *placer) {
    int64_t sum = 0;
    for (int i = 0; i < placer->count; i++) {
        Placed *buffer = placer->by_size[i];
        buffer->end = 0;
        if (buffer->bytes > largest_workspace || (sum += footprint(buffer)) > largest_workspace)
            return -1;
    }
    qsort(placer->by_size, (size_t)placer->count, sizeof(Placed *), largest_first);
    int64_t top = 0;
    for (int i = 0; i < placer->count; i++) {
        Placed *buffer = placer->by_size[i];
        if (!buffer->stacked) {
            fit_in_smallest_gap(buffer, placer->scratch);
            top = larger(top, buffer->end);
        }
    }
    return stack_the_rest(placer, top);
}

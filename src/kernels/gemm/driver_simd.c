/* The driver: the loops round a microkernel.
 *
 *     for each block of MC rows                  locate them, and prepare them if need be
 *         for each block of panels
 *             for each chunk of KC depth
 *                 for each panel of the block    pack it, unless the compiler has
 *                     for each strip of rows     multiply
 *
 * The loop orders of gemm.h are these loops with other sizes. Every sum runs through the depth in
 * order, so neither those sizes nor the sharing among threads changes a bit. */
#include "kernels/gemm/microkernel.h"
#include "kernels/simd/bytes.h"

#include <string.h>

enum {
    STRIP_TILES = 4,               /* whose results are still in L1 when an epilogue reads them */
    STREAMING_DISTANCE = 20 << 10, /* in bytes; enough for the latency of memory on a Zen 3 */
};

/* One thread's state while it works on one matrix of the batch. */
typedef struct {
    const GemmPlan *plan;
    const Sink *sink;
    char *scratch;
    PreparedBlock *prepared;
    const char *a;
    MatrixB b;
    int64_t first_row; /* in the whole output */
    Strip strip;       /* what its strips have in common */
} Driver;

/* Some whole segments, or a part of one. */
typedef struct {
    int64_t segment, segments, offset, depth;
} Chunk;

static Chunk first_chunk(const GemmPlan *plan, RowsOfA a) {
    if (a.segments * a.depth <= plan->kc)
        return (Chunk){0, a.segments, 0, a.depth};
    if (a.depth > plan->kc)
        return (Chunk){0, 1, 0, even_part(a.depth, plan->kc, plan->depth_unit)};
    return (Chunk){0, even_part(a.segments, plan->kc / a.depth, 1), 0, a.depth};
}

/* It has no segments after the last chunk. */
static Chunk chunk_after(RowsOfA a, Chunk chunk, Chunk first) {
    chunk.offset += chunk.depth;
    if (chunk.offset == a.depth) {
        chunk.segment += chunk.segments;
        chunk.offset = 0;
    }
    chunk.segments = smaller(first.segments, a.segments - chunk.segment);
    chunk.depth = smaller(first.depth, a.depth - chunk.offset);
    return chunk;
}

static const char *packed_panel(const Driver *d, int64_t panel) {
    const GemmPlan *plan = d->plan;
    return (const char *)d->strip.prefix + plan->prefix_bytes +
           panel * plan->nr * plan->column_bytes;
}

/* Points the strip at a chunk of a panel, which is packed now if it has to be. */
static void locate_panel(Driver *d, int64_t panel, Span depths) {
    const GemmPlan *plan = d->plan;
    Strip *strip = &d->strip;
    strip->b_stride = strip->sums_stride;
    strip->k = 0;
    if (plan->problem->b_packed_by) {
        strip->panel = packed_panel(d, panel);
        strip->k = depths.begin;
    } else if (plan->b_stride && strip->columns == strip->sums_stride) {
        int64_t offset = depths.begin * d->b.depth_stride + strip->column * d->b.column_stride;
        strip->panel = (const char *)d->b.data + offset * element_bytes(plan->problem->b_type);
        strip->b_stride = plan->b_stride;
    } else {
        void *packed = d->scratch + plan->offsets.panel;
        Span columns = {strip->column, strip->column + strip->columns};
        plan->microkernel->pack_b(plan, &d->b, depths, columns, packed, NULL);
        strip->panel = packed;
    }
}

/* The block in hand. */
typedef struct {
    RowsOfA a;
    Span rows, panels;
    int64_t group;
    int64_t next_panel; /* the first of the block that follows */
    uint32_t tiles;     /* down its rows */
} GemmBlock;

/* Tiles prefetch without a test, so with nothing to fetch they stay on a line that is in the cache.
 */
static Prefetch idle_prefetch(const Driver *d) {
    return (Prefetch){.next = (uintptr_t)d, .step = 0};
}

/* Has the block's tiles together fetch as much of B as each of them reads. */
static Prefetch prefetch_b(const Driver *d, const GemmBlock *block, int64_t panel, int64_t k) {
    const GemmPlan *plan = d->plan;
    uint32_t step_bytes = (uint32_t)d->strip.sums_stride * 4; /* in a register tile, of any type */
    uintptr_t start =
        (uintptr_t)d->strip.prefix +
        (uintptr_t)(plan->prefix_bytes + panel * plan->nr * plan->column_bytes + k * step_bytes);
    return (Prefetch){start + (plan->order == GEMM_STREAMING ? STREAMING_DISTANCE : 0),
                      (step_bytes + block->tiles - 1) / block->tiles};
}

/* Has the block's tiles together fetch the next block of A. */
static Prefetch prefetch_a(const Driver *d, const GemmBlock *block) {
    const GemmPlan *plan = d->plan;
    const GemmProblem *p = plan->problem;
    const int64_t element = element_bytes(p->a_type);
    int64_t row_step = plan->a_stride;
    uintptr_t next = (uintptr_t)d->a + (uintptr_t)(block->rows.end * row_step * element);
    if (plan->has_window) { /* of which only what lies under the last tap is new */
        const char *const *starts = (const char **)(d->scratch + plan->offsets.starts);
        row_step *= last_axis(&p->window)->stride;
        next = (uintptr_t)starts[plan->segments * span_length(block->rows) - 1];
    }
    if (row_step <= 0 || row_step > 2 * p->k)
        return idle_prefetch(d);
    uint32_t steps =
        (uint32_t)(span_length(block->panels) * larger(p->k / plan->microkernel->kr, 1));
    return (Prefetch){next, ((uint32_t)(plan->mr * row_step * element) + steps - 1) / steps};
}

static void multiply_strips(Driver *d, const GemmBlock *block) {
    const GemmPlan *plan = d->plan;
    Strip *strip = &d->strip;
    int64_t rows = span_length(block->rows), height = rows;
    if (strip->sink && !strip->sink->post_ops && !plan->takes_blocks &&
        rows > STRIP_TILES * plan->mr)
        height = even_part(rows, STRIP_TILES * plan->mr, plan->mr);
    for (int64_t first = 0; first < rows; first += height, strip->a.starts += height) {
        strip->first_row = first;
        strip->row = d->first_row + block->rows.begin + first;
        strip->rows = smaller(height, rows - first);
        plan->microkernel->multiply(strip);
        if (strip->accumulates)
            strip->sums = (char *)strip->sums + height * strip->sums_stride * plan->sum_bytes;
    }
}

static void multiply_block(Driver *d, const GemmBlock *block) {
    const GemmPlan *plan = d->plan;
    const GemmProblem *p = plan->problem;
    Strip *strip = &d->strip;
    const RowsOfA a = block->a;
    const Chunk first = first_chunk(plan, a);
    const int64_t panel_sums = span_length(block->rows) * plan->nr * plan->sum_bytes;
    strip->prefetch = plan->order == GEMM_RESIDENT ? prefetch_a(d, block) : idle_prefetch(d);
    for (Chunk chunk = first, next; chunk.segments; chunk = next) {
        next = chunk_after(a, chunk, first);
        int64_t k = chunk.segment * a.depth + chunk.offset, end = k + chunk.segments * chunk.depth;
        strip->accumulates = k > 0;
        strip->sink = next.segments ? NULL : d->sink;
        for (int64_t panel = block->panels.begin; panel < block->panels.end; panel++) {
            strip->a = (RowsOfA){a.starts + chunk.segment * a.pitch, a.pitch,
                                 a.offset + chunk.offset * element_bytes(p->a_type), chunk.segments,
                                 chunk.depth};
            strip->column = block->group * p->n + panel * plan->nr;
            strip->columns = smaller(plan->nr, p->n - panel * plan->nr);
            strip->sums_stride = panel_width(plan, strip->columns);
            strip->sums = d->scratch + plan->offsets.sums +
                          (k > 0 || next.segments ? (panel - block->panels.begin) * panel_sums : 0);
            locate_panel(d, panel, (Span){k, end});
            if (plan->order == GEMM_STREAMING)
                strip->prefetch = prefetch_b(d, block, panel, k);
            else if (plan->order == GEMM_BLOCKED && p->b_packed_by && plan->m > plan->mr)
                strip->prefetch = panel + 1 < block->panels.end ? prefetch_b(d, block, panel + 1, k)
                                  : next.segments ? prefetch_b(d, block, block->panels.begin, end)
                                                  : prefetch_b(d, block, block->next_panel, 0);
            multiply_strips(d, block);
        }
    }
}

/* Without depth, every sum is empty. */
static void deliver_zeros(Driver *d, const GemmBlock *block) {
    const GemmPlan *plan = d->plan;
    int64_t rows = span_length(block->rows), n = plan->problem->n;
    void *zeros =
        memset(d->scratch + plan->offsets.sums, 0, (size_t)(rows * plan->nr * plan->sum_bytes));
    for (int64_t panel = block->panels.begin; panel < block->panels.end; panel++)
        sink_deliver(d->sink, (Block){zeros, plan->nr, d->first_row + block->rows.begin, rows,
                                      block->group * n + panel * plan->nr,
                                      smaller(plan->nr, n - panel * plan->nr)});
}

static void locate_rows(const Driver *d, Span rows) {
    const GemmPlan *plan = d->plan;
    int64_t element = element_bytes(plan->problem->a_type);
    const char **starts = (const char **)(d->scratch + plan->offsets.starts);
    const int64_t step = plan->a_stride * element;
    if (plan->has_window) {
        const Indirection buffer = {.window = &plan->problem->window,
                                    .element_bytes = element,
                                    .joins_taps = plan->joins_taps,
                                    .starts = starts,
                                    .padding = d->scratch + plan->offsets.padding,
                                    .patches = d->scratch + plan->offsets.patches};
        PER_ISA(fill_indirection)(buffer, d->a, rows);
    } else if (plan->problem->k) {
        PER_ISA(space_evenly)(starts, span_length(rows), d->a + rows.begin * step, step);
    }
}

/* A group's part of the located rows, as the microkernel reads it. */
static RowsOfA enter_group(Driver *d, int64_t group, Span span) {
    const GemmPlan *plan = d->plan;
    const int64_t rows = span_length(span);
    RowsOfA a = {(const char **)(d->scratch + plan->offsets.starts), rows,
                 group * plan->segment_depth * element_bytes(plan->problem->a_type), plan->segments,
                 plan->segment_depth};
    if (plan->problem->b_packed_by)
        d->strip.prefix = (const char *)d->b.data + group * plan->group_bytes;
    if (!plan->prepared_row_bytes || !plan->problem->k)
        return a;
    char *prepared = d->scratch + plan->offsets.prepared;
    const char **starts = (const char **)(d->scratch + plan->offsets.prepared_starts);
    d->strip.source = a;
    d->strip.rows = rows;
    PreparedBlock *held = d->prepared;
    const void *prefix = plan->prefix_bytes ? d->strip.prefix : NULL;
    if (held->matrix != d->a || held->prefix != prefix || held->group != group ||
        held->rows.begin != span.begin || held->rows.end != span.end) {
        d->strip.has_exceptions = false;
        plan->microkernel->prepare_a(&d->strip, prepared);
        PER_ISA(space_evenly)(starts, rows, prepared, plan->prepared_row_bytes);
        *held = (PreparedBlock){d->a, prefix, span, group, d->strip.has_exceptions};
    }
    d->strip.has_exceptions = held->has_exceptions;
    return (RowsOfA){starts, rows, 0, 1, plan->problem->k};
}

/* Here `panels` counts through all groups. */
static void multiply_rectangle(Driver *d, Span rows, Span panels) {
    const GemmPlan *plan = d->plan;
    const int64_t height = even_part(span_length(rows), plan->mc, plan->mr);
    const int64_t step =
        even_part(smaller(span_length(panels), plan->panels), plan->block_panels, 1);
    const int64_t first_group = panels.begin < plan->panels ? 0 : panels.begin / plan->panels;
    for (int64_t row = rows.begin; row < rows.end; row += height) {
        GemmBlock block = {.rows = {row, smaller(row + height, rows.end)}, .group = first_group};
        block.tiles = (uint32_t)(span_length(block.rows) + plan->mr - 1) / (uint32_t)plan->mr;
        locate_rows(d, block.rows);
        for (int64_t base = first_group * plan->panels; base < panels.end;
             base += plan->panels, block.group++) {
            block.a = enter_group(d, block.group, block.rows);
            Span own = {larger(panels.begin - base, 0), smaller(panels.end - base, plan->panels)};
            for (int64_t panel = own.begin; panel < own.end; panel += step) {
                block.panels = (Span){panel, smaller(panel + step, own.end)};
                bool wraps = base + block.panels.end == panels.end && block.rows.end < rows.end;
                block.next_panel = wraps ? panels.begin - base : block.panels.end;
                (plan->problem->k ? multiply_block : deliver_zeros)(d, &block);
            }
        }
    }
}

static void select_matrix(Driver *d, GemmOperands operands, int64_t index) {
    const GemmProblem *p = d->plan->problem;
    int64_t a = 0, b = 0;
    d->first_row = index * d->plan->m;
    for (int64_t i = d->plan->batch_rank - 1; index > 0; index /= p->batch[i--].size) {
        a += index % p->batch[i].size * p->batch[i].a_stride;
        b += index % p->batch[i].size * p->batch[i].b_stride;
    }
    d->a = (const char *)operands.a + a * element_bytes(p->a_type);
    d->b.data = (const char *)operands.b +
                b * (p->b_packed_by ? p->groups * d->plan->group_bytes : element_bytes(p->b_type));
}

void PER_ISA(gemm_run)(const GemmPlan *plan, GemmOperands operands, const Sink *sink,
                       const EpilogueDescriptor *epilogue, const ingot_work *work) {
    const GemmProblem *p = plan->problem;
    CONTRACT(plan->cpu.lanes == LANES && work->begin >= 0 && work->end <= plan->workload.items);
    CONTRACT(plan->microkernel->multiply);
    Driver d; /* not cleared, which a tiny product would notice */
    d.plan = d.strip.plan = plan;
    d.sink = sink;
    d.scratch = work->scratch;
    d.prepared = (PreparedBlock *)(d.scratch + plan->offsets.prepared_block);
    if (!work->resumes)
        d.prepared->matrix = NULL;
    d.b = (MatrixB){.depth_stride = p->b_depth_stride,
                    .column_stride = p->b_column_stride,
                    .zero_points = operands.b_zero_points,
                    .zero_stride = p->b_zero_stride};
    d.strip.prepared = d.scratch + plan->offsets.prepared;
    d.strip.scratch = d.scratch + plan->offsets.own;
    d.strip.prefix = NULL;
    d.strip.a_zero_point = byte_or_zero(operands.a_zero_point, p->a_type == INGOT_INT8);
    d.strip.result_streams = epilogue && plan->prefetches_results ? (int)epilogue->stream_count : 0;
    for (int i = 0; i < d.strip.result_streams; i++) {
        d.strip.results[i].first = (uintptr_t)sink->tensors[epilogue->streams[i].tensor];
        d.strip.results[i].stride = (uintptr_t)epilogue->streams[i].row_stride * sizeof(float);
    }
    if (plan->has_window)
        memset(d.scratch + plan->offsets.padding, d.strip.a_zero_point,
               (size_t)(p->groups * plan->segment_depth * element_bytes(p->a_type)));
    for (Span items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(plan->grid, &items);
        select_matrix(&d, operands, part.grid);
        multiply_rectangle(&d, part.rows, part.columns);
    }
}

static const char *tile(ingot_tiling *tiling) {
    const GemmDescriptor *d = descriptor_of(tiling);
    GemmPlan *plan = tiling->tiling_data;
    gemm_geometry(&PER_ISA(microkernels), &d->problem, &d->cpu, plan);
    set_workload(tiling, plan->workload);
    return NULL;
}

static int32_t run(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const GemmDescriptor *d = descriptor_of(args->tiling);
    Sink sink = PER_ISA(sink_of_step)(args, &d->epilogue, work);
    const GemmOperands operands = {args->data[0], args->data[1], args->data[2], args->data[3]};
    PER_ISA(gemm_run)(args->tiling->tiling_data, operands, &sink, &d->epilogue, work);
    return INGOT_KERNEL_OK;
}

const LibraryKernel PER_ISA(gemm_kernel) = {tile, run, sizeof(GemmPlan)};

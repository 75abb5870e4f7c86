/* Chooses a product's microkernel, loop order and blocks, and lays out its scratch memory. */
#include "kernels/gemm/microkernel.h"

enum {
    ITEM_ROWS = 24,
    STREAMING_MAX_ROWS = 32,          /* with more, arithmetic hides the memory's latency anyway */
    STREAMING_CHUNK_BYTES = 12 << 10, /* of B, which all tiles then find in L1 */
    RESIDENT_TILES = 6,               /* in a block */
    RESIDENT_BLOCK_BYTES = 24 << 10,
    JOINED_MAX_CHANNELS = 32, /* with fewer, a segment for each tap is too short */
    /* Reading a weight, and finishing a result, take about as long as this many multiply-adds. */
    WEIGHT_COST = 6,
    RESULT_COST = 8,
};

uint64_t gemm_candidates(const MicrokernelTable *table, const GemmProblem *p, const Cpu *cpu) {
    const Microkernel *packer = p->b_packed_by ? table->rows[p->b_packed_by - 1] : NULL;
    uint64_t rows = 0;
    for (int i = 0; i < table->count; i++) {
        const Microkernel *row = table->rows[i];
        const bool takes_types = row->a_types >> p->a_type & row->b_types >> p->b_type & 1;
        const bool runs = !row->features || row->features & (uint64_t)cpu->features;
        const bool reads_b = !packer || (row->pack_b == packer->pack_b && row->kr == packer->kr);
        const bool allowed = !(row->shortcut & ~p->shortcuts);
        rows |= (uint64_t)(takes_types && runs && reads_b && allowed) << i;
    }
    return rows;
}

/* The only place that chooses a microkernel. Returns its row, or -1. */
static int gemm_choose(const MicrokernelTable *table, const GemmProblem *p, const Cpu *cpu) {
    const uint64_t candidates = gemm_candidates(table, p, cpu);
    for (int i = 0; i < table->count; i++)
        if (candidates >> i & 1 && (!table->rows[i]->suits || table->rows[i]->suits(p, cpu)))
            return i;
    return -1;
}

/* Matrices that share a B and whose rows are evenly spaced are one matrix. */
static void join_matrices(GemmPlan *plan) {
    for (; plan->batch_rank > 0; plan->batch_rank--) {
        const BatchAxis *axis = &plan->problem->batch[plan->batch_rank - 1];
        if (axis->size == 1)
            continue;
        if (axis->b_stride != 0)
            return;
        if (plan->m == 1)
            plan->a_stride = axis->a_stride;
        else if (axis->a_stride != saturating_mul(plan->m, plan->a_stride))
            return;
        plan->m *= axis->size;
    }
}

/* Whether the image is already the matrix A, as it is for most 1x1 convolutions. */
static bool is_pointwise(const ConvWindow *window, int64_t pixels) {
    int64_t step = last_axis(window)->step;
    for (int64_t i = window->rank - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        if (axis->taps != 1 || axis->stride != 1 || axis->pad != 0 ||
            axis->positions != axis->size || (axis->size != 1 && axis->step != step))
            return false;
        step = saturating_mul(step, axis->size);
        pixels /= larger(axis->size, 1);
    }
    return pixels == 1 || window->image_step == step;
}

static void find_segments(GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    plan->segments = 1;
    plan->segment_depth = p->k;
    if (p->window.rank == 0 || p->k == 0)
        return;
    const WindowAxis *x = last_axis(&p->window);
    plan->a_stride = x->step;
    plan->has_window = !is_pointwise(&p->window, p->m);
    plan->joins_taps = p->groups == 1 && p->window.channels < JOINED_MAX_CHANNELS && x->taps > 1 &&
                       x->dilation == 1 && x->step == p->window.channels;
    plan->segments = window_lines(&p->window) * (plan->joins_taps ? 1 : x->taps);
    plan->segment_depth = p->k / plan->segments;
}

static void choose_loop_order(GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    const int64_t l2 = plan->cpu.l2_bytes;
    int64_t b_bytes = saturating_mul(p->groups, plan->group_bytes);
    int64_t c_bytes = saturating_mul(plan->m, saturating_mul(p->groups * p->n, plan->sum_bytes));
    int64_t a_bytes = saturating_mul(plan->m, saturating_mul(p->k, element_bytes(p->a_type)));
    bool chunks = plan->kc < p->k;
    plan->block_panels = chunks ? larger(plan->cpu.nc / plan->nr, 1) : plan->panels;
    plan->prefetches_results = c_bytes > l2 / 2;
    if (!p->b_packed_by || plan->takes_blocks)
        return;
    if (plan->m <= STREAMING_MAX_ROWS && b_bytes > l2 / 4) {
        plan->order = GEMM_STREAMING;
        plan->block_panels = 1;
        if (plan->splits_depth && plan->segment_depth >= 32)
            plan->kc =
                plan->m > plan->mr ? STREAMING_CHUNK_BYTES / (plan->nr * plan->sum_bytes) : p->k;
    } else if (plan->m >= plan->mc && b_bytes <= l2 * 3 / 10 &&
               saturating_add(a_bytes, c_bytes) > l2 / 2) {
        plan->order = GEMM_RESIDENT;
        /* The rows of a thin product are so little work that a block needs more of them. */
        const int64_t tile_bytes = (a_bytes / plan->m + c_bytes / plan->m) * plan->mr;
        const int64_t tiles = larger(RESIDENT_TILES, RESIDENT_BLOCK_BYTES / tile_bytes);
        plan->mc = smaller(plan->mc / plan->mr, tiles) * plan->mr;
        plan->kc = p->k;
        plan->block_panels = plan->panels;
    }
}

static void lay_out_scratch(GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    int64_t rows = smaller(plan->m, plan->mc), element = element_bytes(p->a_type);
    int64_t *total = &plan->workload.scratch_bytes;
    int64_t kept_panels = plan->kc < p->k ? plan->block_panels : 1;
    plan->offsets.sums = reserve_scratch(total, rows, kept_panels * plan->nr * plan->sum_bytes);
    plan->offsets.starts = reserve_scratch(total, rows, plan->segments * (int64_t)sizeof(char *));
    plan->offsets.padding =
        reserve_scratch(total, plan->has_window, p->groups * plan->segment_depth * element);
    plan->offsets.patches = reserve_scratch(total, plan->joins_taps ? rows : 0, p->k * element);
    plan->offsets.prepared_block = reserve_scratch(total, 1, sizeof(PreparedBlock));
    plan->offsets.prepared_starts =
        reserve_scratch(total, plan->prepared_row_bytes ? rows : 0, sizeof(char *));
    plan->offsets.prepared =
        reserve_scratch(total, round_up(rows, plan->mr), plan->prepared_row_bytes);
    reserve_scratch(total, plan->prepared_row_bytes > 0,
                    plan->cpu.lanes * (int64_t)sizeof(float)); /* spare */
    int64_t chunk_bytes =
        plan->kc < p->k ? plan->kc * element_bytes(p->b_type) : plan->column_bytes;
    plan->offsets.panel = reserve_scratch(total, p->b_packed_by ? 0 : plan->nr, chunk_bytes);
    plan->offsets.own = reserve_scratch(total, 1, plan->own_scratch_bytes);
}

static void share_out(GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    int64_t matrices = p->groups;
    for (int i = 0; i < plan->batch_rank; i++)
        matrices = saturating_mul(matrices, p->batch[i].size);
    /* Threads that divide the rows each read all of B, which costs nothing more once each has a
     * whole block. Those that divide the columns each prepare every row, mostly from another
     * core's cache. Only many columns repay that, and only if B is too large to share in L3 or
     * must be widened. */
    const bool b_is_cheap =
        p->n <= 512 || (!plan->takes_blocks && plan->group_bytes <= 4 * plan->cpu.l2_bytes);
    bool divides_rows =
        plan->m >= smaller(p->n * plan->segments, p->k < 256 ? p->k : 2 * plan->mc) ||
        (plan->prepared_row_bytes && plan->m >= 4 * ITEM_ROWS && b_is_cheap);
    plan->grid = work_grid(plan->m, ITEM_ROWS, p->groups * plan->panels, divides_rows);
    plan->workload.items = saturating_mul(matrices, saturating_mul(plan->grid.bands, plan->panels));
    int64_t column_cost = saturating_add(saturating_mul(p->k, plan->m + WEIGHT_COST),
                                         saturating_mul(plan->m, RESULT_COST));
    plan->workload.cost = saturating_mul(saturating_mul(matrices, p->n), column_cost);
}

void gemm_geometry(const MicrokernelTable *table, const GemmProblem *p, const Cpu *cpu,
                   GemmPlan *plan) {
    *plan = (GemmPlan){.problem = p,
                       .cpu = *cpu,
                       .m = p->m,
                       .a_stride = p->a_stride,
                       .batch_rank = p->batch_rank,
                       .width_unit = cpu->lanes,
                       .sum_bytes = 4,
                       .mc = cpu->mc,
                       .kc = p->k,
                       .depth_unit = 16};
    join_matrices(plan);
    find_segments(plan);
    GemmProblem joined = *p;
    joined.m = plan->m;
    plan->row = gemm_choose(table, &joined, cpu);
    CONTRACT(plan->row >= 0);
    plan->microkernel = table->rows[plan->row];
    plan->microkernel->measure(plan);
    plan->panels = ceil_div(p->n, plan->nr);
    plan->group_bytes = saturating_add(plan->prefix_bytes,
                                       saturating_mul(panel_width(plan, p->n), plan->column_bytes));
    choose_loop_order(plan);
    lay_out_scratch(plan);
    share_out(plan);
}

double gemm_time(GemmSizes s, const Cpu *cpu, double rate) {
    enum { CACHED_WEIGHTS = 1 << 17 };
    enum { CALL_COST = 30000 }; /* of the driver, which a small row of float32 does without */
    /* What rounding to 16 bits adds to a row on a Zen 5, in vector instructions. */
    enum { PER_ROW = 24, PER_SEGMENT = 16, PER_VECTOR_OF_DEPTH = 6, PER_VECTOR_OF_COLUMNS = 3 };
    const double lanes = (double)cpu->lanes;
    const double columns = (double)round_up((int64_t)s.columns, cpu->lanes);
    const double weights = s.matrices * s.depth * columns;
    /* Fetching the weights, from L2 or from memory, takes as long as some rows of arithmetic, with
     * which it overlaps. */
    const double fetching = weights > CACHED_WEIGHTS * rate ? 1.75 * lanes : 4;
    const double rounding = (PER_ROW + PER_SEGMENT * s.segments) * lanes +
                            PER_VECTOR_OF_DEPTH * s.depth + PER_VECTOR_OF_COLUMNS * columns;
    return weights * (s.rows > fetching ? s.rows : fetching) / rate +
           (rate > 1 ? s.matrices * s.rows * rounding + (s.rows == 1 ? CALL_COST : 0) : 0);
}

double gemm_time_by_fip(GemmSizes s, const Cpu *cpu, double rate, double gain) {
    /* What balancing adds to a row on a Zen 5, in vector instructions. */
    enum { PER_ROW = 45, PER_VECTOR_OF_DEPTH = 16, PER_VECTOR_OF_COLUMNS = 10 };
    const double balancing =
        s.rows * (PER_ROW * (double)cpu->lanes + PER_VECTOR_OF_DEPTH * s.depth +
                  PER_VECTOR_OF_COLUMNS * s.columns);
    const double share =
        rate > 1 ? 0.35 : 1; /* rows that are rounded anyway need only a correction */
    s.rows /= gain;
    return gemm_time(s, cpu, rate) + s.matrices * balancing * share;
}

void gemm_pack(const GemmPlan *plan, const MatrixB *b, void *out) {
    const GemmProblem *p = plan->problem;
    for (int64_t group = 0; group < p->groups; group++) {
        char *prefix = (char *)out + group * plan->group_bytes;
        for (int64_t n = 0; n < p->n; n += plan->nr) {
            Span columns = {group * p->n + n, group * p->n + smaller(n + plan->nr, p->n)};
            plan->microkernel->pack_b(plan, b, (Span){0, p->k}, columns,
                                      prefix + plan->prefix_bytes + n * plan->column_bytes, prefix);
        }
    }
}

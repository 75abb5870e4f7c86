/* Chooses a form of Winograd's method, its blocks, and the layout of its scratch memory. */
#include "kernels/gemm/microkernel.h"
#include "kernels/winograd/winograd.h"

/* The costs were fitted on a Skylake-X and a Zen 3, and checked on a Zen 5. */
const WinogradForm winograd_forms[WINOGRAD_FORM_COUNT] = {
    [WINOGRAD_4X4] = {"4x4", 4, 4, 24},
    [WINOGRAD_2X2] = {"2x2", 2, 2, 14},
    [WINOGRAD_1X4] = {"1x4", 1, 4, 16},
    [WINOGRAD_1X3_STRIDED] = {"1x3", 1, 3, 4},
    [WINOGRAD_4X4_ON_THE_FLY] = {"4x4 on the fly", 4, 4, 24},
};

enum {
    ITEM_TILES = 24,
    STRIP_COLUMNS = 64,
    STREAMING_BLOCK = 56, /* tiles, where the weights do not stay in L2 */
    ON_THE_FLY_BLOCK = 4 * ON_THE_FLY_TILES,
    /* In multiply-adds. */
    SETUP_COST = 20000,
    ON_THE_FLY_COST = 320, /* of ON_THE_FLY_TILES tiles, for each channel and column */
};

#define MARGIN 1.18 /* for the larger file and the larger rounding error */

static WindowAxis vertical_axis(const ConvWindow *window) {
    const WindowAxis one_line = {.size = 1, .positions = 1, .taps = 1, .stride = 1, .dilation = 1};
    return window->rank == 2 ? window->axes[0] : one_line;
}

static bool axis_suits(const WindowAxis *axis, int m) {
    return axis->taps == taps_of(m) && axis->stride == stride_of(m) &&
           (axis->stride == 1 || axis->dilation == 1);
}

static int64_t tiles_along(const WindowAxis *axis, int m) {
    int64_t span = m * axis->dilation;
    return axis->positions / span * axis->dilation +
           smaller(axis->positions % span, axis->dilation);
}

int winograd_choose(const WinogradProblem *p, const Cpu *cpu, double rate, double *time) {
    const WindowAxis y = vertical_axis(&p->window), *x = last_axis(&p->window);
    const int64_t channels = p->window.channels;
    if (p->window.rank > 2 || channels < cpu->lanes || 4 * p->columns <= cpu->lanes)
        return -1;
    const double matrix = (double)channels * (double)round_up(p->columns, cpu->lanes);
    int best = -1;
    for (int id = 0; id < WINOGRAD_FORM_COUNT; id++) {
        const WinogradForm *form = &winograd_forms[id];
        bool on_the_fly = id == WINOGRAD_4X4_ON_THE_FLY;
        if (!axis_suits(&y, form->height) || !axis_suits(x, form->width) ||
            (on_the_fly && (cpu->lanes < 16 || channels % cpu->lanes != 0 || rate > 1)))
            continue;
        int64_t count = saturating_mul(
            p->images, saturating_mul(tiles_along(&y, form->height), tiles_along(x, form->width)));
        double tiles = (double)count, points = points_of(form->height) * points_of(form->width);
        const GemmSizes sizes = {.matrices = points,
                                 .rows = tiles,
                                 .segments = 1,
                                 .depth = (double)channels,
                                 .columns = (double)p->columns};
        double products = on_the_fly
                              ? (double)ceil_div(count, ON_THE_FLY_TILES) * ON_THE_FLY_COST * matrix
                              : gemm_time(sizes, cpu, rate);
        double cost = SETUP_COST + products +
                      tiles * points * (double)(channels + p->columns) * form->point_cost;
        if (cost * MARGIN < *time) {
            *time = cost * MARGIN;
            best = id;
        }
    }
    return best;
}

/* A block's points should stay in L2 beside the weights. If those cannot, it needs enough tiles to
 * hide the time of fetching them. */
static int64_t tiles_per_block(const WinogradPlan *plan, int64_t row_bytes) {
    if (plan->on_the_fly)
        return ON_THE_FLY_BLOCK;
    int64_t room = plan->product.cpu.l2_bytes * 11 / 16 - plan->points * plan->product.group_bytes;
    int64_t tile_bytes = plan->points * (row_bytes + plan->strip_columns * (int64_t)sizeof(float));
    int64_t tiles = room / tile_bytes / ITEM_TILES * ITEM_TILES;
    return tiles > 0 ? smaller(tiles, 2 * ITEM_TILES) : STREAMING_BLOCK;
}

/* An odd number of cache lines, so that a tile's points fall in different sets. */
static int64_t in_odd_lines(int64_t floats) {
    return (ceil_div(floats, 16) | 1) * 16;
}

static int64_t reserve_floats(WinogradPlan *plan, int64_t count) {
    return reserve_scratch(&plan->workload.scratch_bytes, count, sizeof(float));
}

static void lay_out_scratch(WinogradPlan *plan) {
    const int64_t lanes = plan->product.cpu.lanes, row = round_up(plan->point_problem.k, lanes);
    const int64_t prepared = plan->product.prepared_row_bytes / (int64_t)sizeof(float);
    plan->block_tiles = tiles_per_block(plan, (prepared ? prepared : row) * (int64_t)sizeof(float));
    const int64_t tiles = plan->block_tiles;
    int64_t floats = plan->points * in_odd_lines(tiles * row);
    plan->inputs = (PointStrides){.point = floats / plan->points, .tile = row, .vector = lanes};
    if (plan->on_the_fly) { /* [tiles that meet at once][vector][point][one of those tiles][lane] */
        int64_t point = ON_THE_FLY_TILES * lanes;
        plan->inputs = (PointStrides){
            .point = point, .tile = plan->points * row, .vector = plan->points * point};
    } else if (prepared) { /* [tile][point][prepared row] */
        plan->inputs = (PointStrides){.point = prepared,
                                      .tile = in_odd_lines(plan->points * prepared + lanes),
                                      .vector = lanes};
        plan->unprepared_point_stride = in_odd_lines(row);
        floats = tiles * plan->inputs.tile;
    }
    plan->product_point_stride = in_odd_lines(tiles * plan->strip_columns);
    plan->offsets.inputs = reserve_floats(plan, floats);
    plan->offsets.unprepared = reserve_floats(plan, plan->points * plan->unprepared_point_stride);
    plan->offsets.products = reserve_floats(plan, plan->points * plan->product_point_stride);
    plan->offsets.outputs = reserve_floats(plan, WINOGRAD_OUTPUT_FLOATS);
    plan->offsets.zeros = reserve_floats(plan, row);
}

void winograd_geometry(const MicrokernelTable *table, const WinogradProblem *p, const Cpu *cpu,
                       WinogradPlan *plan) {
    const WinogradForm *form = &winograd_forms[p->form];
    const int64_t channels = p->window.channels;
    *plan = (WinogradPlan){.problem = p,
                           .form = form,
                           .y = vertical_axis(&p->window),
                           .x = *last_axis(&p->window),
                           .points = points_of(form->height) * points_of(form->width),
                           .on_the_fly = p->form == WINOGRAD_4X4_ON_THE_FLY};
    CONTRACT(axis_suits(&plan->y, form->height) && axis_suits(&plan->x, form->width) &&
             channels >= cpu->lanes);
    plan->tiles_down = tiles_along(&plan->y, form->height);
    plan->tiles_across = tiles_along(&plan->x, form->width);
    plan->point_problem = (GemmProblem){.m = WINOGRAD_MAX_TILES,
                                        .groups = 1,
                                        .n = p->columns,
                                        .k = channels,
                                        .shortcuts = p->shortcuts,
                                        .a_type = INGOT_FLOAT,
                                        .b_type = INGOT_FLOAT,
                                        .b_is_constant = 1};
    gemm_geometry(table, &plan->point_problem, cpu, &plan->product);
    plan->strip_columns =
        smaller(STRIP_COLUMNS / plan->product.nr, plan->product.panels) * plan->product.nr;
    plan->taps_bytes = round_up(plan->y.taps * plan->x.taps * channels *
                                    round_up(p->columns, cpu->lanes) * (int64_t)sizeof(float),
                                64);
    plan->packed_bytes =
        plan->taps_bytes + (plan->on_the_fly ? 0 : plan->points * plan->product.group_bytes);
    lay_out_scratch(plan);

    const int64_t tiles = p->images * plan->tiles_down * plan->tiles_across;
    plan->grid = work_grid(tiles, ITEM_TILES, ceil_div(p->columns, plan->strip_columns),
                           tiles >= p->columns);
    plan->workload.items = plan->grid.bands * plan->grid.columns;
    plan->workload.cost = saturating_mul(
        tiles, plan->points * (channels * p->columns + (channels + p->columns) * form->point_cost));
}

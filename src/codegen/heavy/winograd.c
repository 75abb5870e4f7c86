/* Chooses a size of tile for templates/winograd.h, and transforms the weights for it. */
#include "codegen/heavy/conv.h"
#include "codegen/heavy/product.h"
#include "ir/builder.h"
#include "kernels/gemm/product.h"

#include <inttypes.h>

/* F(m, 3) along one axis; see winograd_transforms.h. `weights` makes each point from the taps. With
 * stride 1, its row p is [1, p, p²] over the product of p's distances from the other points. */
typedef struct {
    int outputs, points, taps, stride;
    double weights[7][3];
} Transform;

#define ROOT_TWO 1.41421356237309505
static const Transform identity = {1, 1, 1, 1, {{1}}};
static const Transform f2 = {2, 4, 3, 1, {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
static const Transform f4 = {4,
                             6,
                             3,
                             1,
                             {{1, 0, 0},
                              {-2.0 / 3, -ROOT_TWO / 3, -1.0 / 3},
                              {-2.0 / 3, ROOT_TWO / 3, -1.0 / 3},
                              {1.0 / 6, ROOT_TWO / 6, 1.0 / 3},
                              {1.0 / 6, -ROOT_TWO / 6, 1.0 / 3},
                              {0, 0, 1}}};
static const Transform strided = {
    3,
    7,
    3,
    2,
    {{1, 0, 0}, {0.5, 0, 0.5}, {0.5, 0, -0.5}, {0, 0, 1}, {0, 1, 0}, {0, 1, 0}, {0, 1, 0}}};

typedef struct {
    const char *name;
    const Transform *y, *x;
    int point_cost; /* of transforming one channel of one point, in multiply-adds */
    bool lean;      /* see winograd_lean.h */
} Form;

static const Form forms[] = {{"winograd_4x4", &f4, &f4, 24},
                             {"winograd_2x2", &f2, &f2, 14},
                             {"winograd_1x4", &identity, &f4, 16},
                             {"winograd_1x3", &identity, &strided, 4},
                             {"winograd_4x4", &f4, &f4, 24, .lean = true}};

static int points_in(const Form *form) {
    return form->y->points * form->x->points;
}

typedef struct {
    const Module *module;
    const Target *target;
    const Value *value;
    const Form *form;
    int64_t channels, columns;
} Weights;

static void pack_points(const void *state, void *out, Arena *temporary) {
    const Weights *w = state;
    const Transform *y = w->form->y, *x = w->form->x;
    const float *taps = ir_evaluate(w->module, w->value, temporary);
    int64_t size = w->channels * w->columns;
    float *points = NEW(temporary, float, points_in(w->form) * size);
    int64_t rotation = w->channels % w->target->lanes * w->columns; /* see transform_inputs */
    for (int64_t element = 0; element < size; element++)
        for (int i = 0; i < y->points; i++) {
            const float *first = taps + (element + rotation) % size;
            double line[3] = {0};
            for (int row = 0; row < y->taps; row++)
                for (int tap = 0; tap < 3; tap++)
                    line[tap] += y->weights[i][row] * first[(row * 3 + tap) * size];
            for (int j = 0; j < x->points; j++) {
                const double *by = x->weights[j];
                points[(i * x->points + j) * size + element] =
                    (float)(by[0] * line[0] + by[1] * line[1] + by[2] * line[2]);
            }
        }
    pack_panels(w->target, points, w->columns, points_in(w->form) * w->channels, w->columns, out);
}

static void pack_lean_taps(const void *state, void *bytes, Arena *temporary) {
    static const double scales[] = {1, ROOT_TWO / 2, 0.5, ROOT_TWO / 4, 0.25};
    const Weights *w = state;
    const float *taps = ir_evaluate(w->module, w->value, temporary);
    int64_t lanes = w->target->lanes;
    float *out = bytes;
    for (int64_t column = 0; column < w->columns; column += lanes)
        for (int64_t k = 0; k < w->channels; k++)
            for (int tap = 0; tap < 9; tap++, out += lanes) {
                int64_t channel = (k + w->channels % lanes) % w->channels;
                const float *from = taps + (tap * w->channels + channel) * w->columns + column;
                for (int64_t lane = 0; lane < smaller(lanes, w->columns - column); lane++)
                    out[lane] = (float)(from[lane] * scales[tap / 3 + tap % 3]);
            }
}

static Dim tiles_along(const Conv *conv, int axis, const Transform *transform) {
    if (axis < 0)
        return dim_of(1);
    Dim dilation = dim_of(conv->window->dilations[axis]), positions = conv->positions[axis];
    if (dim_is(dilation, 1))
        return dim_ceil_div(positions, dim_of(transform->outputs));
    Dim span = dim_mul(dilation, dim_of(transform->outputs));
    return dim_add(dim_mul(dim_div(positions, span), dilation),
                   dim_min(dim_mod(positions, span), dilation));
}

static Dim count_tiles(const Conv *conv, const Form *form) {
    Dim per_image = dim_mul(tiles_along(conv, conv->rank - 2, form->y),
                            tiles_along(conv, conv->rank - 1, form->x));
    return dim_mul(conv->image.shape.dims[0], per_image);
}

static bool axis_suits(const Conv *conv, int axis, const Transform *transform) {
    if (axis < 0)
        return transform == &identity;
    const Window *window = conv->window;
    return dim_is(window->taps[axis], transform->taps) &&
           window->strides[axis] == transform->stride &&
           (transform->stride == 1 || window->dilations[axis] == 1);
}

enum {
    CACHED_WEIGHTS = 1 << 17,
    SETUP_COST = 20000,
    LEAN_COST = 320, /* of WINOGRAD_LEAN_TILES tiles, for each channel and column */
};

/* In multiply-adds. Fetching the weights, from L2 or from memory, takes as long as some rows of
 * arithmetic, with which it overlaps. */
static double product_cost(const Target *target, double rows, double weights) {
    double fetching = weights > CACHED_WEIGHTS ? 1.75 * target->lanes : 4;
    return weights * (rows > fetching ? rows : fetching);
}

static const Form *cheapest_form(const Conv *conv, int64_t channels, int64_t columns) {
    double matrix = (double)channels * (double)round_up(columns, conv->job->target->lanes);
    /* The margin is for the larger file and the larger rounding error. */
    double least = 0.85 * product_cost(conv->job->target, (double)dim_estimate(conv->pixels),
                                       (double)conv->taps * matrix);
    const Form *best = NULL;
    for (const Form *form = forms; form < forms + COUNT(forms); form++) {
        if (!axis_suits(conv, conv->rank - 2, form->y) ||
            !axis_suits(conv, conv->rank - 1, form->x))
            continue;
        if (form->lean && conv->job->target->lanes < 16)
            continue;
        int64_t count = dim_estimate(count_tiles(conv, form));
        double tiles = (double)count;
        double products = form->lean
                              ? (double)ceil_div(count, WINOGRAD_LEAN_TILES) * LEAN_COST * matrix
                              : product_cost(conv->job->target, tiles, points_in(form) * matrix);
        double cost = SETUP_COST + products +
                      tiles * points_in(form) * (double)(channels + columns) * form->point_cost;
        if (cost < least) {
            least = cost;
            best = form;
        }
    }
    return best;
}

/* A block's points should stay in L2 beside the weights. If those cannot, it needs enough tiles to
 * hide the time of fetching them. */
static int64_t tiles_per_block(const Weights *w, int64_t strip) {
    if (w->form->lean)
        return WINOGRAD_LEAN_BLOCK;
    int64_t cache = w->target->lanes == 16 ? 180000 : 90000, points = points_in(w->form);
    int64_t room = cache - points * w->channels * w->columns;
    int64_t tiles = room / (points * (w->channels + strip)) / 24 * 24;
    return tiles > 0 ? smaller(tiles, 48) : 56;
}

static const char *transformed_weights(Kernel *k, const Conv *conv, Weights w) {
    Arena *arena = conv->job->arena;
    bool lean = w.form->lean;
    int64_t floats =
        (lean ? 9 : points_in(w.form)) * w.channels * round_up(w.columns, w.target->lanes);
    const char *key =
        arena_printf(arena, "%s by %d", lean ? "lean taps" : w.form->name, w.target->lanes);
    return kernel_packed(k, (Packing){w.value, key, (size_t)floats * sizeof(float),
                                      lean ? pack_lean_taps : pack_points,
                                      COPY(arena, Weights, &w, 1)});
}

static void write_form(Kernel *k, Arena *arena, Weights w) {
    kernel_line(k, "WinogradForm form = %s;", w.form->name);
    if (!w.form->lean)
        return;
    kernel_include(k, "conv/winograd_lean.h");
    const char *text =
        arena_printf(arena,
                     "static void @(const WinogradRun *run, int64_t tiles, Range columns) {\n"
                     "    multiply_lean(run, tiles, columns, %" PRId64 ");\n"
                     "}",
                     w.channels);
    kernel_line(k, "form.multiply = %s;", kernel_define(k, text));
}

static void write_kernel(const Conv *conv, Weights w) {
    const HeavyJob *job = conv->job;
    int64_t lanes = w.target->lanes, points = points_in(w.form);
    int64_t panel = panel_vectors(w.columns, w.target->lanes, w.target->registers) * lanes;
    int64_t strip = smaller(WINOGRAD_STRIP_COLUMNS / panel, ceil_div(w.columns, panel)) * panel;
    int64_t block = tiles_per_block(&w, strip);

    Kernel *k = conv_begin(conv, arena_printf(job->arena, " winograd %dx%d%s", w.form->y->outputs,
                                              w.form->x->outputs, w.form->lean ? " lean" : ""));
    kernel_include(k, "conv/winograd.h");
    kernel_line(k, "const Winograd w = {");
    kernel_line(k, ".images = %s,", kernel_size(k, conv->image.shape.dims[0]));
    kernel_line(k, ".image_step = %s,", kernel_size(k, conv->image.strides[0]));
    kernel_line(k, ".y = %s,", conv->rank == 2 ? conv_axis(k, conv, 0) : "{1, 0, 1, 1, 1, 1, 0}");
    kernel_line(k, ".x = %s,", conv_axis(k, conv, conv->rank - 1));
    kernel_line(k, ".channels = %" PRId64 ", .columns = %" PRId64 ", .block_tiles = %" PRId64 ",",
                w.channels, w.columns, block);
    kernel_line(k, ".input = %s,", kernel_read(k, job->inputs[0]));
    kernel_line(k, ".weights = %s,", transformed_weights(k, conv, w));
    kernel_line(k, "};");
    write_form(k, job->arena, w);
    kernel_line(k, "winograd(&w, form, %s, work);", sink_for(job, k, 1, strip));

    Dim tiles = count_tiles(conv, w.form);
    int64_t floats =
        w.channels + points * (winograd_point_stride(block, round_up(w.channels, lanes)) +
                               winograd_point_stride(block, strip));
    kernel_end(k, (KernelWork){.items = dim_mul(bands_in(tiles, WINOGRAD_ITEM_TILES),
                                                dim_of(ceil_div(w.columns, strip))),
                               .scratch_bytes = dim_of(floats * (int64_t)sizeof(float)),
                               .cost = dim_mul(tiles, dim_of(points * (w.channels * w.columns +
                                                                       (w.channels + w.columns) *
                                                                           w.form->point_cost))),
                               .flops = dim_mul(conv->pixels,
                                                dim_of(2 * conv->taps * w.channels * w.columns))});
}

bool emit_winograd(const Conv *conv) {
    const HeavyJob *job = conv->job;
    const Value *value = job->node->inputs[1];
    if (!job->module->allows_winograd || conv->rank > 2 || conv->groups != 1 || !value->constant ||
        !shape_is_static(value->shape))
        return false;
    int64_t channels = conv->group_inputs.constant, columns = conv->group_outputs.constant;
    if (channels < job->target->lanes || columns == 0 ||
        is_narrow(columns, channels, job->target->lanes))
        return false;
    const Form *form = cheapest_form(conv, channels, columns);
    if (form)
        write_kernel(conv, (Weights){job->module, job->target, value, form, channels, columns});
    return form != NULL;
}

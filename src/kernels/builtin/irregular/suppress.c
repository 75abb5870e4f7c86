/* Non-maximum suppression, with one work item for each class of each image. */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/builtin/irregular/sort.h"
#include "kernels/simd/vector.h"

enum { BOXES, SCORES, MOST_OVERLAP, LEAST_SCORE, KEPT };
enum { BLOCK = 16 };

/* A box to a lane. */
typedef struct {
    vf32 top, left, bottom, right, area;
} Boxes;

/* The same in every lane. */
static Boxes box_at(const float *corners) {
    const vf32 y0 = v_splat(corners[0]), x0 = v_splat(corners[1]);
    const vf32 y1 = v_splat(corners[2]), x1 = v_splat(corners[3]);
    Boxes box = {v_lesser_of(y0, y1), v_lesser_of(x0, x1), v_greater_of(y0, y1),
                 v_greater_of(x0, x1)};
    box.area = (box.right - box.left) * (box.bottom - box.top);
    return box;
}

/* Adds a box after `count` others. It fills the spare lanes too, where it changes no answer. */
static void keep_box(Boxes *kept, int64_t count, Boxes box) {
    Boxes *last = &kept[count / LANES];
    const vi32 held = v_first(count % LANES);
    if (count % LANES)
        box = (Boxes){v_select(held, last->top, box.top), v_select(held, last->left, box.left),
                      v_select(held, last->bottom, box.bottom),
                      v_select(held, last->right, box.right), v_select(held, last->area, box.area)};
    *last = box;
}

static bool overlaps_any(Boxes box, const Boxes *others, int64_t count, float most_overlap) {
    for (const Boxes *other = others; count > 0; count -= LANES, other++) {
        vf32 width = v_lesser_of(box.right, other->right) - v_greater_of(box.left, other->left);
        vf32 height = v_lesser_of(box.bottom, other->bottom) - v_greater_of(box.top, other->top);
        vf32 shared = width * height, overlap = shared / (box.area + other->area - shared);
        if (v_any((v_lesser_of(width, height) > 0) & (overlap > most_overlap)))
            return true;
    }
    return false;
}

/* Few scores pass the threshold, so they are tested a block at a time. */
static bool any_above(const float *scores, float least) {
    vi32 above = {0};
    UNROLL for (int i = 0; i < BLOCK; i += LANES) above |= v_load(scores + i) > least;
    return v_any(above);
}

const char *tile_suppress(ingot_tiling *step) {
    REQUIRE(step_has(step, 4, 1, 0) && step_dense(step), "suppression has the wrong operands");
    const Operand *in = step->inputs, *kept = step->outputs;
    const int64_t *shape = in[SCORES].shape;
    REQUIRE(
        operand_is(&in[SCORES], INGOT_FLOAT, 3) && kept->rank == 3 &&
            HAS_SHAPE(&in[BOXES], INGOT_FLOAT, shape[0], shape[2], 4) &&
            operand_is(&in[MOST_OVERLAP], INGOT_FLOAT, 0) &&
            (!operand_present(&in[LEAST_SCORE]) || operand_is(&in[LEAST_SCORE], INGOT_FLOAT, 0)) &&
            HAS_SHAPE(kept, INGOT_INT64, shape[0], shape[1], kept->shape[2]) &&
            kept->shape[2] <= shape[2],
        "suppression has operands of the wrong type or shape");
    step->block_dim = operand_elements(kept) ? shape[0] * shape[1] : 0;
    if (step->block_dim)
        step->scratch_bytes =
            saturating_mul(ceil_div(shape[2], LANES), sizeof(Boxes) + 2 * sizeof(SortEntry[LANES]));
    step->cost = saturating_mul(operand_elements(&in[SCORES]), 8 * SCALAR_STEP_COST);
    return NULL;
}

int32_t run_suppress(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *in = args->tiling->inputs;
    int64_t classes = in[SCORES].shape[1], n = in[SCORES].shape[2];
    int64_t room = args->tiling->outputs->shape[2];
    float most_overlap = *(const float *)args->data[MOST_OVERLAP];
    bool filtered = operand_present(&in[LEAST_SCORE]);
    float least_score = filtered ? *(const float *)args->data[LEAST_SCORE] : 0;
    Boxes *kept_boxes = work->scratch;
    SortEntry *candidates = (SortEntry *)(kept_boxes + ceil_div(n, LANES)), *spare = candidates + n;
    for (int64_t item = work->begin; item < work->end; item++) {
        const float *corners = (const float *)args->data[BOXES] + item / classes * n * 4;
        const float *scores = (const float *)args->data[SCORES] + item * n;
        int64_t *kept = (int64_t *)args->data[KEPT] + item * room, count = 0, kept_count = 0;
        for (int64_t first = 0; first < n; first += BLOCK) {
            if (filtered && first + BLOCK <= n && !any_above(scores + first, least_score))
                continue;
            for (int64_t i = first; i < smaller(first + BLOCK, n); i++)
                if (!filtered || scores[i] > least_score)
                    candidates[count++] = (SortEntry){~float_sort_key(scores[i]), i};
        }
        sort_entries(candidates, spare, count);
        for (int64_t i = 0; i < count && kept_count < room; i++) {
            Boxes box = box_at(corners + candidates[i].index * 4);
            if (overlaps_any(box, kept_boxes, kept_count, most_overlap))
                continue;
            keep_box(kept_boxes, kept_count, box);
            kept[kept_count++] = candidates[i].index;
        }
        while (kept_count < room)
            kept[kept_count++] = -1;
    }
    return INGOT_KERNEL_OK;
}

/* Top-k on vectors of integer keys, so that one comparison serves every type and both directions.
 * The functions with a parameter `wide` are compiled apart for types of 64 bits. */
#include "kernels/builtin/irregular/sort.h"
#include "kernels/builtin/irregular/top_k.h"
#include "kernels/simd/vector.h"

/* The better element has the larger key. `low` counts only for wide types. */
typedef struct {
    vi32 high, low;
} Keys;

typedef struct {
    const void *data;
    DType dtype;
    bool narrow, real; /* under 32 bits; floating-point */
    int32_t sign_flip; /* makes an unsigned number signed */
    int32_t flip;      /* all ones if the smallest are the best */
} KeySource;

#define EVEN_LANE(i, odd) (2 * (i) + (odd))

INLINE vi32 load_words(const float *from, int64_t stride, int64_t count) {
    if (stride == 1)
        return (vi32)(count == LANES ? v_load(from) : v_load_part(from, count));
    return (vi32)(count == LANES ? v_load_strided(from, stride, LANES)
                                 : v_load_strided(from, stride, count));
}

static vi32 load_narrow(const KeySource *source, int64_t first, int64_t stride, int64_t count) {
    uint64_t keys[LANES] = {0};
    read_sort_keys(source->dtype, source->data, first, stride, count, keys);
#define LOW_WORD(i, unused) (int32_t) keys[i]
    return (vi32){EACH_LANE(LOW_WORD, 0)};
}

/* Both zeros have one key, and so have all NaNs, above infinity. */
INLINE Keys order_floats(Keys bits, bool wide) {
    vi32 magnitude = bits.high & INT32_MAX, sticky = magnitude | ((bits.low != 0) & 1);
    vi32 nan = sticky > (wide ? 0x7ff00000 : 0x7f800000);
    vi32 negative = (bits.high >> 31) & (sticky != 0);
    return (Keys){((magnitude ^ negative) & ~nan) | (nan & INT32_MAX), (bits.low ^ negative) | nan};
}

INLINE Keys load_keys(const KeySource *source, bool wide, int64_t first, int64_t stride,
                      int64_t count) {
    const float *words = source->data;
    Keys keys = {0};
    if (!wide) {
        keys.high = source->narrow ? load_narrow(source, first, stride, count)
                                   : load_words(words + first, stride, count);
    } else if (stride == 1 && count == LANES) {
        vf32 a = v_load(words + 2 * first), b = v_load(words + 2 * first + LANES);
        keys = (Keys){(vi32)V_SHUFFLE(a, b, EVEN_LANE, 1), (vi32)V_SHUFFLE(a, b, EVEN_LANE, 0)};
    } else {
        keys = (Keys){load_words(words + 2 * first + 1, 2 * stride, count),
                      load_words(words + 2 * first, 2 * stride, count)};
    }
    if (source->real)
        keys = order_floats(keys, wide);
    return (Keys){keys.high ^ (source->sign_flip ^ source->flip),
                  keys.low ^ (INT32_MIN ^ source->flip)};
}

INLINE vi32 beats(Keys a, Keys b, bool wide) {
    return wide ? (a.high > b.high) | ((a.high == b.high) & (a.low > b.low)) : a.high > b.high;
}

INLINE vi32 choose(vi32 mask, vi32 a, vi32 b) {
    return (vi32)v_select(mask, (vf32)a, (vf32)b);
}

/* `count` lanes that lie `gap` elements apart, from `first` on. Each keeps its best k in order. */
INLINE void insert_side_by_side(const KeySource *source, bool wide, TopK top, int64_t first,
                                int64_t gap, int64_t count, vi32 indices[MOST_INSERTED]) {
    Keys best[MOST_INSERTED];
    for (int64_t i = 0; i < top.n; i++) {
        Keys next = load_keys(source, wide, first + i * top.inner, gap, count), moving = next;
        /* This far on, the test seldom fails. */
        if (i >= 4 * LANES * top.k && !v_any(beats(next, best[top.k - 1], wide)))
            continue;
        vi32 moving_index = v_splat_int((int32_t)i);
        for (int64_t rank = 0; rank < at_most(i, top.k); rank++) {
            Keys held = best[rank];
            vi32 held_index = indices[rank], displaced = beats(next, held, wide);
            best[rank].high = choose(displaced, moving.high, held.high);
            moving.high = choose(displaced, held.high, moving.high);
            if (wide) {
                best[rank].low = choose(displaced, moving.low, held.low);
                moving.low = choose(displaced, held.low, moving.low);
            }
            indices[rank] = choose(displaced, moving_index, held_index);
            moving_index = choose(displaced, held_index, moving_index);
        }
        if (i < top.k) {
            best[i] = moving;
            indices[i] = moving_index;
        }
    }
}

INLINE void top_of_bundle(const KeySource *source, bool wide, TopK top, int64_t item,
                          int64_t *out) {
    int64_t bundles = ceil_div(top.inner, TOP_K_BUNDLE);
    int64_t outer = top.bundles_inner ? item / bundles : item / top.inner * TOP_K_BUNDLE;
    int64_t inner = top.bundles_inner ? item % bundles * TOP_K_BUNDLE : item % top.inner;
    int64_t lanes =
        at_most(TOP_K_BUNDLE, top.bundles_inner ? top.inner - inner : top.outer - outer);
    int64_t gap = top.bundles_inner ? 1 : top.n * top.inner;
    int64_t out_gap = top.bundles_inner ? 1 : top.k * top.inner;
    out += outer * top.k * top.inner + inner;
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        vi32 indices[MOST_INSERTED];
        int64_t count = at_most(LANES, lanes - lane);
        insert_side_by_side(source, wide, top, outer * top.n * top.inner + inner + lane * gap, gap,
                            count, indices);
        for (int64_t rank = 0; rank < top.k; rank++)
            for (int64_t i = 0; i < count; i++)
                out[(lane + i) * out_gap + rank * top.inner] = indices[rank][i];
    }
}

/* Sorting puts the least key first, so these two reverse the order. */
INLINE uint64_t sort_key_at(Keys keys, bool wide, int lane) {
    uint64_t high = (uint32_t)(keys.high[lane] ^ INT32_MAX);
    return wide ? high << 32 | (uint32_t)(keys.low[lane] ^ INT32_MAX) : high;
}

INLINE Keys keys_from_sort_key(uint64_t key, bool wide) {
    return (Keys){v_splat_int((int32_t)(wide ? key >> 32 : key) ^ INT32_MAX),
                  v_splat_int((int32_t)key ^ INT32_MAX)};
}

/* A sort key that at least k elements reach, and not many more: the kth among the best of 2k
 * interleaved groups. */
INLINE uint64_t first_threshold(const KeySource *source, bool wide, TopK top, int64_t first,
                                SortEntry *entries, SortEntry *spare) {
    int64_t groups = round_up(2 * top.k, LANES);
    if (top.n < 2 * groups)
        return UINT64_MAX;
    for (int64_t group = 0; group < groups; group += LANES) {
        Keys best = {v_splat_int(INT32_MIN), v_splat_int(INT32_MIN)};
        for (int64_t i = group; i + LANES <= top.n; i += groups) {
            Keys next = load_keys(source, wide, first + i * top.inner, top.inner, LANES);
            vi32 better = beats(next, best, wide);
            best = (Keys){choose(better, next.high, best.high), choose(better, next.low, best.low)};
        }
        for (int lane = 0; lane < LANES; lane++)
            entries[group + lane] = (SortEntry){sort_key_at(best, wide, lane)};
    }
    sort_entries(entries, spare, groups);
    return entries[top.k - 1].key;
}

/* Elements that reach the threshold become candidates. If those fill their room, they are cut back
 * to the best k, and later ones must beat the last of these. */
INLINE void top_of_lane(const KeySource *source, bool wide, TopK top, int64_t item, int64_t *out,
                        SortEntry *candidates) {
    SortEntry *spare = candidates + top.room + TOP_K_BUNDLE;
    int64_t outer = item / top.inner, inner = item % top.inner, count = 0;
    int64_t first = outer * top.n * top.inner + inner;
    Keys threshold =
        keys_from_sort_key(first_threshold(source, wide, top, first, candidates, spare), wide);
    for (int64_t i = 0; i < top.n; i += LANES) {
        int64_t lanes = at_most(LANES, top.n - i);
        Keys keys = load_keys(source, wide, first + i * top.inner, top.inner, lanes);
        vi32 reached = ~beats(threshold, keys, wide);
        if (!v_any(reached))
            continue;
        for (int lane = 0; lane < lanes; lane++) {
            candidates[count] = (SortEntry){sort_key_at(keys, wide, lane), i + lane};
            count -= reached[lane];
        }
        if (count > top.room) {
            sort_entries(candidates, spare, count);
            count = top.k;
            if (candidates[top.k - 1].key == 0)
                break;
            threshold = keys_from_sort_key(candidates[top.k - 1].key - 1, wide);
        }
    }
    sort_entries(candidates, spare, count);
    for (int64_t rank = 0; rank < top.k; rank++)
        out[(outer * top.k + rank) * top.inner + inner] = candidates[rank].index;
}

INLINE void run_items(const KeySource *source, bool wide, const BuiltinArgs *args,
                      const ingot_work *work) {
    TopK top = top_k_geometry(args->tiling);
    for (int64_t item = work->begin; item < work->end; item++)
        if (top.side_by_side)
            top_of_bundle(source, wide, top, item, args->data[1]);
        else
            top_of_lane(source, wide, top, item, args->data[1], work->scratch);
}

int32_t PER_ISA(vector_top_k)(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    DType dtype = args->tiling->inputs->dtype;
    KeySource source = {args->data[0],
                        dtype,
                        .narrow = dtype_size(dtype) < 4,
                        .real = is_real(dtype),
                        .sign_flip = dtype == INGOT_UINT32 || dtype == INGOT_UINT64 ? INT32_MIN : 0,
                        .flip = args->tiling->params[0] ? 0 : -1};
    if (dtype_size(dtype) == 8)
        run_items(&source, true, args, work);
    else
        run_items(&source, false, args, work);
    return INGOT_KERNEL_OK;
}

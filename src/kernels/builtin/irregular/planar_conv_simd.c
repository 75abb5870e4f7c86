#include "kernels/builtin/irregular/planar_conv.h"
#include "kernels/library/work_grid.h"
#include "kernels/simd/tile.h"

enum { OUTPUTS = 3, VECTORS = 4 }; /* a register tile, at most */

#define EACH_OUTPUT(o) FOR_UP_TO (o, outputs, OUTPUTS)
#define EACH_VECTOR(v) FOR_UP_TO (v, vectors, VECTORS)

/* `outputs` and `vectors` are constants. */
INLINE void convolve_tile(const PlanarLine *line, int64_t output, int64_t first, int outputs,
                          int vectors) {
    const int64_t last_lanes = smaller(line->length - first - (vectors - 1) * LANES, LANES);
    const float *weights = line->weights + output;
    vf32 sums[OUTPUTS][VECTORS] = {0};
    for (int64_t tap = 0; tap < line->taps; tap++, weights += line->outputs) {
        const float *from = line->input + line->offsets[tap] + first;
        EACH_VECTOR(v) {
            vf32 x = v_load_part(from + v * LANES, v == vectors - 1 ? last_lanes : LANES);
            IN_REGISTER(x);
            EACH_OUTPUT(o) sums[o][v] = v_fma(x, v_splat(weights[o]), sums[o][v]);
        }
    }
    EACH_OUTPUT(o) EACH_VECTOR(v) {
        v_store_part(line->result + (output + o) * line->plane + first + v * LANES, sums[o][v],
                     v == vectors - 1 ? last_lanes : LANES);
    }
}

INLINE void convolve_outputs(const PlanarLine *line, int64_t output, int outputs) {
    for (int64_t first = 0; first < line->length; first += VECTORS * LANES)
        switch (ceil_div(line->length - first, LANES)) {
        case 1: convolve_tile(line, output, first, outputs, 1); break;
        case 2: convolve_tile(line, output, first, outputs, 2); break;
        case 3: convolve_tile(line, output, first, outputs, 3); break;
        default: convolve_tile(line, output, first, outputs, VECTORS);
        }
}

void PER_ISA(convolve_line)(const PlanarLine *given) {
    const PlanarLine line = *given; /* a copy, which no store can change */
    for (int64_t output = 0, count; output < line.outputs; output += count) {
        count = even_part(line.outputs - output, OUTPUTS, 1);
        if (count == 1)
            convolve_outputs(&line, output, 1);
        else if (count == 2)
            convolve_outputs(&line, output, 2);
        else
            convolve_outputs(&line, output, OUTPUTS);
    }
}

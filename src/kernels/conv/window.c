#include "kernels/conv/window.h"

void list_input_lines(const ConvWindow *window, const char *input, int64_t element_bytes,
                      int64_t output_line, const char **lines, int64_t spacing) {
    int64_t origin[WINDOW_MAX_RANK];
    for (int64_t i = window->rank - 2; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        int64_t outer = output_line < axis->positions ? 0 : output_line / axis->positions;
        origin[i] = (output_line - outer * axis->positions) * axis->stride - axis->pad;
        output_line = outer;
    }
    lines[0] = input + output_line * window->image_step * element_bytes;
    int64_t count = 1;
    for (int i = 0; i < window->rank - 1; count *= window->axes[i++].taps) {
        const WindowAxis *axis = &window->axes[i];
        for (int64_t known = count - 1; known >= 0; known--) {
            const char *start = lines[known * spacing];
            for (int64_t tap = 0; tap < axis->taps; tap++) {
                int64_t at = origin[i] + tap * axis->dilation;
                bool inside = start && at >= 0 && at < axis->size;
                lines[(known * axis->taps + tap) * spacing] =
                    inside ? start + at * axis->step * element_bytes : NULL;
            }
        }
    }
}

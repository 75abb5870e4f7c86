/* An elementwise operator. Its expression is pasted into the loops of the nodes around it.
 *
 *     cc -O2 -shared -fPIC soft_clip.c -o soft_clip.so -lm
 *     ingot compile model.onnx --ops soft_clip.so -o model.ingot
 */
#include <ingot/plugin.h>
#include <math.h>

/* SoftClip(x, y) squeezes x into (-y, y). */
INGOT_ELEMENTWISE(soft_clip, "example::SoftClip", 2, x / (1 + fabsf(x / y)));

INGOT_PLUGIN(&soft_clip);

/* Lets convolutions use Winograd's method. It mixes the inputs of a tile, so users can forbid it.
 */
#include "passes/passes.h"

void allow_winograd(Module *module) {
    module->allows_winograd = true;
}

/* Lets convolutions use Winograd's method, which users may forbid for mixing a tile's inputs. */
#include "passes/passes.h"

void allow_winograd(Module *module) {
    module->allows_winograd = true;
}

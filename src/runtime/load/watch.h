/* Notices that the file under a mapped model has been rewritten. */
#pragma once

#include "runtime/load/model.h"

/* Fails, now and ever after, if the model's mapping no longer holds what was loaded. Without
 * `ask_system` it makes no system call, and notices a file that was replaced by other contents or
 * cut short, but not one that was patched behind its header. */
MUST_CHECK Status model_check_file(ingot_model *model, bool ask_system);

#pragma once

#include "compiler/npz.h"

/* NULL in a command that is built without zlib. */
extern Inflater *const zlib_inflater;

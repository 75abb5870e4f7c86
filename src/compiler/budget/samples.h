/* Finds the files of --samples. */
#pragma once

#include "model/plan.h"

/* The .npz files of a folder, in the order of their names; or the path itself, if it is a file. */
Strings sample_files(Arena *arena, const char *path);

/* Turns chains of built-in and custom launches into sliced steps. Generated regions need none of
 * this: they already work row by row. */
#pragma once

#include "planner/task.h"

void slice_chains(Schedule *schedule);

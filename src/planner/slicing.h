/* Turns chains of tasks into sliced steps. A region does as much for loops alone; slices also carry
 * products, and built-in and custom kernels. */
#pragma once

#include "planner/task.h"

/* Chooses the chains, and cuts their tasks along the rows. Those stay tasks of their stage. */
void slice_chains(Schedule *schedule);

/* Once all its tasks have their launches: replaces those of each chain by one sliced launch. */
void join_chains(Arena *arena, Stage *stage);

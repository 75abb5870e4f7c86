#pragma once

#include "planner/task.h"

/* Sets Storage.overwrites. It runs once tasks no longer move or merge. */
void compute_in_place(Schedule *schedule);

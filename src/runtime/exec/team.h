/* The threads of one run: the caller, and the workers that it has borrowed from the pool. */
#pragma once

#include "base/status.h"
#include "ingot/plugin.h"

enum { MAX_THREADS = 1024 };

typedef struct Team Team;

/* A step's work items, and how to run them. */
typedef struct {
    ingot_kernel *kernel;
    const void *args;
    int64_t items, cost;
    int threads; /* the most to use, the caller included; no more than `items` */
    uint8_t *scratch;
    int64_t scratch_stride; /* in bytes, from one thread's scratch to the next one's */
    const ingot_services *services;
} TeamJob;

/* How many threads such a job is worth, from 1 to `limit`. */
int threads_worth(int64_t items, int64_t cost, int limit);
/* Whether jobs of this total cost are worth waking the workers for. */
bool worth_waking(int64_t cost);

/* Readies up to `threads` threads for the jobs that follow. `*team` starts as NULL, and `limit` is
 * the most that will ever be asked for. Teams of one `group` share their workers; see pool.h. */
MUST_CHECK Status team_begin(Team **team, const void *group, int threads, int limit);
/* Returns what the kernel returned for the lowest item that failed. */
int32_t team_run(Team *team, const TeamJob *job, ingot_fault *out_fault);
/* After the run's last job: gives the workers back. */
void team_end(Team *team);
void team_free(Team *team);

/* The worker threads of one context. */
#pragma once

#include "base/status.h"
#include "ingot/plugin.h"

enum { MAX_THREADS = 1024 };

typedef struct Pool Pool;

typedef struct {
    ingot_kernel *kernel;
    const void *args;
    int64_t items, cost;
    int threads; /* the caller included; at most `items` */
    uint8_t *scratch;
    int64_t scratch_stride; /* from one thread's to the next's */
    const ingot_services *services;
} Job;

/* How many threads such a job is worth, from 1 to `limit`. */
int threads_worth(int64_t items, int64_t cost, int limit);
/* Whether jobs of this total cost are worth waking the workers for. */
bool worth_waking(int64_t cost);

/* Readies `threads` threads, the caller included, for a burst of jobs. `*pool` starts as NULL, and
 * `limit` is the most that will ever be asked for. Where the system refuses a thread, the others
 * do its share. */
MUST_CHECK Status pool_wake(Pool **pool, int threads, int limit);
/* Returns what the kernel returned for the lowest item that failed. */
int32_t pool_run(Pool *pool, const Job *job, ingot_fault *out_fault);
/* Ends the burst: the workers will soon sleep. */
void pool_rest(Pool *pool);
void pool_free(Pool *pool);

/* The process's worker threads, which runs borrow.
 *
 * Concurrent runs share one budget. Those of one group, such as the callers of a session, hold no
 * more workers between them than one of them may use. All runs together, their callers included,
 * keep within the usable cores, or within a run's own limit if that is higher. A run that finds no
 * worker free does the work itself, so it never waits for another.
 *
 * A thread inherits its affinity and priority. Callers that differ in those get separate pools. */
#pragma once

#include "base/status.h"
#include "runtime/exec/worker.h"

/* A context's claim on workers. It starts zeroed but for the first five fields. */
typedef struct Lease {
    const void *group;
    int limit;            /* the most workers that it may hold */
    PoolWorker **workers; /* has room for that many */
    WorkerTask *task;     /* the worker at index i gets the number i + 1 */
    void *state;

    int count; /* the workers that it holds now */

    /* The pool's own. */
    struct Pool *pool;
    struct Lease *next; /* among the pool's active leases */
    int wanted;         /* 0 unless it is active */
    uint32_t returns_seen;
} Lease;

/* Borrows up to `wanted` workers, and wakes them. An active lease may be asked for more. */
MUST_CHECK Status lease_begin(Lease *lease, int wanted);
/* Between tasks: takes workers that other runs have returned, or makes way for new callers. */
void lease_rebalance(Lease *lease);
/* Returns the workers, if it is active. They soon sleep. */
void lease_end(Lease *lease);
/* A pool's workers exit with its last lease. */
void lease_release(Lease *lease);

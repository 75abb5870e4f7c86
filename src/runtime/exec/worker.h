/* One worker thread, and how a task is handed to it. Each has a mailbox on a cache line of its own,
 * so handing a task to n workers takes n stores, and they contend for nothing. */
#pragma once

#include "base/memory.h"

#include <pthread.h>

/* `thread` is the worker's number within its run. */
typedef void WorkerTask(void *state, int thread);

typedef struct PoolWorker {
    _Alignas(MEMORY_ALIGNMENT) _Atomic int mailbox;
    _Atomic uint32_t asleep; /* a futex */
    /* While a run holds it, a task is likely soon, so it waits longer before it sleeps. */
    _Atomic bool held;

    /* Its holder sets these while it has no task. */
    WorkerTask *task;
    void *state;
    int number;

    pthread_t thread;
    struct PoolWorker *next; /* in its pool */
} PoolWorker;

/* NULL if the system refuses the memory or the thread. */
PoolWorker *worker_create(void);
void worker_wake(PoolWorker *worker);
/* Offers it its task. */
void worker_post(PoolWorker *worker);
/* Withdraws the offer, or else waits until the task is done. A worker that is asleep or has lost
 * its core therefore delays nobody, but the caller must itself have done whatever was left. */
void worker_collect(PoolWorker *worker);
/* Ends its thread, and frees it. */
void worker_free(PoolWorker *worker);

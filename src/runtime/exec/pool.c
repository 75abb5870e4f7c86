#include "runtime/exec/pool.h"

#include "runtime/machine.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>

/* What a new thread inherits from the one that starts it. */
typedef struct {
    CpuSet affinity;
    int policy, priority, niceness;
} Scheduling;

/* The lock guards all of it. The two atomic fields are also read without, as hints. */
typedef struct Pool {
    Scheduling scheduling;
    int cores;
    int lease_count; /* active or not */
    Lease *active;
    PoolWorker *workers;      /* oldest first */
    _Atomic int running;      /* the callers of the active leases, and the workers that they hold */
    _Atomic uint32_t returns; /* counts the times that `running` has fallen */
    struct Pool *next;
} Pool;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Pool *pools;

static void lock_pools(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_pools(void) {
    pthread_mutex_unlock(&lock);
}

/* The child of a fork has its parent's pools, but none of their threads. */
static void forget_threads(void) {
    for (Pool *pool = pools; pool; pool = pool->next) {
        for (; pool->active; pool->active = pool->active->next)
            pool->active->count = pool->active->wanted = 0;
        while (pool->workers) {
            PoolWorker *worker = pool->workers;
            pool->workers = worker->next;
            memory_free(worker);
        }
        pool->running = 0;
    }
    unlock_pools();
}

static void watch_forks(void) {
    pthread_atfork(lock_pools, unlock_pools, forget_threads);
}

static bool same_scheduling(const Scheduling *a, const Scheduling *b) {
    return memcmp(&a->affinity, &b->affinity, sizeof a->affinity) == 0 && a->policy == b->policy &&
           a->priority == b->priority && a->niceness == b->niceness;
}

static Status join_pool(Lease *lease) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    struct sched_param parameters = {0};
    sched_getparam(0, &parameters);
    Scheduling own = {allowed_cpus(), sched_getscheduler(0), parameters.sched_priority,
                      getpriority(PRIO_PROCESS, 0)};
    int cores = usable_cores();

    lock_pools();
    Pool *pool = pools;
    while (pool && !same_scheduling(&pool->scheduling, &own))
        pool = pool->next;
    if (!pool && (pool = memory_alloc(sizeof *pool))) {
        pool->scheduling = own;
        pool->cores = cores;
        pool->next = pools;
        pools = pool;
    }
    if (pool)
        pool->lease_count++;
    lease->pool = pool;
    unlock_pools();
    return pool ? OK : out_of_memory();
}

/* How many more threads may run, as this lease sees it. Negative if too many do. */
static int spare_threads(const Lease *lease) {
    return (int)larger(lease->pool->cores, lease->limit + 1) - lease->pool->running;
}

static int workers_allowed(const Lease *lease) {
    int left_to_group = lease->limit;
    for (const Lease *other = lease->pool->active; other; other = other->next)
        if (other != lease && other->group == lease->group)
            left_to_group -= other->count;
    int64_t allowed = smaller(left_to_group, lease->count + spare_threads(lease));
    return (int)larger(smaller(allowed, lease->wanted), 0);
}

/* The oldest free workers are taken first, so from run to run each meets the data in its cache. */
static void take_workers(Lease *lease, int count) {
    for (PoolWorker **link = &lease->pool->workers; lease->count < count; link = &(*link)->next) {
        if (!*link && !(*link = worker_create()))
            return; /* the others will do its share */
        PoolWorker *worker = *link;
        if (worker->held)
            continue;
        worker->held = true;
        lease->workers[lease->count++] = worker;
        worker->task = lease->task;
        worker->state = lease->state;
        worker->number = lease->count;
        lease->pool->running++;
    }
}

static void return_workers(Lease *lease, int kept) {
    for (; lease->count > kept; lease->pool->running--)
        lease->workers[--lease->count]->held = false;
    lease->pool->returns++;
}

static void resize(Lease *lease, int wanted) {
    Pool *pool = lease->pool;
    lock_pools();
    if (!lease->wanted) {
        lease->next = pool->active;
        pool->active = lease;
        pool->running++;
    }
    lease->wanted = wanted;
    int before = lease->count, allowed = workers_allowed(lease);
    if (allowed < before)
        return_workers(lease, allowed);
    take_workers(lease, allowed);
    lease->returns_seen = pool->returns;
    unlock_pools();
    for (int i = before; i < lease->count; i++)
        worker_wake(lease->workers[i]);
}

Status lease_begin(Lease *lease, int wanted) {
    if (!lease->pool)
        TRY(join_pool(lease));
    if (wanted > lease->wanted)
        resize(lease, wanted);
    return OK;
}

void lease_rebalance(Lease *lease) {
    int spare = spare_threads(lease);
    bool may_grow =
        spare > 0 && lease->count < lease->wanted && lease->returns_seen != lease->pool->returns;
    if (may_grow || (spare < 0 && lease->count > 0))
        resize(lease, lease->wanted);
}

void lease_end(Lease *lease) {
    if (!lease->wanted)
        return;
    lock_pools();
    Lease **link = &lease->pool->active;
    while (*link != lease)
        link = &(*link)->next;
    *link = lease->next;
    lease->wanted = 0;
    lease->pool->running--;
    return_workers(lease, 0);
    unlock_pools();
}

void lease_release(Lease *lease) {
    Pool *pool = lease->pool;
    if (!pool)
        return;
    lease_end(lease);
    lock_pools();
    bool last = --pool->lease_count == 0;
    Pool **link = &pools;
    while (*link != pool)
        link = &(*link)->next;
    if (last)
        *link = pool->next;
    unlock_pools();
    if (!last)
        return;
    for (PoolWorker *worker = pool->workers, *next; worker; worker = next) {
        next = worker->next;
        worker_free(worker);
    }
    memory_free(pool);
}

/* A job is cut into one share per thread, and a share into a few chunks. A thread works through its
 * own share from the front, so from step to step it meets the data that is in its cache, and then
 * takes from the back of the others'. The caller waits only for workers that have joined a job, so
 * one that is asleep or has lost its core delays nobody. */
#include "runtime/exec/pool.h"

#include "base/memory.h"
#include "runtime/machine.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A core does about 40,000 of the multiply-adds that measure cost in a microsecond. */
enum {
    SMALLEST_SHARE = 150 * 1000,
    SMALLEST_CHUNK = 200 * 1000,
    SMALLEST_BURST = 1500 * 1000,
    MOST_CHUNKS = 16,
};

enum {
    SPIN_NS = 50 * 1000,           /* then a waiting thread offers its core to others */
    LINGER_NS = 200 * 1000,        /* then a worker sleeps, if the run is over */
    PATIENCE_NS = 5 * 1000 * 1000, /* then it sleeps anyway */
    SPINS_PER_LOOK_AT_CLOCK = 32,
};

/* The gate holds the job's serial number, its threads, whether it may still be joined, and how many
 * workers are inside. */
enum { INSIDE_MASK = 0x7FFF, OPEN = 0x8000, THREADS_SHIFT = 16, SERIAL_SHIFT = 32 };

typedef struct {
    _Alignas(MEMORY_ALIGNMENT) _Atomic uint32_t chunks; /* those left: first << 16 | end */
    int32_t status;
    int64_t failed_at;
    ingot_fault fault;

    _Alignas(MEMORY_ALIGNMENT) Pool *pool;
    pthread_t thread;
} Seat;

struct Pool {
    _Alignas(MEMORY_ALIGNMENT) _Atomic uint64_t gate;
    _Alignas(MEMORY_ALIGNMENT) Job job;
    int chunks_per_share;
    uint64_t float_mode;

    _Alignas(MEMORY_ALIGNMENT) _Atomic uint32_t bell; /* sleepers wait for it to change */
    _Atomic bool anyone_asleep, in_burst, stopping;
    int started;    /* seats with a thread; seat 0 is the caller's */
    uint64_t stamp; /* a child has its parent's pools, but none of their threads */
    Seat seats[];
};

int threads_worth(int64_t items, int64_t cost, int limit) {
    return (int)larger(smaller(smaller(items, limit), cost / SMALLEST_SHARE), 1);
}

bool worth_waking(int64_t cost) {
    return cost >= SMALLEST_BURST;
}

/* Takes half of the chunks that a share has left. */
static bool take_chunks(Seat *share, bool from_front, int *out_first, int *out_end) {
    uint32_t left = atomic_load_explicit(&share->chunks, memory_order_relaxed), rest;
    do {
        uint32_t first = left >> 16, end = left & 0xFFFF;
        if (first == end)
            return false;
        uint32_t count =
            from_front ? (end - first + 1) / 2 : (uint32_t)larger((end - first) / 2, 1);
        *out_first = (int)(from_front ? first : end - count);
        *out_end = *out_first + (int)count;
        rest = from_front ? left + (count << 16) : left - count;
    } while (!atomic_compare_exchange_weak_explicit(&share->chunks, &left, rest,
                                                    memory_order_relaxed, memory_order_relaxed));
    return true;
}

/* Where part `index` of `parts` equal ones begins. */
static int64_t split(int64_t count, int parts, int index) {
    return count / parts * index + count % parts * index / parts;
}

static void do_work(Pool *pool, int self) {
    const Job *job = &pool->job;
    Seat *seat = &pool->seats[self];
    for (int turn = 0; turn < job->threads; turn++) {
        int share = (self + turn) % job->threads, first, end;
        while (take_chunks(&pool->seats[share], turn == 0, &first, &end)) {
            int64_t base = split(job->items, job->threads, share);
            int64_t count = split(job->items, job->threads, share + 1) - base;
            int64_t begin = base + split(count, pool->chunks_per_share, first);
            ingot_work work = {begin, base + split(count, pool->chunks_per_share, end),
                               job->scratch + self * job->scratch_stride, job->services};
            int32_t status = job->kernel(job->args, &work);
            if (status && (!seat->status || begin < seat->failed_at)) {
                seat->status = status;
                seat->failed_at = begin;
                seat->fault = work.fault;
            }
        }
    }
}

typedef struct {
    unsigned spins;
    int64_t since, waited;
} Wait;

static void wait_a_moment(Wait *wait) {
    if (wait->waited < SPIN_NS && ++wait->spins % SPINS_PER_LOOK_AT_CLOCK) {
        spin_pause();
        return;
    }
    if (wait->waited >= SPIN_NS)
        sched_yield();
    int64_t now = now_ns();
    wait->since = wait->since ? wait->since : now;
    wait->waited = now - wait->since;
}

static void ring_bell(Pool *pool) {
    if (pool->anyone_asleep && atomic_exchange(&pool->anyone_asleep, false)) {
        pool->bell++;
        syscall(SYS_futex, &pool->bell, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    }
}

static void sleep_until_rung(Pool *pool, uint64_t serial) {
    uint32_t bell = pool->bell;
    pool->anyone_asleep = true;
    if (pool->gate >> SERIAL_SHIFT == serial && !pool->stopping)
        syscall(SYS_futex, &pool->bell, FUTEX_WAIT_PRIVATE, bell, NULL, NULL, 0);
}

static bool join(Pool *pool, uint64_t gate, int self) {
    uint64_t job = gate >> THREADS_SHIFT;
    while (self < (uint16_t)job && gate >> THREADS_SHIFT == job && (gate & OPEN))
        if (atomic_compare_exchange_weak(&pool->gate, &gate, gate + 1))
            return true;
    return false;
}

static void *serve(void *own_seat) {
    Pool *pool = ((Seat *)own_seat)->pool;
    int self = (int)((Seat *)own_seat - pool->seats);
    uint64_t serial = 0;
    for (Wait wait = {0}; !pool->stopping;) {
        uint64_t gate = pool->gate;
        if (gate >> SERIAL_SHIFT != serial) {
            serial = gate >> SERIAL_SHIFT;
            if (join(pool, gate, self)) {
                enter_float_mode(pool->float_mode);
                do_work(pool, self);
                pool->gate--;
            }
            wait = (Wait){0};
        } else if (wait.waited > (pool->in_burst ? PATIENCE_NS : LINGER_NS)) {
            sleep_until_rung(pool, serial);
            wait = (Wait){0};
        } else {
            wait_a_moment(&wait);
        }
    }
    return NULL;
}

/* Workers block signals, which belong to the application's own threads. */
static void start_workers(Pool *pool, int threads) {
    sigset_t blocked, previous;
    sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF};
    for (size_t i = 0; i < COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    for (; pool->started < threads; pool->started++) {
        Seat *seat = &pool->seats[pool->started];
        seat->pool = pool;
        if (pthread_create(&seat->thread, NULL, serve, seat) != 0)
            break;
        pthread_setname_np(seat->thread, "ingot");
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

Status pool_wake(Pool **place, int threads, int limit) {
    Pool *pool = *place;
    if (!pool || pool->stamp != fork_stamp()) {
        size_t bytes = sizeof(Pool) + (size_t)limit * sizeof(Seat);
        if (!pool && !(pool = *place = memory_alloc_aligned(bytes)))
            return out_of_memory();
        memset(pool, 0, bytes);
        pool->started = 1;
        pool->stamp = fork_stamp();
    }
    atomic_store_explicit(&pool->in_burst, true, memory_order_relaxed);
    if (pool->started < threads)
        start_workers(pool, threads);
    ring_bell(pool);
    return OK;
}

int32_t pool_run(Pool *pool, const Job *job, ingot_fault *out_fault) {
    pool->job = *job;
    pool->float_mode = float_mode();
    int64_t chunks = smaller(job->items, job->cost / SMALLEST_CHUNK) / job->threads;
    pool->chunks_per_share = (int)larger(smaller(chunks, MOST_CHUNKS), 1);
    for (int i = 0; i < job->threads; i++) {
        atomic_store_explicit(&pool->seats[i].chunks, (uint32_t)pool->chunks_per_share,
                              memory_order_relaxed);
        pool->seats[i].status = INGOT_KERNEL_OK;
    }
    uint64_t serial = (pool->gate >> SERIAL_SHIFT) + 1;
    pool->gate = serial << SERIAL_SHIFT | (uint64_t)job->threads << THREADS_SHIFT | OPEN;
    ring_bell(pool);

    do_work(pool, 0);
    pool->gate -= OPEN;
    for (Wait wait = {0}; pool->gate & INSIDE_MASK;)
        wait_a_moment(&wait);

    const Seat *lowest = NULL;
    for (const Seat *seat = pool->seats; seat < pool->seats + job->threads; seat++)
        if (seat->status && (!lowest || seat->failed_at < lowest->failed_at))
            lowest = seat;
    if (!lowest)
        return INGOT_KERNEL_OK;
    *out_fault = lowest->fault;
    return lowest->status;
}

void pool_rest(Pool *pool) {
    atomic_store_explicit(&pool->in_burst, false, memory_order_relaxed);
}

void pool_free(Pool *pool) {
    if (pool && pool->stamp == fork_stamp()) {
        pool->stopping = true;
        ring_bell(pool);
        for (int i = 1; i < pool->started; i++)
            pthread_join(pool->seats[i].thread, NULL);
    }
    memory_free(pool);
}

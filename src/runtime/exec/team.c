/* A job is cut into one contiguous share per thread. A thread works through its own share from the
 * front, so from step to step it meets the data that is in its cache. It then steals from the back
 * of other shares. Shares are counted in chunks, which are the least that can be taken. */
#include "runtime/exec/team.h"

#include "runtime/exec/pool.h"
#include "runtime/machine.h"

#include <stdatomic.h>
#include <string.h>

/* In the multiply-adds that measure cost. A core of an AMD EPYC with AVX2, on which these were
 * tuned, does about 40,000 in a microsecond. */
enum {
    SMALLEST_SHARE = 150 * 1000,
    SMALLEST_CHUNK = 200 * 1000,
    SMALLEST_RUN = 1500 * 1000,
};

enum { MOST_CHUNKS = 16 };

typedef struct {
    _Alignas(MEMORY_ALIGNMENT) _Atomic uint32_t chunks; /* those left: first << 16 | end */
    bool has_worked; /* this share's thread, on any share of the job */
    /* The lowest failure that this share's thread has met, in any share. */
    int32_t status;
    int64_t failed_at;
    ingot_fault fault;
} Share;

struct Team {
    _Alignas(MEMORY_ALIGNMENT) TeamJob job;
    int chunks_per_share;
    uint64_t float_mode;
    Lease lease;
    Share shares[]; /* by thread, and then the room for the lease's workers */
};

typedef struct {
    int first, end;
} Chunks;

int threads_worth(int64_t items, int64_t cost, int limit) {
    return (int)larger(smaller(smaller(items, limit), cost / SMALLEST_SHARE), 1);
}

bool worth_waking(int64_t cost) {
    return cost >= SMALLEST_RUN;
}

/* The owner takes three quarters of what is left, so its share reaches the kernel in at most three
 * ranges: a product may prepare its rows again for each. A thief takes half. */
static bool take_chunks(Share *share, bool owner, Chunks *out) {
    uint32_t left = atomic_load_explicit(&share->chunks, memory_order_relaxed), rest;
    do {
        uint32_t first = left >> 16, end = left & 0xFFFF;
        if (first == end)
            return false;
        uint32_t count = owner ? (3 * (end - first) + 1) / 4 : (end - first + 1) / 2;
        out->first = (int)(owner ? first : end - count);
        out->end = out->first + (int)count;
        rest = owner ? left + (count << 16) : left - count;
    } while (!atomic_compare_exchange_weak_explicit(&share->chunks, &left, rest,
                                                    memory_order_relaxed, memory_order_relaxed));
    return true;
}

/* Where part `index` of `parts` equal ones begins. */
static int64_t split(int64_t count, int parts, int index) {
    return count / parts * index + count % parts * index / parts;
}

static void drain_share(Team *team, int thread, int index) {
    const TeamJob *job = &team->job;
    Share *own = &team->shares[thread];
    for (Chunks chunks; take_chunks(&team->shares[index], index == thread, &chunks);) {
        int64_t base = split(job->items, job->threads, index);
        int64_t count = split(job->items, job->threads, index + 1) - base;
        int64_t begin = base + split(count, team->chunks_per_share, chunks.first);
        ingot_work work = {begin, base + split(count, team->chunks_per_share, chunks.end),
                           job->scratch + thread * job->scratch_stride, job->services,
                           .resumes = own->has_worked};
        own->has_worked = true;
        int32_t status = job->kernel(job->args, &work);
        if (status && (!own->status || begin < own->failed_at)) {
            own->status = status;
            own->failed_at = begin;
            own->fault = work.fault;
        }
    }
}

/* If every worker looked into every share, a step would cost the square of the threads in cache
 * misses. So a worker tries only those at distances 1, 2, 4 and so on. */
static void work_as_worker(void *state, int thread) {
    Team *team = state;
    enter_float_mode(team->float_mode);
    for (int distance = 0; distance < team->job.threads; distance = distance ? 2 * distance : 1)
        drain_share(team, thread, (thread + distance) % team->job.threads);
}

Status team_begin(Team **place, const void *group, int threads, int limit) {
    if (!*place) {
        size_t bytes = sizeof(Team) + (size_t)limit * (sizeof(Share) + sizeof(PoolWorker *));
        Team *team = *place = memory_alloc_aligned(bytes);
        if (!team)
            return out_of_memory();
        memset(team, 0, bytes);
        team->lease =
            (Lease){group, limit - 1, (PoolWorker **)(team->shares + limit), work_as_worker, team};
    }
    return lease_begin(&(*place)->lease, threads - 1);
}

static int32_t lowest_failure(const Team *team, ingot_fault *out_fault) {
    const Share *lowest = NULL;
    for (const Share *share = team->shares; share < team->shares + team->job.threads; share++)
        if (share->status && (!lowest || share->failed_at < lowest->failed_at))
            lowest = share;
    if (!lowest)
        return INGOT_KERNEL_OK;
    *out_fault = lowest->fault;
    return lowest->status;
}

int32_t team_run(Team *team, const TeamJob *job, ingot_fault *out_fault) {
    lease_rebalance(&team->lease);
    int threads = (int)smaller(job->threads, team->lease.count + 1);
    team->job = *job;
    team->job.threads = threads;
    team->float_mode = float_mode();
    int64_t chunks = threads > 1 ? smaller(job->items, job->cost / SMALLEST_CHUNK) / threads : 1;
    team->chunks_per_share = (int)larger(smaller(chunks, MOST_CHUNKS), 1);
    for (Share *share = team->shares; share < team->shares + threads; share++) {
        atomic_store_explicit(&share->chunks, (uint32_t)team->chunks_per_share,
                              memory_order_relaxed);
        share->has_worked = false;
        share->status = INGOT_KERNEL_OK;
    }
    for (int i = 0; i < threads - 1; i++)
        worker_post(team->lease.workers[i]);
    /* The caller visits every share, so nothing is left if a worker never comes. */
    for (int index = 0; index < threads; index++)
        drain_share(team, 0, index);
    for (int i = 0; i < threads - 1; i++)
        worker_collect(team->lease.workers[i]);
    return lowest_failure(team, out_fault);
}

void team_end(Team *team) {
    lease_end(&team->lease);
}

void team_free(Team *team) {
    if (team)
        lease_release(&team->lease);
    memory_free(team);
}

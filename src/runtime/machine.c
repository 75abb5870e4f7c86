#include "runtime/machine.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Reads up to two numbers; a word such as "max" leaves 0. */
static void read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[PATH_MAX + 32], line[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    numbers[0] = numbers[1] = 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        char *rest;
        numbers[0] = strtoll(line, &rest, 10);
        numbers[1] = strtoll(rest, NULL, 10);
    }
    fclose(file);
}

static int tighter(int a, int b) {
    return a && (!b || a < b) ? a : b;
}

static int quota_of(const char *folder) {
    long long quota[2], period[2];
    read_numbers(folder, "cpu.max", quota);
    if (!quota[0]) { /* version 1 of cgroups */
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    /* Rounded down, since a thread that is throttled stalls all the others. */
    return quota[0] > 0 && quota[1] > 0 ? (int)smaller(larger(quota[0] / quota[1], 1), INT_MAX) : 0;
}

int cgroup_core_limit(const char *root, const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", root, path);
    for (int limit = 0;;) {
        limit = tighter(limit, quota_of(folder));
        char *slash = strrchr(folder + strlen(root), '/');
        if (!slash)
            return limit;
        *slash = '\0';
    }
}

static int core_quota;

/* Each line is "id:controllers:path", with no controllers in version 2. */
static void find_core_quota(void) {
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        if (!path)
            continue;
        if (!*controllers)
            core_quota = tighter(core_quota, cgroup_core_limit("/sys/fs/cgroup", path));
        while (controllers)
            if (strcmp(strsep(&controllers, ","), "cpu") == 0)
                core_quota = tighter(core_quota, cgroup_core_limit("/sys/fs/cgroup/cpu", path));
    }
    fclose(file);
}

static int within_quota(int cores) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_core_quota);
    return tighter(core_quota, (int)larger(cores, 1));
}

CpuSet allowed_cpus(void) {
    CpuSet allowed = {0};
    sched_getaffinity(0, sizeof allowed, (cpu_set_t *)&allowed);
    return allowed;
}

int usable_cores(void) {
    CpuSet allowed = allowed_cpus();
    return within_quota(CPU_COUNT_S(sizeof allowed, (cpu_set_t *)&allowed));
}

static Topology topology;

static void find_topology(void) {
    topology_read("/sys/devices/system", &topology);
}

int default_threads(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_topology);
    CpuSet allowed = allowed_cpus();
    return within_quota(topology_node_cores(&topology, &allowed));
}

int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static _Atomic uint64_t stamp;

static void renew_stamp(void) {
    stamp = ((stamp >> 32) + 1) << 32 | (uint32_t)getpid();
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, renew_stamp);
}

uint64_t fork_stamp(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return stamp;
}

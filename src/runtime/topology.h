/* Which CPUs are hardware threads of one core, and which NUMA node each belongs to. */
#pragma once

#include "base/common.h"

enum { MAX_CPUS = 8192 };

/* As the kernel's affinity masks are laid out. */
typedef struct {
    unsigned long words[MAX_CPUS / (8 * sizeof(long))];
} CpuSet;

static inline bool cpu_set_has(const CpuSet *set, int cpu) {
    return set->words[cpu / (8 * sizeof(long))] >> cpu % (8 * sizeof(long)) & 1;
}

static inline void cpu_set_add(CpuSet *set, int cpu) {
    set->words[cpu / (8 * sizeof(long))] |= 1UL << cpu % (8 * sizeof(long));
}

/* By CPU. Zeros say that it is a core of its own, in node 0. */
typedef struct {
    int16_t core[MAX_CPUS]; /* 1 + the lowest CPU of its core */
    int16_t node[MAX_CPUS];
} Topology;

/* Fills a zeroed topology from a folder like /sys/devices/system, as far as that has the files. */
void topology_read(const char *root, Topology *out);

/* The most physical cores that any one node has among the `allowed` CPUs; at least 1. */
int topology_node_cores(const Topology *topology, const CpuSet *allowed);

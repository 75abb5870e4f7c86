#include "runtime/topology.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* Reads a list such as "0-3,8-11" from a path such as node/node1/cpulist or, if `number` is
 * negative, such as node/online. Empty if there is no such file. */
static CpuSet read_list(const char *root, const char *folder, int number, const char *name) {
    char path[PATH_MAX], line[4096];
    if (number < 0)
        snprintf(path, sizeof path, "%s/%s/%s", root, folder, name);
    else
        snprintf(path, sizeof path, "%s/%s/%s%d/%s", root, folder, folder, number, name);
    CpuSet set = {0};
    FILE *file = fopen(path, "re");
    if (!file)
        return set;
    for (char *text = fgets(line, sizeof line, file); text && *text >= '0' && *text <= '9';) {
        long first = strtol(text, &text, 10);
        long last = *text == '-' ? strtol(text + 1, &text, 10) : first;
        for (long cpu = first; cpu <= last && cpu < MAX_CPUS; cpu++)
            cpu_set_add(&set, (int)cpu);
        text += *text == ',';
    }
    fclose(file);
    return set;
}

static void label(int16_t labels[MAX_CPUS], CpuSet cpus, int value) {
    for (int cpu = 0; cpu < MAX_CPUS; cpu++)
        if (cpu_set_has(&cpus, cpu))
            labels[cpu] = (int16_t)value;
}

void topology_read(const char *root, Topology *out) {
    CpuSet cpus = read_list(root, "cpu", -1, "online");
    for (int cpu = 0; cpu < MAX_CPUS; cpu++)
        if (cpu_set_has(&cpus, cpu) && !out->core[cpu])
            label(out->core, read_list(root, "cpu", cpu, "topology/thread_siblings_list"), cpu + 1);
    CpuSet nodes = read_list(root, "node", -1, "online");
    for (int node = 0; node < MAX_CPUS; node++)
        if (cpu_set_has(&nodes, node))
            label(out->node, read_list(root, "node", node, "cpulist"), node);
}

int topology_node_cores(const Topology *topology, const CpuSet *allowed) {
    CpuSet counted = {0};
    int16_t cores_by_node[MAX_CPUS] = {0};
    int most = 1;
    for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
        int core = topology->core[cpu] ? topology->core[cpu] - 1 : cpu;
        if (!cpu_set_has(allowed, cpu) || cpu_set_has(&counted, core))
            continue;
        cpu_set_add(&counted, core);
        most = (int)larger(most, ++cores_by_node[topology->node[cpu]]);
    }
    return most;
}

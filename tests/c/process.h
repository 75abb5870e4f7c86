/* Counts what the process holds. */
#pragma once

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

static inline int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = -2;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static inline int count_threads_named(const char *name) {
    DIR *folder = opendir("/proc/self/task");
    int count = 0;
    for (const struct dirent *task; (task = readdir(folder));) {
        char path[300], found[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (!file)
            continue;
        count += fscanf(file, "%31s", found) == 1 && strcmp(found, name) == 0;
        fclose(file);
    }
    closedir(folder);
    return count;
}

/* The mappings of files whose names hold `part`. */
static inline int count_mappings(const char *part) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, part) != NULL;
    fclose(maps);
    return count;
}

static inline size_t heap_in_use(void) {
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
#else
    struct mallinfo heap = mallinfo();
#endif
    return (size_t)heap.uordblks + (size_t)heap.hblkhd;
}

/* Runs programs side by side and against a clock. No shell reads their commands. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *folder; /* where they run; a temporary one, which goes if this process is killed */
    int workers;
    double seconds; /* for each */
    /* Called several times a second. It may raise, which kills the programs. */
    void (*on_wait)(void *user, int finished);
    void *user;
} JobOptions;

/* Each command is an absolute path, its arguments and NULL. The first to fail raises an error that
 * quotes the start of its output, and releasing the arena kills the others and their children. */
void run_jobs(Arena *arena, const char *const *const *commands, int count,
              const JobOptions *options);

/* A fork copies only the calling thread, so a lock that another held would stay taken in the child
 * for good. */
#pragma once

#include <pthread.h>

/* Defines guard_against_fork(). From its first call on, every fork waits for the mutex, and leaves
 * it free in both processes. */
#define DEFINE_FORK_GUARD(mutex)                                                                   \
    static void before_fork(void) {                                                                \
        pthread_mutex_lock(mutex);                                                                 \
    }                                                                                              \
    static void after_fork(void) {                                                                 \
        pthread_mutex_unlock(mutex);                                                               \
    }                                                                                              \
    static void watch_forks(void) {                                                                \
        pthread_atfork(before_fork, after_fork, after_fork);                                       \
    }                                                                                              \
    static void guard_against_fork(void) {                                                         \
        static pthread_once_t once = PTHREAD_ONCE_INIT;                                            \
        pthread_once(&once, watch_forks);                                                          \
    }

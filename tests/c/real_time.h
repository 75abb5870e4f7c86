/* Catches what real-time code must not do. It takes the place of the C library's allocator and
 * locks in the whole program, generated code included, since those seldom reach the kernel. */
#pragma once

#include "plans.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

typedef enum { NO_LAPSE, WRONG_RESULT, ALLOCATION, LOCK, SYSTEM_CALL, CANNOT_WATCH } Lapse;

static bool watching;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { CAN_WATCH = false }; /* they replace the same functions */
#else
enum { CAN_WATCH = true };

#define WATCH(lapse, type, name, parameters, arguments)                                            \
    __attribute__((visibility("default"))) type name parameters {                                  \
        static __typeof__(name) *real;                                                             \
        if (watching)                                                                              \
            _exit(lapse);                                                                          \
        if (!real)                                                                                 \
            real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                    \
        return real arguments;                                                                     \
    }

/* clang-format off */
WATCH(ALLOCATION, void *, malloc, (size_t size), (size))
WATCH(ALLOCATION, void *, calloc, (size_t nmemb, size_t size), (nmemb, size))
WATCH(ALLOCATION, void *, realloc, (void *ptr, size_t size), (ptr, size))
WATCH(ALLOCATION, void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WATCH(ALLOCATION, int, posix_memalign, (void **memptr, size_t alignment, size_t size),
      (memptr, alignment, size))
WATCH(LOCK, int, pthread_mutex_lock, (pthread_mutex_t *mutex), (mutex))
WATCH(LOCK, int, pthread_mutex_trylock, (pthread_mutex_t *mutex), (mutex))
/* clang-format on */
#endif

/* The first lapse of `job`, which runs in a child process. */
static inline Lapse lapse_of(Lapse (*job)(void *state), void *state) {
    if (!CAN_WATCH)
        return CANNOT_WATCH;
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        struct sock_filter only_exit[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
        };
        if (prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){COUNT(only_exit), only_exit}))
            _exit(CANNOT_WATCH);
        watching = true;
        _exit((int)job(state));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WIFEXITED(status))
        return (Lapse)WEXITSTATUS(status);
    assert_int_equal(WTERMSIG(status), SIGSYS);
    return SYSTEM_CALL;
}

typedef struct {
    ingot_context *context;
    const ingot_tensor *inputs;
    int input_count;
    ingot_tensor first; /* the one output */
} Repetition;

/* The output's address changes from run to run. */
static inline Lapse repeat_runs(void *state) {
    const Repetition *r = state;
    static float results[2][1 << 14];
    for (int i = 0; i < 20; i++)
        if (ingot_run(r->context, r->inputs, r->input_count,
                      &(ingot_tensor){results[i % 2], sizeof *results}, 1) ||
            memcmp(results[i % 2], r->first.data, sizeof *results) != 0)
            return WRONG_RESULT;
    return NO_LAPSE;
}

/* Runs a model of one output once, and watches the runs after that. */
static inline Lapse lapse_of_runs(ingot_context *context, const ingot_tensor *inputs, int count) {
    static float first[1 << 14];
    memset(first, 0, sizeof first);
    Repetition repetition = {context, inputs, count, {first, sizeof first}};
    expect_ok(ingot_run(context, inputs, count, &repetition.first, 1));
    return lapse_of(repeat_runs, &repetition);
}

static inline void expect_lapse(Lapse found, Lapse expected) {
    static const char *const names[] = {"no lapse", "a wrong result", "an allocation", "a lock",
                                        "a system call"};
    if (found == CANNOT_WATCH)
        skip();
    else
        assert_string_equal(names[found], names[expected]);
}

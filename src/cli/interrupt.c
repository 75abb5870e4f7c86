#include "cli/interrupt.h"

#include "runtime/machine.h"

#include <signal.h>
#include <stdatomic.h>

static atomic_int caught;
static ingot_context *_Atomic running;

/* Programs such as `timeout` send their signal twice at once. A second one that comes later than
 * this is from an impatient user, and ends the program at once. */
static const int64_t grace_ns = 1000000000;

void pass_on_interrupt(void) {
    if (caught) {
        signal(caught, SIG_DFL);
        raise(caught);
    }
}

static void on_signal(int number) {
    static _Atomic int64_t first_ns;
    if (!caught)
        first_ns = now_ns();
    else if (now_ns() - first_ns > grace_ns)
        pass_on_interrupt();
    caught = number;
    ingot_context *context = running;
    if (context)
        ingot_cancel(context);
}

void catch_interrupts(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT(numbers); i++) {
        /* A signal that is ignored, as under nohup, stays ignored. */
        struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    /* A file size limit is then an error like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
}

bool is_interrupted(void) {
    return caught;
}

void check_interrupt(Arena *arena) {
    if (caught)
        arena_fail(arena, INGOT_ERROR_CANCELLED, "interrupted");
}

void cancel_on_interrupt(ingot_context *context) {
    running = context;
}

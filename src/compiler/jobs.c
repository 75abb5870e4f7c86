#include "compiler/jobs.h"

#include "compiler/folder.h"
#include "runtime/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEPT_OUTPUT = 2048, SHOWN_LINES = 12, WAKE_MS = 50 };

typedef struct {
    const char *program;
    pid_t process; /* 0 when the worker is idle */
    int pipe;      /* -1 once closed */
    double deadline;
    size_t output_length;
    char output[KEPT_OUTPUT];
} Worker;

static double now(void) {
    return 1e-9 * (double)now_ns();
}

static void close_pipe(Worker *worker) {
    if (worker->pipe >= 0)
        close(worker->pipe);
    worker->pipe = -1;
}

static void stop_worker(void *state) {
    Worker *worker = state;
    if (worker->process) {
        kill(-worker->process, SIGKILL); /* its group, if it leads one */
        kill(worker->process, SIGKILL);
        while (waitpid(worker->process, NULL, 0) < 0 && errno == EINTR) {
        }
    }
    worker->process = 0;
    close_pipe(worker);
}

/* They all point at the jobs' folder, so that a program leaves nothing outside it. */
static const char *const folder_variables[] = {
    "TMPDIR=", "ZIG_GLOBAL_CACHE_DIR=", "ZIG_LOCAL_CACHE_DIR="};

static char **environment_in(Arena *arena, const char *folder) {
    LIST(char *) variables = {0};
    for (char **variable = environ; variable && *variable; variable++) {
        bool replaced = false;
        for (size_t i = 0; i < COUNT(folder_variables); i++)
            replaced |= strncmp(*variable, folder_variables[i], strlen(folder_variables[i])) == 0;
        if (!replaced)
            PUSH(arena, variables, *variable);
    }
    for (size_t i = 0; i < COUNT(folder_variables); i++)
        PUSH(arena, variables, arena_printf(arena, "%s%s", folder_variables[i], folder));
    PUSH(arena, variables, NULL);
    return variables.items;
}

typedef struct {
    const char *folder;
    char **environment;
    pid_t group; /* 0 for a new one */
} Place;

/* A stream of -1 is /dev/null. */
static bool redirect(int stream, int number) {
    if (stream < 0)
        stream = open("/dev/null", O_RDWR | O_CLOEXEC);
    return stream == number ? fcntl(number, F_SETFD, 0) == 0 : dup2(stream, number) == number;
}

/* Runs in a child that still shares its parent's memory, so it makes only system calls. Returns an
 * errno, or does not return. */
static int become(const char *const *command, const Place *place, int input, int output) {
    /* A host that handles, ignores or blocks signals must not pass that on. */
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t none;
    sigemptyset(&none);
    if (setpgid(0, place->group) == 0 && chdir(place->folder) == 0 &&
        redirect(input, STDIN_FILENO) && redirect(output, STDOUT_FILENO) &&
        redirect(output, STDERR_FILENO) && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execve(command[0], (char *const *)command, place->environment);
    return errno;
}

/* Returns an errno. posix_spawn cannot choose the child's folder before glibc 2.29, and fork would
 * copy the page tables of a large host. */
static int spawn(pid_t *out_process, const char *const *command, const Place *place, int input,
                 int output) {
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all,
                    &callers); /* no handler of the host's may run in the child */
    volatile int error = 0;
    pid_t process = vfork();
    if (process == 0) {
        error = become(command, place, input, output);
        _exit(127);
    }
    if (process < 0)
        error = errno;
    else if (error)
        waitpid(process, NULL, 0);
    else /* where vfork is only fork, as under QEMU, the next child may want the group first */
        setpgid(process, place->group);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    *out_process = error ? 0 : process;
    return error;
}

/* A process that is killed cannot tidy up. The guardian leads the programs' group, and does it when
 * its pipe closes. Returns the group, or 0 on a system without a shell. */
static pid_t start_guardian(Arena *arena, const Place *place) {
    Worker *guardian = COPY(arena, Worker, &(Worker){.pipe = -1}, 1);
    arena_defer(arena, stop_worker, guardian);
    const char *command[] = {"/bin/sh", "-c", "read -r _; command -p rm -rf \"$0\"; kill -9 0",
                             place->folder, NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return 0;
    guardian->pipe = ends[1];
    spawn(&guardian->process, command, place, ends[0], -1);
    close(ends[0]);
    return guardian->process;
}

static void start(Arena *arena, Worker *worker, const char *const *command, const Place *place,
                  double seconds) {
    int ends[2];
    pid_t process = 0;
    int error = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
    if (!error) {
        worker->pipe = ends[0];
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        error = spawn(&process, command, place, -1, ends[1]);
        close(ends[1]);
    }
    if (error)
        arena_fail(arena, INGOT_ERROR_IO, "cannot start '%s': %s", command[0],
                   error_text(arena, error));
    *worker = (Worker){command[0], process, worker->pipe, now() + seconds};
}

static void read_output(Worker *worker) {
    if (worker->pipe < 0)
        return;
    char chunk[8 * KEPT_OUTPUT];
    ssize_t length = read(worker->pipe, chunk, sizeof chunk);
    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        close_pipe(worker);
    for (ssize_t i = 0; i < length && worker->output_length < KEPT_OUTPUT; i++)
        worker->output[worker->output_length++] = chunk[i];
}

static _Noreturn void report(Arena *arena, Worker *worker, const char *fate) {
    read_output(worker);
    int length = 0;
    for (int lines = 0; (size_t)length < worker->output_length && lines < SHOWN_LINES; length++)
        lines += worker->output[length] == '\n';
    while (length && worker->output[length - 1] == '\n')
        length--;
    arena_fail(arena, INGOT_ERROR_IO, "'%s' %s%s%.*s", worker->program, fate, length ? ":\n" : "",
               length, worker->output);
}

/* Whether the worker's program has just ended well. */
static bool has_finished(Arena *arena, Worker *worker, const JobOptions *options) {
    read_output(worker);
    /* Where the host ignores SIGCHLD there is no status to have. The caller checks the results. */
    int status = 0;
    if (waitpid(worker->process, &status, WNOHANG) == 0) {
        if (now() > worker->deadline)
            report(
                arena, worker,
                arena_printf(arena, "was stopped after %g s (INGOT_CC_SECONDS)", options->seconds));
        return false;
    }
    worker->process = 0;
    if (WIFSIGNALED(status))
        report(arena, worker, arena_printf(arena, "was ended by signal %d", WTERMSIG(status)));
    if (WEXITSTATUS(status))
        report(arena, worker, arena_printf(arena, "ended with status %d", WEXITSTATUS(status)));
    close_pipe(worker);
    return true;
}

static void wait_for_news(const Worker *workers, struct pollfd *watched, int count) {
    int milliseconds = WAKE_MS;
    for (int i = 0; i < count; i++) {
        watched[i] = (struct pollfd){.fd = workers[i].pipe, .events = POLLIN};
        /* A program closes its output a moment before it can be waited for. */
        if (workers[i].process && workers[i].pipe < 0)
            milliseconds = 1;
    }
    poll(watched, (nfds_t)count, milliseconds);
}

void run_jobs(Arena *arena, const char *const *const *commands, int count,
              const JobOptions *options) {
    Place place = {options->folder, environment_in(arena, options->folder)};
    place.group = start_guardian(arena, &place);
    int worker_count = (int)smaller(options->workers, count);
    Worker *workers = NEW(arena, Worker, worker_count);
    struct pollfd *watched = NEW(arena, struct pollfd, worker_count);
    for (int i = 0; i < worker_count; i++) {
        workers[i].pipe = -1;
        arena_defer(arena, stop_worker, &workers[i]);
    }
    for (int started = 0, finished = 0; finished < count;) {
        for (int i = 0; i < worker_count && started < count; i++)
            if (!workers[i].process)
                start(arena, &workers[i], commands[started++], &place, options->seconds);
        options->on_wait(options->user, finished);
        wait_for_news(workers, watched, worker_count);
        for (int i = 0; i < worker_count; i++)
            finished += workers[i].process && has_finished(arena, &workers[i], options);
    }
}

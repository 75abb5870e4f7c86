#include "compiler/c_compiler.h"

#include <elf.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The oldest that Ingot supports. zig has the symbols of every glibc, so its code can run there. */
#define ZIG_GLIBC "2.28"

/* What makes `zig cc` act as clang does. It would otherwise keep a frame pointer, drop assertions,
 * and spend seconds on building runtime libraries that generated code does not call. */
static const char *const zig_flags[] = {
    "-O2", "-g0", "-UNDEBUG", "-fomit-frame-pointer", "-rtlib=none", "-fno-sanitize=undefined",
    NULL,
};

static char offered_zig[PATH_MAX];

void offer_zig(const char *path) {
    if (strlen(path) < sizeof offered_zig)
        memcpy(offered_zig, path, strlen(path) + 1);
}

void push_words(Arena *arena, Strings *list, const char *const *words) {
    for (; *words; words++)
        PUSH(arena, *list, *words);
}

const char *environment_setting(const char *name) {
    const char *value = getenv(name);
    return value && value[strspn(value, " \t")] ? value : NULL;
}

/* Absolute, since programs run in another folder. Links stay: some compilers go by their name. */
static const char *program_at(Arena *arena, const char *path) {
    struct stat about;
    char here[PATH_MAX];
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode) || access(path, X_OK) != 0)
        return NULL;
    if (path[0] == '/')
        return path;
    return getcwd(here, sizeof here) ? arena_printf(arena, "%s/%s", here, path) : NULL;
}

static const char *find_program(Arena *arena, const char *name) {
    if (strchr(name, '/'))
        return program_at(arena, name);
    const char *folders = getenv("PATH"), *found = NULL;
    for (const char *next = folders ? folders : "/usr/bin:/bin"; *next && !found;) {
        int length = (int)strcspn(next, ":");
        if (length)
            found = program_at(arena, arena_printf(arena, "%.*s/%s", length, next, name));
        next += length + (next[length] == ':');
    }
    return found;
}

static const char *machine_name(const Target *target) {
    return target->elf_machine == EM_AARCH64 ? "aarch64" : "x86_64";
}

/* pip puts ziglang's launcher where it puts the `ingot` command, which need not be on the PATH. */
static const char *find_zig(Arena *arena) {
    char self[PATH_MAX] = "";
    const char *found = program_at(arena, offered_zig);
    if (!found && readlink("/proc/self/exe", self, sizeof self - 1) > 0 && self[0] == '/')
        found = program_at(
            arena, arena_printf(arena, "%.*s/python-zig", (int)(strrchr(self, '/') - self), self));
    return found ? found : find_program(arena, "python-zig");
}

/* The words of a setting such as "ccache gcc". */
static Strings split_command(Arena *arena, const char *command) {
    char *text = arena_printf(arena, "%s", command), *rest;
    Strings words = {0};
    if (find_program(arena, text)) /* its path may hold spaces */
        PUSH(arena, words, text);
    else
        for (char *word = strtok_r(text, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
            PUSH(arena, words, word);
    return words;
}

/* There is always one word, though it may name no program. */
static Strings compiler_words(Arena *arena, const Target *target) {
    const char *machine = machine_name(target);
    bool cross = target->elf_machine != cpu_elf_machine();
    const char *usual = cross ? arena_printf(arena, "%s-linux-gnu-gcc", machine) : "cc";
    bool installed = find_program(arena, usual);
    const char *chosen = environment_setting(arena_printf(arena, "CC_%s", machine));
    if (!chosen && !(cross && installed))
        chosen = environment_setting("CC");
    const char *zig = chosen || installed ? NULL : find_zig(arena);
    if (!zig)
        return split_command(arena, chosen ? chosen : usual);
    Strings words = {0};
    push_words(arena, &words, (const char *[]){zig, "cc", NULL});
    return words;
}

void toolchain_identify(Arena *arena, const Target *target, Sha256 *hash) {
    Strings words = compiler_words(arena, target);
    EACH (word, words) {
        const char *program = find_program(arena, *word);
        struct stat about;
        sha256_add_text(hash, program ? program : *word);
        if (program && stat(program, &about) == 0) {
            const int64_t version[] = {about.st_size, about.st_mtim.tv_sec, about.st_mtim.tv_nsec};
            sha256_add_field(hash, version, sizeof version);
        }
    }
    sha256_add_text(hash, target->name);
}

static bool ends_with(const char *text, const char *ending) {
    size_t length = strlen(text), tail = strlen(ending);
    return length >= tail && strcmp(text + length - tail, ending) == 0;
}

/* How many words lead up to the arguments of `zig cc` or `python -m ziglang cc`; otherwise 0. */
static int zig_words(Strings words) {
    for (int i = 1; i < words.count; i++)
        if (strcmp(words.items[i], "cc") == 0 &&
            (ends_with(words.items[i - 1], "zig") || ends_with(words.items[i - 1], "ziglang")))
            return i + 1;
    return 0;
}

/* zig has its own names for -march: x86_64 for x86-64, and generic+v8_2a+dotprod for
 * armv8.2-a+dotprod. Before 0.17, only the level x86_64_v4 turns on 512-bit registers. */
static const char *in_zigs_spelling(Arena *arena, const Target *target, const char *flag) {
    static const char arm[] = "-march=arm";
    if (strcmp(flag, "-march=x86-64") == 0)
        return target->features & CPU_X86_V4 ? "-march=x86_64_v4" : "-march=x86_64";
    if (strncmp(flag, arm, strlen(arm)) != 0)
        return flag;
    const char *version = flag + strlen(arm), *profile = strchr(version, '-');
    char *name = arena_printf(arena, "-march=generic+%.*s%s", (int)(profile - version), version,
                              profile + 1);
    char *dot = strchr(name, '.');
    if (dot)
        *dot = '_';
    return name;
}

Strings compiler_command(Arena *arena, const Target *target, bool with_extensions) {
    Strings words = compiler_words(arena, target), command = {0};
    PUSH(arena, command, find_program(arena, words.items[0]));
    if (!command.items[0])
        arena_fail(arena, INGOT_ERROR_IO,
                   "the C compiler '%s' was not found; install gcc or clang, or run `pip install "
                   "'ingot-engine[compiler]'`%s",
                   words.items[0], environment_setting("CC") ? ", and correct or unset CC" : "");
    int zig = zig_words(words);
    for (int i = 1; i < words.count; i++) {
        PUSH(arena, command, words.items[i]);
        if (i + 1 != zig)
            continue;
        /* Ahead of the user's own arguments, which can then override these. */
        PUSH(arena, command,
             arena_printf(arena, "--target=%s-linux-gnu." ZIG_GLIBC, machine_name(target)));
        push_words(arena, &command, zig_flags);
    }
    for (const char *const *flag = target->cc_flags; with_extensions && *flag; flag++)
        if (!zig)
            PUSH(arena, command, *flag);
        else if (strncmp(*flag, "-mtune=", strlen("-mtune=")) != 0) /* it would replace -march */
            PUSH(arena, command, in_zigs_spelling(arena, target, *flag));
    return command;
}

Strings tool_command(Arena *arena, const Target *target, const char *tool, const char *variable) {
    const char *name = environment_setting(variable);
    if (!name && target->elf_machine != cpu_elf_machine())
        name = arena_printf(arena, "%s-linux-gnu-%s", machine_name(target), tool);
    Strings command = {0};
    PUSH(arena, command, find_program(arena, name ? name : tool));
    if (!command.items[0])
        arena_fail(arena, INGOT_ERROR_IO, "'%s' was not found; install binutils, or set %s",
                   name ? name : tool, variable);
    return command;
}

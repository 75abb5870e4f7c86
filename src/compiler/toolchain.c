#include "compiler/toolchain.h"

#include "base/text.h"
#include "codegen/generate.h"
#include "compiler/folder.h"
#include "compiler/jobs.h"
#include "compiler/keys.h"
#include "runtime/load/library.h"
#include "runtime/machine.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_SECONDS = 120 };

static const char *const compile_flags[] = {
    "-O2",
    "-std=gnu11",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fno-ident",
    "-Wno-psabi",
    "-Werror=implicit-function-declaration",
    "-pipe",
    "-I.",
    NULL,
};

/* The result names no path or time, and imports only libc and libm. */
static const char *const link_flags[] = {
    "-shared",
    "-nostartfiles",
    "-static-libgcc",
    "-s",
    "-Wl,--build-id=none,--as-needed",
    "-Wl,-z,relro,-z,now,-z,noexecstack,-z,defs",
    "-lm",
    "-o",
    "library.so",
    NULL,
};

Strings compile_command_for(Arena *arena, const Target *target, bool with_extensions) {
    Strings command = compiler_command(arena, target, with_extensions);
    push_words(arena, &command, compile_flags);
    return command;
}

static Strings unit_flags(Arena *arena, const Target *target) {
    Strings flags = {0};
    push_words(arena, &flags, compile_flags);
    push_words(arena, &flags, target->cc_flags);
    return flags;
}

const char *unit_name(Arena *arena, int index, const char *suffix) {
    return arena_printf(arena, "unit%d.%s", index, suffix);
}

void write_sources(Arena *arena, const char *folder, Strings units, const Target *target) {
    for (const EmbeddedHeader *header = embedded_headers; header->path; header++)
        write_into(arena, folder, header->path, header->text);
    for (int i = 0; i < units.count; i++)
        write_into(arena, folder, unit_name(arena, i, "c"), units.items[i]);
    /* Editors know this file by its name, and `cc @compile_flags.txt` reads it. */
    Text text = {.arena = arena};
    Strings flags = unit_flags(arena, target);
    EACH (flag, flags)
        text_printf(&text, "%s\n", *flag);
    write_into(arena, folder, "compile_flags.txt", text_string(&text));
}

typedef struct {
    Compilation *compilation;
    Arena *arena; /* holds the temporary folder and the processes */
    Strings units;
    const Target *target;
    JobOptions jobs;
    bool linking;
    Bytes library;
} Build;

static Digest library_key(const Build *build) {
    Sha256 hash = {0};
    sha256_add_text(&hash, "library");
    Strings flags = unit_flags(build->arena, build->target);
    push_words(build->arena, &flags, link_flags);
    EACH (flag, flags)
        sha256_add_text(&hash, *flag);
    for (const EmbeddedHeader *header = embedded_headers; header->path; header++) {
        sha256_add_text(&hash, header->path);
        sha256_add_text(&hash, header->text);
    }
    EACH (unit, build->units)
        sha256_add_text(&hash, *unit);
    return sha256_finish(hash);
}

static void show_progress(void *user, int finished) {
    Build *build = user;
    if (build->linking)
        report_progress(build->compilation, build->arena, "linking");
    else
        report_progress(build->compilation, build->arena, "compiling C for %s: %d of %d",
                        build->target->name, finished, build->units.count);
}

static void compile_and_link(void *state) {
    Build *build = state;
    Arena *arena = build->arena;
    Strings link = compiler_command(arena, build->target, false);
    build->jobs.folder = temporary_folder(arena);
    write_sources(arena, build->jobs.folder, build->units, build->target);

    const char *const **commands = NEW(arena, const char *const *, build->units.count);
    for (int i = 0; i < build->units.count; i++) {
        Strings command = compile_command_for(arena, build->target, true);
        const char *object = unit_name(arena, i, "o");
        push_words(arena, &command,
                   (const char *[]){"-c", unit_name(arena, i, "c"), "-o", object, NULL});
        PUSH(arena, command, NULL);
        commands[i] = command.items;
        PUSH(arena, link, object);
    }
    run_jobs(arena, commands, build->units.count, &build->jobs);

    build->linking = true;
    push_words(arena, &link, link_flags);
    PUSH(arena, link, NULL);
    run_jobs(arena, (const char *const *[]){link.items}, 1, &build->jobs);

    const char *path = arena_printf(arena, "%s/library.so", build->jobs.folder);
    if (access(path, F_OK) != 0)
        arena_fail(arena, INGOT_ERROR_IO, "'%s' wrote no library", link.items[0]);
    build->library = map_in(arena, path);
    arena_check(arena, status_in(library_check(build->library, build->target->elf_machine),
                                 "'%s' wrote no usable library", link.items[0]));
    static const char prefix[] = "ingot_"; /* of the table, in generated code and in the library */
    if (!memmem(build->library.data, build->library.size, prefix, strlen(prefix)))
        arena_fail(arena, INGOT_ERROR_IO, "'%s' wrote a library without the kernels",
                   link.items[0]);
}

static int positive_setting(Arena *arena, const char *name, int fallback) {
    const char *text = environment_setting(name);
    if (!text)
        return fallback;
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > INT_MAX)
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "%s is '%s'; give a whole number above 0", name,
                   text);
    return (int)value;
}

JobOptions job_options(Arena *arena) {
    return (JobOptions){
        .workers = positive_setting(arena, "MAX_COMPILE_CORE_NUMBER", usable_cores()),
        .seconds = positive_setting(arena, "INGOT_CC_SECONDS", DEFAULT_SECONDS),
    };
}

Status build_library(Compilation *compilation, Strings units, const Target *target,
                     Bytes *out_library) {
    Arena *arena = compilation->arena;
    Build build = {compilation, arena_child(arena), units, target, job_options(arena)};
    build.jobs.on_wait = show_progress;
    build.jobs.user = &build;
    BuildKey key = build_key(compilation, library_key(&build), (Targets){&target, 1, 1});
    *out_library = cache_get(&compilation->cache, key.entry);
    if (!out_library->data) {
        claim_entry(compilation, build.arena, key);
        *out_library = cache_get(&compilation->cache, key.entry);
    }
    if (out_library->data) {
        arena_release(build.arena);
        return OK;
    }
    Status status = arena_try(build.arena, compile_and_link, &build);
    if (!status) {
        Bytes made = build.library;
        *out_library = (Bytes){COPY(arena, uint8_t, made.data, made.size), made.size};
        cache_put(&compilation->cache, key.entry, made);
        publish_key(compilation, key);
    }
    arena_release(build.arena);
    return status;
}

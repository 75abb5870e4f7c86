#include "compiler/standalone.h"

#include "base/file.h"
#include "compiler/folder.h"
#include "compiler/kernel_library.h"
#include "compiler/toolchain.h"
#include "model/step_format.h"
#include "runtime/load/plugins.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* What the library offers, each as NAME_function for the runtime's ingot_function. */
static const char *const functions[] = {
    "error_get_kind",
    "error_message",
    "error_free",
    "model_free",
    "model_input_count",
    "model_output_count",
    "model_input",
    "model_output",
    "model_metadata",
    "context_create",
    "context_free",
    "prepare",
    "run",
    "cancel",
    "workspace_size",
    "context_set_workspace",
    "context_reset_state",
    "context_state_length",
    "context_truncate_state",
    "context_save_state",
    "context_restore_state",
    "context_copy_state",
    "load", /* last, since the runtime's header does not declare it */
};

typedef struct {
    Compilation *compilation;
    Arena *arena;
    const char *name;
    const Target *target;
    JobOptions jobs;
    LIST(KernelId) kernels; /* the built-in ones that the plan uses */
    uint32_t step_kinds;    /* the KIND_BITs of its steps */
    LibraryUse library;
    LIST(const char *const *) commands;
    Strings objects;
} Package;

static void note_kernels(Package *package, const PlanStep *step) {
    EACH (member, step->members)
        note_kernels(package, member);
    package->step_kinds |= KIND_BIT(step->kind);
    if (step->kind != STEP_BUILTIN)
        return;
    EACH (kernel, package->kernels)
        if (*kernel == step->kernel)
            return;
    PUSH(package->arena, package->kernels, step->kernel);
}

/* Only vector code is built for the target. The rest runs anywhere, so it can refuse a CPU. */
static void add_source(Package *package, const char *path, bool vector_code, Strings flags) {
    Arena *arena = package->arena;
    const char *object = arena_printf(arena, "%d.o", package->objects.count);
    Strings command = compile_command_for(arena, package->target, vector_code);
    EACH (flag, flags)
        PUSH(arena, command, *flag);
    push_words(
        arena, &command,
        (const char *[]){"-ffunction-sections", "-fdata-sections", "-c", path, "-o", object, NULL});
    PUSH(arena, command, NULL);
    PUSH(arena, package->commands, command.items);
    PUSH(arena, package->objects, object);
}

/* What turns the runtime's sources into those of this library: see standalone/overrides.h. */
static Strings runtime_flags(const Package *package) {
    Text used = {.arena = package->arena};
    text_printf(&used, "-DUSED_KERNELS(X,...)=");
    for (int slot = 0; slot < package->kernels.count; slot++)
        text_printf(&used, "X(%d,%u,__VA_ARGS__)", slot, package->kernels.items[slot]);
    Strings flags = {0};
    push_words(package->arena, &flags,
               (const char *[]){"-D_GNU_SOURCE", "-DKERNEL_ISA=baseline", "-DONE_ISA",
                                text_string(&used), "-include", "standalone/overrides.h", NULL});
    return flags;
}

static void add_embedded(Package *package, const EmbeddedHeader *files, bool vector_code,
                         Strings flags) {
    for (const EmbeddedHeader *file = files; file->path; file++) {
        write_into(package->arena, package->jobs.folder, file->path, file->text);
        if (strcmp(strrchr(file->path, '.'), ".c") == 0)
            add_source(package, file->path, vector_code, flags);
    }
}

static void add_sources(Package *package, Strings units) {
    Arena *arena = package->arena;
    const char *folder = package->jobs.folder;
    write_sources(arena, folder, units, package->target);
    for (int i = 0; i < units.count; i++)
        add_source(package, unit_name(arena, i, "c"), true, (Strings){0});
    Strings flags = runtime_flags(package);
    if (package->kernels.count) {
        add_embedded(package, embedded_vector_kernels, true, flags);
        add_embedded(package, embedded_kernels, false, flags);
    }
    if (package->kernels.count || package->library.kernels) {
        PUSH(arena, flags,
             arena_printf(arena, "-DLINKED_KERNELS=%#" PRIx64, package->library.kernels));
        PUSH(arena, flags,
             arena_printf(arena, "-DLINKED_MICROKERNELS=%#" PRIx64, package->library.microkernels));
        add_embedded(package, embedded_library_sources, true, flags);
    }
    PUSH(arena, flags, arena_printf(arena, "-DLINKED_STEPS=%#" PRIx32, package->step_kinds));
    PUSH(arena, flags, "-Os"); /* little of a run's time is spent outside the kernels */
    add_embedded(package, embedded_runtime, false, flags);
    add_embedded(package, embedded_overrides, false, (Strings){0});
    write_into(arena, folder, "tables.c",
               arena_printf(arena,
                            "#include \"standalone/linked.h\"\n"
                            "extern const ingot_generated_table ingot_generated;\n"
                            "const ingot_generated_table *const linked_code = %s;\n"
                            "extern const KernelLibrary ingot_kernel_library;\n"
                            "const KernelLibrary *const linked_library = %s;\n"
                            "LinkedKernel linked_kernels[%d];\n",
                            units.count ? "&ingot_generated" : "NULL",
                            package->library.kernels ? "&ingot_kernel_library" : "NULL",
                            package->kernels.count + 1));
    add_source(package, "tables.c", false, (Strings){0});
}

static void show_progress(void *user, int finished) {
    Package *package = user;
    report_progress(package->compilation, package->arena, "building the library: %d of %d",
                    finished, package->commands.count);
}

static void run_command(Package *package, Strings command, const char *const *last_words) {
    push_words(package->arena, &command, last_words);
    PUSH(package->arena, command, NULL);
    package->commands.count = 0;
    PUSH(package->arena, package->commands, command.items);
    run_jobs(package->arena, package->commands.items, 1, &package->jobs);
}

/* Once the unused ones are gone, a section for each function only takes room. */
static const char merge_sections[] = "SECTIONS {\n"
                                     "  .text 0 : { *(.text .text.*) }\n"
                                     "  .data.rel.ro 0 : { *(.data.rel.ro*) }\n"
                                     "  .rodata 0 : { *(.rodata .rodata.*) }\n"
                                     "}\n";

/* Joins the objects, keeps what the public functions reach, and hides every other name. That lets
 * several such libraries, and Ingot's own, share a program. */
static void make_archive(Package *package) {
    Arena *arena = package->arena;
    Strings join = compiler_command(arena, package->target, false);
    Strings hide = tool_command(arena, package->target, "objcopy", "OBJCOPY");
    Strings rename = tool_command(arena, package->target, "objcopy", "OBJCOPY");
    Strings archive = tool_command(arena, package->target, "ar", "AR");
    run_jobs(arena, package->commands.items, package->commands.count, &package->jobs);
    for (const char *const *function = functions; function < functions + COUNT(functions);
         function++) {
        PUSH(arena, join, arena_printf(arena, "-Wl,-u,ingot_%s", *function));
        PUSH(arena, hide, arena_printf(arena, "--keep-global-symbol=ingot_%s", *function));
        PUSH(arena, rename,
             arena_printf(arena, "--redefine-sym=ingot_%s=%s_%s", *function, package->name,
                          *function));
    }
    EACH (object, package->objects)
        PUSH(arena, join, *object);
    write_into(arena, package->jobs.folder, "merge.ld", merge_sections);
    run_command(package, join,
                (const char *[]){"-r", "-nostdlib", "-Wl,--gc-sections,--build-id=none,-T,merge.ld",
                                 "-o", "model.o", NULL});
    run_command(package, hide, (const char *[]){"--strip-unneeded", "model.o", NULL});
    run_command(package, rename, (const char *[]){"model.o", NULL});
    run_command(package, archive, (const char *[]){"rcsD", "model.a", "model.o", NULL});
}

static const char *header_text(const Package *package) {
    const char *name = package->name;
    Text text = {.arena = package->arena};
    text_printf(
        &text,
        "/* A model that Ingot compiled for %s. Link with -l%s -lm -pthread. */\n"
        "#pragma once\n\n#include \"ingot/runtime.h\"\n\n"
        "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
        "/* The weights are used in place. The caller frees the model. */\n"
        "ingot_error *%s_load(ingot_model **out_model);\n\n"
        "/* As in ingot/runtime.h, for the models, contexts and errors of this library. */\n",
        package->target->name, name, name);
    for (size_t i = 0; i + 1 < COUNT(functions); i++)
        text_printf(&text, "__typeof__(ingot_%s) %s_%s;\n", functions[i], name, functions[i]);
    text_printf(&text, "\n#ifdef __cplusplus\n}\n#endif\n");
    return text_string(&text);
}

static void replace_text(Arena *arena, const char *path, const char *text) {
    arena_check(arena, file_write_atomically(path, text, strlen(text)));
}

/* The archive is written first: it is the largest file, so a full disk most likely stops there. */
static void deliver(const Package *package, const char *folder) {
    Arena *arena = package->arena;
    Bytes archive = map_in(arena, arena_printf(arena, "%s/model.a", package->jobs.folder));
    arena_check(arena,
                file_write_atomically(arena_printf(arena, "%s/lib%s.a", folder, package->name),
                                      archive.data, archive.size));
    replace_text(arena, arena_printf(arena, "%s/%s.h", folder, package->name),
                 header_text(package));
    for (const EmbeddedHeader *header = embedded_headers; header->path; header++)
        if (strcmp(header->path, "ingot/runtime.h") == 0)
            replace_text(arena, arena_printf(arena, "%s/%s", folder, header->path), header->text);
}

void compile_standalone(Compilation *compilation, const char *folder, const char *name) {
    Arena *arena = compilation->arena;
    Targets targets = compilation_targets(compilation);
    if (targets.count != 1)
        arena_fail(arena, INGOT_ERROR_ARGUMENT,
                   "a standalone library holds generated code for one target; give at most one "
                   "--target, and no --no-codegen");
    /* A few more loops take less room than the interpreter would. */
    ingot_compiler *compiler = COPY(arena, ingot_compiler, compilation->compiler, 1);
    compiler->options.loops = COMPILE_ALL_LOOPS;
    compilation->compiler = compiler;
    Strings units = {0}, custom_types = {0};
    compilation->out_units = &units;
    ModelImage image = compile_image(compilation);
    Variant *variant = image.variants.items;
    plan_custom_types(arena, variant->plan, &custom_types);
    if (custom_types.count)
        arena_fail(arena, INGOT_ERROR_UNSUPPORTED,
                   "a standalone library cannot hold custom operators, such as '%s'; compile to a "
                   ".ingot file",
                   custom_types.items[0]);

    if (!make_folders(arena, arena_printf(arena, "%s/ingot", folder), 0777))
        arena_fail(arena, INGOT_ERROR_IO, "cannot make '%s/ingot': %s", folder,
                   error_text(arena, errno));

    Package package = {compilation, arena, name, targets.items[0], job_options(arena)};
    package.jobs.folder = temporary_folder(arena);
    package.jobs.on_wait = show_progress;
    package.jobs.user = &package;
    EACH (stage, variant->plan->stages)
        EACH (step, stage->steps)
            note_kernels(&package, step);
    /* The loader asks for generated code only if the file says that it has some. */
    variant->target = package.target;
    variant->library = (Bytes){(const uint8_t *)"linked", units.count ? strlen("linked") : 0};
    package.library = library_use(variant->plan);
    variant->kernels = (Bytes){variant->library.data, package.library.kernels ? 1 : 0};
    model_write(arena, &image, arena_printf(arena, "%s/model.ingot", package.jobs.folder));
    add_sources(&package, units);
    make_archive(&package);
    deliver(&package, folder);
}

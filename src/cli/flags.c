/* Reads a command's arguments by its table of flags, and prints help from the same table. */
#include "cli/cli.h"
#include "cli/inflate.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "compiler/typed.h"
#include "runtime/machine.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Quick compilations show no progress. */
static const int64_t quiet_ns = 500000000;

void usage_error(Invocation *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Status failure = fail_with(INGOT_ERROR_ARGUMENT, format, arguments);
    va_end(arguments);
    call->misused = true;
    arena_raise(call->arena, failure);
}

static void print_flag(Flag flag) {
    int width = flag.letter ? printf("  -%c, ", flag.letter) : printf("      ");
    width += printf("--%s %s", flag.name, flag.value ? flag.value : "");
    printf("%*s%s\n", (int)larger(32 - width, 1), "", flag.help);
}

void print_help(const Command *command) {
    printf("usage: ingot %s %s%s\n\n%s.\n", command->name, command->operands,
           command->flags ? " [FLAGS]" : "", command->summary);
    if (command->flags)
        printf("\nFlags:\n");
    for (const Flag *flag = command->flags; flag && flag->name; flag++)
        print_flag(*flag);
    if (command->compiles) {
        printf("\nFlags for compiling an ONNX model:\n");
        for (const CompileOption *option = compile_options; option->name; option++)
            print_flag((Flag){option->name, option->value, option->help});
    }
    printf("\nExamples:\n");
    for (const char *line = command->examples; line && *line;) {
        int length = (int)strcspn(line, "\n");
        printf("  %.*s\n", length, line);
        line += length + (line[length] != '\0');
    }
}

static void print_warning(void *user, const char *message) {
    (void)user;
    tell("warning", message);
}

static void print_report(void *user, const char *report) {
    (void)user;
    tell("note", report);
}

static int print_progress(void *user, const char *activity) {
    const int64_t *start = user;
    if (now_ns() - *start > quiet_ns)
        show_activity(activity);
    return is_interrupted();
}

static void free_compiler(void *compiler) {
    ingot_compiler_free(compiler);
}

static void create_compiler(Invocation *call) {
    arena_check(call->arena, ingot_compiler_create(&call->compiler));
    arena_defer(call->arena, free_compiler, call->compiler);
    ingot_compiler_on_warning(call->compiler, print_warning, NULL);
    call->compiler->options.inflater = zlib_inflater;
    ingot_compiler_on_report(call->compiler, print_report, NULL);
    ingot_compiler_on_progress(call->compiler, print_progress,
                               COPY(call->arena, int64_t, &(int64_t){now_ns()}, 1));
}

/* `spelled` is "--name" or "-n". Underscores count as hyphens. */
static Flag find_flag(Invocation *call, const char *spelled, bool *out_for_compiler) {
    Arena *arena = call->arena;
    char *name = arena_printf(arena, "%s", spelled);
    for (char *mark = name; (mark = strchr(mark, '_'));)
        *mark = '-';
    LIST(Flag) flags = {0};
    for (const Flag *flag = call->command->flags; flag && flag->name; flag++)
        PUSH(arena, flags, *flag);
    int own_count = flags.count;
    for (const CompileOption *option = compile_options; call->compiler && option->name; option++)
        PUSH(arena, flags, {option->name, option->value});
    Strings known = {0};
    EACH (flag, flags) {
        PUSH(arena, known, arena_printf(arena, "--%s", flag->name));
        *out_for_compiler = known.count > own_count;
        if (!strcmp(name, known.items[known.count - 1]) || (name[1] == flag->letter && !name[2]))
            return *flag;
    }
    usage_error(call, "'%s' has no flag '%s'%s", call->command->name, spelled,
                suggest(arena, name, known));
}

/* Returns how many words it took. */
static int parse_flag(Invocation *call, int count, char **words) {
    const char *word = words[0];
    bool attached = word[1] != '-' && isdigit((unsigned char)word[2]); /* as in -j4 */
    int length = attached ? 2 : (int)strcspn(word, "=");
    bool for_compiler;
    Flag flag = find_flag(call, arena_printf(call->arena, "%.*s", length, word), &for_compiler);
    const char *value = word[length] ? word + length + !attached : NULL;
    if (value && !flag.value)
        usage_error(call, "--%s takes no value", flag.name);
    bool takes_next = flag.value && !value && count > 1 && strncmp(words[1], "--", 2) != 0;
    if (takes_next)
        value = words[1];
    if (flag.value && (!value || !*value))
        usage_error(call, "--%s needs a value, such as %s", flag.name, flag.value);
    PUSH(call->arena, call->flags, {flag.name, value ? value : ""});

    Status status = for_compiler ? ingot_compiler_set(call->compiler, flag.name, value) : OK;
    call->misused = status && ingot_error_get_kind(status) == INGOT_ERROR_ARGUMENT;
    arena_check(call->arena, status);
    return 1 + takes_next;
}

bool parse_arguments(Invocation *call, int count, char **words) {
    const Command *command = call->command;
    for (int i = 0; i < count && strcmp(words[i], "--") != 0; i++) {
        if (!strcmp(words[i], "--help") || !strcmp(words[i], "-h")) {
            print_help(command);
            return false;
        }
    }
    if (command->compiles)
        create_compiler(call);
    bool flags_ended = false;
    for (int i = 0; i < count;) {
        const char *word = words[i];
        if (flags_ended || word[0] != '-' || !word[1] || isdigit((unsigned char)word[1])) {
            PUSH(call->arena, call->operands, word);
            i++;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
            i++;
        } else {
            i += parse_flag(call, count - i, words + i);
        }
    }
    if (call->operands.count < command->fewest_operands)
        usage_error(call, "too few arguments; write: ingot %s %s", command->name,
                    command->operands);
    if (call->operands.count > command->most_operands)
        usage_error(
            call,
            "did not expect '%s'; each flag takes one value, so repeat the flag or use quotes",
            call->operands.items[command->most_operands]);
    return true;
}

Strings flag_texts(const Invocation *call, const char *name) {
    Strings texts = {0};
    EACH (flag, call->flags)
        if (strcmp(flag->name, name) == 0)
            PUSH(call->arena, texts, flag->value);
    return texts;
}

const char *flag_text(const Invocation *call, const char *name) {
    Strings texts = flag_texts(call, name);
    return texts.count ? texts.items[texts.count - 1] : NULL;
}

double flag_number(Invocation *call, const char *name, double fallback, double least, double most) {
    const char *text = flag_text(call, name);
    if (!text)
        return fallback;
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number >= least && number <= most))
        usage_error(call, "--%s is '%s'; give a number from %.15g to %.15g", name, text, least,
                    most);
    return number;
}

int64_t flag_integer(Invocation *call, const char *name, int64_t fallback, int64_t least,
                     int64_t most) {
    const char *text = flag_text(call, name);
    if (!text)
        return fallback;
    char *end;
    long long number = strtoll(text, &end, 10);
    if (*end || number < least || number > most)
        usage_error(call, "--%s is '%s'; give a whole number from %lld to %lld", name, text,
                    (long long)least, (long long)most);
    return number;
}

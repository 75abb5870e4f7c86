/* The `ingot` command. Its status is 0, 1 for a failure, or 2 for wrong usage. */
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "compiler/typed.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const Command *const commands[] = {
    &compile_command, &run_command,    &bench_command, &inspect_command, &profile_command,
    &convert_command, &verify_command, &args_command,  &cache_command,
};

static void print_overview(FILE *stream) {
    fputs("Ingot compiles an ONNX model into one file of fused native code, and runs it.\n\n"
          "usage: ingot COMMAND [ARGUMENTS]\n\n",
          stream);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nA MODEL is an ONNX file or a compiled one. For flags and examples: ingot COMMAND "
          "--help\n",
          stream);
}

static const Command *find_command(Invocation *call, const char *name) {
    Strings known = {0};
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        PUSH(call->arena, known, commands[i]->name);
    }
    usage_error(call, "there is no command '%s'%s", name, suggest(call->arena, name, known));
}

typedef struct {
    Invocation call;
    int count;
    char **words;
} CommandLine;

static void dispatch(void *state) {
    CommandLine *program = state;
    Invocation *call = &program->call;
    const char *first = program->words[0];
    if (!strcmp(first, "--version") || !strcmp(first, "-V") || !strcmp(first, "version")) {
        printf("ingot %s\n", ingot_version());
    } else if (!strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help")) {
        if (program->count > 1)
            print_help(find_command(call, program->words[1]));
        else
            print_overview(stdout);
    } else {
        call->command = find_command(call, first);
        if (parse_arguments(call, program->count - 1, program->words + 1))
            call->command->run(call);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        arena_fail(call->arena, INGOT_ERROR_IO, "cannot write to standard output");
}

/* A script with Windows line ends leaves a carriage return on each line's last word, or as a word
 * of its own. White space stays only where it is escaped, or part of an existing file's name. */
static int trim_words(int count, char **words) {
    count -= count > 1 && strcmp(words[count - 1], "\r") == 0;
    for (char **word = words; word < words + count; word++) {
        char *end = *word + strlen(*word);
        while (end > *word && isspace((unsigned char)end[-1]) &&
               (end == *word + 1 || end[-2] != '\\') && access(*word, F_OK) != 0)
            *--end = '\0';
    }
    return count;
}

int main(int count, char **words) {
    count = trim_words(count, words);
    if (count < 2) {
        print_overview(stderr);
        return 2;
    }
    setvbuf(stderr, NULL, _IOLBF, 0);
    catch_interrupts();
    Arena arena = {0};
    CommandLine program = {{&arena}, count - 1, words + 1};
    Status status = arena_try(&arena, dispatch, &program);
    arena_release(&arena);
    show_activity(NULL);
    pass_on_interrupt();
    if (!status)
        return 0;
    tell("error", ingot_error_message(status));
    ingot_error_free(status);
    const Command *command = program.call.command;
    if (program.call.misused)
        fprintf(stderr, "For help: ingot %s%s--help\n", command ? command->name : "",
                command ? " " : "");
    return program.call.misused ? 2 : 1;
}

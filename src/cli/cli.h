/* What the commands share. A command runs under arena_try, and fails by raising. */
#pragma once

#include "base/text.h"
#include "compiler/options.h"

typedef struct {
    const char *name;
    const char *value; /* a sample of what it takes, or NULL for a switch */
    const char *help;
    char letter; /* its short form, if any */
} Flag;

typedef struct Invocation Invocation;

typedef struct {
    const char *name;
    const char *operands; /* such as "MODEL" */
    int fewest_operands, most_operands;
    const char *summary;
    const char *examples; /* whole lines */
    const Flag *flags;    /* ends with a NULL name */
    bool compiles;        /* it also takes the compiler's options */
    void (*run)(Invocation *call);
} Command;

extern const Command compile_command, run_command, bench_command, inspect_command, profile_command,
    convert_command, verify_command, args_command, cache_command;

typedef struct {
    const char *name, *value; /* the value of a switch is "" */
} GivenFlag;

struct Invocation {
    Arena *arena;
    const Command *command; /* NULL until it is known */
    Strings operands;
    LIST(GivenFlag) flags;
    ingot_compiler *compiler; /* with its options set, if the command compiles */
    bool misused;             /* the failure is one of usage */
};

/* Fills in the operands, flags and compiler. Returns false if it printed help instead. */
bool parse_arguments(Invocation *call, int count, char **words);
void print_help(const Command *command);
/* Ends the program with status 2. */
_Noreturn void usage_error(Invocation *call, const char *format, ...) PRINTF_LIKE(2);

/* The last value given, or NULL. */
const char *flag_text(const Invocation *call, const char *name);
Strings flag_texts(const Invocation *call, const char *name);
double flag_number(Invocation *call, const char *name, double fallback, double least, double most);
int64_t flag_integer(Invocation *call, const char *name, int64_t fallback, int64_t least,
                     int64_t most);

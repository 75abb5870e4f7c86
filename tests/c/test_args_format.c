/* The args-format language: text, sizes and layout. */
#include "plans.h"

/* Ports: a digit is a rank and "?" an unknown one, "-" is an absent optional input, and brackets
 * hold a dynamic port's ranks. A slash parts the inputs from the outputs. */
#define BARE "/"
#define UNARY "1/1"
#define THREE "111/111"
#define MID_DYN "1[1]1/1[1]1"
#define WIDE "111111/11111"
#define ATTN "4[44][40]-4-/[40]"
#define ODD "[?][][2]/1"
#define LIST3 "[222]/1"
#define LIST10 "[1111111111]/1"
#define LIST12 "[111111111111]/1"
#define SUPER "S" /* has UNARY as member 1 and LIST3 as member 2 */
#define SAME NULL

typedef enum { WITH, MEMBER_1, MEMBER_2, EASY } Mode;

typedef struct {
    const char *ports;
    Mode mode;
    const char *text, *canonical;
    int entries;
    size_t bytes;
    const char *error;
} Case;

static const Case cases[] = {
    {BARE, WITH, "{ffts_addr}{overflow_addr}{t}{t_ffts.non_tail}{t_ffts.tail}", SAME, 5, 40},
    {THREE, WITH, "{i*}{o*}{ws*}", "{i0*}{i1*}{i2*}{o0*}{o1*}{o2*}{ws*}", 7, 176},
    {MID_DYN, WITH, "{i*}{o*}{ws0*}{ws1*}", "{i0*}{i1}{i2*}{o0*}{o1}{o2*}{ws0*}{ws1*}", 8, 80},
    {MID_DYN, WITH, "{i0}{i1}{i2}{o0}{o1}{o2}{ws0}{ws1}",
     "{i0*}{i1}{i2*}{o0*}{o1}{o2*}{ws0*}{ws1*}", 8, 80},
    {ATTN, WITH, "{ffts_addr}{i0*}{i_desc1}{i_desc2}{i4*}{o_desc0}{ws0*}{t_ffts.tail}", SAME, 8,
     328},
    {ATTN, WITH, "{i_desc1}", SAME, 1, 112},
    {ATTN, WITH, "{i_desc2}", SAME, 1, 88},
    {ATTN, WITH, "{o_desc0}", SAME, 1, 88},
    {ATTN, WITH, "{i4*}", SAME, 1, 8},
    {WIDE, WITH, "{i_instance*}{o_instance*}",
     "{i_instance0*}{i_instance1*}{i_instance2*}{i_instance3*}{i_instance4*}{i_instance5*}{o_"
     "instance0*}{o_instance1*}{o_instance2*}{o_instance3*}{o_instance4*}",
     11, 88},
    {WIDE, EASY,
     "{i_instance0}{i_instance0*}{i_instance2*}{o_instance3}{o_instance1}{o_instance3*}{i_"
     "instance2}{o_instance4}",
     SAME, 8, 104},
    {BARE, WITH, "{hi.hcom0*}{}", SAME, 2, 16},
    {BARE, WITH, "{hi.tilefwk0*}{}", SAME, 2, 16},
    {BARE, WITH, "{hi.hcom0*}{hi.hcom1*}", SAME, 2, 16},
    {BARE, WITH, "{#0}", SAME, 1, 8},
    {BARE, WITH, "{#42}{#.32b114}{#514}", SAME, 3, 20},
    {BARE, WITH, "{}{}{.32b}{}", SAME, 4, 28},
    {BARE, WITH,
     "{tiling_context}{*op_type}{tiling_context.tiling_key}{tiling_context.tiling_data}{tiling_"
     "context.block_dim}",
     SAME, 5, 40},
    {BARE, WITH, "{hi.unsupported}", .error = "syntax error"},
    {BARE, WITH, "{hi.hcom}", .error = "syntax error"},
    {BARE, WITH, "{hi.hcom[xx]}", .error = "syntax error"},
    {BARE, WITH, "{#}", .error = "syntax error"},
    {BARE, WITH, "{xxx}", .error = "syntax error"},
    {BARE, WITH, "{ }", .error = "syntax error"},
    {NULL, EASY, "{i*}{o*}{ws*}", SAME, 3, 0},
    {NULL, EASY, "{ffts_addr}{i0*}{i_desc1}{i_desc2}{i4*}{o_desc0}{ws0*}{t_ffts.tail}", SAME, 8, 0},
    {SUPER, WITH, "{skn1i0*}", SAME, 1, 8},
    {SUPER, WITH, "{skn1hi.hcom0*}{skn1hi.tilefwk0*}{skn1hi.hcclsk0*}", SAME, 3, 24},
    {SUPER, WITH, "{skn1event_addr10*}", SAME, 1, 8},
    {SUPER, WITH, "{skn1event_addr200000*}", SAME, 1, 8},
    {NULL, WITH, "{skn1i0*}", .error = "needs an operator"},
    {SUPER, MEMBER_1, "{i0*}{o0*}", "{skn1i0*}{skn1o0*}", 2, 16},
    {SUPER, MEMBER_1, "{i0}{#42}{o0}", "{skn1i0*}{skn1#42}{skn1o0*}", 3, 24},
    {SUPER, MEMBER_1, "{#.32b42}", "{skn1#.32b42}", 1, 4},
    {BARE, WITH, "", SAME, 0, 0},
    {BARE, WITH, "{#18446744073709551615}", SAME, 1, 8},
    {BARE, WITH, "{#.32b1}{#2}", SAME, 2, 12},
    {THREE, WITH, "{i01}{#007}", "{i1*}{#7}", 2, 16},
    {BARE, WITH, "{hi.hcom3}{event_addr7}{ws2}", "{hi.hcom3*}{event_addr7*}{ws2*}", 3, 24},
    {LIST3, WITH, "{i0}", SAME, 1, 32},
    {LIST3, WITH, "{i0*}", SAME, 1, 24},
    {LIST3, WITH, "{i_desc0*}", SAME, 1, 104},
    {ATTN, WITH, "{i3}", "{i3*}", 1, 8},
    {ATTN, WITH, "{i_instance*}",
     "{i_instance0*}{i_instance1*}{i_instance2*}{i_instance3*}{i_instance4*}{i_instance5*}", 6, 48},
    {WIDE, WITH, "{i_instance0}", "{i_instance0*}", 1, 8},
    {ODD, WITH, "{i_desc0}", SAME, 1, 232},
    {ODD, WITH, "{i_desc2}", SAME, 1, 48},
    {ODD, WITH, "{i1}{i1*}{i_desc1}", SAME, 3, 24},
    {LIST10, WITH, "{i0*}", SAME, 1, 80},
    {LIST12, WITH, "{i0*}", SAME, 1, 96},
    {LIST12, WITH, "{i_desc0}", SAME, 1, 304},
    {UNARY, WITH, "{i_desc0}", SAME, 1, 40},
    {BARE, WITH, "{t_ffts.non_tail}", SAME, 1, 8},
    {NULL, EASY, "{i99}{ws0}{o_instance*}", SAME, 3, 0},
    {MID_DYN, EASY, "{i*}{o*}", SAME, 2, 64},
    {SUPER, MEMBER_2, "{i*}{o*}{ws*}", "{skn2i0}{skn2o0*}{skn2ws*}", 3, 168},
    {SUPER, MEMBER_1, "{i0}{zz}", .error = "syntax error"},
    {THREE, WITH, "{i3}", .error = "out of range"},
    {WIDE, WITH, "{o_instance5}", .error = "out of range"},
    {THREE, WITH, "{i_desc7}", .error = "out of range"},
    {LIST3, WITH, "{i_desc*}", .error = "syntax error"},
    {THREE, WITH, "{i4294967296}", .error = "out of range"},
    {BARE, WITH, "{#18446744073709551616}", .error = "out of range"},
    {BARE, WITH, "{#.32b4294967296}", .error = "out of range"},
    {BARE, WITH, "{#-1}", .error = "syntax error"},
    {BARE, WITH, "{#12abc}", .error = "syntax error"},
    {BARE, WITH, "{tiling}", .error = "syntax error"},
    {THREE, WITH, "{input2}", .error = "syntax error"},
    {BARE, WITH, "{ws}", .error = "syntax error"},
    {BARE, WITH, "{t_ffts}", .error = "syntax error"},
    {THREE, WITH, "{i0", .error = "syntax error"},
    {THREE, WITH, "i0", .error = "syntax error"},
    {THREE, WITH, "{i0} {i1}", .error = "syntax error"},
    {SUPER, WITH, "{skn9i0*}", .error = "sub-operator"},
    {SUPER, WITH, "{skn2i_instance*}", .error = "sub-operator"},
    {SUPER, WITH, "{skn1skn1i0*}", .error = "syntax error"},
    {SUPER, WITH, "{skn1event_addr2147483648}", .error = "out of range"},
    {BARE, WITH, "{ffts_addr_x}", .error = "column 11 "},
    {THREE, WITH, "{i1x2}", .error = "column 4 "},
    {BARE, WITH, "{event_addr}", .error = "column 12 "},
};

static Arena arena;

static ArgSignature signature_of(const char *ports) {
    ArgSignature signature = {0};
    ArgSide *side = &signature.inputs;
    bool inside = false;
    for (const char *c = ports; *c; c++) {
        if (*c == 'S') {
            for (int id = 1; id <= 2; id++) {
                PUSH(&arena, signature.members, signature_of(id == 1 ? UNARY : LIST3));
                signature.members.items[id - 1].id = id;
            }
        } else if (*c == '/') {
            side = &signature.outputs;
        } else if (*c == '[' || *c == '-') {
            inside = *c == '[';
            PUSH(&arena, side->ports, (ArgPort){inside ? INGOT_DYNAMIC : INGOT_OPTIONAL});
        } else if (*c == ']') {
            inside = false;
        } else {
            if (!inside)
                PUSH(&arena, side->ports, (ArgPort){INGOT_REQUIRED});
            side->ports.items[side->ports.count - 1].count++;
            PUSH(&arena, side->ranks, *c == '?' ? UNKNOWN_RANK : *c - '0');
        }
    }
    return signature;
}

static ArgsFormat built;

static void check_case(void *state) {
    const Case *c = state;
    ArgSignature signature = signature_of(c->ports ? c->ports : BARE);
    const ArgSignature *context = c->ports && c->mode != EASY ? &signature : NULL;
    if (c->mode == MEMBER_1 || c->mode == MEMBER_2)
        args_append_member(&arena, &built, args_member(&signature, c->mode), c->text);
    else
        built = args_parse(&arena, c->text, context);
    const char *text = args_print(&arena, built);
    assert_string_equal(text, c->canonical ? c->canonical : c->text);
    assert_string_equal(args_print(&arena, args_parse(&arena, text, context)), text);
    assert_int_equal(built.count, c->entries);
    if (!c->ports)
        return;
    ArgsLayout layout = args_layout(&arena, built, &signature);
    size_t end = 0;
    EACH (slot, layout.slots) {
        assert_int_equal(slot->offset, end);
        end += slot->bytes;
    }
    assert_int_equal(end, c->bytes);
    assert_int_equal(layout.bytes, c->bytes);
}

static void every_case_holds(void **state) {
    (void)state;
    for (const Case *c = cases; c < cases + COUNT(cases); c++) {
        built = (ArgsFormat){0};
        Status status = arena_try(&arena, check_case, (void *)c);
        if (!c->error) {
            expect_ok(status);
            continue;
        }
        expect_error(status, INGOT_ERROR_ARGUMENT, c->error);
        assert_int_equal(built.count, 0);
    }
}

static void insert_past_the_end(void *unused) {
    (void)unused;
    args_insert_literal(&arena, &built, built.count + 1, 1, ARG_64_BITS);
}

static void print_entry(void *entry) {
    args_print(&arena, (ArgsFormat){entry, 1, 1});
}

static void size_entry(void *entry) {
    args_layout(&arena, (ArgsFormat){entry, 1, 1}, &(ArgSignature){0});
}

static void builds_in_code(void **state) {
    (void)state;
    built = (ArgsFormat){0};
    PUSH(&arena, built, (ArgEntry){ARG_HIDDEN, 5, .value = HIDDEN_HCCLSK});
    args_insert_literal(&arena, &built, -1, 9, ARG_32_BITS);
    args_insert_hidden(&arena, &built, 1, HIDDEN_HCOM, 2);
    args_insert_literal(&arena, &built, 0, 1, ARG_64_BITS);
    expect_error(arena_try(&arena, insert_past_the_end, NULL), INGOT_ERROR_ARGUMENT, "position 6");
    assert_string_equal(args_print(&arena, built),
                        "{#1}{hi.hcclsk5*}{hi.hcom0*}{hi.hcom1*}{#.32b9}");

    ArgEntry unknown[] = {{(ArgKind)99},
                          {ARG_HIDDEN, .value = 3},
                          {ARG_PLACEHOLDER, -3},
                          {ARG_LITERAL, ARG_32_BITS, .value = UINT64_C(1) << 32}};
    for (size_t i = 0; i < COUNT(unknown); i++) {
        expect_error(arena_try(&arena, print_entry, &unknown[i]), INGOT_ERROR_ARGUMENT, "no entry");
        expect_error(arena_try(&arena, size_entry, &unknown[i]), INGOT_ERROR_ARGUMENT, "no entry");
    }
}

static void unwraps_members(void **state) {
    (void)state;
    ArgSignature super = signature_of(SUPER);
    ArgsFormat format = args_parse(&arena, "{skn2#18446744073709551615}{t}", &super);
    int32_t id;
    ArgEntry inner = args_unwrap(format.items[0], &id);
    assert_int_equal(id, 2);
    assert_string_equal(args_print(&arena, (ArgsFormat){&inner, 1, 1}), "{#18446744073709551615}");
    assert_int_equal(args_unwrap(format.items[1], &id).kind, ARG_TILING);
    assert_int_equal(id, INT32_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_case_holds),
        cmocka_unit_test(builds_in_code),
        cmocka_unit_test(unwraps_members),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_release(&arena);
    return failed;
}

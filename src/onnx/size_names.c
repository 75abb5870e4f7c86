#include "onnx/size_names.h"

#include "ir/affine.h"
#include "model/sizes.h"

/* The atoms that a survey may evaluate. Past that it counts as incomplete. */
enum { MAX_SURVEY_WORK = 1 << 26 };

typedef struct {
    int name; /* the first size that has its name */
    Dim symbol;
} NamedSize;

typedef struct {
    int sizes[2];
} Tie;
typedef LIST(Tie) Ties;

typedef struct {
    Ties ties;
    int *classes; /* in a survey: what those ties make */
} Place;

struct SizeNames {
    Arena *arena;
    bool surveying, believed;
    int64_t work;
    LIST(NamedSize) sizes;
    Map firsts, symbols; /* from a name and from an atom, to 1 + an index into `sizes` */
    Map places;          /* by branch; NULL stands for the model's own graph */
};

SizeNames *size_names_create(Arena *arena) {
    Map empty = {.arena = arena};
    return COPY(arena, SizeNames,
                (&(SizeNames){arena, .firsts = empty, .symbols = empty, .places = empty}), 1);
}

bool size_names_repeat(Arena *arena, const OnnxGraph *graph) {
    Map seen = {.arena = arena};
    EACH (input, graph->inputs) {
        EACH (dim, input->type->dims) {
            if (!onnx_names_a_size(dim->name))
                continue;
            if (name_get(&seen, dim->name))
                return true;
            *name_slot(&seen, dim->name) = dim;
        }
    }
    return false;
}

void size_names_begin_survey(SizeNames *names) {
    names->surveying = true;
}

void size_names_end_survey(SizeNames *names, bool complete) {
    names->surveying = false;
    names->believed = !complete || names->work > MAX_SURVEY_WORK;
    names->sizes.count = 0;
    names->firsts = names->symbols = (Map){.arena = names->arena};
}

/* Classes of sizes are trees, whose root is their first size. */

static int *separate_classes(const SizeNames *names) {
    int *classes = NEW(names->arena, int, names->sizes.count);
    for (int i = 0; i < names->sizes.count; i++)
        classes[i] = i;
    return classes;
}

static int root_of(int *classes, int size) {
    while (classes[size] != size)
        size = classes[size] = classes[classes[size]];
    return size;
}

/* False if they were one class already. */
static bool unite(int *classes, Tie tie) {
    int x = root_of(classes, tie.sizes[0]), y = root_of(classes, tie.sizes[1]);
    classes[larger(x, y)] = (int)smaller(x, y);
    return x != y;
}

static Place *place_of(const SizeNames *names, const OnnxGraph *branch) {
    return map_get(&names->places, &branch, sizeof branch);
}

/* -1 for an atom that is no named size. */
static int index_of(const SizeNames *names, const DimAtom *atom) {
    return (int)(intptr_t)map_get(&names->symbols, &atom, sizeof atom) - 1;
}

Dim named_size(Scope *s, const char *name, int rank, int axis) {
    SizeNames *names = s->im->names;
    int index = names->sizes.count;
    void **first = name_slot(&names->firsts, name);
    *first = *first ? *first : (void *)(intptr_t)(index + 1);
    NamedSize size = {(int)(intptr_t)*first - 1};
    const Place *model = names->surveying ? NULL : place_of(names, NULL);
    int root = names->believed ? size.name : model ? root_of(model->classes, index) : index;
    if (root < index) {
        size.symbol = names->sizes.items[root].symbol;
    } else {
        size.symbol = dim_symbol(s->im->module->dims, name, 0, DIM_LIMIT);
        expect_input_size(size.symbol, rank, axis);
        const DimAtom *atom = dim_as_symbol(size.symbol);
        *map_slot(&names->symbols, &atom, sizeof atom) = (void *)(intptr_t)(index + 1);
    }
    PUSH(names->arena, names->sizes, size);
    return size.symbol;
}

/* A check's condition, evaluated for sample sizes. Its algebra would not show that, say, two
 * products agree only if their factors do. */
typedef struct {
    Arena *arena;
    SizeNames *names;
    Dim condition;
    LIST(const DimAtom *) atoms; /* each after its operands */
    Map values;                  /* by atom */
} Trial;

static int64_t *value_of_atom(const Trial *t, const DimAtom *atom) {
    return map_get(&t->values, &atom, sizeof atom);
}

static void gather_atoms(Trial *t, Dim size) {
    for (int i = 0; size.terms && i < size.terms->count; i++) {
        for (int k = 0; k < size.terms->items[i].count; k++) {
            const DimAtom *atom = size.terms->items[i].atoms[k];
            if (value_of_atom(t, atom))
                continue;
            *map_slot(&t->values, &atom, sizeof atom) = NEW(t->arena, int64_t, 1);
            gather_atoms(t, atom->a);
            gather_atoms(t, atom->b);
            gather_atoms(t, atom->c);
            PUSH(t->arena, t->atoms, atom);
        }
    }
}

/* An overflow wraps, which at worst ties what need not be tied, or leaves apart what could be. */
static int64_t value_of(const Trial *t, Dim size) {
    uint64_t sum = (uint64_t)size.constant;
    for (int i = 0; size.terms && i < size.terms->count; i++) {
        uint64_t product = (uint64_t)size.terms->items[i].coefficient;
        for (int k = 0; k < size.terms->items[i].count; k++)
            product *= (uint64_t)*value_of_atom(t, size.terms->items[i].atoms[k]);
        sum += product;
    }
    return (int64_t)sum;
}

/* Each name has a multiple of `unit`, but for the size `odd`, which is off by `error`. */
static bool holds_for(const Trial *t, int64_t unit, const DimAtom *odd, int64_t error) {
    enum { LEAST_MULTIPLE = 4, MULTIPLES = 7 };
    t->names->work += t->atoms.count;
    EACH (each, t->atoms) {
        const DimAtom *atom = *each;
        int64_t *value = value_of_atom(t, atom);
        if (atom->op == SIZE_VARIABLE) {
            int index = index_of(t->names, atom);
            int name = index < 0 ? 0 : t->names->sizes.items[index].name;
            *value = unit * (LEAST_MULTIPLE + name % MULTIPLES) + (atom == odd ? error : 0);
            *value = larger(atom->low, smaller(*value, atom->high));
        } else {
            *value = size_op_apply(atom->op, value_of(t, atom->a), value_of(t, atom->b),
                                   value_of(t, atom->c));
        }
    }
    return value_of(t, t->condition) != 0;
}

static void add_tie(SizeNames *names, const OnnxGraph *branch, Tie tie) {
    Place *place = place_of(names, branch);
    if (!place) {
        place = *map_slot(&names->places, &branch, sizeof branch) = NEW(names->arena, Place, 1);
        place->classes = separate_classes(names);
        names->work += names->sizes.count;
    }
    if (unite(place->classes, tie))
        PUSH(names->arena, place->ties, tie);
}

/* Ties the sizes of one name, each of which breaks the check by being the only one to differ. */
static void tie_deciding_sizes(const Trial *t, const OnnxGraph *branch, int64_t unit) {
    SizeNames *names = t->names;
    if (!holds_for(t, unit, NULL, 0))
        return;
    Map deciding = {.arena = t->arena};
    int64_t error = unit + 1;
    EACH (atom, t->atoms) {
        int index = index_of(names, *atom);
        if (index < 0 || names->work > MAX_SURVEY_WORK ||
            (holds_for(t, unit, *atom, error) && holds_for(t, unit, *atom, -error)))
            continue;
        int **first = (int **)map_slot(&deciding, &names->sizes.items[index].name, sizeof(int));
        if (*first)
            add_tie(names, branch, (Tie){{**first, index}});
        else
            *first = COPY(t->arena, int, &index, 1);
    }
}

/* What a node requires of sizes; a constant if nothing. Indices that count up to one size and pick
 * from another, as exporters spread a mask, are checked by their kernel. */
static Dim condition_of(const Node *node) {
    AffineForm form;
    if (node->primitive == P_WRAP_INDEX && affine_form(node->inputs[0], &form))
        return dim_less(form.last, node->limit);
    if (node->primitive == P_GATHER && affine_form(node->inputs[1], &form))
        return dim_less(form.last, node->inputs[0]->shape.dims[node->axis]);
    return node->primitive == P_CHECK ? node->check.condition : dim_of(1);
}

void note_ties(const Scope *s, int first) {
    /* Small sizes stay within the model's tables, and large ones survive its strides. */
    static const int64_t units[] = {1, 64};
    SizeNames *names = s->im->names;
    for (int i = first; names->surveying && i < s->b->graph->nodes.count; i++) {
        Dim condition = condition_of(s->b->graph->nodes.items[i]);
        if (dim_is_static(condition) || names->work > MAX_SURVEY_WORK)
            continue;
        Arena *scratch = arena_child(s->b->arena);
        Trial trial = {scratch, names, condition, .values = {.arena = scratch}};
        gather_atoms(&trial, trial.condition);
        for (size_t k = 0; k < COUNT(units); k++)
            tie_deciding_sizes(&trial, s->branch, units[k]);
        arena_release(scratch);
    }
}

/* Copies `sizes`, with one symbol for each class. */
static Shape tied_sizes(const Scope *s, Shape sizes) {
    const SizeNames *names = s->im->names;
    Dim *dims = COPY(s->b->arena, Dim, sizes.dims, sizes.rank);
    for (int i = 0; i < sizes.rank; i++) {
        int index = index_of(names, dim_as_symbol(dims[i]));
        if (index >= 0)
            dims[i] = names->sizes.items[root_of(s->size_classes, index)].symbol;
    }
    return (Shape){sizes.rank, dims};
}

static Value *with_tied_sizes(const Scope *s, Value *x) {
    if (!made_by(x, P_SIZES))
        return ir_conform(s->b, x, tied_sizes(s, x->shape), "sizes of one name");
    Shape elements = {(int)shape_elements(x->shape).constant, x->node->sizes};
    return ir_sizes(s->b, x->dtype, x->shape, tied_sizes(s, elements).dims);
}

void enter_branch(Scope *side, const OnnxNode *node, const OnnxGraph *branch) {
    const SizeNames *names = side->im->names;
    Builder *b = side->b;
    side->branch = branch;
    const Place *place = names->surveying || names->believed ? NULL : place_of(names, branch);
    if (!place)
        return;
    const Place *model = place_of(names, NULL);
    const int *outer = side->size_classes ? side->size_classes : model ? model->classes : NULL;
    side->size_classes =
        outer ? COPY(b->arena, int, outer, names->sizes.count) : separate_classes(names);
    EACH (tie, place->ties)
        unite(side->size_classes, *tie);
    EACH (size, names->sizes) {
        Dim tied = tied_sizes(side, SHAPE(size->symbol)).dims[0];
        if (!dim_same(tied, size->symbol))
            ir_require(b, dim_equal(size->symbol, tied),
                       arena_printf(b->arena,
                                    "the inputs have sizes {} and {} where the model calls both "
                                    "'%s', so in this branch they must be equal, unless it is "
                                    "compiled with --separate-dims",
                                    without_holes(b->arena, dim_as_symbol(tied)->name)),
                       SHAPE(tied, size->symbol));
    }
    EACH (name, node->reads) {
        const Item *item = scope_find(side, *name);
        if (!item || item->kind != ITEM_TENSOR || !item->tensor || !is_read_from(branch, *name, 0))
            continue;
        Value *tied = with_tied_sizes(side, item->tensor);
        if (tied != item->tensor)
            scope_bind(side, *name, tensor_from(b->arena, item, tied));
    }
}

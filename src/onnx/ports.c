/* The model's inputs and outputs, and the options that fix them. */
#include "base/hash.h"
#include "onnx/halves.h"
#include "onnx/image/image.h"
#include "onnx/importer.h"
#include "onnx/input_layout.h"
#include "onnx/size_names.h"

#include <inttypes.h>
#include <string.h>

static const char *tensor_type_text(Arena *arena, DType dtype) {
    return arena_printf(arena, "tensor(%s)", onnx_dtype_name(dtype));
}

static const char *form_type_text(Arena *arena, Form form) {
    const char *text = tensor_type_text(arena, form.dtype);
    if (form.sequence)
        text = arena_printf(arena, "seq(%s)", text);
    return form.optional ? arena_printf(arena, "optional(%s)", text) : text;
}

static const char *map_type_text(Arena *arena, const Item *item) {
    const char *text = arena_printf(arena, "map(%s,%s)", onnx_dtype_name(item->map.keys->dtype),
                                    tensor_type_text(arena, item->map.values->dtype));
    return item->map.values->shape.rank == 1 ? text : arena_printf(arena, "seq(%s)", text);
}

static const char *const *declared_dim_names(Arena *arena, const OnnxType *type, int rank) {
    if (type->kind != TYPE_TENSOR || type->dims.count != rank)
        return NULL;
    const char **names = NEW(arena, const char *, rank);
    for (int axis = 0; axis < rank; axis++)
        names[axis] = type->dims.items[axis].name;
    return names;
}

typedef LIST(Port) Ports;

/* One port for each of the item's parts. */
static Ports ports_of(Builder *b, const OnnxValueInfo *info, const Item *item) {
    Arena *arena = b->arena;
    Ports ports = {0};
    if (item->kind == ITEM_MAP) {
        PUSH(arena, ports, (Port){info->name, map_type_text(arena, item), "keys"});
        PUSH(arena, ports, (Port){info->name, map_type_text(arena, item), "values"});
        return ports;
    }
    Form form = form_of(b, item);
    const char *type = form_type_text(arena, form);
    if (form.optional)
        PUSH(arena, ports, (Port){info->name, type, "present"});
    if (form.sequence) {
        PUSH(arena, ports, (Port){info->name, type, "values"});
        PUSH(arena, ports, (Port){info->name, type, "shapes"});
    } else {
        PUSH(arena, ports,
             (Port){info->name, type, form.optional ? "value" : "",
                    declared_dim_names(arena, info->type, form.shape.rank)});
    }
    return ports;
}

/* The inputs being bound. The maps are by name. */
typedef struct {
    Scope *scope;
    const OnnxValueInfo *input; /* the current one */
    Map initializers, shapes, values, sizes, layouts, images;
} Inputs;

static _Noreturn void refuse_shape(Builder *b, Shape given, Shape declared) {
    arena_fail(b->arena, INGOT_ERROR_INPUT, "the shape %s does not fit the model's %s",
               shape_text(b->arena, given), shape_text(b->arena, declared));
}

/* `declared`, with the sizes that are given. */
static Shape refine(Builder *b, Shape declared, int rank, const int64_t *sizes) {
    Ints known = {0}, open = {0};
    for (int axis = 0; axis < rank; axis++) {
        PUSH(b->arena, known, larger(sizes[axis], 0));
        PUSH(b->arena, open, larger(sizes[axis], ANY_SIZE));
    }
    checked_element_count(b->arena, known);
    Shape given = shape_of_ints(b->arena, open);
    if (declared.rank == ANY_RANK)
        return given;
    if (declared.rank != rank)
        refuse_shape(b, given, declared);
    Dim *dims = COPY(b->arena, Dim, declared.dims, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (dim_is(dims[axis], ANY_SIZE))
            dims[axis] = given.dims[axis];
        else if (sizes[axis] >= 0 && !dim_is(dims[axis], sizes[axis]))
            refuse_shape(b, given, declared);
    }
    return (Shape){rank, dims};
}

bool onnx_names_a_size(const char *name) {
    return *name && strcmp(name, "?") != 0 && strcmp(name, "*") != 0 && strcmp(name, "None") != 0 &&
           strcmp(name, "-1") != 0;
}

static Shape with_named_sizes(Inputs *in, Shape shape) {
    Builder *b = in->scope->b;
    const OnnxType *type = in->input->type;
    Dim *dims = COPY(b->arena, Dim, shape.dims, shape.rank);
    for (int axis = 0; axis < type->dims.count; axis++) {
        const char *name = type->dims.items[axis].name;
        if (!dim_is(dims[axis], ANY_SIZE) || !onnx_names_a_size(name))
            continue;
        const Dim *fixed = name_get(&in->sizes, name);
        dims[axis] = fixed ? *fixed : named_size(in->scope, name, shape.rank, axis);
    }
    return (Shape){shape.rank, dims};
}

static Value *given_constant(Builder *b, Form form, const ingot_tensor *tensor) {
    if (form.optional || form.sequence)
        arena_fail(b->arena, INGOT_ERROR_ARGUMENT, "only a tensor can be given with --const");
    if (tensor->dtype != form.dtype)
        arena_fail(b->arena, INGOT_ERROR_INPUT, "its value is %s, but the model takes %s",
                   dtype_name(tensor->dtype), dtype_name(form.dtype));
    Shape shape = refine(b, form.shape, tensor->rank, tensor->shape);
    if (form.dtype != INGOT_STRING)
        return ir_constant(b, form.dtype, shape, tensor->data);
    int64_t count = shape_elements(shape).constant, *numbers = NEW(b->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        ingot_string text = ((const ingot_string *)tensor->data)[i];
        numbers[i] =
            ir_intern_string(b->module, (Bytes){(const uint8_t *)text.text, (size_t)text.length});
    }
    return ir_constant(b, INGOT_STRING, shape, numbers);
}

static Value *fixed_value(const Inputs *in) {
    Builder *b = in->scope->b;
    const FixedValue *given = name_get(&in->values, in->input->name);
    OnnxTensor *initializer = name_get(&in->initializers, in->input->name);
    if (given)
        return given_constant(b, form_of_type(b, in->input->type), &given->value);
    return initializer ? tensor_constant(b, in->scope->im->files, initializer) : NULL;
}

/* See PlanPort.fixed. */
static Value *fingerprint(Builder *b, Value *constant) {
    int64_t size = shape_elements(constant->shape).constant * dtype_size(constant->dtype);
    if (size <= (int64_t)sizeof(uint64_t))
        return constant;
    return ir_integer(b, INGOT_UINT64, (int64_t)hash_bytes(constant->node->data, (size_t)size, 0));
}

static const Item *map_input(Builder *b, const OnnxValueInfo *input) {
    Form values = form_of_type(b, input->type->inner);
    if (values.optional || values.sequence)
        ir_unsupported(b, "a map's values must be single numbers or strings");
    DType keys = dtype_from_onnx(b->arena, input->type->element_type);
    const char *name = arena_printf(b->arena, "%s.length", input->name);
    Dim length = dim_symbol(b->module->dims, name, 0, DIM_LIMIT);
    Item map = {ITEM_MAP, .map.keys = ir_input(b, keys, SHAPE(length))};
    map.map.values = ir_input(b, values.dtype, SHAPE(length));
    return new_item(b->arena, map);
}

static const Item *open_input(Inputs *in) {
    Builder *b = in->scope->b;
    Importer *im = in->scope->im;
    const char *name = in->input->name;
    if (in->input->type->kind == TYPE_MAP)
        return map_input(b, in->input);
    Form form = form_of_type(b, in->input->type);
    const FixedShape *given = name_get(&in->shapes, name);
    if (given)
        form.shape = refine(b, form.shape, given->rank, given->sizes);
    if (form.shape.rank == ANY_RANK) {
        if (!form.sequence)
            raise_needs(im, (Needs){COPY(b->arena, Need, (&(Need){name, NEED_RANK}), 1), 1, 1},
                        "its rank, which the model leaves open,");
        *name_slot(&im->unranked_sequences, name) = im;
    } else if (in->input->type->kind == TYPE_TENSOR) {
        form.shape = with_named_sizes(in, form.shape);
    }
    return input_item(b, form, name, NULL);
}

static void bind_input(void *state) {
    Inputs *in = state;
    Builder *b = in->scope->b;
    Value *fixed = fixed_value(in);
    if (fixed)
        ir_input(b, fixed->dtype, fixed->shape);
    const Item *item = fixed ? tensor_item(b->arena, fixed) : open_input(in);
    Ports ports = ports_of(b, in->input, item);
    ports.items[0].fixed = fixed ? fingerprint(b, fixed) : NULL;
    EACH (port, ports)
        PUSH(b->arena, b->module->inputs, *port);
    const InputLayout *layout = name_get(&in->layouts, in->input->name);
    if (layout)
        item = tensor_item(b->arena, in_model_order(b, item->tensor, layout));
    const ImageInput *image = name_get(&in->images, in->input->name);
    if (image)
        item = tensor_item(b->arena, prepare_image(in->scope, item->tensor, image));
    scope_bind(in->scope, in->input->name, item);
}

static const char *input_context(void *state) {
    const Inputs *in = state;
    return arena_printf(in->scope->b->arena, "input '%s'", in->input->name);
}

static const OnnxValueInfo *input_for_option(const Scope *s, const char *option, const char *name) {
    EACH (input, s->graph->inputs)
        if (strcmp(input->name, name) == 0)
            return input;
    Text names = {.arena = s->b->arena};
    EACH (input, s->graph->inputs)
        text_printf(&names, " '%s'", input->name);
    arena_fail(s->b->arena, INGOT_ERROR_INPUT, "%s: the model has no input '%s'; it has%s", option,
               name, names.length ? text_string(&names) : " none");
}

static void fix_size(Inputs *in, const char *name, int64_t size) {
    Arena *arena = in->scope->b->arena;
    const Dim *earlier = name_get(&in->sizes, name);
    if (size < 0 || size > DIM_LIMIT || (earlier && !dim_is(*earlier, size)))
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "dimension '%s' cannot be %" PRId64 "%s", name,
                   size, earlier ? ", since another option gives it another size" : "");
    *name_slot(&in->sizes, name) = COPY(arena, Dim, &(Dim){size}, 1);
}

static void require_dimension(const Scope *s, const char *name) {
    Text names = {.arena = s->b->arena};
    Map seen = {.arena = s->b->arena};
    EACH (input, s->graph->inputs) {
        EACH (dim, input->type->dims) {
            if (!onnx_names_a_size(dim->name) || name_get(&seen, dim->name))
                continue;
            if (strcmp(dim->name, name) == 0)
                return;
            *name_slot(&seen, dim->name) = &seen;
            text_printf(&names, " '%s'", dim->name);
        }
    }
    arena_fail(s->b->arena, INGOT_ERROR_ARGUMENT,
               "--dim: the model's inputs have no dimension '%s'; they have%s", name,
               names.length ? text_string(&names) : " no named ones");
}

static void index_options(Inputs *in, const ImportOptions *options) {
    EACH (dim, options->dims) {
        require_dimension(in->scope, dim->name);
        fix_size(in, dim->name, dim->size);
    }
    EACH (shape, options->shapes) {
        const OnnxType *type = input_for_option(in->scope, "--shape", shape->input)->type;
        *name_slot(&in->shapes, shape->input) = shape;
        for (int axis = 0; axis < shape->rank && shape->rank == type->dims.count; axis++)
            if (shape->sizes[axis] >= 0 && onnx_names_a_size(type->dims.items[axis].name))
                fix_size(in, type->dims.items[axis].name, shape->sizes[axis]);
    }
    EACH (layout, options->layouts)
        *name_slot(&in->layouts, layout->input) = layout;
    EACH (image, options->images)
        *name_slot(&in->images, image->input) = image;
    EACH (value, options->values) {
        input_for_option(in->scope, "--const", value->input);
        *name_slot(&in->values, value->input) = value;
    }
}

void bind_model_inputs(Scope *s, const ImportOptions *options) {
    Map empty = {.arena = s->b->arena};
    Inputs in = {s, NULL, empty, empty, empty, empty, empty, empty};
    index_options(&in, options);
    EACH (tensor, s->graph->initializers)
        *name_slot(&in.initializers, (*tensor)->name) = *tensor;
    EACH (name, options->fed_defaults)
        *name_slot(&in.initializers, *name) = NULL;
    EACH (input, s->graph->inputs) {
        if (name_get(&s->items, input->name))
            ir_invalid(s->b, "the model has two inputs named '%s'", input->name);
        if (!initializers_are_inputs(s->im->model) && name_get(&in.initializers, input->name) &&
            !name_get(&in.values, input->name))
            continue;
        in.input = input;
        if (attempt(s->im, bind_input, input_context, &in) != LOWERED)
            scope_bind(s, input->name, NULL);
    }
}

typedef struct {
    Scope *scope;
    const OnnxValueInfo *output; /* the current one */
    Values values;
} Outputs;

static void collect_output(void *state) {
    Outputs *out = state;
    Builder *b = out->scope->b;
    const Item *item = scope_find(out->scope, out->output->name);
    if (!item)
        return;
    item = rounded_item(b, item);
    TypeKind declared = out->output->type->kind;
    if (declared == TYPE_TENSOR || declared == TYPE_SEQUENCE)
        item = item_content(b, item);
    Ports ports = ports_of(b, out->output, item);
    if (item->kind == ITEM_MAP) {
        PUSH(b->arena, out->values, item->map.keys);
        PUSH(b->arena, out->values, item->map.values);
    } else {
        Form form = form_of(b, item);
        append_parts(b, item, form, &out->values);
        Value **last = &out->values.items[out->values.count - 1];
        if (form.sequence) {
            *last = shapes_of_table(b, *last);
        } else if (form.ranks) {
            ports.items[ports.count - 1].rank = COPY(b->arena, Dim, (*last)->shape.dims, 1);
            out->values.count--;
        }
    }
    EACH (port, ports)
        PUSH(b->arena, b->module->outputs, *port);
}

static const char *output_context(void *state) {
    const Outputs *out = state;
    return arena_printf(out->scope->b->arena, "output '%s'", out->output->name);
}

Values collect_model_outputs(Scope *s) {
    Outputs out = {s};
    EACH (output, s->graph->outputs) {
        out.output = output;
        attempt(s->im, collect_output, output_context, &out);
    }
    return out.values;
}

#include "runtime/bind/ports.h"

#include "base/hash.h"
#include "model/schema.h"
#include "runtime/bind/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void create_port(ingot_context *context, BoundPort *port, const PlanPort *plan) {
    int size = dtype_size(plan->dtype);
    port->plan = plan;
    port->dtype = plan->dtype;
    port->rank = plan->shape.count;
    port->misalignment = (uintptr_t)(dtype_kind(plan->dtype) == KIND_COMPLEX ? size / 2 : size) - 1;
    port->plain = plan->dtype != INGOT_STRING;
    buffer_use_own(&port->buffer);
    slab_release_with(&context->arena, &port->buffer.own);
}

void ports_create(ingot_context *context) {
    const Plan *plan = context->plan;
    for (int i = 0; i < plan->inputs.count; i++) {
        BoundPort *port = &context->inputs[i];
        create_port(context, port, &plan->inputs.items[i]);
        port->plain &= (port->dtype != INGOT_BOOL || port->plan->takes_any_byte) &&
                       port->plan->fixed == NOT_FIXED;
        if (i < context->given_inputs)
            PUSH(&context->arena, context->transient, &port->buffer.own);
    }
    for (int i = 0; i < plan->outputs.count; i++) {
        BoundPort *port = &context->outputs[i];
        create_port(context, port, &plan->outputs.items[i]);
        SizeIds sizes = {0};
        EACH (id, port->plan->shape)
            PUSH(&context->arena, sizes, *id);
        EACH (id, port->plan->rank)
            PUSH(&context->arena, sizes, *id);
        const FieldType *sizes_type = LIST_OF(size_id_type);
        port->formula = size_values_gather(&context->arena, &context->sizes, sizes_type, &sizes);
        port->foreseen =
            !(size_values_depends(&context->sizes, sizes_type, &sizes) & SET_BY_STAGES);
        port->source = context->buffers[port->plan->buffer];
        port->plain &= port->source == &port->buffer;
        slab_release_with(&context->arena, &port->strings);
        if (i < context->given_outputs)
            PUSH(&context->arena, context->transient, &port->buffer.own);
    }
}

/* Sets the port's shape, elements and bytes from the current sizes. */
static Status measure(const ingot_context *context, BoundPort *port) {
    bool overflow = false, empty = false;
    port->elements = 1;
    for (int axis = 0; axis < port->rank; axis++) {
        int64_t size = port->shape[axis] = context->sizes.values[port->plan->shape.items[axis]];
        if (size < 0)
            return fail(INGOT_ERROR_INPUT, "'%s' cannot have the size %" PRId64 " along axis %d",
                        port->plan->name, size, axis);
        overflow |= !checked_mul(port->elements, size, &port->elements);
        empty |= size == 0;
    }
    int64_t size =
        port->dtype == INGOT_STRING ? (int)sizeof(ingot_string) : dtype_size(port->dtype);
    overflow |= !checked_mul(port->elements, size, &port->bytes);
    return overflow && !empty ? sizes_overflow() : OK;
}

typedef struct {
    char text[INGOT_MAX_RANK * 24 + 8];
} ShapeText;

/* `names` may be NULL. */
static ShapeText shape_text(const int64_t *shape, const char *const *names, int rank) {
    ShapeText out = {"["};
    char *end = out.text + 1;
    for (int axis = 0; axis < rank && axis < INGOT_MAX_RANK; axis++) {
        end = stpcpy(end, axis ? ", " : "");
        if (names && shape[axis] < 0)
            end += sprintf(end, "%.22s", *names[axis] ? names[axis] : "?");
        else
            end += sprintf(end, "%" PRId64, shape[axis]);
    }
    strcpy(end, rank > INGOT_MAX_RANK ? ", ...]" : "]");
    return out;
}

static Status wrong_shape(const ingot_port *port, const ingot_tensor *given) {
    ShapeText wanted = shape_text(port->shape, port->dim_names, port->rank);
    ShapeText found = shape_text(given->shape, NULL, given->rank);
    if (given->rank != port->rank)
        return fail(INGOT_ERROR_INPUT,
                    "input '%s' has shape %s of rank %d, but the model takes %s of rank %d",
                    port->name, found.text, given->rank, wanted.text, port->rank);
    return fail(INGOT_ERROR_INPUT, "input '%s' has shape %s, but the model takes %s", port->name,
                found.text, wanted.text);
}

static Status disagreement(const ingot_context *context, const PlanPort *port, int axis,
                           int64_t size) {
    SizeId id = port->shape.items[axis];
    for (const PlanPort *first = context->plan->inputs.items;; first++)
        for (int first_axis = 0; first_axis < first->shape.count; first_axis++)
            if (first->shape.items[first_axis] == id)
                return fail(INGOT_ERROR_INPUT,
                            "input '%s' has size %" PRId64 " along axis %d, and input '%s' has "
                            "%" PRId64 " along axis %d, but the model calls both '%s', so they "
                            "must be equal, unless it is compiled with --separate-dims",
                            port->name, size, axis, first->name, context->sizes.values[id],
                            first_axis, context->plan->sizes.items[id].name);
}

static bool left_out(const BoundPort *port, const ingot_tensor *given) {
    return !given->data && port->plan->fixed != NOT_FIXED;
}

static Status size_input(ingot_context *context, int index, const ingot_tensor *given) {
    const ingot_port *port = &context->model->inputs[index];
    const PlanPort *plan = context->inputs[index].plan;
    if (given->dtype != port->dtype)
        return fail(INGOT_ERROR_INPUT, "input '%s' has type %s, but the model takes %s", port->name,
                    dtype_name(given->dtype), dtype_name(port->dtype));
    if (given->rank < 0 || (given->rank && !given->shape))
        return fail(INGOT_ERROR_INPUT, "input '%s' has no shape", port->name);
    if (given->rank != port->rank)
        return wrong_shape(port, given);
    for (int axis = 0; axis < port->rank; axis++) {
        int64_t size = given->shape[axis], *value = &context->sizes.values[plan->shape.items[axis]];
        if (size < 0 || (port->shape[axis] >= 0 && size != port->shape[axis]))
            return wrong_shape(port, given);
        if (*value != SIZE_UNSET && *value != size)
            return disagreement(context, plan, axis, size);
        *value = size;
    }
    return OK;
}

static inline bool has_shape_of(const BoundPort *port, const ingot_tensor *given) {
    if (given->dtype != port->dtype || given->rank != port->rank || (port->rank && !given->shape))
        return false;
    for (int axis = 0; axis < port->rank; axis++)
        if (given->shape[axis] != port->shape[axis])
            return false;
    return true;
}

__attribute__((noinline)) static Status resize_inputs(ingot_context *context,
                                                      const ingot_tensor *inputs) {
    context->inputs_sized = context->outputs_sized = false;
    EACH (port, context->plan->inputs)
        EACH (id, port->shape)
            if (context->plan->sizes.items[*id].op == SIZE_VARIABLE)
                context->sizes.values[*id] = SIZE_UNSET;
    for (int i = 0; i < context->plan->inputs.count; i++) {
        if (i >= context->given_inputs)
            TRY(state_size(context, i - context->given_inputs));
        else if (!left_out(&context->inputs[i], &inputs[i]))
            TRY(size_input(context, i, &inputs[i]));
        TRY(measure(context, &context->inputs[i]));
    }
    context->inputs_sized = true;
    return OK;
}

Status ports_size_inputs(ingot_context *context, const ingot_tensor *inputs) {
    bool same = context->inputs_sized;
    for (int i = 0; same && i < context->given_inputs; i++)
        same = has_shape_of(&context->inputs[i], &inputs[i]) ||
               left_out(&context->inputs[i], &inputs[i]);
    return same ? OK : resize_inputs(context, inputs);
}

static Status size_output(ingot_context *context, BoundPort *port) {
    TRY(size_values_evaluate(&context->sizes, &port->formula));
    EACH (id, port->plan->rank)
        port->rank =
            (int32_t)larger(0, smaller(context->sizes.values[*id], port->plan->shape.count));
    return measure(context, port);
}

Status ports_size_outputs(ingot_context *context) {
    for (int i = 0; i < context->plan->outputs.count; i++)
        if (context->outputs[i].foreseen)
            TRY(size_output(context, &context->outputs[i]));
    context->outputs_sized = true;
    return OK;
}

static Status too_small(const char *side, const BoundPort *port, const ingot_tensor *given) {
    return fail(INGOT_ERROR_INPUT,
                "%s '%s' of shape %s takes %" PRId64 " bytes, but its tensor has %zu", side,
                port->plan->name, shape_text(port->shape, NULL, port->rank).text, port->bytes,
                given->data ? given->bytes : 0);
}

/* An output that the last call pointed at the context's memory is still the context's. */
static bool has_callers_memory(const BoundPort *port, const ingot_tensor *given) {
    return given->data && given->data != port->buffer.own.data && given->data != port->strings.data;
}

static Status attach_output(BoundPort *port, const ingot_tensor *given) {
    bool callers = port->callers = has_callers_memory(port, given);
    if (callers && port->foreseen && given->bytes < (size_t)port->bytes)
        return too_small("output", port, given);
    if (callers && port->plain && !((uintptr_t)given->data & port->misalignment)) {
        port->buffer.address = given->data;
        port->buffer.room = port->foreseen             ? port->bytes
                            : given->bytes < INT64_MAX ? (int64_t)given->bytes
                                                       : INT64_MAX;
    } else {
        buffer_use_own(&port->buffer);
    }
    return OK;
}

/* An input overlaps an output when, for example, a recurrent model's state is fed straight back. */
static inline bool overlaps_an_output(const ingot_context *context, const void *data,
                                      int64_t bytes) {
    uintptr_t start = (uintptr_t)data, end = start + (uintptr_t)bytes;
    for (int i = 0; i < context->given_outputs; i++) {
        const Buffer *output = &context->outputs[i].buffer;
        if ((uintptr_t)output->address < end &&
            start < (uintptr_t)output->address + (uintptr_t)output->room)
            return true;
    }
    return false;
}

static bool usable_in_place(const BoundPort *port, const ingot_tensor *given) {
    return port->plain && given->data && !((uintptr_t)given->data & port->misalignment) &&
           given->bytes >= (size_t)port->bytes;
}

bool ports_repeat(ingot_context *context, const ingot_tensor *inputs, ingot_tensor *outputs) {
    int input_count = context->given_inputs, output_count = context->given_outputs;
    for (int i = 0; i < output_count; i++) {
        BoundPort *port = &context->outputs[i];
        ingot_tensor *out = &outputs[i];
        if (!usable_in_place(port, out) || out->data == port->buffer.own.data)
            return false;
        port->buffer.address = out->data;
        port->buffer.room = port->bytes;
        *out = (ingot_tensor){out->data, out->bytes, port->shape, port->rank, port->dtype};
    }
    for (int i = 0; i < input_count; i++) {
        BoundPort *port = &context->inputs[i];
        if (!has_shape_of(port, &inputs[i]) || !usable_in_place(port, &inputs[i]) ||
            overlaps_an_output(context, inputs[i].data, port->bytes))
            return false;
        port->buffer.address = inputs[i].data;
        port->buffer.room = port->bytes;
    }
    return true;
}

static bool holds_only_0_and_1(const uint8_t *bytes, int64_t count) {
    typedef uint64_t Words __attribute__((vector_size(16), aligned(1), may_alias));
    Words all = {0};
    int64_t i = 0;
    for (; i + 64 <= count; i += 64) {
        const Words *line = (const Words *)(bytes + i);
        all |= (line[0] | line[1]) | (line[2] | line[3]);
    }
    uint64_t seen = all[0] | all[1];
    for (; i < count; i++)
        seen |= bytes[i];
    return !(seen & ~UINT64_C(0x0101010101010101));
}

static Status number_strings(ingot_context *context, BoundPort *port, const uint8_t *data) {
    enum { AHEAD = 8 };
    int64_t *numbers = (int64_t *)port->buffer.address;
    for (int64_t i = 0; i < port->elements; i++) {
        ingot_string string;
        memcpy(&string, data + (size_t)smaller(i + AHEAD, port->elements - 1) * sizeof string,
               sizeof string);
        string_table_prefetch(&context->strings, string);
        memcpy(&string, data + (size_t)i * sizeof string, sizeof string);
        if (string.length < 0 || (string.length && !string.text))
            return fail(INGOT_ERROR_INPUT, "string %" PRId64 " of input '%s' has no proper text", i,
                        port->plan->name);
        if ((numbers[i] = string_table_number(&context->strings, string.text, string.length)) < 0)
            return out_of_memory();
    }
    return OK;
}

static Status copy_input(ingot_context *context, BoundPort *port, const uint8_t *data) {
    TRY(slab_reserve(&port->buffer.own, port->bytes, 0));
    buffer_use_own(&port->buffer);
    if (port->dtype == INGOT_STRING)
        return number_strings(context, port, data);
    if (port->dtype == INGOT_BOOL)
        for (int64_t i = 0; i < port->bytes; i++)
            port->buffer.address[i] = data[i] != 0;
    else if (port->bytes)
        memcpy(port->buffer.address, data, (size_t)port->bytes);
    return OK;
}

static Status check_fixed(const ingot_context *context, const BoundPort *port) {
    const Buffer *fixed = context->buffers[port->plan->fixed];
    int64_t bytes = port->elements * dtype_size(port->dtype);
    uint64_t hash = hash_bytes(port->buffer.address, (size_t)bytes, 0);
    int64_t kept = smaller(bytes, sizeof hash);
    const void *given = kept == bytes ? (const void *)port->buffer.address : &hash;
    if (kept <= fixed->room && memcmp(given, fixed->address, (size_t)kept) == 0)
        return OK;
    return fail(INGOT_ERROR_INPUT,
                "input '%s' was fixed to another value when the model was compiled; leave it out, "
                "or compile again with --const",
                port->plan->name);
}

static Status attach_input(ingot_context *context, BoundPort *port, const ingot_tensor *given) {
    if (left_out(port, given)) {
        port->buffer.address = context->buffers[port->plan->fixed]->address;
        port->buffer.room = context->buffers[port->plan->fixed]->room;
        return OK;
    }
    if ((given->data ? given->bytes : 0) < (size_t)port->bytes)
        return too_small("input", port, given);
    bool in_place = given->data && !((uintptr_t)given->data & port->misalignment) &&
                    !overlaps_an_output(context, given->data, port->bytes);
    port->buffer.address = given->data;
    port->buffer.room = port->bytes;
    if (in_place && port->plain)
        return OK;
    if (!in_place || port->dtype == INGOT_STRING ||
        (port->dtype == INGOT_BOOL && !holds_only_0_and_1(given->data, port->bytes)))
        TRY(copy_input(context, port, given->data));
    return port->plan->fixed == NOT_FIXED ? OK : check_fixed(context, port);
}

Status ports_attach(ingot_context *context, const ingot_tensor *inputs, ingot_tensor *outputs) {
    for (int i = 0; i < context->given_outputs; i++)
        TRY(attach_output(&context->outputs[i], &outputs[i]));
    for (int i = 0; i < context->given_inputs; i++)
        TRY(attach_input(context, &context->inputs[i], &inputs[i]));
    /* Outputs that point into the context's memory are cleared: that memory may move, and after a
     * failed run the stale address would be mistaken for a buffer of the caller's. */
    for (int i = 0; i < context->given_outputs; i++)
        if (!context->outputs[i].callers)
            outputs[i].data = NULL;
    return states_start(context);
}

static void spell_strings(const ingot_context *context, const BoundPort *port, uint8_t *out) {
    for (int64_t i = 0; i < port->elements; i++) {
        ingot_string string =
            string_table_text(&context->strings, ((const int64_t *)port->source->address)[i]);
        memcpy(out + (size_t)i * sizeof string, &string, sizeof string);
    }
}

void context_let_outputs_spill(ingot_context *context) {
    context->outputs_spill = true;
}

static Status hand_over(ingot_context *context, BoundPort *port, ingot_tensor *out) {
    if (port->elements * dtype_size(port->dtype) > port->source->room)
        return fail(INGOT_ERROR_INVALID_MODEL, "the plan is inconsistent: no step gave output '%s'",
                    port->plan->name);
    if (port->callers && out->bytes < (size_t)port->bytes) {
        if (!context->outputs_spill)
            return too_small("output", port, out);
        port->callers = false;
    }
    if (!port->callers) {
        Slab *slab = port->dtype == INGOT_STRING ? &port->strings : &port->buffer.own;
        TRY(slab_reserve(slab, port->bytes, 0));
        out->data = slab->data;
        out->bytes = (size_t)port->bytes;
    }
    if (port->dtype == INGOT_STRING)
        spell_strings(context, port, out->data);
    else if (out->data != port->source->address)
        memmove(out->data, port->source->address, (size_t)port->bytes);
    return OK;
}

Status ports_deliver(ingot_context *context, ingot_tensor *outputs) {
    for (int i = 0; i < context->plan->outputs.count; i++) {
        BoundPort *port = &context->outputs[i];
        if (!port->foreseen)
            TRY(size_output(context, port));
        if (i >= context->given_outputs)
            continue;
        ingot_tensor *out = &outputs[i];
        out->dtype = port->dtype;
        out->rank = port->rank;
        out->shape = port->shape;
        if (!(port->callers && port->plain && port->foreseen && out->data == port->buffer.address))
            TRY(hand_over(context, port, out));
    }
    return OK;
}

bool ports_stayed_in_place(const ingot_context *context) {
    for (int i = 0; i < context->plan->outputs.count; i++) {
        const BoundPort *port = &context->outputs[i];
        bool copied = !port->callers || port->buffer.address == port->buffer.own.data;
        if (!port->foreseen || (copied && i < context->given_outputs))
            return false;
    }
    return true;
}

#include "ir/custom.h"

#include "base/memory.h"
#include "ir/build/emit.h"
#include "model/args_layout.h"
#include "model/schema.h"

#include <string.h>

enum { MAX_EXPRESSION_INPUTS = 4 };

/* The compiler's side of one node. Its functions are called from the operator's code, which a
 * failure must not unwind through, so they keep the first one for later. */
typedef struct {
    Builder *b;
    CustomCall *call;
    NodeRecord *record;
    Dims symbols; /* the size -1 - i stands for entry i */
    Dims workspaces;
    Status failure;

    /* The arguments of the current request. */
    int64_t first, second;
    char op;
    const void *data;
} Host;

static int64_t size_from_dim(Host *h, Dim size) {
    if (dim_is_static(size) && size.constant >= 0)
        return size.constant;
    for (int i = 0; i < h->symbols.count; i++)
        if (dim_same(h->symbols.items[i], size))
            return -1 - i;
    PUSH(h->b->arena, h->symbols, size);
    return -h->symbols.count;
}

static Dim dim_from_size(const Host *h, int64_t size) {
    if (size < -h->symbols.count)
        ir_invalid(h->b, "the operator gave a negative size that it was not given");
    return size >= 0 ? dim_of(size) : h->symbols.items[-1 - size];
}

static Host *request(ingot_node *node, void (*body)(void *host), int64_t first, char op,
                     int64_t second, const void *data) {
    Host *h = ((NodeRecord *)node)->host;
    h->first = first;
    h->op = op;
    h->second = second;
    h->data = data;
    if (!h->failure)
        h->failure = arena_try(h->b->arena, body, h);
    return h;
}

static void do_combine(void *host) {
    static const char symbols[] = "+-*/<>";
    static Dim (*const functions[])(Dim, Dim) = {dim_add, dim_sub, dim_mul,
                                                 dim_div, dim_min, dim_max};
    Host *h = host;
    const char *found = h->op ? strchr(symbols, h->op) : NULL;
    if (!found)
        ir_invalid(h->b, "the operator combined sizes by other than one of %s", symbols);
    h->first = size_from_dim(
        h, functions[found - symbols](dim_from_size(h, h->first), dim_from_size(h, h->second)));
}

static int64_t combine(ingot_node *node, int64_t a, char op, int64_t b) {
    return request(node, do_combine, a, op, b, NULL)->first;
}

static void do_set_shape(void *host) {
    Host *h = host;
    if (h->first < 0 || h->first >= h->record->node.output_count || h->second < 0 ||
        h->second > MAX_RANK)
        ir_invalid(h->b, "the operator shaped an output that it lacks, or gave a rank above %d",
                   MAX_RANK);
    ingot_tensor *output = &h->record->node.outputs[h->first];
    output->rank = (int32_t)h->second;
    output->shape = COPY(h->b->arena, int64_t, h->data, output->rank);
}

static void set_shape(ingot_node *node, int32_t output, int32_t rank, const int64_t *shape) {
    request(node, do_set_shape, output, 0, rank, shape);
}

static void do_add_workspace(void *host) {
    Host *h = host;
    if (h->workspaces.count == MAX_WORKSPACES)
        ir_invalid(h->b, "the operator asked for more than %d workspaces", MAX_WORKSPACES);
    PUSH(h->b->arena, h->workspaces, dim_from_size(h, h->first));
}

static void add_workspace(ingot_node *node, int64_t bytes) {
    request(node, do_add_workspace, bytes, 0, 0, NULL);
}

static void do_add_launch(void *host) {
    Host *h = host;
    const ingot_operator *op = h->call->instance->op;
    if (!op->annotate || !h->data || h->first < 0 || h->first >= operator_kernel_count(op))
        ir_invalid(h->b, "the operator launched a kernel that it lacks, or gave no args format");
    PUSH(h->b->arena, h->call->launches,
         (CustomLaunch){(uint32_t)h->first + 1,
                        arena_printf(h->b->arena, "%s", (const char *)h->data)});
}

static void add_launch(ingot_node *node, int32_t kernel, const char *args_format) {
    request(node, do_add_launch, kernel, 0, 0, args_format);
}

static void check_outcome(Host *h, int32_t code) {
    ingot_node *node = &h->record->node;
    arena_check(h->b->arena, h->failure);
    arena_check(h->b->arena, node_record_status(h->record, code, INGOT_ERROR_INVALID_MODEL));
    if (node->expression)
        node->expression = arena_printf(h->b->arena, "%s", node->expression);
}

static void describe_node(Host *h, Values inputs, Arena *temporary) {
    const ingot_operator *op = h->call->instance->op;
    const CustomNode *shared = custom_node_create(temporary, h->call->instance, &h->call->plan, 0);
    NodeRecord *record = h->record = arena_alloc(temporary, node_record_bytes(shared), 1);
    node_record_init(record, shared, NULL);
    record->host = h;
    ingot_node *node = &record->node;
    node->cut_axis = op->cut_axis;
    node->expression = op->expression;
    node->combine = combine;
    node->set_shape = set_shape;
    node->add_workspace = add_workspace;
    node->add_launch = add_launch;

    ingot_tensor model = {.dtype = INGOT_FLOAT};
    for (int i = node->input_count - 1; i >= 0; i--) {
        if (shared->operands[i] < 0)
            continue;
        const Value *x = inputs.items[shared->operands[i]];
        int64_t *shape = NEW(temporary, int64_t, x->shape.rank);
        for (int axis = 0; axis < x->shape.rank; axis++)
            shape[axis] = size_from_dim(h, x->shape.dims[axis]);
        record->tensors[i] = model = (ingot_tensor){NULL, 0, shape, x->shape.rank, x->dtype};
        if (x->constant && (op->infer_types || op->infer_shapes || op->compile || op->annotate)) {
            record->tensors[i].data = (void *)ir_evaluate(h->b->module, x, temporary);
            record->tensors[i].bytes =
                (size_t)(shape_elements(x->shape).constant * dtype_size(x->dtype));
        }
    }
    for (int i = 0; i < node->output_count; i++)
        node->outputs[i] = (ingot_tensor){
            NULL, 0, COPY(temporary, int64_t, model.shape, model.rank), model.rank, model.dtype};
}

static void ask_operator(Host *h) {
    const Instance *instance = h->call->instance;
    const ingot_operator *op = instance->op;
    ingot_node *node = &h->record->node;
    if (op->infer_types)
        check_outcome(h, op->infer_types(node));
    if (op->infer_shapes)
        check_outcome(h, op->infer_shapes(node));
    if (op->compile)
        check_outcome(h, op->compile(instance->state, node));
    if (op->annotate)
        check_outcome(h, op->annotate(node));
    else
        PUSH(h->b->arena, h->call->launches, (CustomLaunch){0, ""});
    if (!h->call->launches.count)
        ir_invalid(h->b, "the operator declared no launch");
}

static Value *output_drafts(Host *h, int count) {
    Arena *arena = h->b->arena;
    const ingot_node *node = &h->record->node;
    Value *outputs = NEW(arena, Value, count);
    for (int i = 0; i < node->output_count; i++) {
        const ingot_tensor *tensor = &node->outputs[i];
        if (!dtype_size(tensor->dtype) || tensor->rank < 0 || tensor->rank > MAX_RANK)
            ir_invalid(h->b, "the operator gave output '%s' no usable type or rank",
                       node->output_ports[i]);
        Dim *dims = NEW(arena, Dim, tensor->rank);
        for (int axis = 0; axis < tensor->rank; axis++)
            dims[axis] = dim_from_size(h, tensor->shape[axis]);
        outputs[i] = (Value){.dtype = tensor->dtype, .shape = {tensor->rank, dims}};
    }
    for (int i = node->output_count; i < count; i++)
        outputs[i] = (Value){.dtype = INGOT_UINT8,
                             .shape = {1, &h->workspaces.items[i - node->output_count]}};
    return outputs;
}

static ArgSide side_of(Arena *arena, ArgPorts ports) {
    ArgSide side = {ports};
    for (int64_t i = tensors_in(ports); i > 0; i--)
        PUSH(arena, side.ranks, UNKNOWN_RANK);
    return side;
}

typedef struct {
    Arena *arena;
    CustomCall *call;
} Formats;

static void settle_formats(void *state) {
    Arena *arena = ((Formats *)state)->arena;
    CustomCall *call = ((Formats *)state)->call;
    ArgSignature signature = {side_of(arena, call->plan.inputs),
                              side_of(arena, call->plan.outputs)};
    EACH (launch, call->launches) {
        ArgsFormat format = args_parse(arena, launch->args_format, &signature);
        EACH (entry, format)
            if (entry->kind == ARG_WORKSPACE && entry->index >= call->workspace_count)
                arena_fail(arena, INGOT_ERROR_ARGUMENT,
                           "its args format has ws%d, but it added %d workspaces", entry->index,
                           call->workspace_count);
        launch->args_format = args_print(arena, format);
    }
}

static void mark_cut(Arena *arena, CustomCall *call, const ingot_operator_port *declared,
                     ArgPorts ports) {
    for (int i = 0; i < ports.count; i++)
        for (uint32_t k = 0; k < ports.items[i].count; k++)
            PUSH(arena, call->cut, declared[i].cut != 0);
}

/* Slices run at once, so they can share neither a workspace nor the table of strings. */
static void settle_cut(Host *h, const Node *draft) {
    CustomCall *call = h->call;
    mark_cut(h->b->arena, call, call->instance->op->inputs, call->plan.inputs);
    mark_cut(h->b->arena, call, call->instance->op->outputs, call->plan.outputs);
    call->cut_axis = -1;
    const Value *first = NULL;
    bool possible = !call->workspace_count && call->launches.count == 1;
    int axis = h->record->node.cut_axis;
    for (int i = 0; i < call->cut.count; i++) {
        const Value *x =
            i < draft->input_count ? draft->inputs[i] : &draft->outputs[i - draft->input_count];
        possible &= x->dtype != INGOT_STRING && (call->cut.items[i] || i < draft->input_count);
        if (!call->cut.items[i])
            continue;
        if (!first) {
            first = x;
            axis += axis < 0 ? x->shape.rank : 0;
        }
        possible &= axis >= 0 && axis < x->shape.rank;
        for (int k = 0; possible && k <= axis; k++)
            possible = dim_same(x->shape.dims[k], first->shape.dims[k]);
    }
    if (first && possible)
        call->cut_axis = axis;
}

static void broadcast_inputs(Builder *b, Values inputs) {
    if (inputs.count < 1 || inputs.count > MAX_EXPRESSION_INPUTS)
        ir_invalid(b, "an elementwise operator takes from 1 to %d inputs", MAX_EXPRESSION_INPUTS);
    Shape shape = SCALAR_SHAPE;
    EACH (x, inputs) {
        if ((*x)->dtype != INGOT_FLOAT)
            ir_invalid(b, "the operator is elementwise on float32, not %s",
                       dtype_name((*x)->dtype));
        shape = ir_broadcast_shapes(b, shape, (*x)->shape);
    }
    EACH (x, inputs)
        *x = ir_broadcast(b, *x, shape);
}

static void make_elementwise(Host *h, Node *draft) {
    CustomCall *call = h->call;
    bool plain = draft->output_count == 1 && draft->outputs->dtype == INGOT_FLOAT &&
                 draft->input_count && draft->input_count <= MAX_EXPRESSION_INPUTS &&
                 !call->instance->op->annotate;
    for (int i = 0; plain && i < draft->input_count; i++)
        plain = draft->inputs[i]->dtype == INGOT_FLOAT &&
                shape_same(draft->inputs[i]->shape, draft->outputs->shape);
    if (!plain)
        ir_invalid(h->b, "an operator with an expression needs `execute`, and one float32 output "
                         "of its inputs' shape");
    draft->primitive = P_EXPRESSION;
    call->pure = true;
}

Values ir_custom(Builder *b, const Instance *instance, PlanCustom plan, Values inputs) {
    CustomCall *call = NEW(b->arena, CustomCall, 1);
    *call = (CustomCall){instance, plan, .pure = instance->op->pure};
    call->plan.refresh = operator_refresh(instance->op);
    if (instance->op->expression)
        broadcast_inputs(b, inputs);
    Arena *temporary = arena_child(b->arena);
    Host h = {b, call};
    describe_node(&h, inputs, temporary);
    ask_operator(&h);
    const ingot_node *node = &h.record->node;
    call->plan.handle = node->handle;
    call->expression = node->expression;
    call->workspace_count = h.workspaces.count;
    call->key = record_encode(b->arena, &custom_type, &call->plan);
    Status bad_format = arena_try(b->arena, settle_formats, &(Formats){b->arena, call});
    arena_check(b->arena, status_in(bad_format, "operator '%s'", plan.type));

    Node draft = {P_CALL, .input_count = inputs.count, .inputs = inputs.items,
                  .output_count = node->output_count + call->workspace_count,
                  .call = {NO_KERNEL, .custom = call}};
    draft.outputs = output_drafts(&h, draft.output_count);
    if (call->expression)
        make_elementwise(&h, &draft);
    else
        settle_cut(&h, &draft);
    arena_release(temporary);
    Values outputs = emit(b, &draft);
    outputs.count -= call->workspace_count;
    return outputs;
}

bool custom_can_fold(const CustomCall *call) {
    return call->pure && call->plan.refresh == REFRESH_NONE;
}

void custom_evaluate(Arena *temporary, const CustomCall *call, ingot_tiling *tiling,
                     void *const *data) {
    const ingot_operator *op = call->instance->op;
    const CustomNode *shared =
        custom_node_create(temporary, call->instance, &call->plan, call->workspace_count);
    NodeRecord *record = arena_alloc(temporary, node_record_bytes(shared), 1);
    node_record_init(record, shared, tiling->inputs);
    tiling->output_count -= call->workspace_count;
    tiling->block_dim = 1;
    tiling->tiling_data = arena_alloc(temporary, operator_tiling_bytes(op), 1);
    record->node.tiling = tiling;
    record->node.state = arena_alloc(temporary, op->state_bytes, 1);
    record->node.args = arena_alloc(temporary, op->args_bytes, 1);
    int32_t code = op->tile ? op->tile(&record->node) : INGOT_KERNEL_OK;
    if (code == INGOT_KERNEL_OK && tiling->block_dim > 0) {
        for (int i = 0; i < shared->tensor_count; i++)
            record->tensors[i].data = shared->operands[i] < 0 ? NULL : data[shared->operands[i]];
        uint8_t *scratch =
            NEW(temporary, uint8_t, larger(tiling->scratch_bytes, 0) + MEMORY_ALIGNMENT);
        ingot_work work = {0, 1, scratch + -(uintptr_t)scratch % MEMORY_ALIGNMENT};
        record->node.work = &work;
        code = op->execute(&record->node);
    }
    arena_check(temporary, node_record_status(record, code, INGOT_ERROR_INVALID_MODEL));
}

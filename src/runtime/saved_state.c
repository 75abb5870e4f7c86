/* Moves a context's states to bytes and back, or to another context. docs/file-format.md describes
 * the bytes. */
#include "base/hash.h"
#include "runtime/bind/state.h"

#include <string.h>

#define SAVED_MAGIC "\x89STATE\r\n"
enum { SAVED_VERSION = 1 };

typedef struct {
    char magic[8];
    uint64_t hash; /* the hash_bulk of all after it */
    uint64_t bytes;
    uint64_t model; /* the checksum of the model file's header */
    uint32_t version;
    uint32_t state_count; /* 0 after a reset */
} SavedHeader;

/* What a state holds, wherever that is. */
typedef struct {
    int64_t replaced_at;
    int64_t shape[INGOT_MAX_RANK];
    StateBlock block;
    const uint8_t *elements;
} Contents;

/* In the bytes, each state has the start of its Contents, and then its elements without gaps. */
static size_t description_bytes(const BoundPort *port) {
    return offsetof(Contents, shape) + (size_t)port->rank * sizeof(int64_t);
}

static size_t element_bytes(StateBlock block) {
    return (size_t)(block.rows * block.row_bytes);
}

static uint64_t checksum(const uint8_t *saved, size_t bytes) {
    return hash_bulk(saved + offsetof(SavedHeader, bytes), bytes - offsetof(SavedHeader, bytes));
}

static int states_held(const ingot_context *context) {
    return context->has_history ? context->plan->states.count : 0;
}

static Status require_state(const ingot_context *context) {
    if (!context)
        return fail(INGOT_ERROR_ARGUMENT, "a state needs a context");
    if (!context->plan->states.count)
        return fail(INGOT_ERROR_ARGUMENT,
                    "the model has no state; compile it with the option `state`");
    return OK;
}

static Status contents_of(const ingot_context *context, int index, Contents *out) {
    const BoundPort *port = past_of(context, index);
    *out = (Contents){port->replaced_at, .elements = port->buffer.address};
    memcpy(out->shape, port->shape, sizeof out->shape);
    if (!state_block(context, index, out->shape, &out->block) ||
        out->block.rows * out->block.stride > port->buffer.room)
        return fail(INGOT_ERROR_INVALID_MODEL, "the plan is inconsistent: no step gave state '%s'",
                    port->plan->name);
    return OK;
}

static void copy_rows(uint8_t *to, int64_t stride, const Contents *from) {
    StateBlock block = from->block;
    for (int64_t row = 0; block.row_bytes && row < block.rows; row++)
        memcpy(to + row * stride, from->elements + row * block.stride, (size_t)block.row_bytes);
}

/* The context has been reset, and stays so until it has been given every state. */
static Status put_state(ingot_context *context, int index, const Contents *contents) {
    BoundPort *port = past_of(context, index);
    port->replaced_at = contents->replaced_at;
    memcpy(port->shape, contents->shape, sizeof port->shape);
    context->inputs_sized = context->steady = false;
    StateBlock block;
    TRY(state_reserve(context, index, &block));
    copy_rows(port->buffer.address, block.stride, contents);
    context->has_history = index == context->plan->states.count - 1;
    return OK;
}

ingot_error *ingot_context_copy_state(ingot_context *context, const ingot_context *source) {
    TRY(require_state(context));
    TRY(require_state(source));
    if (source->model->header.header_hash != context->model->header.header_hash)
        return fail(INGOT_ERROR_ARGUMENT, "cannot copy a state from another model, or from one "
                                          "that was compiled with other options");
    if (source == context)
        return OK;
    ingot_context_reset_state(context);
    for (int i = 0; i < states_held(source); i++) {
        Contents contents;
        TRY(contents_of(source, i, &contents));
        TRY(put_state(context, i, &contents));
    }
    return OK;
}

/* With a NULL `saved`, only measures. */
static Status write_states(const ingot_context *context, uint8_t *saved, size_t *out_bytes) {
    size_t end = sizeof(SavedHeader);
    for (int i = 0; i < states_held(context); i++) {
        Contents contents;
        TRY(contents_of(context, i, &contents));
        size_t described = description_bytes(past_of(context, i));
        if (saved) {
            memcpy(saved + end, &contents, described);
            copy_rows(saved + end + described, contents.block.row_bytes, &contents);
        }
        end += described + element_bytes(contents.block);
    }
    *out_bytes = end;
    return OK;
}

ingot_error *ingot_context_save_state(const ingot_context *context, void *data, size_t room,
                                      size_t *out_bytes) {
    TRY(require_state(context));
    if (!out_bytes)
        return fail(INGOT_ERROR_ARGUMENT, "saving a state needs a place for its size");
    TRY(write_states(context, NULL, out_bytes));
    if (!data)
        return OK;
    if (room < *out_bytes)
        return fail(INGOT_ERROR_ARGUMENT, "the state takes %zu bytes, but there is room for %zu",
                    *out_bytes, room);
    TRY(write_states(context, data, out_bytes));
    SavedHeader header = {.bytes = *out_bytes,
                          .model = context->model->header.header_hash,
                          .version = SAVED_VERSION,
                          .state_count = (uint32_t)states_held(context)};
    memcpy(header.magic, SAVED_MAGIC, sizeof header.magic);
    memcpy(data, &header, sizeof header);
    header.hash = checksum(data, *out_bytes);
    memcpy(data, &header, sizeof header);
    return OK;
}

static Status check_header(const ingot_context *context, Bytes saved, SavedHeader *out) {
    if (!saved.data || !saved.size)
        return fail(INGOT_ERROR_ARGUMENT, "it is empty");
    memcpy(out, saved.data, saved.size < sizeof *out ? saved.size : sizeof *out);
    if (memcmp(out->magic, SAVED_MAGIC, saved.size < 8 ? saved.size : 8) != 0)
        return fail(INGOT_ERROR_ARGUMENT, "these bytes are not a saved state");
    if (saved.size < sizeof *out)
        return fail(INGOT_ERROR_ARGUMENT, "it is cut short, within its header");
    if (saved.size != out->bytes)
        return fail(INGOT_ERROR_ARGUMENT, "it is %s: it has %zu bytes, and was saved with %zu",
                    saved.size < out->bytes ? "cut short" : "too long", saved.size,
                    (size_t)out->bytes);
    if (out->hash != checksum(saved.data, saved.size))
        return fail(INGOT_ERROR_ARGUMENT, "it is damaged: its checksum is wrong");
    if (out->version != SAVED_VERSION)
        return fail(INGOT_ERROR_UNSUPPORTED, "a later release saved it; upgrade Ingot");
    if (out->model != context->model->header.header_hash)
        return fail(INGOT_ERROR_ARGUMENT,
                    "it was saved from another model, or from one that was compiled with other "
                    "options, by another release or for another CPU");
    return OK;
}

/* Takes a state off the front of `rest`. False unless it is one that the port can hold. */
static bool take_state(const ingot_context *context, int index, Bytes *rest, Contents *out) {
    const BoundPort *port = past_of(context, index);
    size_t described = description_bytes(port);
    if (rest->size < described)
        return false;
    *out = (Contents){.elements = rest->data + described};
    memcpy(out, rest->data, described);
    for (int axis = 0; axis < port->rank; axis++) {
        const PlanSize *size = &context->plan->sizes.items[port->plan->shape.items[axis]];
        int64_t given = out->shape[axis];
        if (given < 0 || (size->op == SIZE_CONSTANT && given != size->constant))
            return false;
    }
    if (!state_block(context, index, out->shape, &out->block))
        return false;
    out->block.stride = out->block.row_bytes;
    size_t bytes = element_bytes(out->block);
    if (rest->size - described < bytes)
        return false;
    for (size_t i = 0; port->dtype == INGOT_BOOL && i < bytes; i++)
        if (out->elements[i] > 1)
            return false;
    *rest = (Bytes){out->elements + bytes, rest->size - described - bytes};
    return true;
}

/* A checksum shows only accidents, so nothing that the bytes say is taken on trust. */
static bool states_fit(const ingot_context *context, uint32_t count, Bytes rest) {
    if (count && count != (uint32_t)context->plan->states.count)
        return false;
    Contents contents;
    for (int i = 0; i < (int)count; i++)
        if (!take_state(context, i, &rest, &contents))
            return false;
    return rest.size == 0;
}

static Status restore(ingot_context *context, Bytes saved) {
    SavedHeader header = {0};
    TRY(check_header(context, saved, &header));
    Bytes rest = {saved.data + sizeof header, saved.size - sizeof header};
    if (!states_fit(context, header.state_count, rest))
        return fail(INGOT_ERROR_ARGUMENT, "it is damaged: it does not fit the model's states");
    ingot_context_reset_state(context);
    Contents contents;
    for (int i = 0; i < (int)header.state_count && take_state(context, i, &rest, &contents); i++)
        TRY(put_state(context, i, &contents));
    return OK;
}

ingot_error *ingot_context_restore_state(ingot_context *context, const void *data, size_t bytes) {
    TRY(require_state(context));
    return status_in(restore(context, (Bytes){data, bytes}), "cannot restore the state");
}

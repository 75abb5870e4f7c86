/* What an ONNX name stands for. The IR has only tensors, so sequences, optionals and maps exist
 * only here. Where they cross control flow or the model's boundary they travel as plain parts. */
#pragma once

#include "ir/builder.h"
#include "onnx/proto.h"

/* In a Form's shape. */
enum { ANY_RANK = -1, ANY_SIZE = -1 };

/* In the `half` of a Form or an Item, which therefore tests false unless it is set. */
#define NOT_HALF INGOT_FLOAT
_Static_assert(NOT_HALF == 0, "a zeroed item stands for no half type");

/* What is known of an item whichever way control flow goes. */
typedef struct {
    bool optional, sequence;
    bool vacant; /* it holds no tensor, so `shape` binds nothing */
    DType dtype;
    Shape shape; /* of the tensor, or of each element */
    DType half;  /* as Item.half */
    /* If the rank varies, a bit for each that it may be. A tensor's `shape` is then that of its
     * padded form, and a sequence's has ANY_RANK. 0 with ANY_RANK says nothing. */
    uint32_t ranks;
    bool
        unchecked; /* the elements come from the caller, so `shape` is only what they should have */
} Form;

/* A row of a sequence's table: where the element starts among the values, and then its shape, with
 * -1 past its rank. */
enum { TABLE_START, TABLE_SHAPE, TABLE_COLUMNS = TABLE_SHAPE + MAX_RANK };

typedef enum {
    ITEM_TENSOR,
    ITEM_OPEN_RANK, /* a tensor whose rank is known only while running */
    ITEM_LIST,      /* a sequence whose length is known now */
    ITEM_PACKED,    /* any sequence */
    ITEM_OPTIONAL,
    ITEM_MAP,
} ItemKind;

typedef struct Item {
    ItemKind kind;
    DType half; /* if set, its values are float32 and stand for this type; see onnx/halves.h */
    union {
        Value *tensor;
        struct {
            Value *padded; /* with axes of length 1 at its end, up to its highest rank */
            Dim rank;
            uint32_t ranks; /* as Form.ranks */
        } open;
        struct {
            DType dtype;
            Values elements;
        } list;
        struct {
            Form form;
            Value *values; /* every element, flattened, one after another */
            Value *table;  /* int64 [length, TABLE_COLUMNS] */
        } packed;
        struct {
            Value *present;             /* a bool scalar */
            const struct Item *content; /* a placeholder if it is not present */
        } optional;
        struct {
            Value *keys, *values; /* see MapParts */
        } map;
    };
} Item;

typedef LIST(const Item *) Items;

const Item *new_item(Arena *arena, Item item);
const Item *tensor_item(Arena *arena, Value *tensor);
/* A tensor whose elements were taken from `source`. */
const Item *tensor_from(Arena *arena, const Item *source, Value *tensor);
/* The type that the model gives its elements. A map has none. */
DType item_type(const Item *item);
/* Such as "float32 [batch, 3]". */
const char *item_text(Arena *arena, const Item *item);

static inline bool is_any_tensor(const Item *item) {
    return item->kind == ITEM_TENSOR || item->kind == ITEM_OPEN_RANK;
}

/* Of a tensor of either kind. */
static inline Value *padded_tensor(const Item *item) {
    return item->kind == ITEM_TENSOR ? item->tensor : item->open.padded;
}

static inline Dim item_rank(const Item *item) {
    return item->kind == ITEM_TENSOR ? dim_of(item->tensor->shape.rank) : item->open.rank;
}

/* A tensor of either kind as one of this rank, by adding or dropping axes of length 1 at its end.
 */
Value *tensor_of_rank(Builder *b, const Item *item, int rank);
/* `padded` has a first axis, along which it holds tensors like `entry`, which is of either kind. */
const Item *stack_item(Arena *arena, const Item *entry, Value *padded, Dim entry_rank);
/* An empty tensor whose first size is the rank, which thus crosses control flow as any size does.
 */
Value *rank_carrier(Builder *b, Dim rank);

/* A table from the shapes alone, as ports have them, and the reverse. */
Value *table_of_shapes(Builder *b, Value *shapes);
Value *shapes_of_table(Builder *b, Value *table);
/* A sequence as ITEM_PACKED. */
const Item *pack_sequence(Builder *b, const Item *sequence);
/* An optional's content, which is required to be there. Any other item is its own content. */
const Item *item_content(Builder *b, const Item *item);
const Item *absent_item(Builder *b, Form form);

/* A declared tensor, or a sequence or optional of them. Open sizes are ANY_SIZE. */
Form form_of_type(Builder *b, const OnnxType *type);
Form form_of(Builder *b, const Item *item);
/* Forgets the sizes that involve `mark` or later symbols, which a body has defined. */
Form form_outside(Arena *arena, Form form, Dim mark);
/* Widens `form` to cover `other`. False if no form covers both, as for two types. */
bool form_join(Arena *arena, Form *form, Form other);
bool form_same(Form a, Form b);

/* An item's parts are whether it is present, if it is optional; and then its tensor, or its padded
 * tensor and rank_carrier, or a sequence's values and table. */
void append_parts(Builder *b, const Item *item, Form form, Values *parts);
/* Takes its parts from the front of `*parts`. */
const Item *item_from_parts(Arena *arena, Form form, Value *const **parts);
/* An item made of new inputs of the builder's graph. Its new symbols are added to `symbols`.
 * Without those it is an input of the model, where a sequence has its shapes in place of its table.
 */
const Item *input_item(Builder *b, Form form, const char *name, Dims *symbols);
/* The one guess at an open size of an input: a batch of tensors is small, and an image large. */
void expect_input_size(Dim symbol, int rank, int axis);

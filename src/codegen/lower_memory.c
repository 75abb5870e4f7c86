/* Lowers addresses, loads and stores. */
#include "codegen/lower.h"

enum { FAR_COLUMNS = 1024 }; /* elements apart: a page */

VectorOp *tensor_pointer(VectorProgram *p, Storage *storage, Dim *offset) {
    View view = kernel_pointer(p->kernel, storage, offset);
    return emit_instruction(p, (VectorOp){V_TENSOR, storage->dtype, .view = view});
}

static VectorOp *add_axes(const NestIteration *it, VectorOp *sum, Affine at, int first_axis) {
    VectorProgram *p = it->program;
    for (int axis = first_axis; axis < it->nest->axis_count; axis++)
        if (!dim_is(at.strides[axis], 0))
            sum = emit_term(p, sum, it->positions[axis], emit_size(p, at.strides[axis]));
    return sum;
}

/* Where rows are evenly spaced, their number saves dividing it into a position for each axis. */
static VectorOp *position_of(const NestIteration *it, Affine at) {
    VectorProgram *p = it->program;
    int rows = it->nest->row_axes;
    VectorOp *offset = emit_size(p, at.offset);
    if (rows == 0 || !affine_steps_by_row(it->nest, at, at.strides[rows - 1]))
        return add_axes(it, offset, at, 0);
    VectorOp *step = emit_size(p, at.strides[rows - 1]);
    return add_axes(it, emit_term(p, offset, it->site->row, step), at, rows);
}

/* The first lane's element, `further` on. A row local holds just the current row. */
static VectorOp *element_of(const NestIteration *it, Storage *storage, DType dtype, Affine at,
                            VectorOp *further) {
    VectorProgram *p = it->program;
    int local = find_row_local(it->site->region, storage);
    VectorOp *pointer, *position;
    if (!storage) {
        pointer = it->site->product;
        position = add_axes(it, it->site->product_start, at, it->nest->row_axes);
    } else if (local >= 0) {
        pointer = it->site->row_locals[local];
        position = add_axes(it, emit_size(p, at.offset), at, it->nest->row_axes);
        if (it->site->place)
            position = emit_term(p, position, it->site->place,
                                 emit_size(p, at.strides[it->nest->row_axes - 1]));
    } else {
        pointer = tensor_pointer(p, storage, &at.offset);
        if (dtype_size(dtype) != dtype_size(storage->dtype))
            pointer = EMIT_SCALAR(p, V_WORDS, dtype, pointer);
        position = position_of(it, at);
    }
    if (further)
        position = emit_arithmetic(p, V_PLUS, position, further);
    return EMIT_SCALAR(p, V_ELEMENT, dtype, pointer, position);
}

static Dim lane_stride(const NestIteration *it, Affine at) {
    return it->vector_axis == NO_AXIS ? dim_of(0) : at.strides[it->vector_axis];
}

/* Whether it stays within an int32 throughout the loops. */
static bool is_small(const Nest *nest, Affine at) {
    Dim low = at.offset, high = at.offset;
    for (int axis = 0; axis < nest->axis_count; axis++) {
        Dim reach = dim_mul(at.strides[axis], nest->axes[axis].extent);
        low = dim_add(low, dim_of(smaller(dim_lowest(reach), 0)));
        high = dim_add(high, dim_of(larger(dim_highest(reach), 0)));
    }
    return dim_lowest(low) >= INT32_MIN && dim_highest(high) <= INT32_MAX;
}

VectorOp *lower_index(const NestIteration *it, const Expr *index, DType dtype) {
    VectorProgram *p = it->program;
    Dim step = lane_stride(it, index->at);
    VectorOp *first = position_of(it, index->at);
    if (dim_is(step, 0))
        return lower_cast(p, first, dtype);
    bool narrow = dtype == INGOT_INT32 || (!is_wide(dtype) && is_small(it->nest, index->at));
    return lower_cast(
        p, EMIT_VECTOR(p, V_RAMP, narrow ? INGOT_INT32 : INGOT_INT64, first, emit_size(p, step)),
        dtype);
}

static DType bits_type(DType dtype) {
    return is_wide(dtype) ? INGOT_INT64 : INGOT_INT32;
}

static VectorOp *load_bits(VectorProgram *p, VectorOpcode opcode, VectorOp *element,
                           VectorOp *count, VectorOp *spacing) {
    VectorOp *bits = EMIT_VECTOR(p, opcode, bits_type(element->dtype), element, count, spacing);
    return EMIT_VECTOR(p, V_FROM_BITS, element->dtype, bits);
}

static VectorOp *gather(const NestIteration *it, const Expr *load, VectorOp *picked) {
    VectorProgram *p = it->program;
    Dim stride = lane_stride(it, load->at);
    VectorOp *element = element_of(it, load->storage, load->dtype, load->at, NULL);
    if (gathers_from_a_row(load, it->vector_axis))
        return EMIT_VECTOR(p, V_FROM_BITS, load->dtype,
                           EMIT_VECTOR(p, V_GATHER_NEAR, INGOT_INT32, element, it->count, picked,
                                       emit_size(p, load->operands[0]->size)));
    if (!dim_is(load->size, 1))
        picked = lower_operation(p, S_MUL, picked, emit_size(p, load->size));
    if (!dim_is(stride, 0))
        picked = lower_operation(
            p, S_ADD, picked,
            EMIT_VECTOR(p, V_RAMP, INGOT_INT64, emit_number(p, 0), emit_size(p, stride)));
    return load_bits(p, V_GATHER, element, it->count, picked);
}

VectorOp *lower_load(const NestIteration *it, const Expr *load) {
    VectorProgram *p = it->program;
    VectorOp *picked = load->operand_count ? it->values[load->operands[0]->position] : NULL;
    if (picked && picked->vector)
        return gather(it, load, picked);
    if (loads_by_tiles(load, it->vector_axis, it->tile_axis, p->lanes))
        return EMIT_VECTOR(p, V_FROM_BITS, load->dtype,
                           EMIT_VECTOR(p, V_TILE_COLUMN, bits_type(load->dtype),
                                       it->tiles[load->position], it->tile_column));

    VectorOp *further =
        picked ? emit_arithmetic(p, V_TIMES, picked, emit_size(p, load->size)) : NULL;
    VectorOp *element = element_of(it, load->storage, load->dtype, load->at, further);
    Dim stride = lane_stride(it, load->at);
    if (dim_is(stride, 0))
        return EMIT_SCALAR(p, V_LOAD, load->dtype, element);
    if (!dim_is(stride, 1)) {
        VectorOp *spacing = emit_size(p, stride);
        if (is_dense(stride)) /* this shows the C compiler that the lanes never lie apart */
            spacing = EMIT(p, V_REMAINDER, spacing, emit_number(p, 2));
        return load_bits(
            p, is_interleaved(load->dtype, stride, p->lanes) ? V_LOAD_INTERLEAVED : V_LOAD_STRIDED,
            element, it->count, spacing);
    }
    /* A tile's columns are more streams than the CPU's prefetchers follow. */
    if (it->tile_axis != NO_AXIS && load->storage &&
        dim_estimate(it->nest->axes[it->tile_axis].extent) > p->lanes &&
        dim_highest(load->at.strides[it->tile_axis]) > FAR_COLUMNS)
        EMIT(p, V_PREFETCH, element->operands[0],
             emit_arithmetic(p, V_PLUS, element->operands[1],
                             emit_number(p, 2 * CACHE_LINE / dtype_size(load->dtype))));
    if (is_number(it->count, p->lanes))
        return EMIT_VECTOR(p, V_LOAD, load->dtype, element);
    return EMIT_VECTOR(p, V_LOAD_MASKED, load->dtype, element, it->count);
}

VectorOp *lower_tile(const NestIteration *it, const Expr *load, VectorOp *columns) {
    VectorProgram *p = it->program;
    return EMIT_VECTOR(p, V_LOAD_TILE, bits_type(load->dtype),
                       element_of(it, load->storage, load->dtype, load->at, NULL), it->count,
                       emit_size(p, lane_stride(it, load->at)), columns);
}

static VectorOp *tile_of(const NestIteration *it, const Store *store) {
    return it->store_tiles[store - it->nest->stores.items];
}

void lower_tile_store(const NestIteration *it, const Store *store, VectorOp *columns) {
    VectorProgram *p = it->program;
    EMIT_VECTOR(p,
                stores_interleaved(it->nest, store, it->vector_axis, it->tile_axis, p->lanes)
                    ? V_STORE_INTERLEAVED
                    : V_STORE_TILE,
                INGOT_INT32, element_of(it, store->storage, store->value->dtype, store->at, NULL),
                it->count, emit_size(p, lane_stride(it, store->at)), columns, tile_of(it, store));
}

/* Its tail may then be a whole vector. A load that follows a masked store would wait for it. */
static bool fills_row_local(const NestIteration *it, const Store *store) {
    const Nest *nest = it->nest;
    if (find_row_local(it->site->region, store->storage) < 0 || it->site->place)
        return false;
    return it->site->rows ||
           (nest->axis_count == nest->row_axes + 1 && !store->reduces &&
            dim_is(store->at.offset, 0) &&
            dim_same(nest_extent(nest, 0, nest->axis_count), store->storage->elements));
}

void lower_store(const NestIteration *it, const Store *store, VectorOp *value) {
    VectorProgram *p = it->program;
    DType dtype = value->dtype;
    VectorOp *element = element_of(it, store->storage, dtype, store->at, NULL);
    Dim stride = lane_stride(it, store->at);
    if (!value->vector)
        EMIT(p, V_STORE, element, value);
    else if (tile_of(it, store))
        EMIT_VECTOR(p, V_SET_COLUMN, INGOT_INT32, tile_of(it, store), it->tile_column,
                    EMIT_VECTOR(p, V_TO_BITS, INGOT_INT32, value));
    else if (!dim_is(stride, 1))
        EMIT_VECTOR(p, V_STORE_STRIDED, bits_type(dtype), element,
                    EMIT_VECTOR(p, V_TO_BITS, bits_type(dtype), value), it->count,
                    emit_size(p, stride));
    else if (is_number(it->count, p->lanes) || fills_row_local(it, store))
        EMIT_VECTOR(p, V_STORE, dtype, element, value);
    else
        EMIT_VECTOR(p, V_STORE_MASKED, dtype, element, value, it->count);
}

VectorOp *spill(VectorProgram *p, VectorOp *vector) {
    DType dtype = vector->dtype;
    VectorOp *array = EMIT_SCALAR(p, V_ARRAY, dtype, emit_number(p, p->lanes));
    EMIT_VECTOR(p, V_STORE, dtype, EMIT_SCALAR(p, V_ELEMENT, dtype, array, emit_number(p, 0)),
                vector);
    return array;
}

/* The operators of ai.onnx.ml that prepare features and present results. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/tables.h"

#include <inttypes.h>
#include <math.h>

static Value *lower_array_feature_extractor(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 1, MAX_RANK, "the input");
    if (x->shape.rank == 1)
        x = ir_unsqueeze(b, x, 0);
    return ir_gather(b, x, ir_checked_position(b, flattened(b, l->inputs[1])), x->shape.rank - 1);
}

static Value *lower_binarizer(Lowering *l) {
    Builder *b = l->b;
    Value *x = as_real(b, l->inputs[0]);
    Value *above = ir_binary(b, S_LESS, ir_like(b, x, attr_float(l, "threshold", 0)), x);
    return ir_cast(b, above, l->inputs[0]->dtype);
}

/* One value for each feature, or one for all. */
static Value *per_feature(Builder *b, Value *values, const Value *x) {
    if (dim_is(values->shape.dims[0], 1))
        values = ir_squeeze(b, values, 0);
    return ir_broadcast(b, ir_cast(b, values, x->dtype), x->shape);
}

static Value *lower_scaler(Lowering *l) {
    Builder *b = l->b;
    Value *x = as_real(b, l->inputs[0]);
    Value *offsets = attr_float_vector(l, "offset"), *scales = attr_float_vector(l, "scale");
    if (offsets)
        x = ir_sub(b, x, per_feature(b, offsets, x));
    if (scales)
        x = ir_mul(b, x, per_feature(b, scales, x));
    return ir_cast(b, x, INGOT_FLOAT);
}

static Value *lower_imputer(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *missing;
    bool real = dtype_kind(x->dtype) == KIND_FLOAT;
    const char *name = real ? "imputed_value_floats" : "imputed_value_int64s";
    Value *fills = real ? attr_float_vector(l, name) : attr_int_vector(l, name);
    if (!fills)
        ir_invalid(b, "an input of %s needs the attribute '%s'", dtype_name(x->dtype), name);
    if (real) {
        float marker = attr_float(l, "replaced_value_float", 0);
        missing = isnan(marker) ? is_nan(b, x) : equals_number(b, x, marker);
    } else {
        Value *marker = ir_integer(b, INGOT_INT64, attr_int(l, "replaced_value_int64", 0));
        missing = ir_binary(b, S_EQUAL, ir_cast(b, x, INGOT_INT64), marker);
    }
    return ir_select(b, missing, per_feature(b, fills, x), x);
}

static Value *lower_normalizer(Lowering *l) {
    enum { BY_MAX, BY_L1, BY_L2 };
    Builder *b = l->b;
    Value *x = as_real(b, l->inputs[0]);
    require_rank(l, x, 1, 2, "the input");
    int kind = attr_choice(l, "norm", CHOICES("MAX", "L1", "L2"));
    Value *terms = kind == BY_MAX ? x : kind == BY_L1 ? ir_unary(b, S_ABS, x) : ir_mul(b, x, x);
    Value *norm = ir_reduce(b, kind == BY_MAX ? S_MAX : S_ADD, terms, 1u << (x->shape.rank - 1));
    if (kind == BY_L2)
        norm = ir_unary(b, S_SQRT, norm);
    norm = ir_select(b, equals_number(b, norm, 0), ir_like(b, x, 1), norm);
    return ir_cast(b, ir_div(b, x, norm), INGOT_FLOAT);
}

static Value *lower_feature_vectorizer(Lowering *l) {
    Builder *b = l->b;
    Ints widths = attr_ints(l, "inputdimensions");
    if (widths.count != l->input_count)
        ir_invalid(b, "'inputdimensions' has %d values for %d inputs", widths.count,
                   l->input_count);
    Value **parts = NEW(l->arena, Value *, widths.count);
    for (int i = 0; i < widths.count; i++) {
        Value *x = l->inputs[i];
        if (!x || widths.items[i] < 0 || widths.items[i] > DIM_LIMIT)
            ir_invalid(b, "input %d is absent, or its width is not a count", i);
        int row_axes = x->shape.rank > 1;
        x = ir_reshape(b, x,
                       SHAPE(shape_span(x->shape, 0, row_axes),
                             shape_span(x->shape, row_axes, x->shape.rank)));
        parts[i] = fit_axis(b, ir_cast(b, x, INGOT_FLOAT), 1, dim_of(widths.items[i]));
    }
    return ir_concat(b, parts, widths.count, 1);
}

static Value *lower_one_hot_encoder(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *categories = attr_labels(l, "cats_strings", "cats_int64s");
    require_rank(l, x, 0, MAX_RANK - 1, "the input");
    Dim count = categories->shape.dims[0];
    Value *places = find_among(
        l, x->dtype == INGOT_STRING ? x : cast_keeping_nan_apart(b, x, INGOT_INT64), categories);
    if (!attr_int(l, "zeros", 1))
        require_all(b, ir_binary(b, S_LESS, places, ir_size(b, count)),
                    "the input holds a category that the model does not know");
    places = ir_unsqueeze(b, ir_cast(b, places, INGOT_INT32), x->shape.rank);
    Value *hot = ir_binary(b, S_EQUAL, places, ir_cast(b, ir_iota(b, count), INGOT_INT32));
    return ir_cast(b, hot, INGOT_FLOAT);
}

static Value *default_of(const Lowering *l, DType dtype) {
    Value *given = attr_tensor(l, "default_tensor");
    if (given)
        return as_scalar(l, given, "'default_tensor'");
    if (dtype == INGOT_STRING)
        return text_constant(l->b, attr_string(l, "default_string", "_Unused"));
    if (dtype_kind(dtype) == KIND_FLOAT)
        return ir_number(l->b, dtype, attr_float(l, "default_float", -0.0f));
    return ir_integer(l->b, dtype, attr_int(l, "default_int64", -1));
}

static Value *translate(const Lowering *l, Value *keys, Value *values) {
    Builder *b = l->b;
    if (!keys || !values)
        ir_invalid(b, "the node lacks its keys or its values");
    values = with_shape(l, values, SHAPE(shape_elements(keys->shape)), "the values");
    values = ir_concat(b, OPERANDS(values, ir_unsqueeze(b, default_of(l, values->dtype), 0)), 0);
    return ir_gather(b, values, find_among(l, l->inputs[0], keys), 0);
}

/* From strings to integers or back, as the input's type says. */
static Value *translate_either_way(const Lowering *l, Value *strings, Value *integers) {
    bool from_strings = l->inputs[0]->dtype == INGOT_STRING;
    return translate(l, from_strings ? strings : integers, from_strings ? integers : strings);
}

static Value *lower_category_mapper(Lowering *l) {
    return translate_either_way(l, attr_text_vector(l, "cats_strings"),
                                attr_int_vector(l, "cats_int64s"));
}

static Value *lower_class_encoder(Lowering *l) {
    Value *classes = attr_text_vector(l, "classes_strings");
    return translate_either_way(l, classes, classes ? ir_iota(l->b, classes->shape.dims[0]) : NULL);
}

static Value *attr_of_any_type(const Lowering *l, const char *stem) {
    static const struct {
        const char *suffix;
        Value *(*read)(const Lowering *l, const char *name);
    } forms[] = {{"tensor", attr_tensor},
                 {"strings", attr_text_vector},
                 {"int64s", attr_int_vector},
                 {"floats", attr_float_vector}};
    Value *found = NULL;
    for (size_t i = 0; i < COUNT(forms) && !found; i++)
        found = forms[i].read(l, arena_printf(l->arena, "%s_%s", stem, forms[i].suffix));
    return found;
}

static Value *lower_label_encoder(Lowering *l) {
    return translate(l, attr_of_any_type(l, "keys"), attr_of_any_type(l, "values"));
}

static Value *lower_zip_map(Lowering *l) {
    Value *x = l->inputs[0], *keys = attr_labels(l, "classlabels_strings", "classlabels_int64s");
    require_rank(l, x, 1, 2, "the input");
    if (x->shape.rank == 1)
        x = ir_unsqueeze(l->b, x, 0);
    x = with_shape(l, x, SHAPE(x->shape.dims[0], keys->shape.dims[0]), "the input");
    set_output_map(l, 0, (MapParts){keys, ir_cast(l->b, x, INGOT_FLOAT)});
    return NULL;
}

static MapParts single_map(const Lowering *l) {
    MapParts map = input_map(l, 0);
    map.values = with_shape(l, map.values, map.keys->shape, "the map's values");
    return map;
}

/* [1, width], with each value at its place. The place `width` stands for nowhere. */
static Value *place_values(Builder *b, Value *values, Value *places, Dim width, Value *blank) {
    Value *row = ir_broadcast(b, blank, SHAPE(dim_add(width, dim_of(1)), dim_of(1)));
    row = scatter_rows(b, row, places, ir_unsqueeze(b, values, 1), SCATTER_REPLACE);
    return ir_reshape(b, slice_range(b, row, 0, dim_of(0), width), SHAPE(dim_of(1), width));
}

static Value *lower_dict_vectorizer(Lowering *l) {
    Builder *b = l->b;
    MapParts map = single_map(l);
    Value *vocabulary = attr_labels(l, "string_vocabulary", "int64_vocabulary");
    Value *blank =
        map.values->dtype == INGOT_STRING ? text_constant(b, "") : ir_like(b, map.values, 0);
    return place_values(b, map.values, find_among(l, map.keys, vocabulary),
                        vocabulary->shape.dims[0], blank);
}

static Value *lower_cast_map(Lowering *l) {
    static const DType types[] = {INGOT_FLOAT, INGOT_STRING, INGOT_INT64};
    Builder *b = l->b;
    MapParts map = single_map(l);
    require_type(l, map.keys, INTEGERS, "the map's keys");
    DType dtype = types[attr_choice(l, "cast_to", CHOICES("TO_FLOAT", "TO_STRING", "TO_INT64"))];
    bool text = dtype == INGOT_STRING || map.values->dtype == INGOT_STRING;
    Value *values =
        text ? cast_text(l, map.values, dtype) : cast_keeping_nan_apart(b, map.values, dtype);
    if (attr_choice(l, "map_form", CHOICES("DENSE", "SPARSE")) == 0) {
        Value *order = top_indices(b, map.keys, 0, map.keys->shape.dims[0], false);
        return ir_unsqueeze(b, ir_gather(b, values, order, 0), 0);
    }
    int64_t width = attr_int(l, "max_map", 1);
    if (width < 1 || width >= DIM_LIMIT)
        ir_invalid(b, "'max_map' is %" PRId64 ", but must be a positive count", width);
    Value *places =
        ir_binary(b, S_MIN, ir_cast(b, map.keys, INGOT_INT64), ir_size(b, dim_of(width)));
    Value *blank = dtype == INGOT_STRING ? text_constant(b, "0") : ir_number(b, dtype, 0);
    return place_values(b, values, places, dim_of(width), blank);
}

#define ML .domain = ML_DOMAIN

const OpDef ml_feature_ops[] = {
    {"ArrayFeatureExtractor", 1, {2, 2}, NUMBERS | STRINGS, lower_array_feature_extractor, ML},
    {"Binarizer", 1, {1, 1}, NUMBERS, lower_binarizer, ML},
    {"CastMap", 1, {1, 1}, 0, lower_cast_map, .containers = true, ML},
    {"CategoryMapper", 1, {1, 1}, INTEGERS | STRINGS, lower_category_mapper, ML},
    {"DictVectorizer", 1, {1, 1}, 0, lower_dict_vectorizer, .containers = true, ML},
    {"FeatureVectorizer", 1, {1, VARIADIC}, NUMBERS, lower_feature_vectorizer, ML},
    {"Imputer", 1, {1, 1}, NUMBERS, lower_imputer, ML},
    {"LabelEncoder", 1, {1, 1}, INTEGERS | STRINGS, lower_class_encoder, ML},
    {"LabelEncoder", 2, {1, 1}, NUMBERS | STRINGS, lower_label_encoder, ML},
    {"Normalizer", 1, {1, 1}, NUMBERS, lower_normalizer, ML},
    {"OneHotEncoder", 1, {1, 1}, NUMBERS | STRINGS, lower_one_hot_encoder, ML},
    {"Scaler", 1, {1, 1}, NUMBERS, lower_scaler, ML},
    {"ZipMap", 1, {1, 1}, FLOATS, lower_zip_map, ML},
    {0},
};

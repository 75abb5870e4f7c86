/* Linear models and support vector machines, as matrix products. */
#include "kernels/builtin/ml.h"
#include "onnx/ops/formulas.h"
#include "onnx/ops/scores.h"
#include "onnx/ops/tables.h"

#include <inttypes.h>

/* A list attribute cut into this many equal rows. */
static Value *attr_matrix(const Lowering *l, const char *name, int64_t rows, DType dtype) {
    Floats list = attr_floats(l, name);
    if (rows < 1 || list.count == 0 || list.count % rows != 0)
        ir_invalid(l->b, "'%s' has %d values, which do not make %" PRId64 " rows", name, list.count,
                   rows);
    Shape shape = SHAPE(dim_of(rows), dim_of(list.count / rows));
    return ir_cast(l->b, ir_constant(l->b, INGOT_FLOAT, shape, list.items), dtype);
}

static Value *dot_with_rows(Builder *b, Value *x, Value *rows) {
    ir_require(b, dim_equal(x->shape.dims[1], rows->shape.dims[1]),
               "the input has {} features but the model expects {}",
               SHAPE(x->shape.dims[1], rows->shape.dims[1]));
    return ir_matmul(b, x, ir_move_axis(b, rows, 0, 1));
}

static Value *add_attribute(const Lowering *l, Value *scores, const char *name) {
    Value *addend = attr_float_vector(l, name);
    if (!addend)
        return scores;
    return ir_add(l->b, scores,
                  ir_broadcast(l->b, ir_cast(l->b, addend, scores->dtype), scores->shape));
}

static Value *linear_scores(const Lowering *l, int64_t count) {
    Value *x = feature_rows(l);
    return add_attribute(l, dot_with_rows(l->b, x, attr_matrix(l, "coefficients", count, x->dtype)),
                         "intercepts");
}

static Value *finish_scores(const Lowering *l, Value *scores) {
    return ir_cast(l->b, post_transform(l->b, attr_post_transform(l), scores), INGOT_FLOAT);
}

static Value *lower_linear_regressor(Lowering *l) {
    return finish_scores(l, linear_scores(l, attr_int(l, "targets", 1)));
}

static Value *lower_linear_classifier(Lowering *l) {
    Value *labels = attr_labels(l, "classlabels_strings", "classlabels_ints");
    int64_t classes = labels->shape.dims[0].constant, count = attr_floats(l, "intercepts").count;
    Value *scores = linear_scores(l, count ? count : classes);
    if (count == 1 && classes == 2)
        scores = both_classes(l->b, scores, 0);
    l->outputs[1] = finish_scores(l, scores);
    return best_label(l->b, scores, labels);
}

/* The kernel function of each row of the input with each of `count` support vectors. */
static Value *similarities(const Lowering *l, int64_t count) {
    enum { LINEAR, POLYNOMIAL, RADIAL, SIGMOID };
    Builder *b = l->b;
    Value *x = feature_rows(l), *vectors = attr_matrix(l, "support_vectors", count, x->dtype);
    int kind = attr_choice(l, "kernel_type", CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"));
    if (kind == LINEAR)
        return dot_with_rows(b, x, vectors);
    Floats parameters = attr_floats(l, "kernel_params");
    if (parameters.count != 3)
        ir_invalid(b, "'kernel_params' must hold gamma, coef0 and the degree");
    float gamma = parameters.items[0], offset = parameters.items[1], degree = parameters.items[2];
    if (kind == RADIAL) { /* from differences, since |x|^2 - 2xv + |v|^2 would cancel */
        x = with_shape(l, x, SHAPE(x->shape.dims[0], vectors->shape.dims[1]), "the input");
        Value *gaps = ir_sub(b, ir_unsqueeze(b, x, 2), ir_move_axis(b, vectors, 0, 1));
        Value *distances = ir_squeeze(b, ir_reduce(b, S_ADD, ir_mul(b, gaps, gaps), 1u << 1), 1);
        return ir_unary(b, S_EXP, times(b, distances, -gamma));
    }
    Value *y = plus(b, times(b, dot_with_rows(b, x, vectors), gamma), offset);
    return kind == SIGMOID ? ir_unary(b, S_TANH, y) : ir_binary(b, S_POW, y, ir_like(b, y, degree));
}

static Value *lower_svm_regressor(Lowering *l) {
    Builder *b = l->b;
    int64_t count = attr_int(l, "n_supports", 0);
    Value *x = count > 0 ? similarities(l, count) : feature_rows(l);
    Value *y =
        add_attribute(l, dot_with_rows(b, x, attr_matrix(l, "coefficients", 1, x->dtype)), "rho");
    if (attr_int(l, "one_class", 0))
        y = ir_select(b, ir_binary(b, S_LESS, ir_like(b, y, 0), y), ir_like(b, y, 1),
                      ir_like(b, y, -1));
    return finish_scores(l, y);
}

/* One machine for each pair of classes i < j. */
typedef struct {
    Value *weights;        /* [pairs, support vectors] */
    Value *first, *second; /* int64 [pairs]: i and j */
} Pairs;

/* Row r of the coefficients holds each vector's weight against the r-th of the other classes. */
static Pairs pair_machines(const Lowering *l, Ints sizes, int64_t total) {
    Builder *b = l->b;
    int64_t classes = sizes.count, count = classes * (classes - 1) / 2, pair = 0;
    Floats coefficients = attr_floats(l, "coefficients");
    if (classes < 2 || coefficients.count != (classes - 1) * total ||
        attr_floats(l, "rho").count != count)
        ir_invalid(b,
                   "'coefficients' and 'rho' do not fit %" PRId64 " classes with %" PRId64
                   " support vectors",
                   classes, total);
    float *weights = NEW(l->arena, float, count *total);
    int64_t *first = NEW(l->arena, int64_t, count), *second = NEW(l->arena, int64_t, count);
    for (int64_t i = 0, i_start = 0; i < classes; i_start += sizes.items[i++])
        for (int64_t j = i + 1, j_start = i_start + sizes.items[i]; j < classes;
             j_start += sizes.items[j++], pair++) {
            for (int64_t v = i_start; v < i_start + sizes.items[i]; v++)
                weights[pair * total + v] = coefficients.items[(j - 1) * total + v];
            for (int64_t v = j_start; v < j_start + sizes.items[j]; v++)
                weights[pair * total + v] = coefficients.items[i * total + v];
            first[pair] = i;
            second[pair] = j;
        }
    return (Pairs){ir_constant(b, INGOT_FLOAT, SHAPE(dim_of(count), dim_of(total)), weights),
                   ir_constant(b, INGOT_INT64, SHAPE(dim_of(count)), first),
                   ir_constant(b, INGOT_INT64, SHAPE(dim_of(count)), second)};
}

static Value *count_votes(Builder *b, Value *decisions, Pairs pairs, Dim classes) {
    Value *winners = ir_select(b, ir_binary(b, S_LESS, ir_like(b, decisions, 0), decisions),
                               pairs.first, pairs.second);
    Value *votes = ir_binary(b, S_EQUAL, ir_unsqueeze(b, winners, 1), iota_along(b, classes, 1, 3));
    return ir_squeeze(b, ir_reduce(b, S_ADD, ir_cast(b, votes, INGOT_INT32), 1u << 2), 2);
}

/* Platt's sigmoid for each pair, then the class probabilities that agree best with them. */
static Value *class_probabilities(const Lowering *l, Value *decisions, Dim classes) {
    Builder *b = l->b;
    Value *slopes = ir_broadcast(b, attr_float_vector(l, "prob_a"), decisions->shape);
    Value *logits =
        add_attribute(l, ir_mul(b, ir_cast(b, decisions, INGOT_FLOAT), slopes), "prob_b");
    Value *p = ir_unary(b, S_SIGMOID, ir_unary(b, S_NEG, logits));
    p = clamp(b, p, ir_like(b, p, 1e-7), ir_like(b, p, 1 - 1e-7));
    return call_kernel(b, K_COUPLE_PAIRS, &p, 1,
                       (TensorType){INGOT_FLOAT, SHAPE(p->shape.dims[0], classes)}, SCALAR_SHAPE);
}

static Value *lower_svm_classifier(Lowering *l) {
    Builder *b = l->b;
    Value *labels = attr_labels(l, "classlabels_strings", "classlabels_ints");
    Dim classes = labels->shape.dims[0];
    Ints sizes = attr_ints(l, "vectors_per_class");
    int64_t total = 0;
    EACH (size, sizes) {
        if (*size < 0 || *size > INT32_MAX - total)
            ir_invalid(b, "'vectors_per_class' holds %" PRId64, *size);
        total += *size;
    }
    if (total == 0) {
        Value *scores = add_attribute(l, linear_scores(l, classes.constant), "rho");
        l->outputs[1] = finish_scores(l, scores);
        return best_label(b, scores, labels);
    }
    if (sizes.count != classes.constant)
        ir_invalid(b, "'vectors_per_class' needs one count for each label");
    Pairs pairs = pair_machines(l, sizes, total);
    Value *x = similarities(l, total);
    Value *decisions =
        add_attribute(l, dot_with_rows(b, x, ir_cast(b, pairs.weights, x->dtype)), "rho");
    Value *scores = decisions;
    if (attr_floats(l, "prob_a").count > 0)
        scores = class_probabilities(l, decisions, classes);
    else if (classes.constant == 2)
        scores = both_classes(b, decisions, 0);
    l->outputs[1] = finish_scores(l, scores);
    return best_label(b, count_votes(b, decisions, pairs, classes), labels);
}

const OpDef ml_linear_ops[] = {
    {"LinearClassifier",
     1,
     {1, 1},
     NUMBERS,
     lower_linear_classifier,
     .outputs = 2,
     .domain = ML_DOMAIN},
    {"LinearRegressor", 1, {1, 1}, NUMBERS, lower_linear_regressor, .domain = ML_DOMAIN},
    {"SVMClassifier", 1, {1, 1}, NUMBERS, lower_svm_classifier, .outputs = 2, .domain = ML_DOMAIN},
    {"SVMRegressor", 1, {1, 1}, NUMBERS, lower_svm_regressor, .domain = ML_DOMAIN},
    {0},
};

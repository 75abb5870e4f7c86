/* Every microkernel, the depthwise kernel and each form of Winograd's method, on drawn shapes,
 * against guard pages and a plain loop in float64. */
#include "guarded_kernels.h"
#include "kernels/conv/depthwise.h"
#include "kernels/gemm/microkernel.h"
#include "kernels/winograd/winograd.h"
#include "tensor/cast.h"

#include <math.h>

/* A convolution over one or two axes. A matmul is one with a single tap, and no window. */
typedef struct {
    DType a_type, b_type;
    bool a_zero, b_zero;
    int64_t block; /* of scales, or 0 */
    int64_t images, groups, n;
    ConvWindow window;

    int64_t m, k;
    Dense a, b, a_zero_point, b_zero_points, scales;
} Layer;

static WindowAxis axis_of(int64_t size, int64_t taps, int64_t stride, int64_t dilation) {
    const int64_t span = (taps - 1) * dilation + 1, pad = draw(span);
    size = larger(size, span);
    return (WindowAxis){size,     0,  (size + pad + draw(span) - span) / stride + 1, taps, stride,
                        dilation, pad};
}

static void set_number(const Dense *x, int64_t i, double number) {
    const int64_t size = dtype_size(x->dtype);
    cast_elements((Elements){INGOT_DOUBLE, &number, 0},
                  (Elements){x->dtype, (char *)x->data + i * size, 0}, 1, 0);
}

/* The caller frees them. An absent tensor is one 0. */
static double *numbers_of(const Dense *x) {
    double *numbers = calloc((size_t)elements_of(x) + 1, sizeof(double));
    if (x->data)
        cast_elements((Elements){x->dtype, x->data, dtype_size(x->dtype)},
                      (Elements){INGOT_DOUBLE, numbers, sizeof(double)}, elements_of(x), 0);
    return numbers;
}

/* Bytes take all their values. The rest are small whole numbers, whose sums are exact. */
static Dense whole_numbers(DType dtype, int64_t count) {
    Dense x = drawn((Dense){dtype, 1, {count}});
    for (int64_t i = 0; i < count; i++)
        if (dtype == INGOT_INT8 || dtype == INGOT_UINT8)
            ((uint8_t *)x.data)[i] = (uint8_t)draw(256);
        else
            set_number(&x, i, (double)(draw(16) - 8));
    return x;
}

static void draw_operands(Layer *l) {
    int64_t step = l->window.channels;
    l->m = l->images;
    l->k = step / l->groups;
    for (int64_t i = l->window.rank - 1; i >= 0; i--) {
        WindowAxis *axis = &l->window.axes[i];
        axis->step = step;
        step *= axis->size;
        l->m *= axis->positions;
        l->k *= axis->taps;
    }
    l->window.image_step = step;
    const int64_t columns = l->groups * l->n;
    const int64_t parameters = (l->block ? ceil_div(l->k, l->block) : 1) * columns;
    l->a_zero_point = l->b_zero_points = l->scales = (Dense){INGOT_UNDEFINED};
    l->a = whole_numbers(l->a_type, l->images * step);
    l->b = whole_numbers(l->b_type, l->k * columns);
    if (l->a_zero)
        l->a_zero_point = whole_numbers(l->a_type, 1);
    if (l->b_zero)
        l->b_zero_points = whole_numbers(l->block ? INGOT_FLOAT : l->b_type, parameters);
    if (l->block && dtype_size(l->b_type) == 1)
        l->scales = whole_numbers(INGOT_FLOAT16, parameters);
}

/* Where one tap of one output pixel lies in A, or -1 in the padding. */
static int64_t place_of(const ConvWindow *window, int64_t row, int64_t tap) {
    int64_t place = 0;
    for (int64_t i = window->rank - 1; i >= 0; i--) {
        const WindowAxis *x = &window->axes[i];
        const int64_t at = row % x->positions * x->stride + tap % x->taps * x->dilation - x->pad;
        if (at < 0 || at >= x->size)
            return -1;
        place += at * x->step;
        row /= x->positions, tap /= x->taps;
    }
    return place + row * window->image_step;
}

/* Frees the layer. The tolerance is a share of the largest result. */
static void expect_results(const Layer *l, const Dense *output, double tolerance) {
    const int64_t columns = l->groups * l->n, inputs = l->window.channels / l->groups;
    double *a = numbers_of(&l->a), *b = numbers_of(&l->b), *a_zero = numbers_of(&l->a_zero_point);
    double *zeros = numbers_of(&l->b_zero_points), *scales = numbers_of(&l->scales);
    double *differences = numbers_of(output), largest = 0, worst = 0;
    for (int64_t i = 0; i < l->k * columns; i++) {
        const int64_t own = (l->block ? i / columns / l->block * columns : 0) + i % columns;
        b[i] = (b[i] - (l->b_zero ? zeros[own] : 0)) * (l->scales.data ? scales[own] : 1);
    }
    for (int64_t i = 0; i < l->m * columns; i++)
        largest = fmax(largest, fabs(differences[i]));
    for (int64_t row = 0; row < l->m; row++)
        for (int64_t k = 0; k < l->k; k++) {
            const int64_t place = place_of(&l->window, row, k / inputs);
            for (int64_t n = 0; place >= 0 && n < columns; n++)
                differences[row * columns + n] -=
                    (a[place + n / l->n * inputs + k % inputs] - *a_zero) * b[k * columns + n];
        }
    for (int64_t i = 0; i < l->m * columns; i++)
        worst = isnan(differences[i]) ? INFINITY : fmax(worst, fabs(differences[i]));
    if (!(worst <= tolerance * largest) || isinf(worst))
        fail_msg("%d x %d x %d is off by %g of %g", (int)l->m, (int)l->k, (int)l->n, worst,
                 largest);
    void *owned[] = {a,
                     b,
                     a_zero,
                     zeros,
                     scales,
                     differences,
                     l->a.data,
                     l->b.data,
                     l->a_zero_point.data,
                     l->b_zero_points.data,
                     l->scales.data,
                     output->data};
    for (size_t i = 0; i < COUNT(owned); i++)
        free(owned[i]);
}

/* A descriptor, and the parameters of its epilogue. */
typedef struct {
    union {
        GemmDescriptor gemm;
        DepthwiseDescriptor depthwise;
        WinogradDescriptor winograd;
    };
    PostOp store;
} Parameters;

/* As generated code would. The post-op's first number is the size of an element. */
static int32_t copy_block(const void *arguments, ingot_work *work) {
    (void)work;
    const EpilogueArgs *args = arguments;
    const PostOp *store = (const PostOp *)args->params;
    const Block b = args->block;
    const int64_t size = store->numbers[0];
    for (int64_t r = 0; r < b.rows; r++)
        memcpy((char *)*args->tensors + ((b.row + r) * store->row_stride + b.column) * size,
               (const char *)b.values + r * b.stride * size, (size_t)(b.columns * size));
    return INGOT_KERNEL_OK;
}

/* `call` has the inputs, and `epilogue` lies in `p`. */
static void run_layer(const LibraryKernel *kernel, const Layer *l, Parameters *p,
                      EpilogueDescriptor *epilogue, KernelCall call, double tolerance) {
    static ingot_kernel *const epilogues[] = {copy_block};
    static const ingot_generated_table generated = {.kernel_count = 1, .kernels = epilogues};
    const DType type = dtype_size(l->a_type) == 1 ? INGOT_INT32 : l->a_type;
    const int64_t columns = l->groups * l->n;
    p->store = (PostOp){POST_STORE, 0, columns, 1, {dtype_size(type)}};
    *epilogue = (EpilogueDescriptor){dtype_size(type) == 4 && draw(2) ? EPILOGUE_POST_OPS
                                                                      : EPILOGUE_GENERATED,
                                     .first_param = offsetof(Parameters, store) / sizeof(int64_t),
                                     .first_tensor = call.input_count, .post_ops = 1 << POST_STORE};
    call.descriptor = p;
    call.descriptor_bytes = sizeof *p;
    call.services = &(ingot_services){.generated = &generated};
    call.output_count = 1;
    call.operands[call.input_count] = drawn((Dense){type, 2, {l->m, columns}});
    run_guarded(kernel, &call);
    expect_results(l, &call.operands[call.input_count], tolerance);
}

/* This CPU, with or without its extensions. Tiny caches let small problems take every loop order.
 */
static Cpu drawn_cpu(const MicrokernelTable *table) {
    Cpu cpu = cpu_of_machine(table->lanes, table->registers, draw(2) ? table->features : 0);
    if (draw(2))
        cpu = (Cpu){cpu.lanes, cpu.registers, cpu.features, 16 << 10, 48, 128, 64, draw(2)};
    return cpu;
}

static const struct {
    DType a, b;
    int64_t shortcuts;
    int64_t depth_unit; /* for narrow weights, which must be constants */
    double tolerance;
} kinds[] = {
    {INGOT_FLOAT, INGOT_FLOAT},
    {INGOT_FLOAT, INGOT_FLOAT},
    {INGOT_FLOAT, INGOT_FLOAT, GEMM_IN_16_BITS, 1, 2e-3},
    {INGOT_FLOAT, INGOT_FLOAT, GEMM_IN_16_BITS | GEMM_BY_FIP, 1, 2e-3},
    {INGOT_DOUBLE, INGOT_DOUBLE},
    {INGOT_INT32, INGOT_INT32},
    {INGOT_INT64, INGOT_INT64},
    {INGOT_UINT8, INGOT_INT8},
    {INGOT_INT8, INGOT_INT8},
    {INGOT_UINT8, INGOT_UINT8},
    {INGOT_FLOAT, INGOT_FLOAT16, 0, WEIGHT_ONLY_DEPTH_UNIT},
    {INGOT_FLOAT, INGOT_BFLOAT16, 0, WEIGHT_ONLY_DEPTH_UNIT},
    {INGOT_FLOAT, INGOT_INT8, 0, WEIGHT_ONLY_DEPTH_UNIT},
    {INGOT_FLOAT, INGOT_INT4, 0, WEIGHT_ONLY_DEPTH_UNIT},
    {INGOT_FLOAT, INGOT_INT4, GEMM_A_IN_BYTES, A_IN_BYTES_GROUP, 1e-4},
    {INGOT_FLOAT, INGOT_INT8, GEMM_A_IN_BYTES, A_IN_BYTES_GROUP, 1e-4},
    {INGOT_FLOAT, INGOT_FLOAT, GEMM_BY_FIP, 1, 2e-6},
    {INGOT_FLOAT, INGOT_FLOAT, GEMM_BY_FIP, 1, 2e-6},
    {INGOT_FLOAT, INGOT_FLOAT16, GEMM_BY_FIP, WEIGHT_ONLY_DEPTH_UNIT, 2e-6},
    {INGOT_FLOAT, INGOT_BFLOAT16, GEMM_BY_FIP, WEIGHT_ONLY_DEPTH_UNIT, 2e-6},
    {INGOT_FLOAT, INGOT_INT8, GEMM_BY_FIP, WEIGHT_ONLY_DEPTH_UNIT, 2e-6},
    {INGOT_FLOAT, INGOT_INT4, GEMM_BY_FIP, WEIGHT_ONLY_DEPTH_UNIT, 2e-6},
};

static Layer drawn_product(size_t kind) {
    const int64_t unit = larger(kinds[kind].depth_unit, 1), rank = draw(2) ? 0 : 1 + draw(2);
    const bool bytes = dtype_size(kinds[kind].a) == 1;
    Layer l = {kinds[kind].a,
               kinds[kind].b,
               bytes && draw(2),
               dtype_size(kinds[kind].b) == 1 && draw(2),
               unit > 1 ? unit * (1 + draw(3)) : 0,
               .images = rank      ? 1 + draw(2)
                         : draw(4) ? 1 + draw(draw(2) ? 8 : 120)
                                   : 1,
               .groups = rank && unit == 1 && !draw(3) ? 2 + draw(2) : 1,
               .n = 1 + draw(draw(3) ? 140 : 4)};
    if (kinds[kind].shortcuts == GEMM_BY_FIP && unit > 1)
        l.n = round_up(l.n, FIP_NR);
    l.window = (ConvWindow){rank, .channels = l.groups * round_up(1 + draw(rank ? 40 : 250), unit)};
    for (int i = 0; i < rank; i++)
        l.window.axes[i] = axis_of(1 + draw(8), 1 + draw(3), 1 + draw(2), 1 + !draw(4));
    draw_operands(&l);
    /* With this as the largest of each group, rounding to bytes changes nothing. */
    for (int64_t i = 0; kinds[kind].shortcuts == GEMM_A_IN_BYTES && i < elements_of(&l.a);
         i += unit)
        set_number(&l.a, i + draw(unit), INT8_MAX);
    if (l.block && !l.scales.data)
        l.block = l.k;
    return l;
}

/* Returns the row of the microkernel that ran it, and sets the bit of its loop order. */
static int run_product(const LibraryKernel *kernel, const MicrokernelTable *table,
                       unsigned *orders) {
    size_t kind;
    do
        kind = (size_t)draw(COUNT(kinds));
    while (kinds[kind].shortcuts & GEMM_BY_FIP && table->lanes != FIP_LANES);
    const Layer l = drawn_product(kind);
    const int64_t columns = l.groups * l.n;
    Parameters p = {.gemm = {{l.m, l.groups, l.n, l.k, kinds[kind].shortcuts, l.a_type, l.k,
                              draw(2), l.window, l.b_type, l.b_zero_points.dtype, l.scales.dtype,
                              l.block, kinds[kind].depth_unit || draw(3), 0, columns, 1, 1},
                             drawn_cpu(table)}};
    GemmProblem *problem = &p.gemm.problem;
    KernelCall call = {.input_count = 4, .operands = {l.a, l.b, l.a_zero_point, l.b_zero_points}};
    const MicrokernelTable *packers =
        problem->b_is_constant ? PACKING_MICROKERNELS : &built_in_microkernels_baseline;
    GemmPlan plan;
    gemm_geometry(packers, problem, &p.gemm.cpu, &plan);
    const Microkernel *row = plan.microkernel;
    Dense packed = {0};
    if (problem->b_is_constant) { /* as the compiler does */
        problem->b_packed_by = 1 + plan.row;
        packed = drawn((Dense){INGOT_UINT8, 1, {l.groups * plan.group_bytes}});
        gemm_pack(&plan, &(MatrixB){l.b.data, columns, 1, l.b_zero_points.data, l.scales.data, 1},
                  packed.data);
        call.operands[1] = packed;
        call.operands[3] = (Dense){0};
    }
    gemm_geometry(table, problem, &p.gemm.cpu, &plan);
    assert_ptr_equal(PACKING_MICROKERNELS->rows[plan.row], row);
    *orders |= 1U << plan.order;
    run_layer(kernel, &l, &p, &p.gemm.epilogue, call, kinds[kind].tolerance);
    free(packed.data);
    return plan.row;
}

static void every_microkernel_stays_within_its_memory(void **state) {
    (void)state;
    const LibraryKernel *kernels[ISA_COUNT] = RUNNABLE(gemm_kernel);
    const MicrokernelTable *tables[ISA_COUNT] = RUNNABLE(microkernels);
    for (int isa = 0; isa < ISA_COUNT && kernels[isa]; isa++) {
        uint64_t seen = 0;
        unsigned orders = 0;
        for (int trial = 0; trial < 1500; trial++)
            seen |= UINT64_C(1) << run_product(kernels[isa], tables[isa], &orders);
        assert_int_equal(orders, 1 << GEMM_BLOCKED | 1 << GEMM_RESIDENT | 1 << GEMM_STREAMING);
        for (int i = 0; i < tables[isa]->count; i++) {
            const Microkernel *row = tables[isa]->rows[i];
            const bool runs =
                !row->features || row->features & tables[isa]->features & cpu_features();
            if (runs && (!(row->shortcut & GEMM_BY_FIP) || tables[isa]->lanes == FIP_LANES) &&
                !(seen >> i & 1))
                fail_msg("row %d was never chosen", i);
        }
    }
}

static Layer drawn_thin_layer(LaneReading reading) {
    const int64_t taps[] = {3, 3, 5, 7, 2};
    Layer l = {reading != READS_BYTES ? INGOT_FLOAT
               : draw(2)              ? INGOT_INT8
                                      : INGOT_UINT8,
               INGOT_FLOAT,
               reading == READS_BYTES && draw(2),
               .images = 1 + draw(2),
               .groups = 16 + draw(draw(4) ? 40 : 150),
               .n = 1};
    int64_t inputs = 1;
    if (reading == READS_MIXED)
        inputs = 1 + draw(2), l.n = 2;
    if (reading == READS_SPLAT)
        l.groups = 1, inputs = 1 + draw(4), l.n = 4 + draw(60);
    l.window = (ConvWindow){1 + draw(2), .channels = l.groups * inputs};
    l.window.axes[0] = axis_of(1 + draw(4), 1 + draw(3), 1 + draw(2), 1);
    l.window.axes[l.window.rank - 1] =
        axis_of(1 + draw(draw(3) ? 20 : 70), taps[draw(reading == READS_SPLAT ? 4 : 5)],
                1 + draw(2), 1 + (reading != READS_SPLAT && !draw(4)));
    draw_operands(&l);
    return l;
}

static void depthwise_layers_stay_within_their_memory(void **state) {
    (void)state;
    const LibraryKernel *kernels[ISA_COUNT] = RUNNABLE(depthwise_kernel);
    const MicrokernelTable *tables[ISA_COUNT] = RUNNABLE(microkernels);
    for (int isa = 0; isa < ISA_COUNT && kernels[isa]; isa++)
        for (int trial = 0; trial < 160; trial++) {
            const LaneReading reading = READS_OWN + trial % (READING_COUNT - READS_OWN);
            const Layer l = drawn_thin_layer(reading);
            Parameters p = {.depthwise = {{l.window, l.a_type, 1, l.m, l.groups, l.groups * l.n},
                                          drawn_cpu(tables[isa])}};
            assert_int_equal(depthwise_reading(&p.depthwise.problem, &p.depthwise.cpu), reading);
            run_layer(kernels[isa], &l, &p, &p.depthwise.epilogue,
                      (KernelCall){.input_count = 3, .operands = {l.a, l.b, l.a_zero_point}}, 0);
        }
}

static WindowAxis winograd_axis(int outputs) {
    const int64_t stride = stride_of(outputs);
    return axis_of(1 + draw(18), taps_of(outputs), stride, 1 + (stride == 1 && !draw(4)));
}

static void run_winograd(const LibraryKernel *kernel, Cpu cpu, int form) {
    const bool on_the_fly = form == WINOGRAD_4X4_ON_THE_FLY,
               narrow = !on_the_fly && !(cpu.features & CPU_NEON_BF16) && !draw(3);
    Layer l = {INGOT_FLOAT, INGOT_FLOAT, .images = 1 + draw(2), .groups = 1, .n = 5 + draw(80)};
    l.window = (ConvWindow){
        2,
        0,
        round_up(cpu.lanes + draw(30), on_the_fly ? cpu.lanes : 1),
        {winograd_axis(winograd_forms[form].height), winograd_axis(winograd_forms[form].width)}};
    draw_operands(&l);
    if (draw(2)) /* which has the guard compute some tiles directly */
        memset(l.a.data, 0, (size_t)draw(elements_of(&l.a) / 2) * sizeof(float));
    Parameters p = {
        .winograd = {{l.window, l.images, l.n, form, narrow ? GEMM_IN_16_BITS : 0}, cpu}};
    WinogradPlan plan;
    winograd_geometry(PACKING_MICROKERNELS, &p.winograd.problem, &cpu, &plan);
    Dense packed = drawn((Dense){INGOT_UINT8, 1, {plan.packed_bytes}});
    float *room = calloc((size_t)(plan.points * l.window.channels * plan.product.nr), sizeof *room);
    winograd_pack(&plan, l.b.data, room, packed.data);
    run_layer(kernel, &l, &p, &p.winograd.epilogue,
              (KernelCall){.input_count = 2, .operands = {l.a, packed}}, narrow ? 5e-3 : 2e-5);
    free(room);
    free(packed.data);
}

static void winograd_layers_stay_within_their_memory(void **state) {
    (void)state;
    const LibraryKernel *kernels[ISA_COUNT] = RUNNABLE(winograd_kernel);
    const MicrokernelTable *tables[ISA_COUNT] = RUNNABLE(microkernels);
    for (int isa = 0; isa < ISA_COUNT && kernels[isa]; isa++)
        for (int trial = 0; trial < 60; trial++)
            if (trial % WINOGRAD_FORM_COUNT != WINOGRAD_4X4_ON_THE_FLY || isa == ISA_AVX512)
                run_winograd(kernels[isa], drawn_cpu(tables[isa]), trial % WINOGRAD_FORM_COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_microkernel_stays_within_its_memory),
        cmocka_unit_test(depthwise_layers_stay_within_their_memory),
        cmocka_unit_test(winograd_layers_stay_within_their_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The attributes that each operator has, by the schemas of ONNX and ONNX Runtime. A lowering reads
 * only those that it knows, so a misspelt one would otherwise leave a default in force. */
#include "onnx/importer.h"

#include <stdlib.h>
#include <string.h>

/* "axes<13" exists before opset 13, and "mode>=11" from opset 11 on. An operator without a row has
 * no attributes. */
typedef struct {
    const char *op, *names;
} AttributeNames;

static const AttributeNames standard_names[] = {
    {"Abs", "consumed_inputs<6"},
    {"Add", "axis<7 broadcast<7 consumed_inputs<6"},
    {"Affine", "alpha beta"},
    {"AffineGrid", "align_corners"},
    {"And", "axis<7 broadcast<7"},
    {"ArgMax", "axis keepdims select_last_index>=12"},
    {"ArgMin", "axis keepdims select_last_index>=12"},
    {"Attention", "is_causal kv_num_heads left_window_size>=25 q_num_heads qk_matmul_output_mode "
                  "right_window_size>=25 scale softcap softmax_precision"},
    {"AveragePool",
     "auto_pad ceil_mode>=10 count_include_pad>=7 dilations>=19 kernel_shape pads strides"},
    {"BatchNormalization",
     "consumed_inputs<6 epsilon is_test<7 momentum spatial<9 training_mode>=14"},
    {"Bernoulli", "dtype seed"},
    {"BitCast", "to"},
    {"BitShift", "direction"},
    {"BlackmanWindow", "output_datatype periodic"},
    {"Cast", "round_mode>=24 saturate>=19 to"},
    {"CastLike", "round_mode>=24 saturate>=19"},
    {"CausalConvWithState", "activation dilation>=29"},
    {"Ceil", "consumed_inputs<6"},
    {"Celu", "alpha"},
    {"CenterCropPad", "axes"},
    {"Clip", "consumed_inputs<6 max<11 min<11"},
    {"Col2Im", "dilations pads strides"},
    {"Compress", "axis"},
    {"Concat", "axis"},
    {"ConcatFromSequence", "axis new_axis"},
    {"Constant", "sparse_value>=11 value value_float>=12 value_floats>=12 value_int>=12 "
                 "value_ints>=12 value_string>=12 value_strings>=12"},
    {"ConstantOfShape", "value"},
    {"Conv", "auto_pad dilations group kernel_shape pads strides"},
    {"ConvInteger", "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose",
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"Crop", "border scale"},
    {"CumProd", "exclusive reverse"},
    {"CumSum", "exclusive reverse"},
    {"DFT", "axis<20 inverse onesided"},
    {"DeformConv", "dilations group kernel_shape offset_group pads strides"},
    {"DepthToSpace", "blocksize mode>=11"},
    {"DequantizeLinear", "axis>=13 block_size>=21 output_dtype>=23"},
    {"DequantizePacked", "format output_dtype shape"},
    {"Div", "axis<7 broadcast<7 consumed_inputs<6"},
    {"Dropout", "consumed_inputs<6 is_test<7 ratio<12 seed>=12"},
    {"Einsum", "equation"},
    {"Elu", "alpha consumed_inputs<6"},
    {"Equal", "axis<7 broadcast<7"},
    {"Exp", "consumed_inputs<6"},
    {"EyeLike", "dtype k"},
    {"Flatten", "axis"},
    {"Floor", "consumed_inputs<6"},
    {"GRU", "activation_alpha activation_beta activations clip direction hidden_size layout>=14 "
            "linear_before_reset>=3 output_sequence<7"},
    {"Gather", "axis"},
    {"GatherElements", "axis"},
    {"GatherND", "batch_dims>=12"},
    {"GeGLU", "approximate"},
    {"Gelu", "approximate"},
    {"Gemm", "alpha beta broadcast<7 transA transB"},
    {"GlobalLpPool", "p"},
    {"Greater", "axis<7 broadcast<7"},
    {"GridSample", "align_corners mode padding_mode"},
    {"GroupNormalization", "epsilon num_groups stash_type>=21"},
    {"GroupedMatMul", "transB"},
    {"HammingWindow", "alpha>=29 beta>=29 output_datatype periodic"},
    {"HannWindow", "output_datatype periodic"},
    {"HardSigmoid", "alpha beta consumed_inputs<6"},
    {"Hardmax", "axis"},
    {"If", "else_branch then_branch"},
    {"ImageScaler", "bias scale"},
    {"InstanceNormalization", "consumed_inputs<6 epsilon"},
    {"IsInf", "detect_negative detect_positive"},
    {"LRN", "alpha beta bias size"},
    {"LSTM", "activation_alpha activation_beta activations clip direction hidden_size input_forget "
             "layout>=14 output_sequence<7"},
    {"LayerNormalization", "axis epsilon stash_type"},
    {"LeakyRelu", "alpha consumed_inputs<6"},
    {"Less", "axis<7 broadcast<7"},
    {"LinearAttention", "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads>=29"},
    {"Log", "consumed_inputs<6"},
    {"LogCumSumExp", "axis"},
    {"LogSoftmax", "axis"},
    {"Loop", "body"},
    {"LpNormalization", "axis p"},
    {"LpPool", "auto_pad ceil_mode>=18 dilations>=18 kernel_shape p pads strides"},
    {"Max", "consumed_inputs<6"},
    {"MaxPool", "auto_pad ceil_mode>=10 dilations>=10 kernel_shape pads storage_order>=8 strides"},
    {"MaxRoiPool", "pooled_shape spatial_scale"},
    {"MaxUnpool", "kernel_shape pads strides"},
    {"Mean", "consumed_inputs<6"},
    {"MeanVarianceNormalization", "across_channels<9 axes>=9 epsilon>=29 normalize_variance<9"},
    {"MelWeightMatrix", "output_datatype"},
    {"Min", "consumed_inputs<6"},
    {"Mod", "fmod"},
    {"Mul", "axis<7 broadcast<7 consumed_inputs<6"},
    {"Multinomial", "dtype sample_size seed"},
    {"Neg", "consumed_inputs<6"},
    {"NegativeLogLikelihoodLoss", "ignore_index reduction"},
    {"NonMaxSuppression", "center_point_box"},
    {"OneHot", "axis"},
    {"Optional", "type"},
    {"Or", "axis<7 broadcast<7"},
    {"PRelu", "consumed_inputs<6"},
    {"Pack", "axis bits group_size output_type radix"},
    {"Pad", "mode paddings<2 pads>=2<11 value<11"},
    {"ParametricSoftplus", "alpha beta"},
    {"Pow", "axis<7 broadcast<7"},
    {"QLinearConv", "auto_pad dilations group kernel_shape pads strides"},
    {"QuantizeLinear", "axis>=13 block_size>=21 output_dtype>=21 precision>=23 saturate>=19"},
    {"RMSNormalization", "axis epsilon stash_type"},
    {"RNN", "activation_alpha activation_beta activations clip direction hidden_size layout>=14 "
            "output_sequence<7"},
    {"RandomNormal", "dtype mean scale seed shape"},
    {"RandomNormalLike", "dtype mean scale seed"},
    {"RandomUniform", "dtype high low seed shape"},
    {"RandomUniformLike", "dtype high low seed"},
    {"Range", "stash_type>=27"},
    {"Reciprocal", "consumed_inputs<6"},
    {"ReduceL1", "axes<18 keepdims noop_with_empty_axes>=18"},
    {"ReduceL2", "axes<18 keepdims noop_with_empty_axes>=18"},
    {"ReduceLogSum", "axes<18 keepdims noop_with_empty_axes>=18"},
    {"ReduceLogSumExp", "axes<18 keepdims noop_with_empty_axes>=18"},
    {"ReduceMax", "axes<18 keepdims noop_with_empty_axes>=18"},
    {"ReduceMean", "axes<18 keepdims noop_with_empty_axes>=18"},
    {"ReduceMin", "axes<18 keepdims noop_with_empty_axes>=18"},
    {"ReduceProd", "axes<18 keepdims noop_with_empty_axes>=18"},
    {"ReduceSum", "axes<13 keepdims noop_with_empty_axes>=13"},
    {"ReduceSumSquare", "axes<18 keepdims noop_with_empty_axes>=18"},
    {"RegexFullMatch", "pattern"},
    {"Relu", "consumed_inputs<6"},
    {"Reshape", "allowzero>=14 consumed_inputs<5 shape<5"},
    {"Resize", "antialias>=18 axes>=18 coordinate_transformation_mode>=11 cubic_coeff_a>=11 "
               "exclude_outside>=11 extrapolation_value>=11 keep_aspect_ratio_policy>=18 mode "
               "nearest_mode>=11"},
    {"ReverseSequence", "batch_axis time_axis"},
    {"RoiAlign", "coordinate_transformation_mode>=16 mode output_height output_width "
                 "sampling_ratio spatial_scale"},
    {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim"},
    {"STFT", "onesided"},
    {"Scale", "scale"},
    {"ScaledTanh", "alpha beta"},
    {"Scan", "body directions<9 num_scan_inputs scan_input_axes>=9 scan_input_directions>=9 "
             "scan_output_axes>=9 scan_output_directions>=9"},
    {"Scatter", "axis"},
    {"ScatterElements", "axis reduction>=16"},
    {"ScatterND", "reduction>=16"},
    {"Selu", "alpha consumed_inputs<6 gamma"},
    {"SequenceEmpty", "dtype"},
    {"SequenceMap", "body"},
    {"Shape", "end>=15 start>=15"},
    {"Shrink", "bias lambd"},
    {"Sigmoid", "consumed_inputs<6"},
    {"SimplifiedLayerNormalization", "axis epsilon stash_type"},
    {"Slice", "axes<10 ends<10 starts<10"},
    {"Softmax", "axis"},
    {"SoftmaxCrossEntropyLoss", "ignore_index reduction"},
    {"SpaceToDepth", "blocksize mode>=28"},
    {"Split", "axis num_outputs>=18 split<13"},
    {"SplitToSequence", "axis keepdims"},
    {"Sqrt", "consumed_inputs<6"},
    {"Squeeze", "axes<13"},
    {"StringNormalizer", "case_change_action is_case_sensitive locale stopwords"},
    {"StringSplit", "delimiter maxsplit"},
    {"Sub", "axis<7 broadcast<7 consumed_inputs<6"},
    {"Sum", "consumed_inputs<6"},
    {"SwiGLU", "alpha"},
    {"Swish", "alpha"},
    {"Tanh", "consumed_inputs<6"},
    {"TensorScatter", "axis mode"},
    {"TfIdfVectorizer", "max_gram_length max_skip_count min_gram_length mode ngram_counts "
                        "ngram_indexes pool_int64s pool_strings weights"},
    {"ThresholdedRelu", "alpha"},
    {"TopK", "axis k<10 largest>=11 sorted>=11"},
    {"Transpose", "perm"},
    {"Trilu", "upper"},
    {"Unique", "axis sorted"},
    {"Unpack", "axis bits group_size radix"},
    {"Unsqueeze", "axes<13"},
    {"Upsample", "height_scale<7 mode scales>=7<9 width_scale<7"},
    {"Xor", "axis<7 broadcast<7"},
    {0},
};

static const AttributeNames ml_names[] = {
    {"Binarizer", "threshold"},
    {"CastMap", "cast_to map_form max_map"},
    {"CategoryMapper", "cats_int64s cats_strings default_int64 default_string"},
    {"DictVectorizer", "int64_vocabulary string_vocabulary"},
    {"FeatureVectorizer", "inputdimensions"},
    {"Imputer",
     "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"LabelEncoder",
     "classes_strings<2 default_float>=2 default_int64 default_string default_tensor>=4 "
     "keys_floats>=2 keys_int64s>=2 keys_strings>=2 keys_tensor>=4 values_floats>=2 "
     "values_int64s>=2 values_strings>=2 values_tensor>=4"},
    {"LinearClassifier",
     "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform"},
    {"LinearRegressor", "coefficients intercepts post_transform targets"},
    {"Normalizer", "norm"},
    {"OneHotEncoder", "cats_int64s cats_strings zeros"},
    {"SVMClassifier", "classlabels_ints classlabels_strings coefficients kernel_params kernel_type "
                      "post_transform prob_a prob_b rho support_vectors vectors_per_class"},
    {"SVMRegressor", "coefficients kernel_params kernel_type n_supports one_class post_transform "
                     "rho support_vectors"},
    {"Scaler", "offset scale"},
    {"TreeEnsemble",
     "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
     "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true "
     "nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots"},
    {"TreeEnsembleClassifier",
     "base_values base_values_as_tensor>=3 class_ids class_nodeids class_treeids class_weights "
     "class_weights_as_tensor>=3 classlabels_int64s classlabels_strings nodes_falsenodeids "
     "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor>=3 nodes_missing_value_tracks_true "
     "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
     "nodes_values_as_tensor>=3 post_transform"},
    {"TreeEnsembleRegressor",
     "aggregate_function base_values base_values_as_tensor>=3 n_targets nodes_falsenodeids "
     "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor>=3 nodes_missing_value_tracks_true "
     "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
     "nodes_values_as_tensor>=3 post_transform target_ids target_nodeids target_treeids "
     "target_weights target_weights_as_tensor>=3"},
    {"ZipMap", "classlabels_int64s classlabels_strings"},
    {0},
};

static const AttributeNames microsoft_names[] = {
    {"Attention", "do_rotary mask_filter_value num_heads past_present_share_buffer "
                  "qkv_hidden_sizes rotary_embedding_dim scale unidirectional"},
    {"CDist", "metric"},
    {"CausalConvWithState",
     "activation channels_last dilation input_channel_offset input_channels ndim "
     "state_channels_last state_length state_update_capacity state_window"},
    {"ConvTransposeWithDynamicPads",
     "auto_pad dilations group kernel_shape output_padding strides"},
    {"CropAndResize", "extrapolation_value mode"},
    {"DecoderMaskedMultiHeadAttention",
     "mask_filter_value num_heads output_qk past_present_share_buffer scale"},
    {"DequantizeLinear", "axis"},
    {"DynamicQuantizeLSTM",
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"EmbedLayerNormalization", "epsilon mask_index_type"},
    {"FusedConv",
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"FusedGemm",
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"FusedMatMul", "alpha transA transB transBatchA transBatchB"},
    {"GatedRMSNorm", "activation epsilon"},
    {"GatherBlockQuantized", "bits block_size gather_axis quantize_axis"},
    {"GridSample", "align_corners mode padding_mode"},
    {"GroupQueryAttention",
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale sliding_window_cache smooth_softmax softcap v_quant_type"},
    {"LinearAttention", "chunk_size kv_num_heads q_num_heads scale state_window update_rule"},
    {"MRotaryEmbedding", "interleaved is_packed_batching mrope_layout mrope_section num_heads "
                         "rotary_embedding_dim scale"},
    {"MatMulBnb4", "K N block_size quant_type training_mode transB"},
    {"MatMulNBits", "K N accuracy_level bits block_size weight_prepacked"},
    {"MoE", "activation_alpha activation_beta activation_type k normalize_routing_weights "
            "swiglu_fusion swiglu_limit swiglu_limit_after_activation use_sparse_mixer"},
    {"MultiHeadAttention", "mask_filter_value num_heads scale unidirectional"},
    {"MurmurHash3", "positive seed"},
    {"NhwcMaxPool", "auto_pad ceil_mode dilations kernel_shape pads strides"},
    {"Pad", "mode"},
    {"QAttention",
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
    {"QEmbedLayerNormalization", "epsilon"},
    {"QGemm", "alpha transA transB"},
    {"QLinearAveragePool",
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"QLinearConcat", "axis"},
    {"QLinearConv", "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"QLinearGlobalAveragePool", "channels_last"},
    {"QLinearLeakyRelu", "alpha"},
    {"QLinearSoftmax", "axis opset"},
    {"QMoE", "accuracy_level activation_alpha activation_beta activation_type block_size "
             "expert_weight_bits fc1_expert_weight_bits fc2_expert_weight_bits "
             "fc3_expert_weight_bits k normalize_routing_weights quant_type swiglu_fusion "
             "swiglu_limit swiglu_limit_after_activation use_sparse_mixer weights_prepacked"},
    {"QuantizeLinear", "axis"},
    {"QuickGelu", "alpha"},
    {"RotaryEmbedding", "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {"ScaledSiLU", "alpha"},
    {"SimplifiedLayerNormalization", "axis epsilon stash_type"},
    {"SkipLayerNormalization", "epsilon"},
    {"SkipSimplifiedLayerNormalization", "epsilon"},
    {"SparseAttention",
     "do_rotary kv_num_heads num_heads rotary_interleaved scale sparse_block_size"},
    {"Tokenizer", "mark mincharnum pad_value separators tokenexp"},
    {"TransposeMatMul", "alpha transA transB"},
    {"Trilu", "upper"},
    {"UnfoldTensor", "dim size step"},
    {0},
};

static const char *names_of(const OpDef *def) {
    const AttributeNames *row = !def->domain                          ? standard_names
                                : strcmp(def->domain, ML_DOMAIN) == 0 ? ml_names
                                                                      : microsoft_names;
    while (row->op && strcmp(row->op, def->name) != 0)
        row++;
    return row->op ? row->names : "";
}

typedef struct {
    const char *name; /* not terminated */
    int length;
    bool in_opset;
} Entry;

/* Reads the next of a row's names. False at their end. */
static bool next_entry(const char **names, int opset, Entry *out) {
    const char *start = *names + strspn(*names, " "), *end = start + strcspn(start, " ");
    *out = (Entry){start, (int)strcspn(start, " <>"), true};
    for (const char *c = start + out->length; c < end; c++) {
        if (*c == '<')
            out->in_opset &= opset < strtol(c + 1, NULL, 10);
        else if (*c == '=')
            out->in_opset &= opset >= strtol(c + 1, NULL, 10);
    }
    *names = end;
    return end > start;
}

static bool lists(const char *names, int opset, const char *name) {
    for (Entry e; next_entry(&names, opset, &e);)
        if (e.in_opset && strncmp(name, e.name, (size_t)e.length) == 0 && !name[e.length])
            return true;
    return false;
}

void check_attribute_names(const Lowering *l) {
    if (!*l->def->name || l->node->attrs.count == 0) /* a custom operator checks its own */
        return;
    const char *names = names_of(l->def);
    EACH (attr, l->node->attrs) {
        bool is_listed = lists(names, l->opset, attr->name);
        for (const OnnxAttr *earlier = l->node->attrs.items; is_listed && earlier < attr; earlier++)
            if (strcmp(earlier->name, attr->name) == 0)
                ir_invalid(l->b, "it has the attribute '%s' twice; remove one", attr->name);
        /* ONNX leaves names that start with two underscores to tools. */
        if (is_listed || strncmp(attr->name, "__", 2) == 0 || !has_attr(l, attr->name))
            continue;
        Text known = {.arena = l->arena};
        for (Entry e; next_entry(&names, l->opset, &e);)
            if (e.in_opset)
                text_printf(&known, "%s '%.*s'", known.length ? "," : "", e.length, e.name);
        ir_invalid(l->b,
                   "it has the unknown attribute '%s'; correct or remove it. In opset %d the "
                   "operator takes%s",
                   attr->name, l->opset, known.length ? text_string(&known) : " none");
    }
}

"""Where the faults are planted in each network."""

from typing import NamedTuple


class Site(NamedTuple):
    """A fault, the first dumped layer that it reaches, and the nearest operator before that."""

    fault: str
    layer: str
    op_type: str = ""


def _bert(layer: int, part: str) -> str:
    node = {
        "query": "attention/self/query/Add",
        "key": "attention/self/key/Add",
        "probabilities": "attention/self/Softmax",
        "attention": "attention/output/LayerNorm/Add_1",
        "gelu": "intermediate/intermediate_act_fn/Mul_1",
        "output": "output/LayerNorm/Add_1",
    }[part]
    return f"/encoder/layer.{layer}/{node}_output_0"


_BERT_EMBEDDINGS = "/embeddings/LayerNorm/Add_1_output_0"

SITES = {
    "resnet18": [
        Site("bgr", "normalised", "Sub"),
        Site("upside_down", "normalised", "Sub"),
        Site("relu6_instead", "act1", "Relu"),
        Site("ceil_mode", "maxpool", "MaxPool"),
        Site("epsilon_1e-3", "layer1.0.bn2", "BatchNormalization"),
        Site("average_for_max", "maxpool", "MaxPool"),
        Site("reflected_padding", "layer1.1.bn2", "Conv"),
        Site("no_activation", "layer2.0.act1", "Relu"),
        Site("no_bias", "layer2.0.downsample", "BatchNormalization"),
        Site("dead_channel", "layer2.1.bn2", "BatchNormalization"),
        Site("transposed_weights", "layer2.1.act1", "Conv"),
        Site("one_sided_padding", "layer3.0.act1", "Conv"),
        Site("rolled_scales", "layer3.0.bn2", "Conv"),
        Site("leaky_relu_instead", "layer3.0.act2", "Relu"),
        Site("hwio_weights", "layer3.1.act1", "Conv"),
        Site("no_residual", "layer3.1.act2", "Add"),
        Site("flipped_kernel", "layer4.0.bn2", "Conv"),
        Site("dead_lane", "layer4.1.act1", "BatchNormalization"),
        Site("extra_relu", "layer4.1.bn2", "BatchNormalization"),
        Site("align_corners", "heatmap", "Resize"),
        Site("nearest_resize", "heatmap", "Resize"),
        Site("narrow_range", "layer1.1.act2"),
        Site("few_codes", "layer2.0.act2"),
        Site("half_scale", "layer2.1.act1"),
        Site("no_zero_point", "layer3.1.bn2"),
        Site("exchanged_names", "layer2.0.bn2"),
        Site("stale_part", "layer1.0.act2"),
        Site("channels_last", "layer3.0.act2"),
    ],
    "minilm": [
        Site("late_positions", _BERT_EMBEDDINGS, "Slice"),
        Site("epsilon_1e-5", _BERT_EMBEDDINGS, "Sqrt"),
        Site("no_mask", _bert(0, "probabilities"), "Add"),
        Site("no_bias", _bert(1, "query"), "Add"),
        Site("no_scale", _bert(1, "probabilities"), "Div"),
        Site("relu_instead", _bert(1, "gelu"), "Mul"),
        Site("softmax_axis", _bert(2, "probabilities"), "Softmax"),
        Site("no_activation", _bert(2, "gelu"), "Mul"),
        Site("norm_axis", _bert(2, "output"), "ReduceMean"),
        Site("transposed_weights", _bert(3, "key"), "MatMul"),
        Site("transposed_weights", _bert(3, "attention"), "MatMul"),
        Site("clamped", _bert(3, "output"), "Add"),
        Site("rolled_scales", _bert(4, "query"), "MatMul"),
        Site("no_mask", _bert(4, "probabilities"), "Add"),
        Site("reshaped_weights", _bert(4, "gelu"), "MatMul"),
        Site("bias_twice", _bert(4, "output"), "Add"),
        Site("overflow", _bert(0, "output"), "Pow"),
        Site("narrow_range", _bert(2, "gelu")),
        Site("exchanged_names", _bert(2, "query")),
        Site("unwritten_part", _bert(1, "output")),
    ],
    "dinov2": [
        Site("pixels_to_255", "normalised", "Sub"),
        Site("transposed_weights", "patches", "Conv"),
        Site("no_bias", "patches", "Conv"),
        Site("align_corners", "embeddings", "Resize"),
        Site("no_half_pixel", "embeddings", "Resize"),
        Site("epsilon_1e-5", "encoder.layer.0.norm1", "LayerNormalization"),
        Site("tanh_gelu", "encoder.layer.0.gelu", "Gelu"),
        Site("no_scale", "encoder.layer.1.probabilities", "Mul"),
        Site("dead_lane", "encoder.layer.1.value", "MatMul"),
        Site("no_residual", "encoder.layer.1", "Add"),
        Site("softmax_axis", "encoder.layer.2.probabilities", "Softmax"),
        Site("transposed_weights", "encoder.layer.2.attention", "MatMul"),
        Site("no_bias", "encoder.layer.2.norm2", "LayerNormalization"),
        Site("no_scale", "encoder.layer.2", "Mul"),
        Site("heads_not_transposed", "encoder.layer.3.attention", "Transpose"),
        Site("no_activation", "encoder.layer.3.gelu", "Gelu"),
        Site("dead_channel", "features", "LayerNormalization"),
        Site("few_codes", "encoder.layer.1.norm2"),
        Site("exchanged_names", "encoder.layer.3.key"),
        Site("stale_part", "encoder.layer.2.gelu"),
    ],
    "mobilenetv2": [
        Site("bgr", "normalised", "Sub"),
        Site("one_sided_padding", "stem", "Conv"),
        Site("relu_instead", "blocks.0.0.depthwise", "Clip"),
        Site("transposed_weights", "blocks.1.1.depthwise", "Conv"),
        Site("rolled_scales", "blocks.2.0", "Conv"),
        Site("reflected_padding", "blocks.2.1.depthwise", "Conv"),
        Site("no_residual", "blocks.3.2", "Add"),
        Site("extra_relu", "blocks.4.0", "Conv"),
        Site("no_bias", "blocks.4.2.depthwise", "Conv"),
        Site("dead_lane", "blocks.5.0", "Conv"),
        Site("narrow_range", "blocks.3.0"),
        Site("channels_last", "blocks.2.2"),
    ],
    "smollm2": [
        Site("epsilon_1e-3", "model.layers.0.norm1", "Sqrt"),
        Site("interleaved_rotary", "model.layers.0.q", "Add"),
        Site("no_mask", "model.layers.0.probabilities", "Add"),
        Site("relu_instead", "model.layers.0.silu", "Mul"),
        Site("interleaved_rotary", "model.layers.1.k", "Add"),
        Site("no_scale", "model.layers.1.probabilities", "Mul"),
        Site("transposed_weights", "model.layers.1.attention", "MatMul"),
        Site("no_residual", "model.layers.1", "Add"),
        Site("mask_off_by_one", "model.layers.2.probabilities", "Add"),
        Site("heads_not_transposed", "model.layers.2.attention", "Transpose"),
        Site("reshaped_weights", "model.layers.2.silu", "MatMul"),
        Site("stale_part", "model.layers.1.norm2"),
    ],
}

"""Published networks in plain PyTorch. Each returns its layers' outputs by name, in order."""

import torch
import torch.nn.functional as F
from torch import Tensor

Layers = dict[str, Tensor]


class Published(torch.nn.Module):
    """A checkpoint's weights, and layers that find theirs by name."""

    def __init__(self, checkpoint: dict[str, Tensor]) -> None:
        super().__init__()
        for name, values in checkpoint.items():
            self.register_buffer(name.replace(".", "_"), values.float())

    def _get(self, name: str) -> Tensor | None:
        return getattr(self, name.replace(".", "_"), None)

    def _affine(self, name: str) -> tuple[Tensor | None, Tensor | None]:
        return self._get(f"{name}.weight"), self._get(f"{name}.bias")

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, *self._affine(name))

    def _conv_norm(self, x: Tensor, conv: str, norm: str, **options: int) -> Tensor:
        statistics = self._get(f"{norm}.running_mean"), self._get(f"{norm}.running_var")
        x = F.conv2d(x, *self._affine(conv), **options)
        return F.batch_norm(x, *statistics, *self._affine(norm))


def _normalised(image: Tensor) -> Tensor:
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (image - mean) / deviation


def _heads(x: Tensor, count: int) -> Tensor:
    return x.reshape(1, -1, count, 64).transpose(1, 2)


class ResNet18(Published):
    """ResNet-18, with a class activation map as a second output."""

    def forward(self, image: Tensor) -> Layers:
        """Return the layers for an RGB image from 0 to 1."""
        seen = {}
        x = seen["normalised"] = _normalised(image)
        x = seen["act1"] = F.relu(self._conv_norm(x, "conv1", "bn1", stride=2, padding=3))
        x = seen["maxpool"] = F.max_pool2d(x, 3, 2, 1)
        for at in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
            stride = 1 if self._get(f"{at}.downsample.0.weight") is None else 2
            y = self._conv_norm(x, f"{at}.conv1", f"{at}.bn1", stride=stride, padding=1)
            y = seen[f"{at}.act1"] = F.relu(y)
            y = seen[f"{at}.bn2"] = self._conv_norm(y, f"{at}.conv2", f"{at}.bn2", padding=1)
            if stride == 2:
                x = self._conv_norm(x, f"{at}.downsample.0", f"{at}.downsample.1", stride=2)
                seen[f"{at}.downsample"] = x
            x = seen[f"{at}.act2"] = F.relu(y + x)
        seen["pool"] = F.adaptive_avg_pool2d(x, 1)
        seen["logits"] = self._linear(seen["pool"].flatten(1), "fc")
        cats = torch.from_numpy(self._get("fc.weight").numpy()[281:286, :, None, None])
        seen["heatmap"] = F.interpolate(F.conv2d(x, cats), (28, 28), mode="bilinear")
        return seen


class MobileNetV2(Published):
    """MobileNetV2."""

    _STAGES = ((2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1))  # blocks, and the first's stride

    def _depthwise(self, x: Tensor, at: str, norm: str, stride: int) -> Tensor:
        options = {"stride": stride, "padding": 1, "groups": int(x.shape[1])}
        return F.relu6(self._conv_norm(x, f"{at}.conv_dw", f"{at}.{norm}", **options))

    def forward(self, image: Tensor) -> Layers:
        """Return the layers for an RGB image from 0 to 1."""
        seen = {}
        x = seen["normalised"] = _normalised(image)
        x = seen["stem"] = F.relu6(self._conv_norm(x, "conv_stem", "bn1", stride=2, padding=1))
        x = seen["blocks.0.0.depthwise"] = self._depthwise(x, "blocks.0.0", "bn1", 1)
        x = seen["blocks.0.0"] = self._conv_norm(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
        for stage, (blocks, stride) in enumerate(self._STAGES, 1):
            for block in range(blocks):
                at = f"blocks.{stage}.{block}"
                y = F.relu6(self._conv_norm(x, f"{at}.conv_pw", f"{at}.bn1"))
                y = seen[f"{at}.depthwise"] = self._depthwise(y, at, "bn2", 1 if block else stride)
                y = self._conv_norm(y, f"{at}.conv_pwl", f"{at}.bn3")
                x = seen[at] = y + x if block else y
        x = seen["head"] = F.relu6(self._conv_norm(x, "conv_head", "bn2"))
        seen["logits"] = self._linear(F.adaptive_avg_pool2d(x, 1).flatten(1), "classifier")
        return seen


class DinoV2(Published):
    """The first four layers of the small DINOv2, with positions resized to 8x8 patches."""

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return F.layer_norm(x, (384,), *self._affine(name), eps=1e-6)

    def _embed(self, x: Tensor, seen: Layers) -> Tensor:
        x = F.conv2d(x, *self._affine("embeddings.patch_embeddings.projection"), stride=14)
        seen["patches"] = x
        positions = self._get("embeddings.position_embeddings")
        grid = positions[:, 1:].reshape(1, 37, 37, 384).permute(0, 3, 1, 2)
        x = (x + F.interpolate(grid, (8, 8), mode="bicubic")).reshape(1, 384, 64).transpose(1, 2)
        return torch.cat([self._get("embeddings.cls_token") + positions[:, :1], x], 1)

    def forward(self, image: Tensor) -> Layers:
        """Return the layers for an RGB image from 0 to 1."""
        seen = {"normalised": _normalised(image)}
        x = seen["embeddings"] = self._embed(seen["normalised"], seen)
        for at in (f"encoder.layer.{layer}" for layer in range(4)):
            y = seen[f"{at}.norm1"] = self._norm(x, f"{at}.norm1")
            for part in ("query", "key", "value"):
                seen[f"{at}.{part}"] = self._linear(y, f"{at}.attention.attention.{part}")
            q, k, v = (_heads(seen[f"{at}.{part}"], 6) for part in ("query", "key", "value"))
            y = seen[f"{at}.probabilities"] = (q @ k.transpose(2, 3) * 0.125).softmax(-1)
            y = (y @ v).transpose(1, 2).reshape(1, -1, 384)
            y = seen[f"{at}.attention"] = self._linear(y, f"{at}.attention.output.dense")
            x = y * self._get(f"{at}.layer_scale1.lambda1") + x
            y = seen[f"{at}.norm2"] = self._norm(x, f"{at}.norm2")
            y = seen[f"{at}.gelu"] = F.gelu(self._linear(y, f"{at}.mlp.fc1"))
            y = self._linear(y, f"{at}.mlp.fc2")
            x = seen[at] = y * self._get(f"{at}.layer_scale2.lambda1") + x
        seen["features"] = self._norm(x, "layernorm")
        return seen


class SmolLM2(Published):
    """The first three layers of SmolLM2-135M: RMS norms, rotary positions and grouped keys."""

    def _norm(self, x: Tensor, name: str) -> Tensor:
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)
        return x * self._get(f"{name}.weight")

    def forward(self, input_ids: Tensor) -> Layers:
        """Return the layers for one sequence of tokens."""
        length = int(input_ids.shape[1])
        angles = torch.arange(length)[:, None] * 1e5 ** (torch.arange(32) / -32)
        cos, sin, mask = (
            torch.tensor(table.tolist())  # constants, and not the steps that made them
            for table in (
                angles.cos().repeat(1, 2),
                angles.sin().repeat(1, 2),
                torch.full((length, length), -1e9).triu(1),
            )
        )
        seen = {}
        x = seen["embeddings"] = F.embedding(input_ids, self._get("model.embed_tokens.weight"))
        for at in (f"model.layers.{layer}" for layer in range(3)):
            y = seen[f"{at}.norm1"] = self._norm(x, f"{at}.input_layernorm")
            for part, heads in (("q", 9), ("k", 3)):
                z = _heads(self._linear(y, f"{at}.self_attn.{part}_proj"), heads)
                seen[f"{at}.{part}"] = z * cos + torch.cat([-z[..., 32:], z[..., :32]], -1) * sin
            v = seen[f"{at}.v"] = self._linear(y, f"{at}.self_attn.v_proj")
            k, v = (z[:, :, None] for z in (seen[f"{at}.k"], _heads(v, 3)))
            k, v = (torch.cat([z] * 3, 2).reshape(1, 9, length, 64) for z in (k, v))
            y = seen[f"{at}.q"] @ k.transpose(2, 3) * 0.125 + mask
            y = seen[f"{at}.probabilities"] = y.softmax(-1)
            y = (y @ v).transpose(1, 2).reshape(1, -1, 576)
            y = seen[f"{at}.attention"] = self._linear(y, f"{at}.self_attn.o_proj")
            x = y + x
            y = seen[f"{at}.norm2"] = self._norm(x, f"{at}.post_attention_layernorm")
            gate = seen[f"{at}.silu"] = F.silu(self._linear(y, f"{at}.mlp.gate_proj"))
            y = gate * self._linear(y, f"{at}.mlp.up_proj")
            x = seen[at] = self._linear(y, f"{at}.mlp.down_proj") + x
        seen["hidden"] = self._norm(x, "model.norm")
        return seen


class EfficientNet(Published):
    """EfficientNet-B0: SiLU, and a gate on each block's channels."""

    _STAGES = ((2, 2), (2, 2), (3, 2), (3, 1), (4, 2), (1, 1))  # blocks, and the first's stride

    def _gated(self, x: Tensor, at: str, norm: str, stride: int, seen: Layers) -> Tensor:
        padding = int(self._get(f"{at}.conv_dw.weight").shape[-1]) // 2
        options = {"stride": stride, "padding": padding, "groups": int(x.shape[1])}
        x = self._conv_norm(x, f"{at}.conv_dw", f"{at}.{norm}", **options)
        x = seen[f"{at}.depthwise"] = F.silu(x)
        y = F.silu(F.conv2d(F.adaptive_avg_pool2d(x, 1), *self._affine(f"{at}.se.conv_reduce")))
        return x * F.conv2d(y, *self._affine(f"{at}.se.conv_expand")).sigmoid()

    def forward(self, image: Tensor) -> Layers:
        """Return the layers for an RGB image from 0 to 1."""
        seen = {}
        x = seen["normalised"] = _normalised(image)
        x = seen["stem"] = F.silu(self._conv_norm(x, "conv_stem", "bn1", stride=2, padding=1))
        x = self._gated(x, "blocks.0.0", "bn1", 1, seen)
        x = seen["blocks.0.0"] = self._conv_norm(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
        for stage, (blocks, stride) in enumerate(self._STAGES, 1):
            for block in range(blocks):
                at = f"blocks.{stage}.{block}"
                y = F.silu(self._conv_norm(x, f"{at}.conv_pw", f"{at}.bn1"))
                y = self._gated(y, at, "bn2", 1 if block else stride, seen)
                y = self._conv_norm(y, f"{at}.conv_pwl", f"{at}.bn3")
                x = seen[at] = y + x if block else y
        x = seen["head"] = F.silu(self._conv_norm(x, "conv_head", "bn2"))
        seen["logits"] = self._linear(F.adaptive_avg_pool2d(x, 1).flatten(1), "classifier")
        return seen


class WhisperEncoder(Published):
    """The encoder of the tiny Whisper: two convolutions along time, then four layers."""

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return F.layer_norm(x, (384,), *self._affine(name))

    def forward(self, spectrogram: Tensor) -> Layers:
        """Return the layers for the logarithms of 80 mel bands."""
        seen = {}
        x = seen["conv1"] = F.gelu(F.conv1d(spectrogram, *self._affine("conv1"), padding=1))
        x = seen["conv2"] = F.gelu(F.conv1d(x, *self._affine("conv2"), stride=2, padding=1))
        x = seen["embeddings"] = x.transpose(1, 2) + self._get("embed_positions.weight")
        for at in (f"layers.{layer}" for layer in range(4)):
            y = seen[f"{at}.norm1"] = self._norm(x, f"{at}.self_attn_layer_norm")
            q, k, v = (self._linear(y, f"{at}.self_attn.{part}_proj") for part in "qkv")
            seen[f"{at}.value"] = v
            q, k, v = (_heads(z, 6) for z in (q, k, v))
            y = seen[f"{at}.probabilities"] = (q @ k.transpose(2, 3) * 0.125).softmax(-1)
            y = (y @ v).transpose(1, 2).reshape(1, -1, 384)
            x = seen[f"{at}.attended"] = self._linear(y, f"{at}.self_attn.out_proj") + x
            y = self._linear(self._norm(x, f"{at}.final_layer_norm"), f"{at}.fc1")
            y = seen[f"{at}.gelu"] = F.gelu(y)
            x = seen[at] = self._linear(y, f"{at}.fc2") + x
        seen["features"] = self._norm(x, "layer_norm")
        return seen

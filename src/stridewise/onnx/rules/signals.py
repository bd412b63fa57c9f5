"""Fourier transforms, which run on the CPU, and the mel scale. A last axis holds complex parts."""

import math

import stridewise as sw
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.shapes import as_axis
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import ElementType, Float, Int, rule
from stridewise.tensors.tensor import Tensor

_MEL_BREAK = 700  # hertz, above which the mel scale is nearly logarithmic


@rule("DFT", since=17)
def dft_17(
    x: Tensor, dft_length: Int | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    return dft(x, dft_length, axis, inverse=inverse, onesided=onesided)


@rule("DFT", since=20)
def dft(
    x: Tensor,
    dft_length: Int | None = None,
    axis: Int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    axis = as_axis(-2 if axis is None else axis, x.ndim)
    if axis == x.ndim - 1 or x.shape[-1] not in (1, 2):
        raise ShapeError(
            f"shape {x.shape} must end in an axis of 1 or 2 parts, after the signal's axis {axis}."
        )
    if onesided and not inverse and x.shape[-1] == 2:
        raise ArgumentError(f"a complex signal, of shape {x.shape}, has no one-sided transform.")
    parts = sw.unstack(widened(x).to("cpu"), axis=-1)
    signal = parts[0] if len(parts) == 1 else parts[0] + parts[1] * 1j
    if onesided and inverse:
        return sw.fft.irfft(signal, n=dft_length, axis=axis)[..., None].to(dtype=x.dtype)
    transform = sw.fft.ifft if inverse else sw.fft.rfft if onesided else sw.fft.fft
    y = transform(signal, n=dft_length, axis=axis)
    return sw.stack([sw.real(y), sw.imag(y)], axis=-1).to(dtype=x.dtype)


@rule("STFT", since=17, untrained=(2,))
def stft(
    signal: Tensor,
    frame_step: Int,
    window: Tensor | None = None,
    frame_length: Int | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    x = signal[..., None] if signal.ndim == 2 else signal  # as PyTorch exports a real signal
    if x.ndim != 3:
        raise ShapeError(f"the signal must be (batch, length, 1 or 2), not {x.shape}.")
    if frame_length is None:
        frame_length = x.shape[1] if window is None else window.size
    if window is not None and window.shape != (frame_length,):
        raise ShapeError(f"frames of {frame_length} cannot have a window of shape {window.shape}.")
    if frame_step < 1 or not 0 < frame_length <= x.shape[1]:
        raise ArgumentError(
            f"{x.shape[1]} samples have no frames of {frame_length}, {frame_step} apart."
        )
    starts = sw.arange(0, x.shape[1] - frame_length + 1, frame_step)
    # In float32, faint bins round to 0, and models that take a phase as atan(imag / real) get NaN.
    frames = x.to("cpu").to(dtype=sw.float64)[:, starts[:, None] + sw.arange(frame_length)]
    frames = frames if window is None else frames * window.to("cpu")[:, None]
    return dft(frames, onesided=onesided).to(dtype=x.dtype)


@rule("MelWeightMatrix", since=17)
def mel_weight_matrix(
    num_mel_bins: Int,
    dft_length: Int,
    sample_rate: Int,
    lower_edge_hertz: Float,
    upper_edge_hertz: Float,
    *,
    output_datatype: ElementType = sw.float32,
) -> Tensor:
    is_in_band = 0 <= lower_edge_hertz <= upper_edge_hertz <= sample_rate / 2
    if min(num_mel_bins, dft_length, sample_rate) < 1 or not is_in_band:
        raise ArgumentError(
            f"a transform of {dft_length} samples at {sample_rate} Hz has no {num_mel_bins} bands "
            f"from {lower_edge_hertz} to {upper_edge_hertz} Hz."
        )
    low, high = (math.log1p(x / _MEL_BREAK) for x in (lower_edge_hertz, upper_edge_hertz))
    mels = sw.linspace(low, high, num_mel_bins + 2, endpoint=False, dtype=sw.float64)
    corners = sw.floor(_MEL_BREAK * sw.expm1(mels) * (dft_length + 1) / sample_rate)
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    distance = sw.arange(dft_length // 2 + 1, dtype=sw.float64)[:, None] - peak
    slope = sw.maximum(sw.where(distance < 0, peak - left, right - peak), 1)
    return sw.maximum(1 - abs(distance) / slope, 0).to(dtype=output_datatype)

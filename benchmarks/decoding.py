"""Prints how fast SmolLM2-135M decodes with weights of each width, beside PyTorch.

It needs transformers, as `python -m benchmarks.models --help` describes.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

import stridewise as sw
from benchmarks import data  # noqa: F401 (it puts the examples on the path)
from benchmarks.comparison import time_in_turn
from benchmarks.worker import Worker
from stridewise.backends.cpu.device import CPU

_TEXT = (
    "The Rhine rises in the Swiss Alps and flows north for more than a thousand kilometres. It "
    "forms part of the border between France and Germany, passes the cities of Bonn and Cologne, "
    "and reaches the North Sea in the Netherlands."
)
_DECODED = 8  # of its tokens; the others are the prompt
_BLOCK_BYTES = 1 << 30  # beyond any cache


class Case(NamedTuple):
    """A library with weights of one dtype, and the relative L2 error allowed in its logits."""

    library: str
    weights: str
    tolerance: float


# The first gives the right logits. The checkpoint is in bfloat16, so only int8 rounds our weights.
CASES = [
    Case("pytorch", "float32", 0),
    Case("pytorch", "bfloat16", np.inf),
    Case("ours", "float32", 1e-4),
    Case("ours", "bfloat16", 1e-4),
    Case("ours", "int8", 0.15),
]
_COLUMNS = (
    "Library", "Weights", "Error", "Tokens/s", "Over our float32", "Share of bandwidth", "Peak MB",
)  # fmt: skip


def _error(logits: np.ndarray, expected: np.ndarray) -> float:
    """Return that of the worst token, less the shift of all its logits, which softmax ignores."""
    errors, centred = (x - x.mean(1, keepdims=True) for x in (logits - expected, expected))
    return float(np.max(np.linalg.norm(errors, axis=1) / np.linalg.norm(centred, axis=1)))


def _read(folder: Path) -> tuple[list[int], int]:
    """Return the text's tokens, and the number of weights, each of which a token reads once."""
    from tokenizers import Tokenizer  # the release that transformers brings

    encoded = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(_TEXT)
    tensors = sw.load_all(folder / "model.safetensors", mmap=True)
    return list(encoded.ids), sum(x.size for x in tensors.values())


def main() -> None:
    """Run each case in a process of its own, and fail if our logits are wrong."""
    import language
    import llama

    parser = argparse.ArgumentParser(prog="python -m benchmarks.decoding", description=__doc__)
    add = parser.add_argument
    add("--rounds", type=int, default=5, help="turns that each case takes (default: %(default)s)")
    add("--threads", type=int, default=sw.get_num_threads(), help="for every library")
    options = parser.parse_args()
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    folder = language.download_model(llama.REPOSITORY)
    tokens, count = _read(folder)
    text = {"folder": folder, "prompt": tokens[:-_DECODED], "tokens": tokens[-_DECODED:]}

    with ExitStack() as stack:
        *workers, reader = (
            stack.enter_context(Worker(f"decoding.{library}", options.threads))
            for library in (*(case.library for case in CASES), "ours")
        )
        reader.ask("load", "reader", {"nbytes": _BLOCK_BYTES})
        for worker, case in zip(workers, CASES, strict=True):
            worker.ask("load", "decoder", text | {"weights": case.weights})
        logits = [np.stack(worker.ask("results")) for worker in workers]
        *times, (reading,) = time_in_turn([*workers, reader], options.rounds)
        peaks = [worker.ask("peak_memory") for worker in workers]

    bandwidth, errors = _BLOCK_BYTES / reading, [_error(x, logits[0]) for x in logits]
    rates = {case[:2]: _DECODED / seconds for case, (seconds,) in zip(CASES, times, strict=True)}
    print(
        f"{CPU.target.cpu}, {options.threads} threads, which read {bandwidth / 1e9:.1f} GB/s; "
        f"a prompt of {len(tokens) - _DECODED} tokens\n"
    )
    print(f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|")
    for ((library, weights), rate), error, peak in zip(rates.items(), errors, peaks, strict=True):
        share = rate * count * np.dtype(getattr(sw, weights)).itemsize / bandwidth
        gain = rate / rates["ours", "float32"]
        figures = f"{error:.1e} | {rate:.1f} | {gain:.2f} | {share:.0%} | {peak / 1e6:.0f}"
        print(f"| {library} | {weights} | {figures} |")
    if wrong := [x.weights for x, e in zip(CASES, errors, strict=True) if not e <= x.tolerance]:
        raise SystemExit(f"The logits are wrong with weights of {', '.join(wrong)}.")


if __name__ == "__main__":
    main()

"""The training loop that the classifiers share."""

import math
from collections.abc import Callable

from commands import InputError
from rich.console import Console
from rich.progress import Progress, TextColumn

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import Tensor, nn

WARM_UP = 0.1  # the share of the steps over which the learning rate rises


def fit(
    model: nn.Module,
    optimizer: sw.optim.Optimizer,
    images: Tensor,
    labels: Tensor,
    *,
    epochs: int,
    batch_size: int,
    prepare: Callable[[Tensor], Tensor] = lambda batch: batch,
) -> None:
    """Train on shuffled batches, each passed through `prepare`, with a progress bar on stderr."""
    starts = range(0, len(images), batch_size)
    steps = epochs * len(starts)
    peaks = [float(group["lr"]) for group in optimizer.param_groups]
    columns = (*Progress.get_default_columns(), TextColumn("loss {task.fields[loss]:.3f}"))
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=steps, loss=math.nan)
        for epoch in range(epochs):
            order, total = sw.random.permutation(len(images)), 0.0
            for done, start in enumerate(starts):
                share = rate_share(epoch * len(starts) + done, steps)
                for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                    group["lr"] = peak * share
                chosen = order[start : start + batch_size]
                total += step(model, optimizer, prepare(images[chosen]), labels[chosen]).item()
                if not math.isfinite(total):
                    raise InputError(f"the loss became {total} in epoch {epoch + 1}")
                title = f"Epoch {epoch + 1}/{epochs}"
                progress.update(task, advance=1, description=title, loss=total / (done + 1))


def step(model: nn.Module, optimizer: sw.optim.Optimizer, x: Tensor, labels: Tensor) -> Tensor:
    """Learn from one batch, and return its loss."""
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), labels)
    loss.backward()
    optimizer.step()
    return loss.detach()


def rate_share(done: int, steps: int) -> float:
    """Return the share of the peak learning rate: a short rise, and then half a cosine."""
    return min((done + 1) / (WARM_UP * steps), 1) * (1 + math.cos(math.pi * done / steps)) / 2


def predict(
    model: nn.Module,
    images: Tensor,
    *,
    batch_size: int = 250,
    prepare: Callable[[Tensor], Tensor] = lambda batch: batch,
) -> Tensor:
    """Return each image's probabilities of the classes. The model is left in evaluation mode."""
    model.eval()
    with sw.no_grad():
        batches = sw.split(images, range(batch_size, len(images), batch_size))
        return F.softmax(sw.concat(model(prepare(batch)) for batch in batches), dim=1)


def describe_accuracy(chances: Tensor, labels: Tensor) -> str:
    """Say how often the likeliest class is the right one."""
    right = int((chances.argmax(1) == labels).sum())
    return f"{right / len(labels):.1%} ({right} of {len(labels)})"


def conv_block(inputs: int, outputs: int) -> nn.Sequential:
    """Return a 3x3 convolution with batch norm and ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )

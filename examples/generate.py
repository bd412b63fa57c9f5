"""Continue a text with distilgpt2 running on Stridewise."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from commands import InputError, add_seed, at_least, complain, explained, printable
from gpt2 import GPT2, REPOSITORY, read_model
from language import FILES, download_model
from llama import Llama
from tokenizers import CompiledTokenizer, Tokenizer

import stridewise as sw
from stridewise import Tensor


def main(argv: Sequence[str] | None = None) -> int:
    """Print the prompt and its continuation, and return the exit status."""
    options = parse_arguments(argv)
    try:
        run(options, REPOSITORY, read_model, options.prompt, shown=options.prompt)
    except InputError as error:
        return complain(__file__, error)
    return 0


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", metavar="PROMPT", help="the text to continue")
    add_options(parser, "GPT-2", REPOSITORY, tokens=40)
    return parser.parse_args(argv)


def add_options(parser: argparse.ArgumentParser, family: str, repository: str, tokens: int) -> None:
    """Add the options that say which model to run, and how to draw its tokens."""
    add = parser.add_argument
    add(
        "--model",
        type=Path,
        metavar="FOLDER",
        help=f"holds a {family}'s {', '.join(FILES)} (default: download {repository})",
    )
    add("--tokens", type=at_least(1), default=tokens, help="the most to add (default: %(default)s)")
    add(
        "--temperature",
        type=at_least(0.0),
        default=0.8,
        help="0 always takes the likeliest token (default: %(default)s)",
    )
    add("--top-k", type=at_least(1), default=40, help="tokens to draw from (default: %(default)s)")
    add_seed(parser, default=None)


def run(
    options: argparse.Namespace,
    repository: str,
    read: Callable[[Path], GPT2 | Llama],
    text: str,
    shown: str = "",
) -> None:
    """Print what is `shown`, and then the continuation of a text as it is made."""
    with explained(f"cannot download {repository}; name a folder with --model"):
        folder = options.model or download_model(repository)
    with explained(f"cannot read the model in {str(folder)!r}"):
        model = read(folder)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    with explained("cannot read the prompt"):
        prompt = list(tokenizer.encode(text).ids) or [model.config.eos_token_id]
    if len(prompt) + options.tokens > model.most_tokens:
        raise InputError(
            f"the prompt's {len(prompt)} tokens and --tokens {options.tokens} are more than the "
            f"model's {model.most_tokens} positions"
        )
    sw.random.seed(options.seed)
    tokens = generate(model, prompt, options.tokens, options.temperature, options.top_k)
    show(shown)
    for piece in decoded(tokenizer, tokens):
        show(piece)
    print()


def generate(
    model: GPT2 | Llama, prompt: list[int], count: int, temperature: float, top_k: int
) -> Iterator[int]:
    """Yield up to `count` tokens, stopping where the model ends the text."""
    cache, unseen = model.new_cache(len(prompt) + count), prompt
    step = sw.compile(model)  # traced twice: for the prompt, and for one token at any position
    for _ in range(count):
        with sw.no_grad():
            token = sample(step(sw.asarray([unseen]), cache)[0, -1], temperature, top_k)
        if token == model.config.eos_token_id:
            return
        yield token
        unseen = [token]


def sample(logits: Tensor, temperature: float, top_k: int) -> int:
    """Draw one of the likeliest tokens."""
    if temperature == 0:
        return int(logits.argmax())
    scores, tokens = sw.top_k(logits, min(top_k, len(logits)))
    # With Gumbel noise added, each score is the largest as often as its softmax says.
    noise = -sw.log(-sw.log(sw.random.uniform(size=scores.shape)))
    return int(tokens[(scores + temperature * noise).argmax()])


def decoded(tokenizer: CompiledTokenizer, tokens: Iterable[int]) -> Iterator[str]:
    """Yield the text in pieces. A token may end inside a character, which waits for the next."""
    pending: list[int] = []
    for token in tokens:
        pending.append(token)
        if not (text := tokenizer.decode(pending)).endswith("\ufffd"):
            yield text
            pending = []
    yield tokenizer.decode(pending)


def show(text: str) -> None:
    """Print at once, keeping line breaks but no other control characters."""
    print("\n".join(map(printable, text.split("\n"))), end="", flush=True)


if __name__ == "__main__":
    sys.exit(main())

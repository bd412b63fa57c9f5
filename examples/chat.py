"""Ask SmolLM2, running on Stridewise, a question."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

from commands import InputError, complain
from generate import add_options, run
from llama import REPOSITORY, WEIGHTS, read_model

# The markup of a conversation, as the model was trained on it.
_CONVERSATION = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


def main(argv: Sequence[str] | None = None) -> int:
    """Print the answer, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", metavar="QUESTION", help="what to ask")
    parser.add_argument(
        "--weights",
        choices=WEIGHTS,
        default="bfloat16",
        help="how they are held: the narrower, the faster (default: %(default)s)",
    )
    add_options(parser, "Llama", REPOSITORY, tokens=200)
    options = parser.parse_args(argv)
    read = partial(read_model, dtype=options.weights)
    try:
        run(options, REPOSITORY, read, _CONVERSATION.format(options.question))
    except InputError as error:
        return complain(__file__, error)
    return 0


if __name__ == "__main__":
    sys.exit(main())

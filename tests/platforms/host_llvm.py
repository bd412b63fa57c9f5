"""LLVM in the host's Python, for an emulated one, in which it would take most of the time.

It is the same release, given the same text and target, so it makes the same code.
"""

import os
import pickle
import subprocess
import sys
from contextlib import contextmanager

from stridewise.backends.cpu.compiler import translate


@contextmanager
def translator(python):
    """Give a function that does what `translate` does, in another Python."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, "-P", __file__], env=variables, **pipes) as server:

        def ask(source, target):
            send((source, target), server.stdin)
            return pickle.load(server.stdout)

        yield ask


def send(message, stream):
    pickle.dump(message, stream)
    stream.flush()


if __name__ == "__main__":
    while sys.stdin.buffer.peek():
        send(translate(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)

"""Keeping text that came from a file or a user from acting on whatever displays it."""


def printable(text: object) -> str:
    r"""Return `text` on one line, with each character that is not a visible one spelled out.

    Control characters, direction overrides and the bytes of an undecodable path come out as in a
    Python literal, such as `\x1b`. Letters of every script stay as they are.
    """
    if (text := str(text)).isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

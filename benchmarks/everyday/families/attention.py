"""Attention over short and long sequences, and for one token."""

from benchmarks.everyday.rows import layer, normal, uniform, with_gradient


def _attention(title, operands, **options):
    def call(F, *x):
        return F.scaled_dot_product_attention(*x, **options)

    return layer(f"attention {title}", operands, call)


def _short(size):
    return [normal(size.rows // 12 + 1, 4, 20, 32) for _ in range(3)]


def _long(size):
    return [normal(1, 4, size.rows, 64) for _ in range(3)]


def _padded(size):
    return [*_long(size), uniform(0, 1, 1, 1, 1, size.rows) < 0.9]


def _one_token(heads):
    return lambda s: [normal(1, heads, 1, 64), *(normal(1, 8, s.rows, 64) for _ in range(2))]


_CAUSAL = _attention("of a long sequence, causal", _long, is_causal=True)

ROWS = [
    _attention("of short sequences", _short),
    _attention("of a long sequence, with a mask", _padded),
    _CAUSAL,
    with_gradient(_CAUSAL),
    _attention("of one token", _one_token(8)),
    _attention("of one token, in groups", _one_token(32), enable_gqa=True),
]

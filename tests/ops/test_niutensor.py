"""Each of NiuTensor's operators, spelled as the manual says, has its value and its gradient."""

import ast
import re
from inspect import signature

import numpy as np
import pytest
import scipy.special

import stridewise as sw
import stridewise.nn.functional as F

S, T, N, STEP = 0.25, 0.75, 2, 1e-6
INDEX, PLACES = np.array([3, 0, 2]), np.array([1, 2, 0])
MASK = np.arange(72).reshape(3, 4, 6) % 5 % 2
CONSTANTS = {"s": S, "t": T, "n": N, "axis": 1}
INTEGERS = {"index": INDEX, "places": PLACES, "mask": MASK, "one_hot": np.eye(4, dtype=int)[INDEX]}
SHAPES = {
    **dict.fromkeys(["x", "y", "gold"], MASK.shape),
    **dict.fromkeys(["mean", "distance"], (3, 1, 6)),
    "v": (4,),
    "w": (6, 5),
    "bias": (5,),
    "scale": (6,),
    "shift": (6,),
}


def copy_slices(source, origins, target, destinations):
    result = target.copy()
    for origin, destination in zip(origins, destinations, strict=True):
        result[:, destination] = source[:, origin]
    return result


def kept_by_dropout():
    sw.random.seed(0)
    return F.dropout(sw.ones(MASK.shape), S).numpy() != 0


def standardize(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + S)


# What each operator means upstream, in NumPy. Parameters are named as the manual's operands are.
OPERATORS = {
    "Absolute": lambda x: np.abs(x),
    "Exp": lambda x: np.exp(x),
    "Log": lambda y: np.log(y),
    "Sin": lambda x: np.sin(x),
    "Cos": lambda x: np.cos(x),
    "Tan": lambda y: np.tan(y),
    "Sqrt": lambda y: np.sqrt(y),
    "Square": lambda x: x * x,
    "Reciprocal": lambda y: 1 / y,
    "Negate": lambda x: -x,
    "Power": lambda y: y**S,
    "Clip": lambda x: x.clip(S, T),
    "Round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "Sign": lambda x: np.sign(x),
    "Ceil": lambda x: np.ceil(x),
    "Floor": lambda x: np.floor(x),
    "IsZero": lambda: [False, True, False],
    "IsNonZero": lambda: [True, False, True],
    "Scale": lambda x: x * S,
    "Descale": lambda x: x / S,
    "Shift": lambda x: x + S,
    "ScaleAndShift": lambda x: x * S + T,
    "Mod": lambda: np.fmod(INDEX, N),
    "Equal": lambda: [False, False, True],
    "NotEqual": lambda: [True, True, False],
    "Sum": lambda x, y: x + y,
    "Sub": lambda x, y: x - y,
    "Multiply": lambda x, y: x * y,
    "Div": lambda x, y: x / y,
    "SumDim": lambda x, v: x + v.reshape(1, 4, 1),
    "SubDim": lambda x, v: x - v.reshape(1, 4, 1),
    "MultiplyDim": lambda x, v: x * v.reshape(1, 4, 1),
    "DivDim": lambda x, v: x / v.reshape(1, 4, 1),
    "SumBroadcast": lambda x, y: x + y[:, [0] * 4],
    "MultiplyBroadcast": lambda x, y: x * y[:, [0] * 4],
    "Max": lambda x, y: np.maximum(x, y),
    "Min": lambda x, y: np.minimum(x, y),
    "Mask": lambda x: np.where(MASK != 0, x, S),
    "MatrixMul": lambda x, y: np.einsum("aik,bjk->abij", x, y),
    "MatrixMulBatched": lambda x, y: np.einsum("aik,ajk->aij", x, y),
    "MulAndShift": lambda x, w, bias: np.einsum("aik,kj->aij", x, w) + bias,
    "ReduceSum": lambda x: x.sum(1),
    "ReduceSumAll": lambda x: x.sum(),
    "ReduceMean": lambda x: x.mean(1),
    "ReduceSumSquared": lambda x, mean: ((x - mean) ** 2).sum(1),
    "ReduceVariance": lambda x: ((x - x.mean(1, keepdims=True)) ** 2).mean(1),
    "ReduceMax": lambda x: x.max(1),
    "ReduceMin": lambda x: x.min(1),
    "Reshape": lambda x: x.reshape(36, N),
    "Transpose": lambda x: x.transpose(1, 0, 2),
    "Merge": lambda x: x.transpose(1, 0, 2).reshape(4, 18),
    "Split": lambda x: x.reshape(3, N, 2, 6).transpose(1, 0, 2, 3),
    "Unsqueeze": lambda x: np.stack([x] * N, 1),
    "Squeeze": lambda x: x[0],
    "Stack": lambda x, y: np.stack([x, y], 1),
    "Concatenate": lambda x, y: np.concatenate([x, y], 1),
    "Permute": lambda x: x.transpose(2, 0, 1),
    "Gather": lambda w: np.stack([w[i] for i in INDEX]),
    "CopyIndexed": lambda x, y: copy_slices(x, INDEX, y, PLACES),
    "ConvertDataType": lambda x: x,
    "DropoutWithIndex": lambda x: x * ~np.isin(np.arange(x.size), INDEX).reshape(x.shape) * S,
    "CopyValues": lambda x: x,
    "Select": lambda x: x[:, INDEX],
    "SelectRange": lambda x: x[:, [1, 2]],
    "Spread": lambda x, y: copy_slices(y, PLACES, x, INDEX),
    "IndexToOnehot": lambda: INTEGERS["one_hot"],
    "OnehotToIndex": lambda: INDEX,
    "Sort": lambda x: -np.sort(-x, 1),
    "TopK": lambda x: -np.sort(-x, 1)[:, :N],
    "Rectify": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: scipy.special.expit(x),
    "HardTanH": lambda x: x.clip(-1, 1),
    "Identity": lambda x: x,
    "Softmax": lambda x: scipy.special.softmax(x, 1),
    "LogSoftmax": lambda x: scipy.special.log_softmax(x, 1),
    "Dropout": lambda x: x * kept_by_dropout() / (1 - S),
    "CrossEntropy": lambda y, gold: -scipy.special.xlogy(gold, y).sum(1),
    "Normalize": lambda x, scale, shift: scale * standardize(x) + shift,
    "L1Normalize": lambda x, mean, distance, scale, shift: scale * (x - mean) / distance + shift,
}


@pytest.fixture(scope="module")
def spellings(pytestconfig):
    text = (pytestconfig.rootpath / "docs" / "migrating.md").read_text()
    rows = text.split("| NiuTensor |")[1].split("\n\n")[0].splitlines()[2:]
    found = {}
    for _, names, code, *_ in (row.split("|") for row in rows):
        found.update(zip(names.strip().split(", "), re.findall("`(.*?)`", code), strict=True))
    return found


def evaluate(spelling, operands):
    """Return the value of an expression, or the tensor that statements write to."""
    integers = {name: sw.asarray(values) for name, values in INTEGERS.items()}
    copies = {name: x.copy() for name, x in operands.items()}
    names = {"sw": sw, "F": F, **CONSTANTS, **integers, **copies}
    sw.random.seed(0)
    if isinstance(ast.parse(spelling).body[0], ast.Expr):
        return eval(spelling, names)
    exec(spelling, names)
    return names[spelling[0]]


def test_the_manual_spells_every_operator(spellings):
    assert sorted(spellings) == sorted(OPERATORS)


@pytest.mark.parametrize("name", OPERATORS)
def test_value_and_gradient(rng, spellings, name):
    arrays = {operand: rng.uniform(0.5, 1.25, shape) for operand, shape in SHAPES.items()}
    arrays["x"] = rng.normal(size=SHAPES["x"])
    used = signature(OPERATORS[name]).parameters

    def oracle(**moved):
        return np.asarray(OPERATORS[name](**{key: arrays[key] for key in used} | moved))

    result = evaluate(spellings[name], {key: sw.asarray(x) for key, x in arrays.items()})
    assert result.shape == oracle().shape
    np.testing.assert_allclose(result, oracle(), 1e-7 if result.dtype == sw.float32 else 1e-11)
    if not used:
        return

    weights = rng.normal(size=result.shape)
    gradients = sw.grad(lambda given: (evaluate(spellings[name], given) * weights).sum())(arrays)
    for key, gradient in gradients.items():
        step = STEP * rng.normal(size=gradient.shape)
        moves = [{key: arrays[key] + move} if key in used else {} for move in (step, -step)]
        expected = ((oracle(**moves[0]) - oracle(**moves[1])) * weights).sum() / 2
        assert (gradient.numpy() * step).sum() == pytest.approx(expected, rel=1e-5, abs=1e-12), key

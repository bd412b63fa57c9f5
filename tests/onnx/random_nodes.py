"""Random nodes of the general operators: their ranks, dtypes, attributes and opsets."""

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype
from onnx.numpy_helper import from_array

from tests.onnx.support import one_node

FLOATS = ("float32", "float32", "float64", "float16")
NUMBERS = (*FLOATS, "int32", "int64")
INTEGERS = ("int8", "uint8", "int32", "uint32", "int64")
EXTREMES = (-(2**63), -(2**31), 2**62)


class Nodes:
    """Each method that `FAMILIES` names returns a model and its feed."""

    def __init__(self, seed, sizes=(1, 2, 3, 5)):
        self.rng, self.sizes = np.random.default_rng(seed), sizes

    def pick(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def shape(self, least=0, most=3):
        return [self.pick(*self.sizes) for _ in range(self.between(least, most))]

    def values(self, shape, *dtypes):
        dtype, x = np.dtype(self.pick(*dtypes or NUMBERS)), self.rng.normal(size=shape)
        if dtype.kind in "fb":
            return np.asarray(x if dtype.kind == "f" else x > 0, dtype)
        return np.asarray(abs(x) * 5 if dtype.kind == "u" else x * 5).astype(dtype)

    def narrower(self, shape):
        return [self.pick(1, size, size) for size in shape[self.between(0, len(shape)) :]]

    def axis(self, ndim):
        return self.between(-ndim, ndim - 1)

    def axes(self, ndim, least=1):
        chosen = self.rng.permutation(ndim)[: self.between(least, ndim)]
        return np.array([axis - self.pick(0, ndim) for axis in chosen], np.int64)

    def node(self, operator, *inputs, opset=21, **attributes):
        stored = [at for at in range(1, len(inputs)) if self.pick(True, False)]
        return one_node(operator, inputs, opset=opset, stored=stored, **attributes)

    def unary(self):
        names = "Abs Neg Ceil Floor Round Sign Exp Log Sqrt Reciprocal Sin Cos Tanh Erf Atan Relu"
        names += " Sigmoid Softplus Softsign HardSwish Mish Gelu Selu IsNaN Dropout"
        return self.node(self.pick(*names.split()), self.values(self.shape(), "float32"))

    def activation(self):
        name = self.pick("LeakyRelu", "Elu", "Selu", "Celu", "HardSigmoid", "ThresholdedRelu")
        x = self.values(self.shape(), "float32")
        return self.node(name, x, alpha=self.pick(None, 0.3, 1.7), opset=self.pick(12, 21))

    def binary(self):
        names = "Add Sub Mul Div Mod Max Min Equal Less GreaterOrEqual PRelu"
        name, x = self.pick(*names.split()), self.values(self.shape())
        y = self.values(self.narrower(x.shape), x.dtype)
        fmod = (1 if x.dtype.kind == "f" else self.pick(0, 1)) if name == "Mod" else None
        return self.node(name, x, np.where(y == 0, 3, y), fmod=fmod)

    def integer(self):
        name = self.pick("Div", "Mod", "BitwiseAnd", "BitwiseXor")
        x = self.values(self.shape(), *INTEGERS)
        y = self.values(self.narrower(x.shape), x.dtype)
        return self.node(name, x, np.where(y == 0, 3, y))

    def power(self):
        x = self.values(self.shape(), "float32", "float64", "int32", "int64")
        exponent = self.rng.choice([0, 1, 2, 3, 0.5, -1, -2], self.narrower(x.shape))
        dtype = self.pick("float32", "float64", "int32", "int64")
        return self.node("Pow", abs(x) + 1, np.asarray(exponent).astype(dtype))

    def clip(self):
        x = self.values(self.shape())
        return self.node("Clip", x, *(self.pick(None, self.values((), x.dtype)) for _ in "ab"))

    def cast(self):
        x, to = self.values(self.shape(), *NUMBERS, "bool"), self.pick(*NUMBERS, "int8", "bool")
        return self.node("Cast", x, to=np_dtype_to_tensor_dtype(np.dtype(to)))

    def softmax(self):
        x, opset = self.values(self.shape(2), "float32"), self.pick(11, 13)
        name, axis = self.pick("Softmax", "LogSoftmax", "Hardmax"), self.axis(x.ndim)
        return self.node(name, x, axis=self.pick(None, axis), opset=opset)

    def reduction(self):
        names = "Sum Mean Max Min L1 L2 SumSquare LogSumExp"
        name, x = "Reduce" + self.pick(*names.split()), self.values(self.shape(1))
        x = x.astype("float32") if name == "ReduceLogSumExp" else x
        axes, keepdims = self.axes(x.ndim, 0), self.pick(0, 1)
        if self.pick(True, False):
            return self.node(name, x, axes=axes.tolist() or None, keepdims=keepdims, opset=12)
        return self.node(name, x, axes, keepdims=keepdims, noop_with_empty_axes=self.pick(0, 1))

    def running(self):
        x, flags = self.values(self.shape(1)), self.rng.integers(0, 2, 2).tolist()
        return self.node("CumSum", x, self.axis(x.ndim), exclusive=flags[0], reverse=flags[1])

    def extremes(self):
        x, flag = self.values(self.shape(1), "float32", "int32"), self.pick(0, 1)
        name, axis = self.pick("ArgMax", "ArgMin", "TopK"), self.axis(x.ndim)
        if name != "TopK":
            return self.node(name, x, axis=axis, keepdims=self.pick(0, 1), select_last_index=flag)
        k = self.between(0, x.shape[axis])
        return self.node(name, x, [k], axis=axis, largest=flag, outputs=2)

    def unique(self):
        x = self.values(self.shape(1), "float32").round()
        axis = self.pick(None, self.axis(x.ndim))
        return self.node("Unique", x + 0, axis=axis, sorted=self.pick(0, 1), outputs=4)

    def selection(self):
        x = self.values(self.shape(1), "float32", "int64", "bool")
        axis, condition = self.pick(None, self.axis(x.ndim)), self.values(self.shape(1, 1), bool)
        return self.pick(self.node("NonZero", x), self.node("Compress", x, condition, axis=axis))

    def slice(self):
        x = self.values(self.shape(1))
        axes = self.axes(x.ndim)
        ends = [[self.pick(*EXTREMES, *range(-7, 7)) for _ in axes] for _ in "ab"]
        return self.node("Slice", x, *ends, axes, [self.pick(1, 1, 2, -1, -3) for _ in axes])

    def pad(self):
        x, mode = self.values(self.shape(1)), self.pick("constant", "reflect", "edge", "wrap")
        axes = self.axes(x.ndim)
        limits = [max(x.shape[axis] - 1, 0) // 3 for axis in [*axes, *axes]]
        pads = [self.between(-n * (mode != "wrap"), n if mode == "reflect" else 3) for n in limits]
        return self.node("Pad", x, pads, self.pick(None, self.values((), x.dtype)), axes, mode=mode)

    def split(self):
        x, count = self.values(self.shape(1)), self.between(1, 3)
        axis = self.axis(x.ndim)
        sizes = self.rng.multinomial(x.shape[axis], [1 / count] * count)
        return self.node("Split", x, sizes, axis=axis, outputs=count)

    def rearrangement(self):
        x = self.values(self.shape(1), *NUMBERS, "bool")
        return self.pick(
            self.node("Flatten", x, axis=self.between(-x.ndim, x.ndim)),
            self.node("Unsqueeze", x, [self.axis(x.ndim + 1)]),
            self.node("Squeeze", x),
            self.node("Expand", x, [2, *(self.pick(1, 3 if n == 1 else n) for n in x.shape)]),
            self.node("Tile", x, self.rng.integers(1, 3, x.ndim)),
            self.node("Concat", x, x[..., ::-1], axis=self.axis(x.ndim)),
            self.node("Trilu", x[None], self.between(-3, 3), upper=self.pick(0, 1)),
        )

    def blocks(self):
        (a, b, c), size = self.shape(3), self.between(1, 3)
        deep, mode = self.values([2, a * size**2, b, c], "float32"), self.pick("DCR", "CRD")
        return self.pick(
            self.node("DepthToSpace", deep, blocksize=size, mode=mode),
            self.node("SpaceToDepth", deep.reshape(2, a, b * size, c * size), blocksize=size),
        )

    def positions(self, size, shape):
        return self.rng.integers(-size, size, shape)

    def gather(self):
        x = self.values(self.shape(1))
        axis = self.axis(x.ndim)
        if self.pick(True, False):
            return self.node(
                "Gather", x, self.positions(x.shape[axis], self.shape(0, 1)), axis=axis
            )
        indices = self.positions(x.shape[axis], [self.between(1, n) for n in x.shape])
        return self.node("GatherElements", x, indices, axis=axis)

    def gather_nd(self):
        x = self.values(self.shape(1))
        batch = self.between(0, x.ndim - 1)
        shape, depth = [*x.shape[:batch], *self.shape(0, 1)], self.between(1, x.ndim - batch)
        indices = np.stack([self.positions(n, shape) for n in x.shape[batch:][:depth]], -1)
        return self.node("GatherND", x, indices, batch_dims=batch)

    def scatter(self):
        x = self.values(self.shape(1), "float32", "int64")
        reduction, axis = self.pick("none", "add", "mul", "max", "min"), self.axis(x.ndim)
        if self.pick(True, False):
            indices = self.positions(x.shape[axis], [self.between(1, n) for n in x.shape])
            inputs = x, indices, self.values(indices.shape, x.dtype)
            return self.node("ScatterElements", *inputs, axis=axis, reduction=reduction)
        shape, depth = self.shape(0, 1), self.between(1, x.ndim)
        indices = np.stack([self.positions(n, shape) for n in x.shape[:depth]], -1)
        updates = self.values([*shape, *x.shape[depth:]], x.dtype)
        return self.node("ScatterND", x, indices, updates, reduction=reduction)

    def one_hot(self):
        indices = self.positions(6, self.shape(1, 2))
        return self.node(
            "OneHot", indices, 4, np.float32([-1, 7]), axis=self.axis(indices.ndim + 1)
        )

    def reversal(self):
        x, batch = self.values(self.shape(2)), self.pick(0, 1)
        lengths = self.rng.integers(0, x.shape[1 - batch] + 1, x.shape[batch])
        return self.node("ReverseSequence", x, lengths, batch_axis=batch, time_axis=1 - batch)

    def generator(self):
        dtype = self.pick("float32", "float64", "int16", "int32", "int64")
        ramp = np.array([self.between(-9, 9), self.between(-9, 9), self.pick(1, 2.5, -3)])
        value = from_array(self.values([1], *NUMBERS, "bool"))
        return self.pick(
            self.node("Range", *ramp.astype(dtype)),
            self.node("ConstantOfShape", np.int64(self.shape()), value=self.pick(None, value)),
            self.node("EyeLike", self.values(self.shape(2, 2), "float32"), k=self.between(-2, 2)),
        )

    def gemm(self):
        (m, k, n), turn_a, turn_b = self.shape(3), self.pick(0, 1), self.pick(0, 1)
        a, b = self.values([m, k], "float32"), self.values([k, n], "float32")
        c = self.pick(None, self.values(self.narrower([m, n]), "float32"))
        factors = {"alpha": self.pick(1.0, 1.0, 0.5), "beta": self.pick(1.0, 0.0, 2.0)}
        inputs = a.T if turn_a else a, b.T if turn_b else b, c
        return self.node("Gemm", *inputs, transA=turn_a, transB=turn_b, **factors)

    def product(self):
        a = self.values(self.shape(1))
        b = self.values([a.shape[-1], *self.shape(0, 1)], a.dtype)
        equation = "...k, kn -> n..." if b.ndim == 2 else "...k,k"
        return self.pick(self.node("MatMul", a, b), self.node("Einsum", a, b, equation=equation))


FAMILIES = """
    unary activation binary integer power clip cast softmax reduction running extremes unique
    selection slice pad split rearrangement blocks gather gather_nd scatter one_hot reversal
    generator gemm product
""".split()  # noqa: SIM905

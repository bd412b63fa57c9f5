"""How PyTorch's users would write something, and how we do. docs/migrating.md prints it."""

from typing import NamedTuple


class Habit(NamedTuple):
    """Two spellings of one thing. `likewise` has more names that fit both in place of the first.

    A name that is another here is written "theirs:ours", and the first such pair is the example's.
    """

    theirs: str
    ours: str
    note: str = ""
    likewise: str = ""


_FUNCTIONS = (
    "exp abs acos acosh asin asinh atan atanh ceil cos cosh count_nonzero diff erf expm1 floor "
    "isfinite isinf isnan log log10 log1p log2 logical_not nan_to_num reciprocal sign sin sinh "
    "sqrt square tan tanh tril triu trunc neg:negative"
)
_OF_TWO = (
    "add atan2 matmul maximum minimum pow remainder logical_and logical_or sub:subtract "
    "mul:multiply div:divide eq:equal ne:not_equal lt:less le:less_equal gt:greater "
    "ge:greater_equal"
)
_DTYPES = "half:float16 float:float32 double:float64 bfloat16"
_INTEGERS = "long:int64 int:int32 short:int16 byte:uint8 bool"

HABITS = [
    # Making tensors
    Habit(
        "torch.tensor([1.0, 2.0])",
        "sw.asarray([1.0, 2.0])",
        likewise="tensor:asarray as_tensor:asarray",
    ),
    Habit("torch.from_numpy(array)", "sw.asarray(array)", "It shares memory"),
    Habit("torch.zeros(2, 3)", "sw.zeros((2, 3))", likewise="zeros ones empty"),
    Habit(
        "x.new_zeros((2, 3))",
        "sw.zeros((2, 3), dtype=x.dtype, device=x.device)",
        likewise="new_zeros:zeros new_ones:ones new_empty:empty",
    ),
    Habit("x.new_full((2, 3), 7)", "sw.full((2, 3), 7, dtype=x.dtype, device=x.device)"),
    Habit("x.new_tensor([1, 2])", "sw.asarray([1, 2], dtype=x.dtype, device=x.device)"),
    Habit(
        "torch.LongTensor([1, 2])",
        "sw.asarray([1, 2], dtype=sw.int64)",
        likewise="LongTensor:int64 FloatTensor:float32",
    ),
    Habit(
        "torch.randn(2, 3)", "sw.random.normal(size=(2, 3))", likewise="randn:normal rand:uniform"
    ),
    Habit(
        "torch.randn_like(x)",
        "sw.random.normal(out=sw.empty_like(x))",
        likewise="randn_like:normal rand_like:uniform",
    ),
    Habit("torch.randint(0, 9, (2, 3))", "sw.random.integers(0, 9, (2, 3))"),
    Habit("torch.randperm(9)", "sw.random.permutation(9)"),
    Habit("torch.manual_seed(0)", "sw.random.seed(0)"),
    # Dtypes, devices and memory
    Habit(
        "torch.long",
        "sw.int64",
        likewise="long:int64 int:int32 half:float16 float:float32 double:float64",
    ),
    Habit("x.half()", "x.astype(sw.float16)", likewise=f"{_DTYPES} {_INTEGERS}"),
    Habit("x.to(torch.float16)", "x.to(dtype=sw.float16)"),
    Habit("x.type(torch.float16)", "x.astype(sw.float16)"),
    Habit("x.type_as(y)", "x.astype(y.dtype)"),
    Habit("x.cpu()", 'x.to("cpu")', likewise="cpu cuda"),
    Habit("x.is_cuda", "x.device.is_gpu"),
    Habit("torch.cuda.is_available()", "any(device.is_gpu for device in sw.devices())"),
    Habit('torch.device("cpu")', '"cpu"', "A device is named by text"),
    Habit("x.clone()", "x.copy()"),
    Habit(
        "x.contiguous()",
        "x.to(layout=range(x.ndim))",
        "Seldom needed: every function takes any layout",
    ),
    Habit(
        "x.contiguous(memory_format=torch.channels_last)",
        'x.to(layout="NHWC")',
        "Remembered even if C, or H and W, are 1",
    ),
    Habit("x.is_contiguous()", "x.is_dense", "In its own layout"),
    # Shapes
    Habit("x.size(1)", "x.shape[1]"),
    Habit("x.numel()", "x.size", likewise="numel:size nelement:size"),
    Habit("x.dim()", "x.ndim", likewise="dim:ndim ndimension:ndim"),
    Habit("x.element_size()", "x.itemsize"),
    Habit("x.stride(1)", "x.strides[1] // x.itemsize", "Ours are in bytes, and perhaps negative"),
    Habit("x.view(2, -1)", "x.reshape(2, -1)", "With copy=False it is a view or an error"),
    Habit("x.view_as(y)", "x.reshape(y.shape)", likewise="view_as:reshape reshape_as:reshape"),
    Habit("x.flatten(1)", "sw.flatten(x, 1)"),
    Habit("x.unflatten(2, (2, 2))", "x.reshape(*x.shape[:2], 2, 2, *x.shape[3:])"),
    Habit("x.transpose(1, 2)", "sw.swapaxes(x, 1, 2)", "Our transpose takes all the axes"),
    Habit(
        "x.swapaxes(1, 2)",
        "sw.swapaxes(x, 1, 2)",
        likewise="swapaxes moveaxis roll movedim:moveaxis",
    ),
    Habit("x[0, 0].t()", "x[0, 0].T"),
    Habit("torch.permute(x, (0, 2, 3, 1))", "x.permute(0, 2, 3, 1)"),
    Habit(
        "x.unsqueeze(0)",
        "sw.expand_dims(x, 0)",
        "Or x[None]",
        "unsqueeze:expand_dims flip",
    ),
    Habit("x.unsqueeze_(0)", "x = sw.expand_dims(x, 0)"),
    Habit("x.expand(4, -1, -1, -1, -1)", "sw.broadcast_to(x, (4, *x.shape))"),
    Habit("x.expand_as(y)", "sw.broadcast_to(x, y.shape)"),
    Habit("x.narrow(1, 1, 2)", "x[:, 1:3]"),
    # Joining and picking
    Habit("torch.cat([x, y], 1)", "sw.concat([x, y], 1)", likewise="cat:concat concatenate:concat"),
    Habit("torch.hstack([x, y])", "sw.concat([x, y], 1)"),
    Habit("torch.vstack([x, y])", "sw.concat([x, y], 0)"),
    Habit("x.chunk(2, 2)", "sw.split(x, 2, 2)"),
    Habit(
        "x.split([1, 2], 1)", "sw.split(x, [1], 1)", "Ours takes a count or positions, not sizes"
    ),
    Habit("x.repeat(1, 2, 1, 1)", "sw.tile(x, (1, 2, 1, 1))", likewise="repeat:tile tile"),
    Habit("x.unbind(1)", "sw.unstack(x, axis=1)"),
    Habit("x.repeat_interleave(2, 1)", "sw.repeat(x, 2, 1)"),
    Habit("x.index_select(1, index)", "sw.take(x, index, 1)"),
    Habit("x.gather(1, order)", "sw.take_along_axis(x, order, 1)"),
    Habit("x.scatter_(1, order, y)", "sw.put_along_axis(x, order, y, 1)"),
    Habit("x.scatter_add(1, order, y)", "sw.scatter_add(x, order, y, 1)"),
    Habit("x.scatter(1, order, y)", "x = x.copy(); sw.put_along_axis(x, order, y, 1)"),
    Habit("x.index_add(1, index, y)", "sw.scatter_add(x, index, y, 1)"),
    Habit("x.index_add_(1, index, y)", "x.copy_from(sw.scatter_add(x, index, y, 1))"),
    Habit("x.where(y > 1, y)", "sw.where(y > 1, x, y)"),
    Habit("x.masked_fill(y > 1, 0)", "sw.where(y > 1, 0, x)"),
    Habit("x.masked_fill_(y > 1, 0)", "sw.where(y > 1, 0, x, out=x)"),
    Habit("x.masked_select(y > 1)", "x[y > 1]"),
    Habit("x.nonzero()", "sw.stack(sw.nonzero(x), 1)"),
    # Arithmetic
    Habit("x.exp()", "sw.exp(x)", "Few functions are also methods", _FUNCTIONS),
    Habit("x.add(y)", "sw.add(x, y)", likewise=_OF_TWO),
    Habit("x[0].bmm(y[0].mT)", "x[0] @ y[0].mT"),
    Habit("x[0, 0].mm(y[0, 0].T)", "x[0, 0] @ y[0, 0].T"),
    Habit("index.dot(index)", "index @ index"),
    Habit("x[0, 0].mv(y[0, 0, 0])", "x[0, 0] @ y[0, 0, 0]"),
    Habit("index.outer(index)", "sw.linalg.outer(index, index)"),
    Habit("x.cross(y, 1)", "sw.linalg.cross(x, y, axis=1)"),
    Habit(
        "x[0, 0].trace()",
        "sw.linalg.trace(x[0, 0])",
        likewise="trace det inverse:inv diag:diagonal diagonal",
    ),
    Habit("x.lerp(y, 0.25)", "x + (y - x) * 0.25"),
    Habit("x.rsqrt()", "1 / sw.sqrt(x)"),
    Habit("x.clamp(0, 1)", "x.clip(0, 1)"),
    Habit("x.clamp_min(1)", "sw.maximum(x, 1)", likewise="clamp_min:maximum clamp_max:minimum"),
    Habit("x.relu()", "F.relu(x)", likewise="relu sigmoid"),
    Habit("x.softmax(1)", "F.softmax(x, 1)", likewise="softmax log_softmax"),
    Habit(
        "x.allclose(y)",
        "bool(sw.all(abs(x - y) <= 1e-8 + 1e-5 * abs(y)))",
        "Or sw.testing.assert_close",
    ),
    # Along axes
    Habit("x.sum(dim=1)", "x.sum(axis=1)"),
    Habit("x.sum(1, keepdim=True)", "x.sum(1, keepdims=True)"),
    Habit("x.var(1, unbiased=True)", "x.var(1, correction=1)", "Our default is 0, for std too"),
    Habit("x.max(1).values", "x.max(1)", "Ours is no pair, so x.max(1)[0] is its first row"),
    Habit("x.max(1).indices", "x.argmax(1)"),
    Habit("x.amax(1)", "x.max(1)", likewise="amax:max amin:min"),
    Habit("x.norm(2, 1)", "sw.linalg.vector_norm(x, axis=1)"),
    Habit(
        "x.cumsum(1)",
        "sw.cumulative_sum(x, axis=1)",
        likewise="cumsum:cumulative_sum cumprod:cumulative_prod",
    ),
    Habit("x.argsort(1)", "sw.argsort(x, 1)", likewise="argsort logsumexp"),
    Habit("x.sort(1).values", "sw.sort(x, 1)"),
    Habit(
        "x.median(1).values",
        "sw.median(x, 1)",
        "Of an even count, ours is the mean of the middle two",
    ),
    Habit("x.topk(2).indices", "sw.top_k(x, 2).indices"),
    Habit("index.unique()", "sw.unique_values(index)", likewise="unique:unique_values bincount"),
    Habit("torch.multinomial(x[0, 0], 1)", "sw.random.categorical(sw.log(x[0, 0]))[:, None]"),
    # Writing
    Habit("x.copy_(y)", "x.copy_from(y)"),
    Habit("x.fill_(2)", "x.fill(2)"),
    Habit("x.zero_()", "x.fill(0)"),
    Habit("x.exp_()", "sw.exp(x, out=x)", likewise="exp_:exp sqrt_:sqrt neg_:negative"),
    Habit(
        "x.add_(y)",
        "sw.add(x, y, out=x)",
        "Or x += y",
        "add_:add sub_:subtract mul_:multiply div_:divide",
    ),
    Habit("x.clamp_(0, 1)", "x.copy_from(x.clip(0, 1))"),
    Habit("x.normal_(0, 1)", "sw.nn.init.normal_(x, 0, 1)", likewise="normal_ uniform_"),
    # Gradients and modules
    Habit("x.data", "x.detach()", "To assign, use x.detach().copy_from(y)"),
    Habit("x.grad_fn is None", "x.is_leaf"),
    Habit("x.requires_grad_()", "x.requires_grad = True"),
    Habit("x = torch.ones(2, requires_grad=True)", "x = sw.ones(2); x.requires_grad = True"),
    Habit("torch.inference_mode()", "sw.no_grad()"),
    Habit("model.to(torch.float16)", "model.to(dtype=sw.float16)"),
    Habit("model.half()", "model.to(dtype=sw.float16)", likewise=_DTYPES),
    Habit("model.cpu()", 'model.to("cpu")', likewise="cpu cuda"),
    Habit('model.add_module("head", head)', "model.head = head"),
    Habit('model.register_parameter("weight", weight)', "model.weight = weight"),
    Habit('model.get_submodule("a.b")', 'dict(model.named_modules())["a.b"]'),
]

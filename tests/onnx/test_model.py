"""A loaded model as a Module: calling it, training it, and what it keeps between calls."""

import copy
import gc
import weakref

import numpy as np
import onnx
import pytest

import stridewise as sw
from stridewise.transforms.compiler import compiled
from tests.compiler.support import UNTIL_BOUND
from tests.onnx.support import assert_agrees, assert_same, by_runtime, from_text

DENSE = """
net (float[N, 2] x) => (float[N, 2] y)
<float[2, 2] weight = {1, -1, 2, 0.5}, float[2] training = {0.5, 0.25}, int64[2] rows = {-1, 2}> {
    turned = Transpose(weight)
    doubled = Add(turned, turned)
    product = MatMul(x, doubled)
    hidden = Add(product, training)
    bent = Tanh(hidden)
    y = Reshape(bent, rows)
}"""
X = np.array([[0.1, 0.2], [-0.3, 0.1]], np.float32)


def dense(x, weight, bias):
    return np.tanh(x @ (2 * np.asarray(weight).T) + np.asarray(bias))


@pytest.fixture
def model():
    return sw.onnx.load(from_text(DENSE))


@pytest.fixture
def traces(monkeypatch):
    """A list that gains an item at each trace."""
    made, attempt = [], compiled.attempt_call
    monkeypatch.setattr(
        compiled, "attempt_call", lambda *args, **kw: made.append(1) or attempt(*args, **kw)
    )
    return made


def test_a_path_bytes_and_a_proto_give_the_same_model(tmp_path):
    proto = from_text(DENSE)
    onnx.save(proto, tmp_path / "net.onnx")
    (expected,) = by_runtime(proto, {"x": X})
    for source in (tmp_path / "net.onnx", proto.SerializeToString(), proto):
        assert_same(np.asarray(sw.onnx.load(source)(X)), expected)
    assert proto == from_text(DENSE)


def test_the_state_has_the_weights_by_any_name_and_no_sizes(model):
    assert list(model.state_dict()) == ["weight", "training"]
    assert model.training is False
    assert model.inputs == {"x": sw.Spec((-1, 2))}


def test_what_is_made_of_weights_follows_each_way_of_changing_them(model):
    weight, bias = model.parameters()

    def check():
        values = weight.tolist(), bias.tolist()
        for _ in range(1 + UNTIL_BOUND):
            np.testing.assert_allclose(model(X), dense(X, *values), rtol=1e-5)

    check()
    model.load_state_dict({"weight": np.eye(2, dtype=np.float32), "training": sw.zeros(2)})
    check()
    weight[0, 1] = 3
    check()
    bias[0] = -1  # of which nothing is made
    check()
    model.to(dtype=sw.bfloat16).to(dtype=sw.float32)
    bias[1] = 2
    check()
    np.asarray(weight)[1, 0] = -2  # through an array that is gone before the next call
    check()
    kept = np.asarray(weight)
    for value in (0.5, 0.75):
        kept[0, 0] = value
        check()


def test_gradients_are_those_of_the_same_arithmetic_when_eager_and_compiled(model, torch):
    weight, bias = (torch.tensor(x.tolist(), requires_grad=True) for x in model.parameters())
    torch.tanh(torch.tensor(X) @ (2 * weight.T) + bias).square().sum().backward()
    for _ in range(1 + UNTIL_BOUND):
        model(X)
    model.requires_grad_()
    for _ in range(3):
        model.zero_grad()
        (model(X) ** 2).sum().backward()
        for ours, theirs in zip(model.parameters(), (weight, bias), strict=True):
            np.testing.assert_allclose(ours.grad, theirs.grad, rtol=1e-5)


def test_copies_that_share_a_trace_keep_their_own_weights_and_free_them(model, traces):
    twin = copy.deepcopy(model)
    twin.load_state_dict({name: x + 1 for name, x in model.state_dict().items()})
    for each in (model, twin) * (1 + UNTIL_BOUND):
        values = (x.tolist() for x in each.parameters())
        np.testing.assert_allclose(each(X), dense(X, *values), rtol=1e-5)
    gc.collect()  # what tracing left
    for _ in range(UNTIL_BOUND):
        twin(X)
    memory = [weakref.ref(x._buffer) for x in twin.parameters()]
    del twin, each
    assert len(traces) == 1
    assert [x() for x in memory] == [None, None]


def test_a_compiled_caller_sees_new_inputs_and_new_weights(model):
    outer = sw.compile(lambda x: model(x * 2) + 1)
    for scale in (1, 2, 3):
        state = {name: x * scale for name, x in model.state_dict().items()}
        model.load_state_dict(state)
        expected = dense(2 * X / scale, *(x.tolist() for x in state.values())) + 1
        np.testing.assert_allclose(outer(X / scale), expected, rtol=1e-5)


def test_a_parent_moves_it_to_another_dtype_and_a_copy_stays(model):
    twin, expected = copy.deepcopy(model), np.asarray(model(X))
    sw.nn.Sequential(model).to(dtype=sw.float64)
    for given in (X, X.astype(np.float64), X):
        assert_same(np.asarray(model(given)), expected.astype(np.float64))
    assert twin(X).dtype == sw.float32


def test_the_lowest_float_still_masks_in_16_bits():
    masked = """net (float[2] m) => (float[2] y) {
        lowest = Constant<value = float {-3.4028235e38}>()
        scores = Mul(m, lowest)
        y = Softmax(scores)
    }"""
    for dtype in (sw.float16, sw.bfloat16):
        y = sw.onnx.load(from_text(masked), dtype=dtype)([0, 1])
        assert (y.dtype, y.tolist()) == (dtype, [1, 0])


def test_writing_to_results_changes_no_input_weight_or_later_result():
    model = sw.onnx.load(
        from_text("""net (float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] d,
                                          float[2] e, float[2] f) <float[2] w = {1, 2}> {
            a = Identity(x)
            b = Identity(w)
            c = Constant<value = float[2] {3, 4}>()
            d = Neg(w)
            e = Neg(x)
            f = Identity(e)
        }""")
    )
    x = sw.asarray([5.0, 6.0])
    for _ in range(3):
        for y, expected in zip(model(x), (5, 1, 3, -1, -5, -5), strict=True):
            assert y[0] == expected
            y.fill(0)


def test_run_gives_any_value_and_all_in_order(model):
    everything = model.run({"x": X}, "all")
    assert list(everything) == ["turned", "doubled", "product", "hidden", "bent", "y"]
    for name in everything:
        assert_same(np.asarray(model.run({"x": X}, [name])[name]), np.asarray(everything[name]))
    with pytest.raises(sw.ArgumentError, match=r"no values named \['hiden'\]"):
        model.run({"x": X}, ["hiden"])


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((X.astype(np.float64),), {}, sw.DTypeError, r"float32 \(N, 2\), not float64 \(2, 2\)"),
        ((X[0],), {}, sw.ShapeError, r"'x' must be float32 \(N, 2\), not float32 \(2,\)"),
        ((X[:, :1],), {}, sw.ShapeError, r"not float32 \(2, 1\)"),
        (("photo.jpg",), {}, sw.DTypeError, r"'x' must be float32 \(N, 2\)"),
        ((), {}, sw.ArgumentError, r"not given \['x'\].\nIt takes 'x': float32 \(N, 2\)"),
        ((), {"input": X}, sw.ArgumentError, r"no input \['input'\]"),
        ((X, X), {}, sw.ArgumentError, "2 inputs in order"),
        ((X,), {"x": X}, sw.ArgumentError, r"\['x'\] by name"),
    ],
)
def test_a_wrong_input_names_what_was_expected(model, args, kwargs, error, message):
    with pytest.raises(error, match=message):
        model(*args, **kwargs)


def test_a_shape_is_traced_when_it_recurs_and_ever_new_shapes_seldom(model, traces):
    for rows in range(1, 30):
        model(sw.ones((rows, 2)))
    assert not traces
    for _ in range(3):
        model(sw.ones((1, 2)))
    assert len(traces) == 1
    for rows in [*range(2, 30)] * 2:
        model(sw.ones((rows, 2)))
    assert len(traces) == 4


def test_large_inputs_are_traced_at_once_only_in_the_first_call(model, traces):
    for rows in (1 << 18, 1 << 19):
        x = np.resize(X, (rows, 2))
        expected = dense(x, *(weight.tolist() for weight in model.parameters()))
        np.testing.assert_allclose(model(x), expected, rtol=1e-5)
        assert len(traces) == 1


SIZED_BY_VALUES = """net (float[N] x, int64[1] n) => (float[?, ?] y) {
    positive = Relu(x)
    places = NonZero(positive)
    chosen = Gather(x, places)
    count = Size(chosen)
    width = Unsqueeze(count, first)
    more = Add(n, n)
    shape = Concat<axis = 0>(more, width)
    rows = Expand(chosen, shape)
    y = Neg(rows)
}""".replace("{", "<int64[1] first = {0}> {", 1)


def test_sizes_are_shared_only_by_nodes_that_fold_alike():
    proto = from_text("""
    net (float[A, B] x, float[B, A] y) => (int64[?] sizes, int64[?] first, int64[?] again) {
        negated = Neg(x)
        first = Shape(x)
        again = Shape(negated)
        other = Shape(y)
        last = Shape<start = 1>(x)
        up = Sub(first, other)
        down = Sub(other, again)
        both = Add(first, other)
        sizes = Concat<axis = 0>(last, up, down, both)
    }""")
    x = np.ones((2, 5), np.float32)
    sizes, first, again = sw.onnx.load(proto)(x, x.T)
    first += 1
    assert (sizes.tolist(), again.tolist()) == ([5, -3, 3, 3, -3, 7, 7], [2, 5])


def test_sizes_that_values_decide_are_never_stale():
    proto = from_text(SIZED_BY_VALUES)
    model = sw.onnx.load(proto)
    for values, n in [([1, -1, 2], 1), ([3, 4, -1], 1), ([1, 2, 3], 1), ([1, -1, 2], 2)] * 3:
        feed = {"x": np.array(values, np.float32), "n": np.array([n])}
        assert_same(np.asarray(model(**feed)), by_runtime(proto, feed)[0])


def test_a_compiled_caller_cannot_freeze_a_size_that_it_was_given():
    text = "net (float[4] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }"
    with pytest.raises(sw.TraceError, match="values of 'shape'"):
        sw.compile(sw.onnx.load(from_text(text)))(sw.ones(4), sw.asarray([2, 2]))


def test_an_error_names_its_node_when_eager_and_compiled():
    proto = from_text("""net (float[3] x, int64[2] i) => (float[2] y) {
        [pick] picked = Gather(x, i)
        y = Neg(picked)
    }""")
    model = sw.onnx.load(proto)
    for _ in range(3):
        with pytest.raises(sw.BoundsError, match=r"Gather node 'pick': .*7"):
            model([1, 2, 3], [0, 7])
        assert model([1, 2, 3], [0, -1]).tolist() == [-1, -3]


def test_what_is_too_large_to_fold_is_computed_when_it_is_needed():
    text = """net (float[1] x) => (float[1] y) <int64[2] shape = {%d, %d}> {
        ones = ConstantOfShape<value = float[1] {1}>(shape)
        twos = Add(ones, ones)
        total = ReduceSum<keepdims = 0>(twos)
        y = Mul(x, total)
    }"""
    assert_agrees(from_text(text % (300, 300)), {"x": np.ones(1, np.float32)})
    huge = sw.onnx.load(from_text(text % (1 << 22, 1 << 22)))
    with pytest.raises(MemoryError, match="Add node"):
        huge([1])

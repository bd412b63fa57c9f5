"""What `stridewise run` makes of pictures."""

import numpy as np
import pytest
from PIL import Image

from tests.cli.test_run import write

PIXELS = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8)
PLANES = PIXELS.transpose(2, 0, 1)


@pytest.fixture
def given(run):
    """Return what a model with one input is given. The output's declared shape tells its sort."""
    Image.fromarray(PIXELS).save("a.png")

    def feed(declared, arguments="-i a.png", output="[1,5,8]", status=0):
        write(f"g ({declared} x) => ({declared.partition('[')[0]}{output} y) {{y = Identity(x)}}")
        result = run(f"run model.onnx --save-inputs given.npy {arguments}", status=status)
        return result.stderr if status else np.load("given.npy")

    return feed


@pytest.mark.parametrize(
    ("declared", "options", "expected"),
    [
        ("float[1,3,4,6]", "", PLANES[None] / 255),
        ("float[n,4,6,3]", "", PIXELS[None] / 255),
        ("float[n,c,h,w]", "", PLANES[None] / 255),
        ("float[3,h,w]", "--bgr", PLANES[::-1] / 255),
        ("double[h,w,3]", "--white 255", PIXELS),
        ("uint8[1,h,w,3]", "", PIXELS[None]),
        ("float[h,w,3]", "--mean .1,.2,.3 --std .5", (PIXELS / 255 - [0.1, 0.2, 0.3]) * 2),
        ("float[h,w,3]", "--mean 104,117,123 --bgr", PIXELS[..., ::-1] - [104, 117, 123]),
    ],
)
def test_axes_and_values_are_the_models(given, declared, options, expected):
    actual = given(declared, f"-i a.png {options}")
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("shape", ["1,1,4,6", "1,4,6,1", "n,4,6", "1,4,6"])
def test_grey_is_luma(given, shape):
    actual = given(f"uint8[{shape}]")
    assert actual.ndim == shape.count(",") + 1
    np.testing.assert_allclose(actual.squeeze(), PIXELS @ [0.299, 0.587, 0.114], atol=0.51)


def test_a_classifier_gets_the_middle_and_a_detector_everything(given):
    np.testing.assert_array_equal(given("uint8[n,3,4,4]", output="[n,10]")[0], PLANES[..., 1:5])
    boxed = np.pad(PLANES, [(0, 0), (1, 2), (0, 0)], constant_values=114)
    for output in ("[1,84,8400]", "[found,7]"):
        np.testing.assert_array_equal(given("uint8[1,3,7,6]", output=output)[0], boxed)


@pytest.mark.parametrize(
    ("declared", "options", "size", "part"),
    [
        ("[3,20,20]", "--fit crop", (20, 30), np.s_[..., 5:25]),
        ("[3,20,20]", "--fit stretch", (20, 20), ...),
        ("[3,h,w]", "--fit stretch --size 200x10", (10, 200), ...),
        ("[3,20,w]", "", (20, 30), ...),
    ],
)
def test_scaling_is_pytorchs_with_antialiasing(given, torch, rng, declared, options, size, part):
    pixels = rng.integers(256, size=(60, 90, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("b.png")
    planes = torch.tensor(pixels).permute(2, 0, 1)[None].float()
    expected = torch.nn.functional.interpolate(planes, size, mode="bilinear", antialias=True)
    actual = given(f"uint8{declared}", f"-i b.png {options}")
    np.testing.assert_allclose(actual, expected[0].numpy()[part], atol=1.01)


@pytest.mark.parametrize("name", ["turned.png", "turned.tif"])
def test_a_turned_photo_is_set_upright(given, name):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(PIXELS)).save(name, exif=exif)
    np.testing.assert_array_equal(given("uint8[h,w,3]", f"-i {name}"), PIXELS)


def test_transparency_is_white_unless_the_model_takes_it(given):
    pixels = np.dstack([PIXELS, np.uint8(255 * np.eye(4, 6))])
    Image.fromarray(pixels).save("clear.png")
    expected = np.where(pixels[..., 3:], PIXELS, 255)
    np.testing.assert_array_equal(given("uint8[h,w,3]", "-i clear.png"), expected)
    np.testing.assert_array_equal(given("uint8[h,w,4]", "-i clear.png"), pixels)


@pytest.mark.parametrize("name", ["deep.png", "deep.pgm", "deep.tif"])
def test_deep_grey_keeps_its_digits(given, rng, name):
    samples = rng.integers(1 << 16, size=(4, 6), dtype=np.uint16)
    Image.fromarray(samples).save(name)
    np.testing.assert_allclose(given("float[3,h,w]", f"-i {name}"), [samples / 65535] * 3, 1e-6)


def test_pictures_are_a_batch_in_the_order_given(given, run):
    Image.fromarray(~PIXELS).save("x.png")  # named like the input
    batch = given("uint8[n,h,w,3]", "-i a.png -i x.png")
    np.testing.assert_array_equal(batch, [PIXELS, ~PIXELS])
    Image.new("RGB", (9, 3), "blue").save("blue.png")
    Image.new("RGB", (2, 2), "red").save("red.png")
    write("g (float[n,3,2,2] x) => (float[n,3,1,1] y) {y = GlobalMaxPool(x)}")
    result = run("run model.onnx -i blue.png -i red.png --top 1")
    assert result.stdout == "blue.png: y[0]\n  1.000  2\nred.png: y[1]\n  1.000  0\n"
    assert result.stderr.splitlines() == [
        "blue.png: 9x3 RGB, resized to 6x2 and cropped to 2x2, RGB from 0 to 1, NCHW",
        "red.png: 2x2 RGB, not resized, RGB from 0 to 1, NCHW",
    ]


@pytest.mark.parametrize(
    ("declared", "options", "message"),
    [
        ("float[1,784]", "", "no picture of 1, 3 or 4 channels"),
        ("float[1,64,7,7]", "", "no picture of 1, 3 or 4 channels"),
        ("float[1,3,4,6]", "-i a.png", "cannot hold a batch of 2"),
        ("float[1,3,4,6]", "--size 8", "its size cannot be 8x8"),
        ("float[1,3,h,w]", "--size 0", "size must be above 0"),
        ("float[1,3,h,w]", "--size 999999", "exceeds limit"),
        ("float[1,3,h,w]", "--size big", "not 'big'"),
        ("float[1,3,4,6]", "--mean 1,2", "has 3 channels, but the mean is 1,2"),
        ("float[1,3,4,6]", "--mean nan", "must be finite"),
        ("float[1,3,4,6]", "--mean a", "takes numbers"),
        ("float[1,3,4,6]", "--std 1,0,1", "above 0 and finite, not 1,0,1"),
        ("uint8[1,3,4,6]", "--std 2", "takes no mean, std or white"),
        ("int8[1,3,4,6]", "", "cannot hold pixels up to 255"),
        ("float[n,3,4,6]", "-i cut.png", "cannot load 'cut.png' as a picture"),
        ("float[n,3,4,6]", "-i floats.tif", "do not say what white is"),
    ],
)
def test_trouble_is_explained(given, tmp_path, declared, options, message):
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:60])
    Image.fromarray(np.ones((2, 2), np.float32)).save("floats.tif")
    assert message in given(declared, f"-i a.png {options}", status=2)


def test_a_size_that_the_model_cannot_take_suggests_another(run):
    Image.fromarray(PIXELS).save("a.png")
    write("g (float[1,3,h,w] x) => (float[1,48,a,b] y) {y = SpaceToDepth<blocksize = 4>(x)}")
    assert "--size" in run("run model.onnx -i a.png", status=2).stderr
    run("run model.onnx -i a.png --size 8x4")

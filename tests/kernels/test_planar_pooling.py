import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F


def windows_of(image, height, width):
    """Return (N, C, OH, OW, taps), leaving out the rows and columns that no window covers."""
    n, c, rows, columns = *image.shape[:2], image.shape[2] // height, image.shape[3] // width
    covered = image[:, :, : rows * height, : columns * width]
    split = covered.reshape(n, c, rows, height, columns, width).swapaxes(3, 4)
    return split.reshape(n, c, rows, columns, height * width)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("window", [(2, 2), (1, 3), (3, 4), (2, 1)], ids=str)
def test_windows_that_tile_a_row_find_their_first_maxima(kernels, rng, window, dtype):
    for size in [(6, 8), (7, 13), (6, 72), (5, 107)]:
        image = rng.integers(-3, 3, (2, 3, *size)).astype(dtype)  # with many ties
        image[rng.random(image.shape) < 0.03] = np.nan
        windows = windows_of(image, *window)
        weights = rng.integers(1, 9, windows.shape[:4]).astype(dtype)
        x = sw.asarray(image, copy=True)
        x.requires_grad = True
        pooled = F.max_pool2d(x, window)
        pooled.backward(weights)

        np.testing.assert_array_equal(pooled.detach().numpy(), windows.max(-1))
        first = windows.argmax(-1)[..., None] == np.arange(windows.shape[-1])
        grad = x.grad.numpy()
        np.testing.assert_array_equal(windows_of(grad, *window), first * weights[..., None])
        assert np.count_nonzero(grad) == weights.size

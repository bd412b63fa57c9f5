import pytest

import stridewise as sw


@pytest.mark.parametrize("misplaced", [sw.float16, float, "NHWC", sw.Layout("NHWC")], ids=repr)
def test_a_dtype_or_layout_in_the_place_of_the_device_is_told_its_keyword(misplaced):
    with pytest.raises(sw.DeviceError, match=r"x\.to\(dtype=.*x\.to\(layout="):
        sw.zeros((1, 2, 3, 4)).to(misplaced)

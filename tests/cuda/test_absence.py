"""What a machine without CUDA is told."""

from tests.runtime.children import run_python

ASK = """
    try:
        sw.zeros(3, device="cuda:0")
    except sw.DeviceError as error:
        print(error)
    assert "cuda:0" not in sw.devices()
"""


def test_without_a_gpu_import_is_silent_and_the_device_says_what_to_install(nvrtc):
    code = f"""
    assert "cuda" not in sys.modules
    {ASK}"""
    assert "Install a driver for CUDA 13" in run_python(code, CUDA_VISIBLE_DEVICES="")


def test_without_the_bindings_the_device_names_the_extra():
    code = f"""
    sys.modules["cuda"] = None
    {ASK}"""
    assert 'pip install ".[cuda]"' in run_python(code)

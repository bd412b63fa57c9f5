"""The examples' files: photos, published weights, and labels."""

import os
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def _import_example(name):
    """Import as `python examples/classify.py` would, with its neighbours on the path."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        return __import__(name)


def from_hub(download):
    try:
        return download()
    except Exception as error:  # the client lets through its transport's own errors, as for a proxy
        reason = f"Hugging Face cannot be reached: {error}"
    if os.environ.get("STRIDEWISE_TEST_STRICT") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def classify():
    return _import_example("classify")


@pytest.fixture(scope="session")
def export_resnet():
    return _import_example("export_resnet")


@pytest.fixture(scope="session")
def resnet():
    return _import_example("resnet")


@pytest.fixture(scope="session")
def photos():
    return _import_example("photos")


@pytest.fixture(scope="session")
def debug_port():
    return _import_example("debug_port")


@pytest.fixture(scope="session")
def digits():
    return _import_example("digits")


@pytest.fixture(scope="session")
def fashion_mnist():
    return _import_example("fashion_mnist")


@pytest.fixture(scope="session")
def finetune():
    return _import_example("finetune")


@pytest.fixture(scope="session")
def generate():
    return _import_example("generate")


@pytest.fixture(scope="session")
def gpt2():
    return _import_example("gpt2")


@pytest.fixture(scope="session")
def chat():
    return _import_example("chat")


@pytest.fixture(scope="session")
def llama():
    return _import_example("llama")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run an example in an empty folder; return its status, and its lines of output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(example, *arguments):
        status = example.main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        return status, output.out.splitlines(), output.err.splitlines()

    return run


@pytest.fixture(scope="session")
def album():
    """The folder of photos that ship in scikit-image."""
    import skimage.data

    return Path(skimage.data.__path__[0])


@pytest.fixture(scope="session")
def published_weights(resnet):
    return from_hub(resnet.download_weights)


@pytest.fixture(scope="session")
def published_labels(classify):
    return from_hub(classify.download_labels)


@pytest.fixture(scope="session")
def published_gpt2(gpt2):
    return from_hub(lambda: _import_example("language").download_model(gpt2.REPOSITORY))

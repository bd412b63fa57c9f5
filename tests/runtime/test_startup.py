"""What is loaded at import, what is compiled at first use, and how the process ends."""

from tests.runtime.children import run_python


def test_import_loads_no_heavy_dependency_and_writes_nothing(tmp_path):
    code = """
        import stridewise.nn.functional
        heavy = {"llvmlite", "ml_dtypes", "platformdirs", "safetensors", "torch"}
        print(sorted(heavy & set(sys.modules)))
        print(sw.bfloat16, "ml_dtypes" in sys.modules, "llvmlite" in sys.modules)
    """
    output = run_python(code, STRIDEWISE_CACHE_DIR=tmp_path / "cache")
    assert output.splitlines() == ["[]", "bfloat16 True False"]
    assert not list(tmp_path.iterdir())


def test_small_operations_compile_nothing(tmp_path):
    code = """
        import stridewise.nn.functional as F
        x = sw.arange(1.0, 11.0)
        image = x.reshape(1, 1, 2, 5)
        results = [
            x + x, x - 1, x * 2, x / 3, x**3, -x, x > 4, x @ x, x[[1, 2]], sw.exp(x), sw.log(x),
            sw.tanh(x), sw.erf(x), sw.where(x > 2, x, 0), x.sum(), x.mean(), x.var(), x.argmax(),
            x.astype(sw.float16), image.to(layout="NHWC"), F.relu(x), F.softmax(x, 0),
            F.conv2d(image, image), F.max_pool2d(image, 2), F.linear(x, x[None]),
        ]
        print(CPU.compiler.compiled, "llvmlite" in sys.modules, "ml_dtypes" in sys.modules)
    """
    assert run_python(code, STRIDEWISE_CACHE_DIR=tmp_path) == "0 False False"


def test_exit_is_clean_while_workers_spin():
    code = """
        x = sw.ones(1 << 20)
        print(int((x + x).sum()))
    """
    assert run_python(code, STRIDEWISE_NUM_THREADS=4) == str(1 << 21)


def test_exit_is_clean_while_a_daemon_thread_computes():
    code = """
        import threading
        x, started = sw.ones(1 << 22), threading.Event()

        def compute():
            while True:
                sw.exp(x).sum()
                started.set()

        threading.Thread(target=compute, daemon=True).start()
        print(started.wait())
    """
    assert run_python(code, STRIDEWISE_NUM_THREADS=4) == "True"


def test_the_first_kernel_may_run_in_an_exit_handler():
    code = """
        import atexit
        atexit.register(lambda: print(int(sw.ones(1 << 20).sum())))
    """
    assert run_python(code, STRIDEWISE_NUM_THREADS=2) == str(1 << 20)


def test_exact_operations_wait_to_be_repeated_and_others_do_not(tmp_path):
    code = """
        import stridewise.nn.functional as F
        x = sw.asarray(np.random.default_rng(0).standard_normal(20_000, np.float32))
        first = x * x
        print("llvmlite" in sys.modules)
        print(all((x * x).tolist() == first.tolist() for _ in range(60)), CPU.compiler.compiled > 0)
        before = CPU.compiler.compiled
        F.softmax(x[:500], 0)
        print(CPU.compiler.compiled > before)
        before, half = CPU.compiler.compiled, sw.asarray(np.ones(20_000, np.float16))
        half + half  # for which one call of NumPy takes longer than planning
        print(CPU.compiler.compiled > before)
    """
    assert run_python(code, STRIDEWISE_CACHE_DIR=tmp_path).split() == ["False", *["True"] * 4]

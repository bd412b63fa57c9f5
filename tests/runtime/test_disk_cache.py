"""The cache of compiled code saves time when it works, and costs nothing else when it does not."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from stridewise.backends.disk_cache import DiskCache
from tests.runtime.children import run_child, run_python

COMPUTE = """
    x = sw.asarray(np.arange(1 << 20, dtype=np.int32))
    assert np.array_equal(x + x, np.arange(0, 1 << 21, 2))
    assert x.max().item() == (1 << 20) - 1
    assert (sw.asarray([1, 2]) + [3, 4]).tolist() == [4, 6]
    print(CPU.compiler.compiled)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STRIDEWISE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_processes_that_race_leave_a_cache_that_spares_the_next_all_compiling(folder):
    with ThreadPoolExecutor(4) as pool:
        counts = [int(count) for count in pool.map(run_python, [COMPUTE] * 4)]
    assert 0 < max(counts) <= len(list(folder.iterdir())) <= sum(counts)
    assert run_python(COMPUTE) == "0"


def test_an_entry_cut_in_half_is_compiled_again_and_replaced(folder):
    run_python(COMPUTE)
    entry = min(folder.iterdir())
    size = entry.stat().st_size
    os.truncate(entry, size // 2)
    assert run_python(COMPUTE) == "1"
    assert entry.stat().st_size == size


@pytest.mark.parametrize(
    "damage",
    [lambda d: b"", lambda d: d[:-1], lambda d: d + b"\0", lambda d: d[:-1] + b"?"],
    ids=["empty", "short", "long", "changed"],
)
def test_a_damaged_entry_is_a_miss(folder, damage):
    cache = DiskCache()
    cache.write("key", b"code")
    assert cache.read("key") == b"code"
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.read("key") is None


def test_whole_entries_under_each_others_names_are_misses(folder):
    cache = DiskCache()
    cache.write("one", b"first")
    cache.write("two", b"second")
    first, second = folder.iterdir()
    contents = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(contents)
    assert (cache.read("one"), cache.read("two")) == (None, None)


def test_a_cache_path_that_names_a_file_costs_one_warning(folder):
    folder.write_text("not a folder")
    child = run_child(COMPUTE)
    assert child.stderr.count("Kernels cannot be cached") == 1
    assert folder.read_text() == "not a folder"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems find the home folder otherwise")
@pytest.mark.parametrize("home", ["unset", "read-only", "a file"])
def test_a_home_that_cannot_be_written_costs_at_most_one_warning(tmp_path, home):
    path, code = tmp_path / "home", COMPUTE
    if home == "unset":  # as in a container whose user has no account
        code = "\n    import pwd; pwd.getpwuid = {}.__getitem__" + code
    elif home == "read-only":
        path.mkdir(mode=0o500)
    else:
        path.touch()
    child = run_child(
        code,
        cwd=tmp_path,
        HOME=None if home == "unset" else path,
        STRIDEWISE_CACHE_DIR=None,
        XDG_CACHE_HOME=None,
    )
    assert int(child.stdout) > 0
    assert child.stderr.count("Warning") <= 1
    assert set(tmp_path.iterdir()) <= {path}


def test_the_least_recently_used_entries_go_first_and_other_files_stay(folder):
    seen = set()
    for age, key in enumerate("abcd"):
        DiskCache().write(key, bytes(1000))
        (entry,) = set(folder.iterdir()) - seen
        os.utime(entry, (age, age))
        seen.add(entry)
    (folder / "notes.txt").write_bytes(bytes(9000))
    cache = DiskCache(capacity=3500)
    cache.read("a")
    cache.write("e", bytes(1000))
    assert [key for key in "abcde" if cache.read(key)] == ["a", "d", "e"]
    assert (folder / "notes.txt").exists()


def test_one_long_process_keeps_the_cache_bounded(folder):
    cache = DiskCache(capacity=100_000)
    for number in range(1000):
        cache.write(str(number), bytes(1000))
    # Trimming is periodic, so the folder may run some way over its capacity.
    assert sum(entry.stat().st_size for entry in folder.iterdir()) < 350_000

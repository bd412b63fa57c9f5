"""The default number of threads obeys the affinity mask and a container's quota."""

import os

import pytest

from stridewise.backends.cpu.cores import usable_cores


@pytest.fixture
def cores(tmp_path, monkeypatch):
    """Count the cores of a machine that allows eight, and has the given control group files."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)

    def count(files, membership=""):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in {**files, "proc/self/cgroup": membership}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return usable_cores(tmp_path)

    return count


@pytest.mark.parametrize(
    ("quota", "expected"), [(250_000, 2), (50_000, 1), (300_000, 3), (6_400_000, 8), (None, 8)]
)
@pytest.mark.parametrize("version", [1, 2])
def test_a_quota_rounds_down_to_at_least_one_core(cores, version, quota, expected):
    files = {
        1: {"cpu/cpu.cfs_quota_us": quota or -1, "cpu/cpu.cfs_period_us": 100_000},
        2: {"cpu.max": f"{quota or 'max'} 100000"},
    }
    assert cores(files[version]) == expected


def test_the_tightest_enclosing_group_counts_and_a_neighbour_does_not(cores):
    files = {
        "pod/cpu.max": "300000 100000",
        "pod/job/cpu.max": "500000 100000",
        "pod/other/cpu.max": "100000 100000",
    }
    assert cores(files, "0::/pod/job") == 3


def test_only_the_cpu_controller_names_a_version_1_group(cores):
    files = {}
    for group, quota in [("job", 400_000), ("other", 100_000)]:
        files[f"cpu/{group}/cpu.cfs_quota_us"] = quota
        files[f"cpu/{group}/cpu.cfs_period_us"] = 100_000
    assert cores(files, "5:cpuset:/other\n4:cpu,cpuacct:/job") == 4


@pytest.mark.parametrize("text", ["", "nonsense", "100000", "100000 0", "1 2 3"])
def test_unreadable_files_set_no_limit(cores, text):
    assert cores({"cpu.max": text}, membership=text) == 8


def test_a_system_without_control_groups_gives_the_affinity_count(cores, tmp_path):
    assert usable_cores(tmp_path / "missing") == 8

"""The runner behind `make test-gpu`, with commands of the shell for its checks."""

import shutil

import pytest

from tools.gpu_report import ROOT, Check, Stage, report, run_stages, stages


def shell(title, script, **options):
    return Check(title, ["sh", "-c", script], **options)


@pytest.mark.skipif(not shutil.which("timeout"), reason="it needs coreutils")
def test_a_check_that_hangs_or_crashes_leaves_the_later_stages_their_time():
    early = [shell("hangs", "sleep 600; true"), shell("late", "true")]
    later = [
        shell("crashes", "seq 1000; kill -KILL $$"),
        shell("skips", "echo 3 skipped"),
        shell("passes", "echo unread; echo 2 passed, 1 skipped"),
        Check("absent", absence="it is not here"),
        shell("times", "echo '| copy | 3 |'", shows_output=True),
    ]
    results = [*run_stages([Stage(early, 0.002), Stage(later, 1)], 100, at_once=1)]
    outcomes = ["OUT OF TIME"] * 2 + ["FAILED", "skipped", "passed", "skipped", "passed"]
    assert [x.outcome for x in results] == outcomes
    assert [x.check.title for x in results if x.is_bad] == ["hangs", "late", "crashes"]

    text = report(["a machine"], results)
    for part in ("text\n1\n2\n", "[...]", "1000\n```", "| 2 passed, 1 skipped |", "\n| copy | 3 |"):
        assert part in text
    assert "unread" not in text


def test_the_checks_name_each_file_of_device_tests():
    words = {word for stage in stages([], False) for x in stage.checks for word in x.command}
    files = {str(path) for path in (ROOT / "tests" / "devices").glob("test_*.py")}
    assert {word for word in words if word.endswith(".py")} == files

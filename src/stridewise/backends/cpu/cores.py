"""How many cores this process may really use."""

import os
from collections.abc import Iterator
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """Return the cores allowed by both the affinity mask and any container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min([allowed or 1, *_quotas(root)])))


def _quotas(root: Path) -> Iterator[float]:
    """Yield the limit, in cores, of this process's control group and of each one above it."""
    groups = [Path()]
    for line in _read(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            own = Path(path.lstrip("/"))
            groups += [own, *own.parents]
    mount = root / "sys/fs/cgroup"
    for group in groups:
        version_2 = _read(mount / group / "cpu.max").split()
        version_1 = [_read(mount / "cpu" / group / f"cpu.cfs_{n}_us") for n in ("quota", "period")]
        for fields in (version_2, version_1):
            # No limit is spelled "max" or "-1".
            if len(fields) == 2 and all(field.isdecimal() and int(field) for field in fields):
                yield int(fields[0]) / int(fields[1])


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""

"""How many cores this process may use, as far as the operating system says."""

import math
import os
import sys
from functools import cache
from pathlib import Path

# The files that hold a container's CPU time and the period it is for, in cgroup v2 and v1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


@cache
def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The container's CPU quota in whole cores, rounded up; huge if there is none."""
    for names in _QUOTA_FILES:
        try:
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
        except OSError:
            continue
        if quota.isdigit():
            return max(1, math.ceil(int(quota) / int(period)))
    return sys.maxsize


def threads_without_openmp() -> int:
    """What an OpenMP runtime would choose: OMP_NUM_THREADS, capped by the affinity mask."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(setting) or cores) if setting.isdigit() else cores

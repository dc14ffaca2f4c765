"""How many cores and threads this process may use, as far as the operating system says."""

import math
import mmap
import os
import sys
import threading
from functools import cache
from pathlib import Path

# The files that hold a container's CPU time and the period it is for, in cgroup v2 and v1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
_USUAL_STACK = 2**23  # bytes

_team = threading.local()  # OpenMP keeps, for each calling thread, the threads that it last used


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


def prepare_team(n_threads: int) -> None:
    """Raise MemoryError where a memory cap would make the OpenMP runtime end the process."""
    n_new = n_threads - getattr(_team, "n_threads", 1)
    if sys.platform == "linux" and n_new > 0:
        from resource import RLIM_INFINITY, RLIMIT_AS, RLIMIT_DATA, RLIMIT_STACK, getrlimit

        if any(getrlimit(cap)[0] != RLIM_INFINITY for cap in (RLIMIT_AS, RLIMIT_DATA)):
            stack = max(getrlimit(RLIMIT_STACK)[0], _USUAL_STACK) + 2**16  # with its guard
            try:
                mmap.mmap(-1, n_new * stack, mmap.MAP_PRIVATE).close()
            except OSError:
                raise MemoryError(
                    f"out of memory for the stacks of {n_threads} threads; lower n_threads"
                ) from None
    _team.n_threads = n_threads

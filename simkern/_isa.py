"""Chooses the instruction set, at import, from the CPU and ``SIMKERN_ISA``."""

import os
from typing import TypedDict

from simkern._engine import cpu, dispatch, tasks
from simkern._kernels.targets import FAMILIES, ISAS, module_of
from simkern._version import __version__

_features = cpu.usable_features()
USABLE = {isa.name: isa for isa in ISAS if _features >= set(isa.features)}
_current = ""


def use(name: str) -> None:
    """Switch every kernel family to an instruction set. No call may be running."""
    global _current
    if name not in USABLE:
        raise ValueError(f"SIMKERN_ISA must be one of {', '.join(USABLE)} here, not {name!r}")
    dispatch.use_modules({family: module_of(family, USABLE[name]) for family in FAMILIES})
    _current = name


class Info(TypedDict):
    version: str
    isa: str
    isas: list[str]
    openmp: bool
    n_threads: int


def info() -> Info:
    """Describe this installation.

    Returns
    -------
    dict
        ``version``; ``isa``, the instruction set in use; ``isas``, those usable on this CPU,
        from the lowest up; ``openmp``, whether threads come from OpenMP rather than Python; and
        ``n_threads``, what ``n_threads=None`` means at this moment.
    """
    return Info(
        version=__version__,
        isa=_current,
        isas=list(USABLE),
        openmp=tasks.OPENMP,
        n_threads=tasks.default_threads(),
    )


use(os.environ.get("SIMKERN_ISA", "").lower() or list(USABLE)[-1])

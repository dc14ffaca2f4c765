from simkern._engine.prefixes import Frequencies
from simkern._engine.set_probe import Probe
from simkern._engine.sets import Sets

class PrefixIndex:
    def __init__(
        self,
        y: Sets,
        frequencies: Frequencies,
        metric: str,
        threshold: float,
        self_join: bool,
        n_threads: int | None,
    ) -> None: ...

class PrefixProbe(Probe):
    def __init__(self, x: Sets | None, index: PrefixIndex, n_threads: int | None) -> None: ...

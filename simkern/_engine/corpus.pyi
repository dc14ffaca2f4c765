from simkern._engine.metric import Metric
from simkern._engine.rows import Rows

class Corpus:
    rows: Rows
    method: str | None
    def __init__(self, metric: Metric, rows: Rows, n_queries: int | None = None) -> None: ...
    def prepare(self, n_threads: int | None) -> None: ...

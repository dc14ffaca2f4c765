from collections.abc import Iterable

from simkern._engine.sets import Sets

class TokenReader:
    def __init__(self, collections: Iterable[object], name: str) -> None: ...
    def read(self, size: int) -> Sets: ...

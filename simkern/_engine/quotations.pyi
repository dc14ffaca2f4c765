from collections.abc import Iterable

def find_quotations(
    texts: Iterable[str], progress: bool
) -> tuple[list[str], list[int], list[int]]: ...

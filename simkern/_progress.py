"""Progress bars for work that Python drives. A single job's bar comes from the task loop."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Batch = TypeVar("Batch")


def counted(
    batches: Iterable[Batch], size: Callable[[Batch], int], total: int | None, unit: str
) -> Iterator[Batch]:
    """The batches, under a bar that counts their `unit`s once each has been dealt with."""
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=f" {unit}") as bar:
        for batch in batches:
            yield batch
            bar.update(size(batch))

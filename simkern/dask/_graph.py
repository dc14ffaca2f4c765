"""Building a task graph one call at a time."""

import uuid
import warnings
from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any, TypeAlias

import dask.array
import numpy as np
from dask.task_spec import Alias, List, Task, TaskRef
from numpy.typing import DTypeLike

Ref: TypeAlias = Any  # a TaskRef: it stands for the result of a task
LazyArray: TypeAlias = Any  # a dask.array.Array


class Graph:
    """Like `dask.delayed`, but a call takes constant time, whatever the size of the graph."""

    def __init__(self) -> None:
        self._tasks: dict[Any, Any] = {}
        self._token = uuid.uuid4().hex

    def include(self, parts: Sequence[Any]) -> list[Ref]:
        """The partitions of a collection, as `to_delayed` gives them: with one graph."""
        for part in parts[:1]:
            self._tasks.update(part.__dask_graph__())
        return [TaskRef(part.key) for part in parts]

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Ref:
        """A list among `args` is one of `Ref`s."""
        args = tuple(List(*arg) if type(arg) is list else arg for arg in args)
        key = f"{function.__name__.strip('_')}-{self._token}", len(self._tasks)
        self._tasks[key] = Task(key, function, *args, **kwargs)
        return TaskRef(key)

    def item(self, sequence: Ref, index: int) -> Ref:
        return self.call(getitem, sequence, index)

    def array(
        self, name: str, blocks: Sequence[Ref], chunks: Sequence[Sequence[float]], dtype: DTypeLike
    ) -> LazyArray:
        """An array of these blocks, which are in C order."""
        name = f"{name}-{self._token}"
        places = np.ndindex(*map(len, chunks))
        for place, block in zip(places, blocks, strict=True):
            self._tasks[name, *place] = Alias((name, *place), block.key)
        meta = np.empty((0,) * len(chunks), dtype)
        return dask.array.Array(dict(self._tasks), name, tuple(map(tuple, chunks)), meta=meta)


def threads_per_task(n_threads: int | None) -> int:
    """Dask runs a task on each of a worker's cores, so more threads would only compete."""
    return 1 if n_threads is None else n_threads


def warn_of_progress(progress: bool) -> None:
    if progress:
        warnings.warn(
            "progress=True shows nothing, since this call only builds a graph; compute it under "
            "tqdm.dask.TqdmCallback(), or on a cluster with distributed.progress",
            stacklevel=3,
        )

"""How the main jobs use threads: two beside one, and what would hold 64 back.

For the latter a job is planned for 64 workers, and its tasks are timed one after another. Its
*serial share* is the time outside the task loop, plus that for which workers would wait: for the
longest task, or because there are too few. It is given as a share of the time on one thread.
"""

from functools import partial
from importlib import import_module

from bench import data
from bench.harness import OURS, Case, Contestant, job_of, races, seconds
from bench.set_data import near_copies
from simkern._engine.tasks import time_tasks

MANY = 64


def rows(n_x, n_y, width):
    both = data.clustered(n_x + n_y, width)
    return {"X": both[:n_x], "Y": both[n_x:]}


def tfidf(n_x):
    return {"X": data.tfidf("reuters")[:n_x], "Y": data.tfidf("reuters")}


def job(name, load, function, library="simkern", **arguments):
    return Case("Two threads", name, load, 1.8, library=library, call=(function, arguments))


CASES = [
    job("Euclidean matrix, 4,000 × 4,000 × 768", partial(rows, 4000, 4000, 768),
        "pairwise_distances"),
    job("cosine matrix, 4,000 × 4,000 × 768", partial(rows, 4000, 4000, 768),
        "pairwise_distances", metric="cosine"),
    job("Manhattan pdist, 6,000 × 512", lambda: {"X": data.clustered(6000, 512)}, "pdist",
        metric="manhattan"),
    job("knn, 5,000 in 100,000 × 128", partial(rows, 5000, 100_000, 128), "knn", k=10),
    job("knn of 20,000 × 256 among themselves", lambda: {"X": data.clustered(20_000, 256)}, "knn",
        k=10),
    job("radius, 5,000 in 100,000 × 128", partial(rows, 5000, 100_000, 128), "radius_neighbors",
        radius=9.5),
    job("knn, 300,000 in 300,000 × 3", partial(rows, 300_000, 300_000, 3), "knn", k=10),
    job("sparse cosine knn, Reuters", partial(tfidf, 19_000), "knn", k=10, metric="cosine"),
    job("minhash, 200,000 sets of 100", lambda: {"X": near_copies(200_000, 100)}, "minhash"),
    job("similar_pairs, 200,000 sets of 100", lambda: {"X": near_copies(200_000, 100)},
        "similar_pairs", threshold=0.8, recall=0.99),
    job("find_duplicates, Reuters", lambda: {"X": data.texts("reuters")}, "find_duplicates",
        "simkern.text"),
    job("TextIndex, Reuters", lambda: {"X": data.texts("reuters")}, "TextIndex", "simkern.text"),
]  # fmt: skip


def run(library, job, n_threads):
    function, arguments = job.call
    inputs = (job.X, job.Y) if hasattr(job, "Y") else (job.X,)
    return getattr(library, function)(*inputs, **arguments, n_threads=n_threads)


def contestants(library):
    options = {"takes": lambda case: case.library == library}
    return [
        Contestant(OURS, library, partial(run, n_threads=2), **options),
        Contestant("simkern, one thread", library, partial(run, n_threads=1), **options),
    ]


def serial_seconds(call):
    """The time outside the task loop, that of waiting inside it, and that of the tasks."""
    time_tasks(log := [])
    try:
        total = seconds(call)
    finally:
        time_tasks(None)
    work = sum(sum(tasks) for _, tasks in log)
    least = sum(max([sum(tasks) / n_workers, *tasks]) for n_workers, tasks in log)
    return total - work, least - work / MANY, work


@races(CASES, [*contestants("simkern"), *contestants("simkern.text")])
def test_threads(race, case, contestant):
    result = race(case, contestant, lambda job, answer: None)  # the other races check these calls
    if contestant.name == OURS:
        call = partial(contestant.run, import_module(case.library), job_of(case))
        one = seconds(partial(call, n_threads=1))
        outside, waiting, work = min(
            serial_seconds(partial(call, n_threads=MANY)) for _ in range(2)
        )
        result["columns"] |= {
            "Serial share": f"{(outside + waiting) / one:.1%}",
            "Of it outside the loop": f"{outside / one:.1%}",
            "Work when cut for 64": f"{work / one:.2f}x",
        }

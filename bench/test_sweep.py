"""Random jobs over the public functions and estimators, to find the slow corners.

``--sweep 7`` runs the 130 jobs of seed 7, and ``--sweep 7.12,8.40`` those two alone.
"""

import importlib
import importlib.util
import re
from functools import cache, partial

from bench.harness import FAR_SLOWER, OURS, seconds, wait_for_idle_threads
from bench.sweep_jobs import N_OTHERS, N_USUAL, OTHERS, USUAL, draw

N_JOBS = N_USUAL + N_OTHERS
WITHOUT_A_PEER = {"__version__", "info", "PackedBits", "track_memes"}
TRIAL_SHARES = (1 / 64, 1 / 8)
MOST_ROUNDS, MOST_SECONDS = 9, 0.025  # for each contestant

_warm = set()


def pytest_generate_tests(metafunc):
    names = []
    for name in metafunc.config.getoption("sweep").split(","):
        names += [name] if "." in name else [f"{name}.{number}" for number in range(N_JOBS)]
    if "job_id" in metafunc.fixturenames:
        metafunc.parametrize("job_id", names)


def test_every_public_name_is_drawn():
    modules = ["simkern", "simkern.neighbors", "simkern.preprocessing", "simkern.text"]
    public = {name for module in modules for name in importlib.import_module(module).__all__}
    assert {re.match(r"\w+", name)[0] for name in USUAL | OTHERS} == public - WITHOUT_A_PEER


def call_of(contestant, job):
    library = importlib.import_module(contestant.library)
    return partial(contestant.run, library, contestant.prepare(library, job))


def best_time(call, to_beat=float("inf")):
    times = [seconds(call)]
    while len(times) < 2 or (len(times) < MOST_ROUNDS and sum(times) < MOST_SECONDS):
        if min(times) > FAR_SLOWER * to_beat:
            break
        times.append(seconds(call))
    return min(times)


def time_peer(contestant, load, to_beat):
    """A peer's time, and whether it is an estimate from trials that showed it to be far slower."""
    if (contestant.name, contestant.run) not in _warm:  # a first call may import or compile
        _warm.add((contestant.name, contestant.run))
        call_of(contestant, load(TRIAL_SHARES[0]))()
    small = seconds(call_of(contestant, load(TRIAL_SHARES[0])))
    if small > FAR_SLOWER * to_beat:
        return small, True
    larger = seconds(call_of(contestant, load(TRIAL_SHARES[1])))
    slope = (larger - small) / (TRIAL_SHARES[1] - TRIAL_SHARES[0])
    estimate = larger + max(slope, 0) * (1 - TRIAL_SHARES[1])
    if estimate > 2 * FAR_SLOWER * to_beat and larger > to_beat:
        return estimate, True
    return best_time(call_of(contestant, load(1)), to_beat), False


def test_sweep(benchmark, swept, pytestconfig, job_id):
    name, case, load, (ours, *peers), check = draw(*map(int, job_id.split(".")))
    load, results = cache(load), {}
    call = call_of(ours, load(1))
    wait_for_idle_threads()
    wrong = check(load(1), ours.read(benchmark.pedantic(call)))
    assert not wrong, f"{name}: {wrong}"
    wait_for_idle_threads()
    our_time = best_time(call)

    for peer in [] if pytestconfig.getoption("alone") else peers:
        if peer.takes(case) and importlib.util.find_spec(peer.library.partition(".")[0]):
            wait_for_idle_threads()
            to_beat = min([our_time, *(result["seconds"] for result in results.values())])
            time, estimated = time_peer(peer, load, to_beat)
            results[peer.name] = {"seconds": time, "estimated": estimated, "wrong": None}
            if time < 1.2 * to_beat:
                results[peer.name]["wrong"] = check(load(1), peer.read(call_of(peer, load(1))()))
    for _ in range(2):  # threads that have slept may share one core for a while
        if any(result["seconds"] < 1.2 * our_time for result in results.values()):
            wait_for_idle_threads()
            our_time = min(our_time, best_time(call))

    benchmark.stats.update(our_time)
    results[OURS] = {"seconds": our_time, "estimated": False, "wrong": None, "columns": {}}
    swept(f"{job_id} {name}", results)

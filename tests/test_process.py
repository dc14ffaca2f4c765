"""Living in a process: threads and their limits, fork, Ctrl-C, progress and the environment."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

import simkern
from simkern._cores import cpu_quota, threads_without_openmp
from tests.forms import over, random_rows
from tests.oracle import assert_identical

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs affinity masks")

LONG_CALLS = {
    "pairwise": lambda X, **options: simkern.pairwise_distances(X, X, **options),
    "pdist": lambda X, **options: simkern.pdist(X, **options),
    "kernels": lambda X, **options: simkern.pairwise_kernels(X, **options),
    "knn": lambda X, **options: simkern.knn(X, k=3, **options),
    "radius": lambda X, **options: simkern.radius_neighbors(X, radius=7, **options),
    "index": lambda X, **options: simkern.Index(X).search(X, 3, **options),
}


def run_python(code, **environment):
    """The words that a fresh interpreter prints. One that hangs fails the test."""
    environment |= {"PYTHONPATH": str(Path(simkern.__file__).parents[1])}
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def test_info():
    info = simkern.info()
    assert set(info) == {"version", "isa", "isas", "openmp", "n_threads"}
    assert info["version"] == simkern.__version__
    assert info["isas"][0] == "portable"
    assert info["isa"] in info["isas"]
    assert isinstance(info["openmp"], bool)
    assert 1 <= info["n_threads"] <= os.cpu_count()


def test_info_follows_the_instruction_set(isa):
    assert simkern.info()["isa"] == isa


@pytest.mark.parametrize(("setting", "position"), [("portable", 0), ("", -1)])
def test_simkern_isa_selects_the_instruction_set(setting, position):
    printed = run_python("import simkern; print(simkern.info()['isa'])", SIMKERN_ISA=setting)
    assert printed == [simkern.info()["isas"][position]]


def test_an_unknown_simkern_isa_is_refused():
    with pytest.raises(AssertionError, match=r"SIMKERN_ISA.*portable.*mmx"):
        run_python("import simkern", SIMKERN_ISA="mmx")


def test_omp_num_threads_is_the_default_up_to_the_cores_there_are():
    code = "import simkern; print(simkern.info()['n_threads'])"
    assert run_python(code, OMP_NUM_THREADS="1") == ["1"]
    assert int(run_python(code, OMP_NUM_THREADS="3000")[0]) <= os.cpu_count()


@linux_only
def test_the_affinity_mask_caps_the_default():
    code = """
        import os, simkern
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(simkern.info()["n_threads"])
    """
    assert run_python(code) == ["1"]


@pytest.mark.skipif(not simkern.info()["openmp"], reason="threadpoolctl limits OpenMP")
def test_threadpoolctl_limits_the_default():
    before = simkern.info()["n_threads"]
    with threadpool_limits(1, "openmp"):
        assert simkern.info()["n_threads"] == 1
    assert simkern.info()["n_threads"] == before


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "1000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, sys.maxsize),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, sys.maxsize),
        ({}, sys.maxsize),
    ],
)
def test_the_quota_of_a_container(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


@linux_only
@pytest.mark.parametrize(
    ("setting", "threads"), [("", 8), ("3", 3), (" 3,2", 3), ("64", 8), ("0", 8), ("many", 8)]
)
def test_the_default_without_openmp(monkeypatch, setting, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert threads_without_openmp() == threads


@over("call", LONG_CALLS)
def test_progress_shows_a_bar_and_changes_nothing(rng, capsys, call):
    X = random_rows(rng, 500, 50)
    expected = call(X)
    assert capsys.readouterr() == ("", "")
    assert_identical(call(X, progress=True), expected)
    printed = capsys.readouterr()
    assert "100%" in printed.err
    assert not printed.out


@over("call", LONG_CALLS)
def test_python_threads_may_call_at_once(rng, call):
    inputs = [random_rows(rng, 400, 50) for _ in range(4)] * 2
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(call, inputs))
    for X, result in zip(inputs, results, strict=True):
        assert_identical(result, call(X))


@posix_only
def test_fork_after_a_threaded_call():
    code = """
        import os, signal, numpy as np, simkern
        X = np.random.default_rng(0).random((1000, 50))
        expected = simkern.pdist(X, n_threads=2)
        for generation in range(2):
            if os.fork():
                print(os.wait()[1], flush=True)
                break
            signal.alarm(30)  # a child that hangs must not outlive the test
            assert (simkern.pdist(X, n_threads=2) == expected).all()
        assert (simkern.pdist(X, n_threads=2) == expected).all()
    """
    assert run_python(code) == ["0", "0"]


def test_threads_start_while_the_interpreter_exits():
    code = """
        import atexit, numpy as np, simkern
        X = np.random.default_rng(0).random((1000, 50))
        expected = simkern.pdist(X, n_threads=2)
        atexit.register(lambda: print((simkern.pdist(X, n_threads=2) == expected).all()))
    """
    assert run_python(code) == ["True"]


# Each would take many minutes, and touches little memory before it is interrupted.
ENDLESS = {
    "matrix": "simkern.pairwise_distances(wide, wide, 'minkowski', p=2.5, n_threads=n_threads)",
    "condensed": "simkern.pdist(wide, 'minkowski', p=2.5, n_threads=n_threads)",
    "knn": "simkern.knn(tall, k=1, n_threads=n_threads)",
    "radius": "simkern.radius_neighbors(tall, radius=0.1, metric='l1', n_threads=n_threads)",
    "sparse": "simkern.knn(spread, k=1, metric='minkowski', p=2.5, n_threads=n_threads)",
}


@posix_only
@over("call", ENDLESS)
def test_ctrl_c_interrupts_a_long_call(call):
    code = f"""
        import os, signal, threading, numpy as np, simkern
        from numpy.lib.stride_tricks import sliding_window_view
        from scipy import sparse

        signal.signal(signal.SIGINT, signal.default_int_handler)
        values = np.random.default_rng(0).random(1_000_000, np.float32)
        wide, tall = sliding_window_view(values[:21_000], 6000), sliding_window_view(values, 64)
        columns = np.tile(np.arange(5) * 1000, 200_000)
        spread = sparse.csr_array((values, columns, np.arange(0, 1_000_001, 5)))
        for n_threads in (1, 2):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                {call}
            except KeyboardInterrupt:
                print("interrupted", *simkern.pdist([[0, 0], [3, 4]]))
    """
    assert run_python(code) == ["interrupted", "5.0"] * 2

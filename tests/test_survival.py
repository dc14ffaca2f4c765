"""What every public call must live through: no memory, many threads, fork, Ctrl-C and a kill."""

import ctypes
import gc
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import simkern
from simkern.text import TextIndex
from tests.calls import CALLS, Inputs, answer
from tests.forms import on_demand, over, unsanitized
from tests.oracle import assert_identical
from tests.test_process import linux_only, posix_only, run_python

over_calls = over("name", list(CALLS))


def run_with_tests(code, **environment):
    root = str(Path(__file__).parents[1])
    return run_python(f"import sys; sys.path.append({root!r}); {code}", **environment)


@pytest.fixture(scope="module")
def given():
    return Inputs(3000)


@linux_only
@unsanitized
def test_a_result_beyond_a_memory_cap_raises_memory_error():
    assert set(run_with_tests("import tests.shortages as s; s.ask_too_much()")) == {"refused"}


@linux_only
@unsanitized
def test_threads_beyond_a_memory_cap_raise_memory_error():
    assert "n_threads" in run_with_tests("import tests.shortages as s; s.start_threads()")


@linux_only
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@unsanitized
def test_any_allocation_may_fail(tmp_path):
    source, library = Path(__file__).with_name("failing_allocator.c"), tmp_path / "allocator.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    code = "import tests.shortages as s; s.fail_allocations(growth=1.2)"
    outcomes = dict(zip(CALLS, run_with_tests(code, LD_PRELOAD=str(library)), strict=True))
    assert {name for name in CALLS if outcomes[name] != "refused"} <= {"pagerank"}  # it is SciPy's


@over_calls
def test_64_threads_and_8_callers_get_the_answer_of_one(given, name):
    expected = answer(name, given, n_threads=1)
    assert_identical(answer(name, given, n_threads=64), expected)
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: answer(name, given, n_threads=2), range(8)):
            assert_identical(found, expected)


def test_every_one_of_64_threads_gets_work(rng):
    X = rng.random((3000, 100), np.float32)
    for call in (simkern.pdist, lambda X, **options: simkern.knn(X, k=9, **options)):
        assert_identical(*(call(X, metric="minkowski", p=3, n_threads=n) for n in (64, 1)))


@posix_only
@unsanitized
def test_fork_while_other_threads_search_and_change_indexes():
    code = """
        import os, signal, threading, numpy as np, simkern
        from simkern.text import TextIndex

        rows, texts = np.random.default_rng(0).random((5000, 50)), ["a b c d"] * 5000
        sets = [{k, k + 1} for k in range(5000)]
        index, lsh, engine = simkern.Index(rows), simkern.LSHIndex(), TextIndex(texts)
        changes = [(index, rows), (lsh, sets), (engine, texts)]
        done = threading.Event()

        def change(target, items):
            while not done.is_set():
                target.remove(target.add(items))

        threads = [threading.Thread(target=change, args=pair, daemon=True) for pair in changes]
        for thread in threads:
            thread.start()
        for _ in range(3):
            if not os.fork():
                signal.alarm(30)  # a child that hangs must not outlive the test
                assert engine.search("a", 1).indices == 0
                assert (index.search(rows[:500], 1).indices[:, 0] == range(500)).all()
                for target, items in changes:
                    target.add(items)
                os._exit(0)
            print(os.wait()[1], flush=True)
        done.set()
        for thread in threads:
            thread.join()
    """
    assert run_python(code, PYTHONWARNINGS="ignore") == ["0"] * 3


@pytest.fixture
def interrupted():
    """Makes a call with Ctrl-C after 0.1 ms, then ever later, and returns the first result."""
    armed = False

    def interrupt(*_):
        if armed:
            raise KeyboardInterrupt

    def run(call, after_each=lambda: None):
        nonlocal armed
        for attempt in range(100):
            with suppress(KeyboardInterrupt):
                try:
                    armed = True
                    signal.setitimer(signal.ITIMER_REAL, 1e-4 * 1.4**attempt)
                    return call()
                finally:
                    armed = False
                    signal.setitimer(signal.ITIMER_REAL, 0)
            after_each()

    before = signal.signal(signal.SIGALRM, interrupt)
    yield run
    signal.signal(signal.SIGALRM, before)


# An interrupt that lands in a finaliser, such as a generator's, is reported and dropped.
may_be_dropped = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@posix_only
@may_be_dropped
@over_calls
def test_ctrl_c_at_any_moment_harms_no_later_call(given, interrupted, name):
    expected = answer(name, given)
    assert_identical(interrupted(lambda: answer(name, given)), expected)


def test_ctrl_c_at_each_call_and_return_leaves_no_thread_waiting():
    """Those are where Python answers signals, and some are too brief for a timer to hit."""
    code = """
        import sys, numpy as np, simkern

        def interrupt(frame, event, _):
            global countdown
            if event in ("call", "c_return") and (countdown := countdown - 1) == 0:
                raise KeyboardInterrupt

        rows = np.random.default_rng(0).random((250, 50))
        expected = simkern.pdist(rows, "minkowski", p=2.5, n_threads=4)
        found, place = None, 0
        while found is None:
            countdown = place = place + 1
            try:
                sys.setprofile(interrupt)
                found = simkern.pdist(rows, "minkowski", p=2.5, n_threads=4)
                sys.setprofile(None)
            except KeyboardInterrupt:
                pass
        print(place > 1, (found == expected).all())
    """
    assert run_python(code) == ["True", "True"]


@posix_only
@may_be_dropped
def test_ctrl_c_while_a_search_turns_to_another_screen(rng, interrupted):
    """Rows that differ by less than their rounding have it build new postings in its midst."""
    rows = np.zeros((20_000, 200), np.float32)
    rows[:, :6] = 1 + 1e-2 * rng.random((len(rows), 6))
    search = partial(simkern.knn, k=3, metric="cosine", n_threads=1)
    X, Y = sparse.csr_array(rows[:300]), sparse.csr_array(rows)
    assert_identical(interrupted(lambda: search(X, Y)), search(rows[:300], rows))


@posix_only
@may_be_dropped
def test_an_interrupted_add_adds_all_or_nothing(given, interrupted):
    for index, items in (
        (simkern.Index(), given.rows),
        (simkern.LSHIndex(), given.tokens),
        (TextIndex([]), given.texts),
    ):
        sizes = []
        ids = interrupted(partial(index.add, items), lambda i=index, s=sizes: s.append(len(i)))
        assert {size % given.n for size in sizes} == {0}
        assert len(index) == ids[-1] + 1 == sizes[-1] + given.n


@posix_only
@over("moment", ["zlib.crc32", "os.fsync", "os.replace"])
def test_a_process_killed_during_save_leaves_the_old_file_whole(tmp_path, moment):
    path = tmp_path / "index"
    simkern.Index(np.eye(3)).save(path)
    before = path.read_bytes()
    code = f"""
        import os, signal, zlib, numpy as np, simkern
        if not os.fork():
            index = simkern.Index(np.eye(1000))
            {moment} = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
            index.save({str(path)!r})
        print(os.WTERMSIG(os.wait()[1]))
    """
    assert run_python(code) == [str(int(signal.SIGKILL))]
    assert path.read_bytes() == before
    assert len(list(tmp_path.glob(".simkern-*.tmp"))) == 1


class HeapSizes(ctypes.Structure):
    _fields_ = (("sizes", ctypes.c_size_t * 10),)


def bytes_in_use():
    """By the C library's count, with 16 for each of Python's small objects."""
    gc.collect()
    (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapSizes
    sizes = mallinfo2().sizes
    return sizes[4] + sizes[7] + 16 * sys.getallocatedblocks()  # mapped, and in the heap


@pytest.mark.skipif(
    sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc"
)
@unsanitized
@over("n_calls", [15, pytest.param(100_000 // (4 * len(CALLS)) + 1, marks=on_demand)])
@over_calls
def test_calls_leave_no_memory_behind(name, n_calls):
    given, growths = Inputs(40), []
    gc.freeze()  # or each collection would visit all of pytest's objects
    for _ in range(4):  # caches fill and settle, but a leak grows in every round
        before = bytes_in_use()
        for _ in range(n_calls):
            answer(name, given)
        growths.append(bytes_in_use() - before)
    gc.unfreeze()
    assert min(growths) < 16 * n_calls

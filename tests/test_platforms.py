"""What must hold on every CPU and interpreter: detection, equal answers, and life without a GIL."""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import pytest
from numpy._core._multiarray_umath import __cpu_features__

import simkern
from simkern._engine import cpu
from simkern._kernels import targets
from tests.forms import unsanitized
from tests.test_process import run_python

KERNELS = Path(targets.__file__).parent

# A job for each family of kernels, on numbers that no library's generator or libm has a say in.
FINGERPRINT = """
import hashlib, numpy as np, simkern, simkern.text
noise = np.frombuffer(hashlib.shake_128(b"simkern").digest(2 * 400 * 70), "<i2").reshape(400, 70)
X, texts = noise / 7, [" ".join(f"Wörd{n % 97}" for n in row) for row in noise[:20].tolist()]
results = [simkern.minhash(row[: 1 + i] for i, row in enumerate(noise.tolist()))]
results.append(simkern.minhash([range(5000), ["naïve", b"bytes", "a rather long token"]], 300))
results.append(simkern.text.shingles(texts).indices)
for metric in ("euclidean", "manhattan", "cosine", "negative_dot", "chebyshev"):
    results += simkern.knn(X.astype("f4"), k=5, metric=metric)
results += simkern.knn(X > 0, k=5, metric="jaccard")
results.append(simkern.pairwise_distances(noise[:20].astype("u1"), noise.astype("u1"), "l1"))
digest = hashlib.sha256(b"".join(np.ascontiguousarray(result) for result in results))
print(simkern.info()["isa"], digest.hexdigest()[:16])
"""
EXPECTED = "4721b376720a0379"


def test_answers_are_the_same_to_the_bit_everywhere(isa, capsys):
    exec(FINGERPRINT, {})
    assert capsys.readouterr().out.split() == [isa, EXPECTED]


@unsanitized
@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("Haswell", "avx2"),
        ("Haswell,-xsave", "portable"),  # as if the system did not save the wide registers
        ("Haswell,-fma", "portable"),
        ("Nehalem", "portable"),
    ],
)
def test_older_cpus_get_what_they_can_run(monkeypatch, model, expected):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)  # it would force kernels on NumPy
    process = subprocess.run(
        ["qemu-x86_64", "-cpu", model, sys.executable, "-c", FINGERPRINT],
        env=os.environ | {"SIMKERN_ISA": "", "PYTHONPATH": str(KERNELS.parents[1])},
        capture_output=True,
        text=True,
    )
    assert process.stdout.split() == [expected, EXPECTED], process.stderr


def test_features_are_those_that_numpy_finds():
    numpy_names = {name: name.upper() for name in ("popcnt", "avx2", "avx512bw", "avx512vnni")}
    numpy_names |= {"fma": "FMA3", "avx512vpopcntdq": "AVX512VPOPCNTDQ"}
    numpy_names |= {"neon": "ASIMD", "dotprod": "ASIMDDP"}
    found = {name for name, theirs in numpy_names.items() if __cpu_features__.get(theirs)}
    assert cpu.usable_features() & set(numpy_names) == found


@pytest.mark.parametrize(
    ("family", "isa", "built"),
    [
        ("float32", targets.AVX2_VNNI, "avx2"),
        ("integers", targets.AVX2_VNNI, "avx2_vnni"),
        ("integers", targets.AVX512, "avx512"),
        ("sets", targets.AVX512_POPCNT, "avx512"),
        ("text", targets.NEON_DOT, "neon"),
    ],
)
def test_a_level_borrows_only_from_its_bases(family, isa, built):
    assert targets.module_of(family, isa) == f"simkern._kernels.{family}_{built}"


@pytest.mark.skipif(not (KERNELS / "simd.pxd").exists(), reason="needs the sources")
@pytest.mark.parametrize("header", sorted({isa.header for isa in targets.ISAS}))
def test_every_header_has_every_operation(header):
    """Those of other machines are not compiled here."""
    operations = set(re.findall(r"^    \w+ (\w+)\(", (KERNELS / "simd.pxd").read_text(), re.M))
    text = (KERNELS / "simd" / f"{header}.h").read_text()
    for included in [*re.findall(r'#include "(.*)"', text), "simd.h"]:
        text += (KERNELS / "simd" / included).read_text()
    assert "v_fma" in operations
    assert not operations - set(re.findall(r"^(?:#define|OPERATION \w+) (\w+)", text, re.M))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="has a GIL anyway")
def test_no_module_enables_the_gil():
    code = """
        import importlib, pkgutil, sys, simkern._engine
        from simkern._isa import USABLE
        from simkern._kernels.targets import FAMILIES, module_of
        for module in pkgutil.iter_modules(simkern._engine.__path__, "simkern._engine."):
            importlib.import_module(module.name)
        for isa in USABLE.values():
            for family in FAMILIES:
                importlib.import_module(module_of(family, isa))
        print(sys._is_gil_enabled())
    """
    assert run_python(code) == ["False"]


def test_tokens_that_another_thread_replaces_are_read_whole_or_refused():
    def tokens_of(n):
        return [f"token {k}" for k in range(n)]

    def replace():
        while not done.is_set():
            for n in sizes:
                tokens[:] = tokens_of(n)

    sizes, done, refusals = (20_000, 3), threading.Event(), set()
    tokens, expected = tokens_of(3), simkern.minhash(map(tokens_of, sizes)).tolist()
    thread = threading.Thread(target=replace)
    thread.start()
    try:
        for _ in range(100):
            try:
                assert simkern.minhash([tokens])[0].tolist() in expected
            except RuntimeError as error:
                refusals.add(str(error))
    finally:
        done.set()
        thread.join()
    assert refusals <= {"row 0 of sets changed while being read"}

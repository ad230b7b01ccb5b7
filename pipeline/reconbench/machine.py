"""How a job uses its machine, and what it notes about it."""

import platform
import re
import resource
import sys
from pathlib import Path

JOB_ENVIRONMENT = {
    # One thread per job and one job per core is faster than sharing, and makes every sum come
    # out the same whatever --cores is. Libraries read these when they are imported.
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")},
    "VECLIB_MAXIMUM_THREADS": "1",
    # glibc otherwise hands every large tensor back to the kernel, which slows training. It reads
    # these as a process starts.
    **{f"MALLOC_{name}_THRESHOLD_": str(2**30) for name in ("MMAP", "TRIM")},
}
LIBRARIES = ("reconbench", "torch", "numpy", "scipy", "numba", "h5py", "pandas", "trimesh")


def peak_memory_mb() -> int:
    if sys.platform == "darwin":
        return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
    # On Linux, that figure starts from the size of the process that started this one.
    kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return round(int(kilobytes) / 1024)


def processor() -> str:
    details = Path("/proc/cpuinfo")  # on Linux, `platform.processor` names no model
    found = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    return f"{found[1] if found else platform.machine()}, {platform.system()}"


def versions() -> dict[str, str]:
    """Of Python, and of those libraries that this process has used."""
    used = {name: str(sys.modules[name].__version__) for name in LIBRARIES if name in sys.modules}
    return {"python": platform.python_version(), **used}

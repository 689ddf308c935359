"""A host that loads libsheaf, with or without an OpenBLAS of its own: guest.py LIBRARY [THREADS]"""

import ctypes
import os
import sys
from pathlib import Path


class Options(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("threads", ctypes.c_size_t),
                ("use_blas", ctypes.c_bool)]


def threads():
    return len(os.listdir("/proc/self/task"))


def threads_of_runtime(use_blas):
    runtime, before = ctypes.c_void_p(), threads()
    options = Options(ctypes.sizeof(Options), 1, use_blas)
    assert not sheaf.sheaf_runtime_create(ctypes.byref(options), ctypes.byref(runtime))
    return threads() - before


def has_blas():
    return "openblas" in Path("/proc/self/maps").read_text()


own = ctypes.CDLL("libopenblas.so.0") if sys.argv[2:] else None
if own:
    own.openblas_set_num_threads(int(sys.argv[2]))
at_start, cores = threads(), os.sched_getaffinity(0)
sheaf = ctypes.CDLL(sys.argv[1])
sheaf.sheaf_runtime_create.restype = ctypes.c_void_p
assert threads() == at_start
without_blas = threads_of_runtime(False)
assert has_blas() == bool(own)
assert threads_of_runtime(True) == without_blas
assert has_blas() and os.sched_getaffinity(0) == cores
assert not own or own.openblas_get_num_threads() == int(sys.argv[2])
sheaf.sheaf_version.restype = ctypes.c_char_p
print(sheaf.sheaf_version().decode())

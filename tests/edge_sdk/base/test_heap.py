import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

# Frees every other block of 80 MB, as loading does. Prints the megabytes that had gone back within
# the block and after it, and the pages that ten frames then had to fetch.
CODE = """
import contextlib, mmap, resource, sys
from edge_sdk.base import heap

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE // 10**6

def faults():
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

if sys.argv[1] == "command":
    heap.take_charge()
bytearray(8_000_000)  # Once this is freed, glibc takes smaller blocks from the heap.
with contextlib.nullcontext() if sys.argv[1] == "no remedy" else heap.loading_weights():
    blocks = [bytearray(b"x") * 1_000_000 for _ in range(80)]
    before = resident()
    del blocks[::2]
    print(before - resident())
print(before - resident())
bytearray(b"x") * 6_000_000
before = faults()
for _ in range(10):
    bytearray(b"x") * 6_000_000
print(faults() - before)
"""


@pytest.mark.parametrize(
    ("process", "at_once", "in_the_end"),
    [("no remedy", False, False), ("app", False, True), ("command", True, True)],
)
def test_freed_weights_go_back_to_the_system_and_frames_do_not(process, at_once, in_the_end):
    output = subprocess.check_output([sys.executable, "-c", CODE, process])
    within_mb, after_mb, faults = map(int, output.split())
    assert (within_mb > 30, after_mb > 30) == (at_once, in_the_end)
    assert faults < 1000

import platform
import subprocess
import sys

import pytest

# Frees every other block of 80 MB, as loading does, and prints the megabytes that this returned.
CODE = """
import mmap, sys
from edge_sdk import heap

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE

if sys.argv[1] == "map":
    heap.map_large_blocks()
bytearray(8_000_000)  # Once this is freed, glibc takes smaller blocks from the heap.
blocks = [bytearray(b"x") * 1_000_000 for _ in range(80)]
before = resident()
del blocks[::2]
if sys.argv[1] == "trim":
    heap.return_freed_memory()
print((before - resident()) // 10**6)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize(("remedy", "returned"), [("none", False), ("trim", True), ("map", True)])
def test_freed_weights_go_back_to_the_system(remedy, returned):
    megabytes = int(subprocess.check_output([sys.executable, "-c", CODE, remedy]))
    assert (megabytes > 30) == returned

import json
import os
import subprocess
import sys

import pytest

from tests.commands import save_pictures
from tests.edge_sdk.images.samples import png

_CAPPED = """
import json, resource, sys
from edge_sdk import Device
from edge_sdk.tools.evaluation import evaluate
from pathlib import Path
with Device.open(sys.argv[1], threads=1) as device:
    device.warm_up()
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    # Room for one picture and BLAS's buffer of 32 MiB, but not for a second picture.
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 180_000_000, resource.RLIM_INFINITY))
    folder = Path(sys.argv[2])
    for result in (device.learn("a", folder / "a"), evaluate(device, folder)):
        print(json.dumps({Path(one.source).name: one.reason for one in result.skipped}))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
def test_under_a_cap_what_fits_once_is_learned_and_the_rest_is_skipped(open_device, tmp_path):
    open_device().close()
    folder = save_pictures(tmp_path / "set" / "a", 0, [0])
    (folder / "a-huge.png").write_bytes(png(15800, 15800))
    for name, colour_type, channels in (("b-rgb", 2, 3), ("c-rgba", 6, 4)):  # 100 MB, decoded.
        rows = (b"\0" + bytes([60 * channels]) * (5000 * channels)) * 5000
        (folder / f"{name}.png").write_bytes(png(5000, 5000, colour_type=colour_type, rows=rows))
    command = [sys.executable, "-c", _CAPPED, tmp_path / "home", folder.parent]
    # Or else glibc keeps a freed picture's addresses, more or fewer from run to run.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "131072"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    skipped = {"a-huge.png": "too large for this machine's memory."}
    assert list(map(json.loads, done.stdout.splitlines())) == [skipped, skipped]

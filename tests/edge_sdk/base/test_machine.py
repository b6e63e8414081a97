import os
import subprocess
import sys

import pytest

from edge_sdk.base.machine import cpu_quotas

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [1.5]),
        ("0::/a/b", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "200000 100000\n"}, [2]),
        ("0::/the/hosts/view", {"cpu.max": "50000 100000\n"}, [0.5]),
        ("4:memory:/\n3:cpu,cpuacct:/docker/1", {**V1, "cpu/cpu.cfs_quota_us": "300000\n"}, [3]),
        ("3:cpu,cpuacct:/", {**V1, "cpu/cpu.cfs_quota_us": "-1\n"}, []),
        ("0::/", {}, []),
    ],
)
def test_a_quota_is_found_in_either_version_and_at_any_height(tmp_path, groups, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cpu_quotas(tmp_path)) == quotas


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="needs Linux's affinity")
def test_an_encoder_that_may_use_one_core_starts_no_worker_threads(tiny_encoder):
    code = """
import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from edge_sdk.encoder import Encoder
first = Encoder.open(sys.argv[1], threads=1)
before = len(os.listdir("/proc/self/task"))
second = Encoder.open(sys.argv[1])
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert subprocess.check_output([sys.executable, "-c", code, tiny_encoder]).strip() == b"0"

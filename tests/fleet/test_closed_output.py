import subprocess
import sys

from tests.commands import save_pictures
from tests.edge_sdk.cli.test_readers_that_leave import unread_pipe


def test_learn_shares_its_classes_although_nobody_reads_its_output(site, member, tmp_path):
    member(site, "till").sync()
    for kind in range(3):
        save_pictures(tmp_path / "tree" / str(kind), kind, range(2))
    # The time allowed for the brief sync would make this depend on the machine.
    code = "import edge_sdk.cli.fleet as f, edge_sdk.cli as c; f._BRIEF_SYNC_S = 100; c.main()"
    words = "learn", tmp_path / "tree", "--home", tmp_path / "till"
    with unread_pipe() as pipe:
        assert subprocess.call([sys.executable, "-c", code, *words], stdout=pipe, stderr=pipe) == 0
    assert site.counts() == {"0": 2, "1": 2, "2": 2}

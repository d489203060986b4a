import subprocess
import sys

from support import REPOSITORY


def test_the_speed_table_has_two_times_and_their_ratio_in_every_row():
    script = REPOSITORY / "benchmarks/against_release.py"
    command = [sys.executable, script, REPOSITORY / "src", "--runs", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    header, _, *rows = done.stdout.splitlines()
    assert "simulated" in header and len(rows) == 10
    for row in rows:
        other, now, ratio = map(float, row.split("|")[2:5])
        assert abs(other / now / ratio - 1) < 0.03

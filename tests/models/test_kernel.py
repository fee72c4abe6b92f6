import os
import subprocess
import sys

PROGRAM = """
import logging
from herdstream.models.kernel import kernel

@kernel()
def doubled(number):
    return 2 * number

logging.basicConfig(level="INFO")
print(doubled(21))
"""


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()
    nowhere = dict.fromkeys(("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "__pycache__" / "cache"))
    done = subprocess.run(
        [sys.executable, tmp_path / "program.py"], env=os.environ | nowhere, capture_output=True, text=True
    )
    assert done.stdout == "42\n"
    assert "Set NUMBA_CACHE_DIR" in done.stderr

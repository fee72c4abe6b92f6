"""The figures of docs/benchmarks.md: `python -m benchmarks --help`.

`speed/` and `accuracy/` hold the suites, and `harness.py` says how to write one. `farms.py` and
`feeds.py` make their inputs. `earthranger.py`, `numpy_svm.py` and `quix_svm.py` are the peers that we compare with.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The suites share the tests' `support` package.
sys.path.append(str(ROOT / "tests"))

"""python -m benchmarks [NAME...]"""

import importlib
import logging
import os
import sys
import warnings

DEFAULT = (
    "limits", "toys", "asymptotics", "bayes", "ranking", "loading", "scaling", "building", "chunks",
    "datacards", "commands",
)  # fmt: skip
OTHERS = (
    "calibration",
    "differential",
    "mutations",
    "bayes_peer",
    "three_limits",
    "minima",
    "misses",
    "roostats",
)

if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    warnings.simplefilter("ignore")
    logging.getLogger("pyhf").setLevel(logging.CRITICAL)
    if set(sys.argv[1:]) - {*DEFAULT, *OTHERS}:
        sys.exit(f"Choose from: {', '.join(DEFAULT + OTHERS)}")
    for name in sys.argv[1:] or DEFAULT:
        importlib.import_module(f"benchmarks.{name}").main()

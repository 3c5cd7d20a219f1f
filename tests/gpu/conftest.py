"""The tests in kernels/ need a GPU, or Triton's interpreter switched on before Triton is imported.

Without either, test_interpreter.py runs them in a process of their own.
"""

import os
from importlib.util import find_spec


def _can_run_kernels():
    import torch

    return os.environ.get("TRITON_INTERPRET") == "1" or torch.cuda.is_available()


if not (find_spec("torch") and find_spec("triton")):
    collect_ignore = ["kernels", "test_compile.py", "test_interpreter.py", "test_replay.py"]
elif not _can_run_kernels():
    collect_ignore = ["kernels"]

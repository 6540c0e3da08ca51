"""On a Python that the runtimes have no build for, a test is skipped from where it first needs one."""

import sys

import pytest


class _WithoutRuntimes:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in ("onnxruntime", "tensorflow"):
            pytest.skip(f"{name} needs Python 3.14", allow_module_level=True)


if sys.version_info >= (3, 15):
    sys.meta_path.append(_WithoutRuntimes)

"""PyTorch is optional."""

import subprocess
import sys


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)


def test_the_package_does_not_import_it():
    assert python("import sys, hcclang; print('torch' in sys.modules)").stdout == "False\n"


def test_without_it_the_error_says_what_to_install():
    done = python("import sys; sys.modules['torch'] = None; import hcclang.torch")
    assert done.stderr.endswith("hcclang.torch needs PyTorch: pip install 'hcclang[torch]'\n")

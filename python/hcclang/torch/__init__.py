"""HCCLang for PyTorch. Importing this registers the torch.distributed backend "hcclang"."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError(
        "hcclang.torch needs PyTorch: pip install 'hcclang[torch]'", name="torch"
    )

from hcclang.torch._backend import last_algorithm, plugins, register
from hcclang.torch._options import Options

__all__ = ["Options", "last_algorithm", "plugins"]

register()

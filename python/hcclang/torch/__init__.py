"""HCCLang for PyTorch. Importing this registers the torch.distributed backend "hcclang"."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError(
        "hcclang.torch needs PyTorch: pip install 'hcclang[torch]'", name="torch"
    )

from hcclang.torch._backend import last_algorithm, plugins, register
from hcclang.torch._options import Options
from hcclang.torch._recording import record
from hcclang.torch._runner import Runner, all_reduce_hook

__all__ = ["Options", "Runner", "all_reduce_hook", "last_algorithm", "plugins", "record"]

register()

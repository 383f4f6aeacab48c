"""What each of PyTorch's c10d operators does, from its arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from hcclang import _core
from hcclang._errors import UsageError
from hcclang.torch._recording.log import Call

#: For each operator: what it does, and which argument holds the data that gives its size.
OPERATORS = {
    "allreduce_": ("allreduce", 0),
    "allreduce_coalesced_": ("allreduce", 0),
    "barrier": ("barrier", 0),
    "broadcast_": ("broadcast", 0),
    "reduce_": ("reduce", 0),
    "allgather_": ("allgather", 0),
    "_allgather_base_": ("allgather", 0),
    "allgather_coalesced_": ("allgather", 0),
    "allgather_into_tensor_coalesced_": ("allgather", 0),
    "reduce_scatter_": ("reducescatter", 1),
    "_reduce_scatter_base_": ("reducescatter", 1),
    "reduce_scatter_tensor_coalesced_": ("reducescatter", 1),
    "gather_": ("gather", 1),
    "gather_into_tensor_": ("gather", 1),
    "scatter_": ("scatter", 0),
    "alltoall_": ("all2all", 1),
    "alltoall_base_": ("all2all", 1),
    "send": ("send", 0),
    "recv_": ("recv", 0),
    "recv_any_source_": ("recv", 0),
}
# Averages and bitwise operators take as long as a sum.
_REDUCTIONS = {
    int(getattr(dist.ReduceOp.RedOpType, theirs)): ours
    for theirs, ours in {"PRODUCT": "prod", "MAX": "max", "MIN": "min"}.items()
}


def tensors_in(value: object) -> list[torch.Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def _element(tensor: torch.Tensor) -> tuple[str, int]:
    """The name and the bytes of its type. A type that HCCL lacks counts as bytes."""
    name = str(tensor.dtype).removeprefix("torch.")
    try:
        _core.data_type(name)
    except UsageError:
        return "uint8", 1
    return name, tensor.element_size()


def describe(operator: str, names: Sequence[str], values: Sequence[Any]) -> Call:
    """`names` and `values` are those of the operator's arguments."""
    given, (kind, nth) = dict(zip(names, values, strict=False)), OPERATORS[operator]
    group = dist.ProcessGroup.unbox(given["process_group"])
    members = tuple(dist.get_process_group_ranks(group))
    if kind == "barrier":
        return Call("allreduce", group.group_name, members, "fp32", size=4)
    tensors = tensors_in(values[nth])
    dtype, width = _element(tensors[0]) if tensors else ("uint8", 1)
    sizes = [tensor.numel() * tensor.element_size() for tensor in tensors]
    call = Call(kind, group.group_name, members, dtype, size=sum(sizes), tag=given.get("tag", 0))
    call.other = next((given[key] for key in ("root_rank", "dst", "src") if key in given), None)
    if "reduce_op" in given:
        call.op = _REDUCTIONS.get(given["reduce_op"].op())
    if kind in ("gather", "scatter"):
        call.size *= len(members)
    elif operator == "alltoall_base_":
        row = math.prod(tensors[0].shape[1:]) * tensors[0].element_size()
        splits = [split * row for split in given["input_split_sizes"]]
        sizes = splits or [call.size // len(members)] * len(members)
    if kind == "all2all" or operator in ("allgather_", "reduce_scatter_"):
        call.blocks = tuple(size // width for size in sizes)
    return call

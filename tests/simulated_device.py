"""An accelerator for machines without one: its tensors keep their values on the CPU, and refuse to mix with those."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
_TAKE_CPU_TENSORS = (aten.index.Tensor, aten.index_put_.default, aten.copy_.default)
_WAIT_FOR_THE_DEVICE = (aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        self = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        self.held = values
        return self

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args, kwargs):
        raise RuntimeError("Used outside Simulation.")


class Simulation(TorchDispatchMode):
    """Counts the copies to the device, and the times that the host waits for it."""

    def __init__(self):
        super().__init__()
        self.uploads = self.waits = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        from_device = any(isinstance(each, OnDevice) for each in tensors)
        from_host = any(each.ndim and not isinstance(each, OnDevice) for each in tensors)
        if from_device and from_host and function not in _TAKE_CPU_TENSORS:
            raise RuntimeError(f"{function} got tensors on two devices.")
        to_device = from_device if kwargs.get("device") is None else kwargs["device"] == DEVICE
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        self.uploads += to_device and from_host
        self.waits += from_device and (not to_device or function in _WAIT_FOR_THE_DEVICE)
        args, kwargs = tree_map_only(OnDevice, lambda each: each.held, (args, kwargs))
        result = function(*args, **kwargs)
        wrappers = {id(each.held): each for each in tensors if isinstance(each, OnDevice)}
        if not to_device:
            return result
        return tree_map_only(
            torch.Tensor, lambda each: wrappers.get(id(each)) if id(each) in wrappers else OnDevice(each), result
        )

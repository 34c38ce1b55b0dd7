"""An accelerator for machines without one: its tensors keep their values on the CPU, and refuse to mix with those."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
_TAKE_CPU_TENSORS = (aten.index.Tensor, aten.index_put_.default, aten.copy_.default)
_WAIT_FOR_THE_DEVICE = (aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default)

# From the docs of torch.use_deterministic_algorithms in 2.3 and 2.13: what raises on CUDA, without gradients.
_NONDETERMINISTIC = {
    "median": lambda values, dim=None, *_: dim is not None,
    "nanmedian": lambda values, dim=None, *_: dim is not None,
    "cumsum": lambda values, *_: values.is_floating_point(),
    "bincount": lambda values, weights=None, *_: weights is not None,
    "scatter_reduce": lambda *args: "prod" in [each for each in args if isinstance(each, str)],
    **dict.fromkeys(["histc", "kthvalue", "put", "nll_loss_forward", "max_unpool2d", "max_unpool3d"], lambda *_: True),
}
# From the dispatch table of torch 2.3, less the layers and samplers that only a model would use.
_NOT_ON_MPS = """
    aminmax angle cholesky cholesky_inverse cholesky_solve cummax cummin erfc frexp gcd heaviside i0 im2col index_copy
    index_reduce isin isneginf isposinf kthvalue lcm linalg_cholesky_ex linalg_det linalg_eig linalg_eigh linalg_lstsq
    linalg_lu_factor_ex linalg_lu_solve linalg_qr linalg_slogdet linalg_solve_ex linalg_svd logcumsumexp logspace mode
    nanmedian put scatter_reduce segment_reduce sinc take tril_indices triu_indices unique_dim vdot
""".split()  # noqa: SIM905


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        self = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        self.held = values
        return self

    def __getitem__(self, index):
        """Torch would make a list a tensor of this device without asking the simulation, and so without values."""
        return super().__getitem__(torch.tensor(index, device="cpu") if isinstance(index, list) else index)

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args, kwargs):
        raise RuntimeError("Used outside Simulation.")


class Simulation(TorchDispatchMode):
    """Counts the operations on the device, the copies to it, and the times that the host waits for it.

    It refuses what "deterministic cuda" or "mps" would, if it is to be `like` one of them.
    """

    def __init__(self, like=None):
        super().__init__()
        self.like = like
        self.launches = self.uploads = self.waits = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if any(each.is_meta and not isinstance(each, OnDevice) for each in tensors):
            raise RuntimeError(f"{function} got a tensor that Python values were put in, outside the simulation.")
        from_device = any(isinstance(each, OnDevice) for each in tensors)
        from_host = any(each.ndim and not isinstance(each, OnDevice) for each in tensors)
        if from_device and from_host and function not in _TAKE_CPU_TENSORS:
            raise RuntimeError(f"{function} got tensors on two devices.")
        to_device = from_device if kwargs.get("device") is None else kwargs["device"] == DEVICE
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        self.launches += (from_device or to_device) and not function.is_view
        self.uploads += to_device and from_host
        self.waits += from_device and (not to_device or function in _WAIT_FOR_THE_DEVICE)
        args, kwargs = tree_map_only(OnDevice, lambda each: each.held, (args, kwargs))
        result = function(*args, **kwargs)
        if to_device:
            self._refuse(function.overloadpacket.__name__.strip("_"), args, tree_leaves(result))
        wrappers = {id(each.held): each for each in tensors if isinstance(each, OnDevice)}
        if not to_device:
            return result
        return tree_map_only(
            torch.Tensor, lambda each: wrappers.get(id(each)) if id(each) in wrappers else OnDevice(each), result
        )

    def _refuse(self, name, args, results):
        if self.like == "deterministic cuda" and name in _NONDETERMINISTIC and _NONDETERMINISTIC[name](*args):
            raise RuntimeError(f"{name} does not have a deterministic implementation.")
        if self.like == "mps" and name in _NOT_ON_MPS:
            raise NotImplementedError(f"{name} is not implemented for the MPS device.")
        if self.like == "mps" and any(getattr(each, "dtype", None) == torch.float64 for each in results):
            raise TypeError(f"{name} gives float64, which MPS lacks.")

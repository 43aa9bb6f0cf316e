"""PyTorch modules."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import chain
from typing import Any

from quantrecal.adapters.networks.base import NO_DROPOUT, NetworkAdapter
from quantrecal.checks import Array


class TorchAdapter(NetworkAdapter):
    """Reads a `torch.nn.Module` whose `forward` takes one tensor."""

    @property
    def network(self) -> Any:
        """The module itself where `torch.compile` wraps it, since compiled code skips new hooks."""
        return getattr(self.model, "_orig_mod", self.model)

    def layers(self) -> dict[str, Any]:
        return {name: m for name, m in self.network.named_modules(remove_duplicate=False) if name}

    def watching(self, layer: Any, record: Callable[[Any], None]) -> AbstractContextManager[Any]:
        return layer.register_forward_hook(lambda module, inputs, output: record(output))

    @contextmanager
    def running(self, dropout: bool, seed: int) -> Iterator[Callable[[Array], Any]]:
        import torch

        network = self.network
        convert, device = tensor_maker(network), _first_float(network).device
        with ExitStack() as stack:
            for module in network.modules():
                # Freezing a TorchScript module fixes its mode, and removes the flag.
                if hasattr(module, "training"):
                    _lend(stack, module, "training", dropout and _drops_in_training(module))
                for name, buffer in list(module.named_buffers(recurse=False)):
                    _lend(stack, module, name, buffer.clone())
            stack.enter_context(torch.no_grad())
            has_drawn = stack.enter_context(_seeded(device, seed))
            if self.dropout_samples is not None:
                stack.enter_context(_switch_dropout(dropout))
            yield lambda batch: network(convert(batch))
            if dropout and not has_drawn():
                raise ValueError(NO_DROPOUT)


def tensor_maker(network: Any) -> Callable[[Array], Any]:
    """A function that copies an array to the network's device, in the type that it computes in."""
    import torch

    like = _first_float(network)
    embeds = any(
        isinstance(m, torch.nn.Embedding | torch.nn.EmbeddingBag) for m in network.modules()
    )

    def convert(batch: Array) -> Any:
        dtype = torch.int64 if embeds and batch.dtype.kind in "iu" else like.dtype
        if min(batch.strides) < 0:  # torch has no reversed views.
            batch = batch.copy()
        # `tensor` copies, so an in-place first layer cannot change the user's X.
        return torch.tensor(batch, dtype=dtype, device=like.device).contiguous()

    return convert


def _first_float(network: Any) -> Any:
    """One of the network's tensors, which shows its device and precision."""
    import torch

    tensors = chain(network.parameters(), network.buffers(), _constants(network))
    return next((each for each in tensors if each.is_floating_point()), torch.empty(0))


def _constants(network: Any) -> Iterator[Any]:
    """The weights of a frozen TorchScript module, which are constants in its graph."""
    import torch

    if isinstance(network, torch.jit.ScriptModule):
        values = network.code_with_constants[1].const_mapping.values()
        # Plain numbers in the code become tensors too, in double precision.
        yield from (each for each in values if isinstance(each, torch.Tensor) and each.ndim)


def _lend(stack: ExitStack, module: Any, name: str, value: Any) -> None:
    """Set an attribute until the stack unwinds."""
    if (original := getattr(module, name)) is not value:
        stack.callback(setattr, module, name, original)
        setattr(module, name, value)


def _drops_in_training(module: Any) -> bool:
    """Whether the module has dropout that only its training flag turns on."""
    import torch

    if type(module).__module__ == torch.nn.Dropout.__module__:
        return False
    name = getattr(module, "original_name", type(module).__name__)
    return "Dropout" in name or isinstance(module, torch.nn.RNNBase | torch.nn.MultiheadAttention)


def _switch_dropout(on: bool) -> AbstractContextManager[Any]:
    """Switch the dropout functions on or off, in this thread alone.

    torch's dropout modules call them, and so do the many models that have no such module.
    """
    import torch

    kinds = "dropout dropout1d dropout2d dropout3d alpha_dropout feature_alpha_dropout"
    functions = {getattr(torch.nn.functional, kind) for kind in kinds.split()}

    class Switch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kw: Any = None) -> Any:
            forced = {"training": on} if func in functions else {}
            return func(*args, **(kw or {}) | forced)

    return Switch()


@contextmanager
def _seeded(device: Any, seed: int) -> Iterator[Callable[[], bool]]:
    """Seed one device's generator for a while, and give a test of whether it has been used.

    `torch.manual_seed` would seed every other device too.
    """
    import torch

    on_cpu = device.type == "cpu"
    owner = torch if on_cpu else torch.get_device_module(device)
    where = () if on_cpu else (device,)
    original = owner.get_rng_state(*where)
    seeded = torch.Generator(device).manual_seed(seed).get_state()
    owner.set_rng_state(seeded, *where)
    try:
        yield lambda: not torch.equal(owner.get_rng_state(*where), seeded)
    finally:
        owner.set_rng_state(original, *where)

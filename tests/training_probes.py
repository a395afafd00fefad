"""Questions about the trainable models. These need torch, so they go through `run_isolated`."""

from boxtrail import InputError, vendors
from boxtrail.training import architectures

NAMES = {0: "shoe", 1: "boot"}


def inspect_deep_model():
    torch = vendors.load("torch", "tests")
    source = architectures.build("s", NAMES)
    for tensor in source.state_dict().values():  # so that no tensor can match by its initial value
        tensor.copy_(
            torch.randint_like(tensor, 1, 10_000) if tensor.ndim == 0 else torch.rand_like(tensor) / 9
        )
    deep = architectures.build("s-deep", NAMES, source)
    arrived = deep.state_dict()
    lost = []
    for name, tensor in source.state_dict().items():
        _, index, rest = name.split(".", 2)
        if not torch.equal(tensor, arrived[f"model.{int(index) + 2 * (int(index) >= 10)}.{rest}"]):
            lost.append(name)

    fresh = architectures.build("s-deep", NAMES).train()
    outputs = fresh(torch.rand(2, 3, 64, 64))
    (outputs["boxes"].square().sum() + outputs["scores"].square().sum()).backward()
    try:
        mismatch = architectures.build("n", NAMES, source)
    except InputError as error:
        mismatch = str(error)
    return {
        "layers": [type(layer).__name__ for layer in deep.model],
        "added_kernel": deep.model[10].conv.kernel_size,
        "inputs": [layer.f for layer in deep.model if layer.f != -1],
        "tensors": len(source.state_dict()),
        "lost": lost,
        "without_gradient": [
            name for name, weight in fresh.named_parameters() if weight.grad is None or not weight.grad.any()
        ],
        "mismatch": mismatch,
    }

"""The jobs' models in torch.nn. Each part has the name that it has in Sheaf."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

VOCABULARY = 10_004


class Unit(nn.Module):
    """A convolution and a group norm."""

    def __init__(
        self, inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        self.norm = nn.GroupNorm(2, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.a = Unit(inputs, outputs, stride=outputs // inputs)
        self.b = Unit(outputs, outputs)
        self.skip = nn.Identity() if inputs == outputs else Unit(inputs, outputs, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.skip(x) + self.b(F.relu(self.a(x))))


class Separable(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.depth = Unit(inputs, inputs, 3, stride, groups=inputs)
        self.point = Unit(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.point(F.relu(self.depth(x))))


class ImageNet(nn.Module):
    """An optional crop and flip, a stem, blocks, a mean and a head. Channels come last."""

    def __init__(
        self,
        stem: Unit,
        blocks: list[nn.Module],
        head: nn.Linear,
        crop: int = 0,
        pool: bool = False,
    ) -> None:
        super().__init__()
        self.stem, self.blocks, self.head, self.crop, self.pool = stem, blocks, head, crop, pool
        self.layout = torch.contiguous_format
        for index, block in enumerate(blocks):
            self.add_module(f"b{index}", block)

    def cropped(self, x: Tensor) -> Tensor:
        margin = (self.crop + 8 - x.shape[1]) // 2
        x = F.pad(x, (0, 0, margin, margin, margin, margin))
        if not self.training:
            return x[:, 4:-4, 4:-4]
        count, steps = len(x), torch.arange(self.crop)
        rows = torch.randint(9, (count, 1)) + steps
        columns = torch.randint(9, (count, 1)) + torch.where(
            torch.rand(count, 1) < 0.5, steps, steps.flip(0)
        )
        return x[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None]]

    def forward(self, x: Tensor) -> Tensor:
        x = self.cropped(x) if self.crop else x
        h = F.relu(self.stem(x.permute(0, 3, 1, 2).contiguous(memory_format=self.layout)))
        if self.pool:
            h = F.max_pool2d(h, 3, 2, 1)
        for block in self.blocks:
            h = block(h)
        return self.head(h.mean((2, 3)))


def residuals(widths: list[int]) -> list[nn.Module]:
    return [Residual(inputs, outputs) for inputs, outputs in zip(widths[:1] + widths, widths)]


def resnet20() -> nn.Module:
    return ImageNet(
        Unit(3, 16), residuals([16] * 3 + [32] * 3 + [64] * 3), nn.Linear(64, 10), crop=32
    )


def resnet18() -> nn.Module:
    blocks = residuals([64, 64, 128, 128, 256, 256, 512, 512])
    return ImageNet(Unit(3, 64, 7, 2), blocks, nn.Linear(512, 100), crop=24, pool=True)


def mobilenet() -> nn.Module:
    plan = [(32, 64, 1), (64, 128, 2), (128, 128, 1), (128, 256, 2), (256, 256, 1)]
    return ImageNet(Unit(3, 32), [Separable(*sizes) for sizes in plan], nn.Linear(256, 10))


class Cnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.c0, self.c1 = nn.Conv2d(1, 16, 5, padding=2), nn.Conv2d(16, 32, 5, padding=2)
        self.d0, self.head = nn.Linear(7 * 7 * 32, 64), nn.Linear(64, 10)

    def forward(self, x: Tensor) -> Tensor:
        h = F.relu(F.max_pool2d(self.c0(x.permute(0, 3, 1, 2)), 2))
        h = F.relu(F.max_pool2d(self.c1(h), 2))
        return self.head(F.relu(self.d0(h.permute(0, 2, 3, 1).flatten(1))))


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(90, 8), nn.Linear(256, 90)
        self.l0, self.l1 = nn.LSTM(8, 256, batch_first=True), nn.LSTM(256, 256, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.l1(self.l0(self.embedding(x))[0])[0])


class Lora(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.a, self.b = nn.Parameter(torch.randn(width, 8) * 0.1), nn.Parameter(
            torch.randn(8, width) * 0.1
        )

    def forward(self, h: Tensor) -> Tensor:
        return h @ self.a @ self.b


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, lora: bool) -> None:
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.n1, self.n2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.heads, self.lora, self.fused = heads, lora, True
        self.activation = nn.GELU("tanh") if lora else nn.ReLU()
        if lora:
            self.lora_q, self.lora_v = Lora(width), Lora(width)

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if self.fused:
            return F.scaled_dot_product_attention(q, k, v, is_causal=True)
        mask = torch.full((q.shape[-2],) * 2, -1e9).triu(1)  # vmap has no rule for the fused kernel
        return (q @ k.mT / q.shape[-1] ** 0.5 + mask).softmax(-1) @ v

    def forward(self, h: Tensor) -> Tensor:
        q, k, v = self.q(h), self.k(h), self.v(h)
        if self.lora:
            q, v = q + self.lora_q(h), v + self.lora_v(h)
        mixed = self.attend(*(t.unflatten(2, (self.heads, -1)).transpose(1, 2) for t in (q, k, v)))
        h = self.n1(h + self.o(mixed.transpose(1, 2).flatten(2)))
        return self.n2(h + self.down(self.activation(self.up(h))))


class Transformer(nn.Module):
    """A language model with tied embeddings, or with `lora` a frozen classifier."""

    def __init__(
        self, length: int, width: int, heads: int, hidden: int, lora: bool = False
    ) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(VOCABULARY, width) * 0.02)
        self.positions = nn.Parameter(torch.randn(length, width) * 0.02)
        self.l0, self.l1, self.l2 = (Layer(width, heads, hidden, lora) for _ in range(3))
        self.head = nn.Linear(width, 4) if lora else None
        for name, parameter in self.named_parameters():
            parameter.requires_grad = not lora or "lora" in name or "head" in name

    def forward(self, x: Tensor) -> Tensor:
        h = self.l2(self.l1(self.l0(F.embedding(x, self.tokens) + self.positions)))
        return F.linear(h, self.tokens) if self.head is None else self.head(h.mean(1))


MODELS: dict[str, Callable[[], nn.Module]] = {
    "resnet20": resnet20,
    "resnet18": resnet18,
    "mobilenet": mobilenet,
    "cnn": Cnn,
    "lstm": Lstm,
    "transformer": lambda: Transformer(20, 96, 8, 1536),
    "lora": lambda: Transformer(64, 128, 4, 512, lora=True),
}


def model_for(job: str) -> nn.Module:
    return next(make for name, make in MODELS.items() if name in job.split("_"))()


def to_sheaf(
    model: nn.Module, value: Callable[[Tensor], Tensor] = lambda p: p
) -> dict[str, Tensor]:
    """The `value` of each parameter, under Sheaf's names and in its layouts."""
    tensors: dict[str, Tensor] = {}
    for path, module in model.named_modules():
        prefix = "".join(f"{part}/" for part in path.split(".") if part not in ("", "conv", "norm"))
        for name, parameter in module.named_parameters(recurse=False):
            tensor = value(parameter).detach()
            if isinstance(module, (nn.GroupNorm, nn.LayerNorm)):
                name = {"weight": "gamma", "bias": "beta"}[name]
            elif isinstance(module, nn.Embedding):
                name = "embeddings"
            elif isinstance(module, nn.LSTM):
                if name == "bias_hh_l0":  # Sheaf has one bias, so a caller keeps this one at zero
                    continue
                name = {
                    "weight_ih_l0": "kernel",
                    "weight_hh_l0": "recurrent_kernel",
                    "bias_ih_l0": "bias",
                }[name]
                tensor = tensor.t()
            elif name == "weight":
                name, tensor = "kernel", tensor.t() if tensor.ndim == 2 else tensor.permute(
                    2, 3, 1, 0
                )
            tensors[prefix + name] = tensor.clone(memory_format=torch.contiguous_format)
    return tensors

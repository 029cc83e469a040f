"""The models of models.hpp and published_models.hpp, in PyTorch. Their matrices come in the same order."""

# PyTorch need not be installed where the types are checked.
# mypy: allow-subclassing-any

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F


def attend(qkv: Tensor, heads: int) -> Tensor:
    q, k, v = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in qkv.chunk(3, 2))
    return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)


def mlp(p: Sequence[Tensor], x: Tensor) -> Tensor:
    return F.linear(F.linear(x.flatten(1), p[0], p[1]).relu_(), p[2], p[3])


def cnn(p: Sequence[Tensor], x: Tensor) -> Tensor:
    for i in (0, 2):
        x = F.max_pool2d(F.conv2d(x, p[i], p[i + 1], padding=1).relu_(), 2)
    return mlp(p[4:], x)


def transformer(p: Sequence[Tensor], tokens: Tensor) -> Tensor:
    def norm(x: Tensor, weight: Tensor) -> Tensor:
        return F.layer_norm(x, weight.shape, weight)

    x = F.embedding(tokens, p[0]) + p[1]
    for i in range(3, len(p), 6):
        x = x + F.linear(attend(F.linear(norm(x, p[i]), p[i + 1]), 4), p[i + 2])
        x = x + F.linear(F.gelu(F.linear(norm(x, p[i + 3]), p[i + 4])), p[i + 5])
    return F.linear(norm(x, p[2]), p[0]).flatten(0, 1)


def conv_and_norm(channels: int, filters: int, kernel: int, stride: int) -> nn.Module:
    norm = nn.BatchNorm2d(filters)
    norm.num_batches_tracked = None  # the other side does not count on the device either
    return nn.Sequential(nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=False), norm)


class Residual(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        stride = 1 if width == channels else 2
        self.first = conv_and_norm(channels, width, 3, stride)
        self.second = conv_and_norm(width, width, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else conv_and_norm(channels, width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def resnet18() -> nn.Module:
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    return nn.Sequential(
        conv_and_norm(3, 64, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *map(Residual, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 1000),
    )


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.out(attend(self.qkv(x), self.heads))
        return x + self.mlp(x)


class Gpt2(nn.Module):
    def __init__(self, vocabulary: int, length: int, layers: int = 12, width: int = 768, heads: int = 12) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)), nn.LayerNorm(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return F.linear(self.blocks(self.tokens(tokens) + self.positions.weight).flatten(0, 1), self.tokens.weight)

"""Writes what PyTorch's modules compute, for the tests beside this file. Needs torch and safetensors.

Each case of expected.safetensors holds, under its name: the `state`, the `input`s, the `output`s, an `upstream`
gradient for each output, the `grad` of each parameter, the `input_grad`s, and the buffers `after` the pass.
The metadata has the names of the state in PyTorch's order. first_values.safetensors describes new modules.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

Call = Callable[..., Sequence[Tensor]]

tensors: dict[str, Tensor] = {}
orders: dict[str, str] = {}


def keep(prefix: str, named: dict[str, Tensor]) -> None:
    for name, value in named.items():
        tensors[f"{prefix}.{name}"] = value.detach().clone(memory_format=torch.contiguous_format)


def numbered(values: Sequence[Tensor]) -> dict[str, Tensor]:
    return {str(i): value for i, value in enumerate(values)}


def real(*shape: int) -> Tensor:
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def case(name: str, module: nn.Module, inputs: Sequence[Tensor], call: Call | None = None) -> None:
    """Records one pass from a random state, since ones and zeros would hide a misplaced weight or bias."""
    module.double()
    for key, value in module.state_dict().items():
        if not value.is_floating_point():
            value.fill_(3)
        else:
            value.uniform_(0.5 if key.endswith("running_var") else -1, 1)
    orders[name] = " ".join(module.state_dict())
    keep(f"{name}.state", module.state_dict())
    keep(f"{name}.input", numbered(inputs))

    outputs = call(module, *inputs) if call else [module(*inputs)]
    upstream = [torch.randn_like(output) for output in outputs]
    torch.autograd.backward(outputs, upstream)
    keep(f"{name}.output", numbered(outputs))
    keep(f"{name}.upstream", numbered(upstream))
    keep(f"{name}.grad", {key: value.grad for key, value in module.named_parameters() if value.grad is not None})
    keep(f"{name}.input_grad", {key: value.grad for key, value in numbered(inputs).items() if value.grad is not None})
    keep(f"{name}.after", dict(module.named_buffers()))


def plain_layers() -> None:
    case("linear", nn.Linear(3, 2), [real(2, 2, 3)])
    case("linear_no_bias", nn.Linear(3, 2, bias=False), [real(3)])
    case("embedding", nn.Embedding(4, 3), [torch.tensor([[3, 0, 3], [1, 3, 0]])])
    case("embedding_padded", nn.Embedding(4, 3, padding_idx=-1), [torch.tensor([[3, 0, 3], [1, 1, 0]])])
    case("conv1d", nn.Conv1d(2, 3, 3), [real(2, 2, 5)])
    case("conv1d_spread", nn.Conv1d(4, 2, 2, stride=2, padding=1, dilation=3, groups=2, bias=False), [real(4, 7)])
    case("conv2d", nn.Conv2d(2, 2, 3, padding=1), [real(2, 2, 3, 4)])
    case("conv2d_spread", nn.Conv2d(2, 4, (2, 3), (2, 1), (0, 2), (1, 2), groups=2), [real(1, 2, 5, 4)])
    case("max_pool", nn.MaxPool2d(2), [real(1, 2, 4, 5)])
    case("max_pool_overlapping", nn.MaxPool2d((3, 2), 1, 1), [real(2, 3, 3)])
    case("avg_pool", nn.AvgPool2d(3, 2, 1), [real(1, 2, 4, 5)])


def norms() -> None:
    case("layer_norm", nn.LayerNorm(4), [real(2, 2, 4)])
    case("layer_norm_2d", nn.LayerNorm((2, 3), eps=0.1, bias=False), [real(2, 2, 3)])
    case("layer_norm_bare", nn.LayerNorm(4, elementwise_affine=False), [real(2, 4)])
    case("rms_norm", nn.RMSNorm(4), [real(3, 4)])
    case("rms_norm_2d", nn.RMSNorm((2, 3), eps=0.1), [real(2, 2, 3)])
    case("batch_norm_1d", nn.BatchNorm1d(3), [real(4, 3)])
    case("batch_norm_2d", nn.BatchNorm2d(2, eps=0.01, momentum=0.3), [real(2, 2, 2, 3)])
    case("batch_norm_eval", nn.BatchNorm2d(2).eval(), [real(2, 2, 2, 3)])
    case("batch_norm_average", nn.BatchNorm1d(2, momentum=None, affine=False), [real(2, 2, 3)])
    case("batch_norm_untracked", nn.BatchNorm1d(3, track_running_stats=False).eval(), [real(4, 3)])


def attention() -> None:
    def cross(m: nn.Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, padding: Tensor) -> Sequence[Tensor]:
        return m(q, k, v, padding, attn_mask=mask, average_attn_weights=False)

    def causal(m: nn.Module, x: Tensor) -> Sequence[Tensor]:
        return m(x, x, x, attn_mask=torch.ones(3, 3, dtype=torch.bool).triu(1), average_attn_weights=False)

    mask = torch.tensor([[0, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 0]], dtype=torch.bool)
    padding = torch.tensor([[0, 0, 0, 1], [0, 1, 0, 0]], dtype=torch.bool)
    case("attention_causal", nn.MultiheadAttention(4, 2, batch_first=True), [real(2, 3, 4)], causal)
    case("attention_unbatched", nn.MultiheadAttention(4, 2, bias=False), [real(3, 4)], causal)
    layer = nn.MultiheadAttention(4, 2)
    case("attention_cross", layer, [real(3, 2, 4), real(4, 2, 4), real(4, 2, 4), mask, padding], cross)
    inputs = [real(2, 3, 4), real(2, 2, 3), real(2, 2, 5), real(4, 3, 2), real(2, 2)]
    case("attention_widths", nn.MultiheadAttention(4, 2, kdim=3, vdim=5, batch_first=True), inputs, cross)


def recurrent() -> None:
    def gru(m: nn.Module, *inputs: Tensor) -> Sequence[Tensor]:
        return m(*inputs)

    def lstm(m: nn.Module, x: Tensor, *state: Tensor) -> Sequence[Tensor]:
        output, last = m(x, state or None)
        return [output, *last]

    case("gru", nn.GRU(3, 2), [real(4, 2, 3)], gru)
    case("gru_deep", nn.GRU(3, 2, 2, batch_first=True, bidirectional=True), [real(2, 3, 3), real(4, 2, 2)], gru)
    case("gru_unbatched", nn.GRU(3, 2, bias=False, batch_first=True), [real(4, 3), real(1, 2)], gru)
    case("lstm", nn.LSTM(3, 2, batch_first=True), [real(2, 4, 3)], lstm)
    deep = nn.LSTM(3, 2, 2, dropout=0.5, bidirectional=True).eval()
    case("lstm_deep", deep, [real(3, 2, 3), real(4, 2, 2), real(4, 2, 2)], lstm)
    case("lstm_dropped", nn.LSTM(3, 2, 2, dropout=1), [real(3, 3)], lstm)


def recurrent_options() -> None:
    def flat(output: Tensor, last: Tensor | tuple[Tensor, Tensor]) -> Sequence[Tensor]:
        return [output, *(last if isinstance(last, tuple) else [last])]

    def plain(m: nn.Module, *inputs: Tensor) -> Sequence[Tensor]:
        return flat(*m(*inputs))

    def packed(m: nn.RNNBase, x: Tensor, lengths: Tensor, *state: Tensor) -> Sequence[Tensor]:
        sequences = nn.utils.rnn.pack_padded_sequence(x, lengths, m.batch_first, enforce_sorted=False)
        output, last = m(sequences, state[0] if len(state) == 1 else state or None)
        return flat(nn.utils.rnn.pad_packed_sequence(output, m.batch_first, total_length=4)[0], last)

    lengths = torch.tensor([2, 4, 1])
    case("rnn", nn.RNN(3, 2), [real(4, 2, 3)], plain)
    deep = nn.RNN(3, 2, 2, nonlinearity="relu", batch_first=True, bidirectional=True)
    case("rnn_relu", deep, [real(2, 3, 3), real(4, 2, 2)], plain)
    case("rnn_packed", nn.RNN(2, 2, bidirectional=True), [real(4, 3, 2), lengths, real(2, 3, 2)], packed)
    case("gru_packed", nn.GRU(2, 2, batch_first=True), [real(3, 4, 2), lengths], packed)
    projected = nn.LSTM(2, 3, 2, bidirectional=True, proj_size=2)
    case("lstm_packed", projected, [real(4, 3, 2), lengths, real(4, 3, 2), real(4, 3, 3)], packed)
    case("lstm_projected", nn.LSTM(2, 3, proj_size=1), [real(3, 2)], plain)


def transformers() -> None:
    later = torch.ones(3, 3, dtype=torch.bool).triu(1)
    padding = torch.tensor([[0, 0, 1], [0, 1, 0]], dtype=torch.bool)

    def extended(m: nn.Module, x: Tensor, padding: Tensor | None = None) -> Sequence[Tensor]:
        return m(x, x, x, padding, attn_mask=later, average_attn_weights=False)

    def encode(m: nn.Module, x: Tensor, padding: Tensor) -> Sequence[Tensor]:
        return [m(x, src_key_padding_mask=padding)]

    def decode(m: nn.Module, x: Tensor, memory: Tensor, padding: Tensor) -> Sequence[Tensor]:
        return [m(x, memory, later, memory_key_padding_mask=padding)]

    case("prelu", nn.PReLU(3), [real(2, 3, 2)])
    limited = nn.Embedding(5, 3, max_norm=1.2, norm_type=1)
    case("embedding_limited", limited, [torch.tensor([[3, 0], [1, 3]])], lambda m, x: [m(x), m.weight.clone()])
    both = nn.MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True)
    case("attention_extra_keys", both, [real(3, 2, 4), padding], extended)
    case("attention_zero_key", nn.MultiheadAttention(4, 2, add_zero_attn=True), [real(3, 4)], extended)
    case("encoder_layer", nn.TransformerEncoderLayer(4, 2, 3, 0, nn.PReLU()), [real(3, 2, 4), padding], encode)
    case("encoder_dropped", nn.TransformerEncoderLayer(4, 2, 3, 1), [real(3, 2, 4), padding], encode)
    case("decoder_layer", nn.TransformerDecoderLayer(4, 2, 3, 0), [real(3, 2, 4), real(3, 2, 4), padding], decode)
    modern = (4, 2, 3, 0.1, "gelu", 0.1, True, True, False)
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(*modern), 2, nn.LayerNorm(4), enable_nested_tensor=False)
    case("encoder", encoder.eval(), [real(2, 3, 4), padding], encode)
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(*modern), 2)
    case("decoder", decoder.eval(), [real(2, 3, 4), real(2, 3, 4), padding], decode)


class Tied(nn.Module):
    """A list of blocks, a parameter and a buffer of its own, and a head that is tied to the embedding."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(3))
        self.register_buffer("shift", torch.zeros(3))
        self.table = nn.Embedding(5, 3)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(3, 3), nn.Tanh()) for _ in range(2))
        self.head = nn.Linear(3, 5, bias=False)
        self.head.weight = self.table.weight

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.table(tokens) * self.gain + self.shift
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


def containers() -> None:
    inner = nn.Sequential(OrderedDict(flat=nn.Flatten(), act=nn.GELU(), out=nn.Linear(8, 2)))
    net = nn.Sequential(nn.Conv2d(1, 2, 2), nn.ReLU(), nn.BatchNorm2d(2), inner, nn.Softmax(-1))
    case("sequential", net, [real(3, 1, 3, 3)])
    case("tied", Tied(), [torch.tensor([4, 0, 4, 2])])


def first_values() -> dict[str, Tensor]:
    """The mean, the deviation and the largest magnitude of each tensor of a new module."""
    modules = {
        "linear": nn.Linear(20, 2000),
        "conv1d": nn.Conv1d(6, 2000, 3, groups=2),
        "conv2d": nn.Conv2d(2, 2000, (2, 3)),
        "embedding": nn.Embedding(100, 50),
        "layer_norm": nn.LayerNorm(3),
        "rms_norm": nn.RMSNorm(3),
        "batch_norm": nn.BatchNorm1d(3),
        "attention": nn.MultiheadAttention(64, 2),
        "attention_widths": nn.MultiheadAttention(64, 2, kdim=40, vdim=100),
        "gru": nn.GRU(3, 400),
        "lstm": nn.LSTM(3, 300),
    }
    state = {f"{name}.{key}": x.double() for name, m in modules.items() for key, x in m.state_dict().items()}
    return {key: torch.stack([x.mean(), x.std(correction=0), x.abs().max()]) for key, x in state.items()}


class UNet(nn.Module):
    """The model of examples/unet_model.hpp."""

    def __init__(self, width: int, classes: int) -> None:
        def half(channels: int, filters: int) -> list[nn.Module]:
            return [nn.Conv2d(channels, filters, 3, padding="same"), nn.GroupNorm(2, filters), nn.ReLU()]

        def block(channels: int, filters: int) -> nn.Module:
            return nn.Sequential(*half(channels, filters), *half(filters, filters))

        super().__init__()
        self.down1, self.down2 = block(1, width), block(width, 2 * width)
        self.bottom, self.up2 = block(2 * width, 2 * width), block(4 * width, 2 * width)
        self.widen = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        self.up1, self.head = block(2 * width, width), nn.Conv2d(width, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        fine = self.down1(images)
        coarse = self.down2(nn.functional.max_pool2d(fine, 2))
        x = self.bottom(nn.functional.max_pool2d(coarse, 2))
        x = nn.functional.interpolate(x, scale_factor=2, mode="bilinear")
        x = self.up2(torch.cat([x, coarse], 1))
        logits: Tensor = self.head(self.up1(torch.cat([self.widen(x), fine], 1)))
        return logits


def spatial_layers() -> None:
    torch.manual_seed(1)
    case("conv1d_same", nn.Conv1d(2, 2, 2, padding="same", dilation=3), [real(1, 2, 5)])
    case("conv2d_reflect", nn.Conv2d(1, 2, (2, 3), padding="same", padding_mode="reflect"), [real(1, 1, 3, 4)])
    case("conv2d_circular", nn.Conv2d(1, 1, 3, 2, (1, 2), padding_mode="circular"), [real(1, 3, 4)])
    case("conv3d", nn.Conv3d(2, 2, 2, padding=(1, 0, 1), groups=2, padding_mode="replicate"), [real(1, 2, 2, 3, 2)])
    case("conv_transpose1d", nn.ConvTranspose1d(4, 2, 3, 2, 1, 1, groups=2), [real(2, 4, 3)])
    case("conv_transpose2d", nn.ConvTranspose2d(2, 3, (2, 1), (2, 1), bias=False), [real(1, 2, 2, 3)])
    case("conv_transpose3d", nn.ConvTranspose3d(1, 2, 2, dilation=(2, 1, 1)), [real(1, 1, 2, 1, 2)])
    case("max_pool1d", nn.MaxPool1d(2, ceil_mode=True), [real(1, 2, 5)])
    case("max_pool2d_dilated", nn.MaxPool2d(2, 1, dilation=2), [real(1, 4, 3)])
    case("max_pool3d", nn.MaxPool3d(2), [real(1, 1, 4, 2, 3)])
    case("avg_pool1d", nn.AvgPool1d(3, 2, 1), [real(1, 2, 5)])
    case("avg_pool2d_ceil", nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False), [real(1, 4, 4)])
    case("avg_pool3d", nn.AvgPool3d((2, 1, 2)), [real(1, 1, 2, 2, 4)])
    case("adaptive_avg_pool", nn.AdaptiveAvgPool2d((3, 2)), [real(1, 1, 4, 5)])
    case("adaptive_max_pool", nn.AdaptiveMaxPool3d(2), [real(1, 1, 3, 2, 3)])
    case("upsample", nn.Upsample(scale_factor=1.5, mode="bicubic"), [real(1, 1, 3, 2)])
    case("pixel_shuffle", nn.Sequential(nn.PixelUnshuffle(3), nn.PixelShuffle(2)), [real(1, 4, 3, 3)])
    case("group_norm", nn.GroupNorm(2, 4, eps=0.1), [real(2, 4, 3)])
    case("instance_norm", nn.InstanceNorm2d(2), [real(2, 2, 2, 2)])
    for name, training in (("instance_norm_tracked", True), ("instance_norm_eval", False)):
        case(name, nn.InstanceNorm1d(2, affine=True, track_running_stats=True).train(training), [real(2, 2, 3)])
    case("unet", UNet(2, 3), [real(1, 1, 8, 12)])


def main() -> None:
    torch.manual_seed(0)
    for group in (plain_layers, norms, attention, recurrent, containers):
        group()
    folder = Path(__file__).parent
    save_file(first_values(), folder / "first_values.safetensors")
    spatial_layers()
    recurrent_options()
    transformers()
    save_file(tensors, folder / "expected.safetensors", orders)


if __name__ == "__main__":
    main()

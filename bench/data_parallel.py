"""Times the transformer example on one and on two ranks, beside the same model under DistributedDataParallel on Gloo.

Each rank has one thread and the same batch. Run it with a Python that has PyTorch:

    python bench/data_parallel.py build/release/examples/transformer
"""

import argparse
import multiprocessing
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.queues import SimpleQueue
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional

# The example's defaults.
VOCABULARY, CONTEXT, LAYERS, HEADS, WIDTH, BATCH = 65, 64, 4, 4, 128, 12
# A run is timed in windows of steps, of which the first only warms up.
WINDOWS = 3

# From the ranks, the steps in a window and a scratch folder to the steps a second in each window.
Rates = Callable[[int, int, Path], list[float]]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH, bias=False)
        self.into_heads = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.from_heads = nn.Linear(WIDTH, WIDTH, bias=False)
        self.norm2 = nn.LayerNorm(WIDTH, bias=False)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH, bias=False), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.into_heads(self.norm1(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.from_heads(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(VOCABULARY, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(CONTEXT, WIDTH))
        self.body = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH, bias=False))

    def forward(self, text: Tensor) -> Tensor:
        return functional.linear(self.body(functional.embedding(text, self.tokens) + self.positions), self.tokens)


def torch_rank(rank: int, ranks: int, steps: int, store: Path, results: "SimpleQueue[list[float]]") -> None:
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    model: nn.Module = Transformer()
    if ranks > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", init_method=store.as_uri(), rank=rank, world_size=ranks)
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), weight_decay=0.1, fused=True)
    rates = []
    for _ in range(WINDOWS):
        start = time.perf_counter()
        for _ in range(steps):
            text = torch.randint(VOCABULARY, (BATCH, CONTEXT + 1))
            optimizer.zero_grad()
            functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten()).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
        rates.append(steps / (time.perf_counter() - start))
    if rank == 0:
        results.put(rates)
    if ranks > 1:
        dist.destroy_process_group()


def torch_rates(ranks: int, steps: int, folder: Path) -> list[float]:
    context = multiprocessing.get_context("fork")
    results: SimpleQueue[list[float]] = context.SimpleQueue()
    workers = [
        context.Process(target=torch_rank, args=(rank, ranks, steps, folder / "store", results), daemon=True)
        for rank in range(ranks)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        if worker.exitcode != 0:
            raise SystemExit("a rank of PyTorch failed")
    return results.get()


def subgrad_rates(program: Path, ranks: int, steps: int, folder: Path) -> list[float]:
    """From the example's progress lines, which leave out validation and checkpoints."""
    text = folder / "text.txt"
    text.write_bytes(bytes(random.Random(0).choices(range(48, 48 + VOCABULARY), k=10_000)))
    command = ["mpirun", "-n", ranks, "--bind-to", "none", program, text, "--out", folder, "--sample", 0]
    command += ["--steps", WINDOWS * steps, "--every", steps]
    environment = os.environ | {"SUBGRAD_NUM_THREADS": "1", "TMPDIR": str(folder)}
    output = subprocess.check_output([str(word) for word in command], env=environment, text=True)
    rates = [float(rate) for rate in re.findall(r"([\d.]+) steps/s +took", output)]
    if len(rates) != WINDOWS:
        raise SystemExit(f"expected {WINDOWS} rates in:\n{output}")
    return rates


def unconnected_rates(program: Path, jobs: int, steps: int, folder: Path) -> list[float]:
    """The slowest of several jobs of one rank at once: what the machine would give if messages were free."""

    def job(number: int) -> list[float]:
        (folder / str(number)).mkdir()
        return subgrad_rates(program, 1, steps, folder / str(number))

    with ThreadPoolExecutor(jobs) as pool:
        return [min(window) for window in zip(*pool.map(job, range(jobs)))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the transformer example, built with MPI")
    parser.add_argument("--steps", type=int, default=10, help="steps in a window")
    parser.add_argument("--rounds", type=int, default=3, help="how often the runs take turns")
    settings = parser.parse_args()
    # The first optimizer imports much more, which the forked ranks need not repeat.
    torch.optim.AdamW([torch.empty(0)])

    ours = partial(subgrad_rates, settings.program.resolve())
    apart = partial(unconnected_rates, settings.program.resolve())
    # Each row compares its first way on one rank with its second on two.
    rows: dict[str, tuple[Rates, Rates]] = {
        "subgrad": (ours, ours),
        "subgrad, as two separate jobs": (ours, apart),
        f"PyTorch {torch.__version__}": (torch_rates, torch_rates),
    }
    tokens: dict[tuple[Rates, int], list[float]] = {run: [] for ways in rows.values() for run in zip(ways, (1, 2))}
    for _ in range(settings.rounds):
        for (way, ranks), found in tokens.items():
            with tempfile.TemporaryDirectory() as folder:
                rates = way(ranks, settings.steps, Path(folder))[1:]
            found += [rate * ranks * BATCH * CONTEXT for rate in rates]

    print("| Tokens a second: median (range) | 1 rank | 2 ranks | Ratio |\n|---|---|---|---|")
    for name, ways in rows.items():
        one, two = (tokens[run] for run in zip(ways, (1, 2)))
        cells = [f"{statistics.median(found):,.0f} ({min(found):,.0f} to {max(found):,.0f})" for found in (one, two)]
        print(f"| {name} | {cells[0]} | {cells[1]} | {statistics.median(two) / statistics.median(one):.2f} |")


if __name__ == "__main__":
    main()

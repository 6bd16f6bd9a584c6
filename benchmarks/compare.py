#!/usr/bin/env python3
"""Times fluxnn beside PyTorch and JAX, interleaved, and prints a Markdown table.

Run it with a Python that has torch, jax and optax. Each program runs in a process of its own, and
its best round counts.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLASSIFIERS = ["tiny", "mlp", "lenet", "convnet", "resnet20", "separable", "tcn"]
EVERYDAY = ["gpt", "lstm", "amp", "unet", "vae", "tabular", "pinn", "recommender"]
FURTHER = ["vit", "bilstm", "convnext", "mobilenet", "gan", "volume", "gated", "siren", "float64"]
NEWER = ["llama", "diffusion", "graph", "actor", "ode", "ssm", "flow", "speech", "experts", "hashgrid"]
TORCH_PEERS = (
    dict.fromkeys(EVERYDAY, "peer_everyday.py")
    | dict.fromkeys(FURTHER, "peer_further.py")
    | dict.fromkeys(NEWER, "peer_newer.py")
)
JAX_PEERS = (
    dict.fromkeys(CLASSIFIERS[:4], "peer_jax.py")
    | dict.fromkeys(set(EVERYDAY) - {"unet"}, "peer_everyday_jax.py")
    | dict.fromkeys(set(NEWER) - {"diffusion"}, "peer_newer_jax.py")
)
VARIANTS = [
    "tiny:width=20",
    "tiny:width=50,batch=7",
    "mlp:batch=1",
    "mlp:width=50,batch=1280",
    "lenet:batch=1",
    "lenet:batch=1280",
    "convnet:width=20,size=27",
    "convnet:width=50,size=21",
    "convnet:kernel=2",
    "convnet:kernel=4",
    "convnet:batch=1",
    "convnet:batch=7",
    "convnet:batch=1280",
    "resnet20:width=20,batch=7",
    "resnet20:batch=1",
    "separable:width=20,batch=7",
    "tcn:width=50,size=255",
    "tcn:batch=1",
]


@dataclass(order=True)
class Timing:
    ms: float
    peak_mib: float
    flops: float


def run(command: list[str], threads: int) -> Timing:
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    cores = sorted(os.sched_getaffinity(0))[:threads]  # JAX has no other way to cap its threads
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, env=environment, preexec_fn=lambda: os.sched_setaffinity(0, cores)
    )
    assert process.stdout is not None
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    result = json.loads(output)
    return Timing(result["best_ms"], usage.ru_maxrss / 1024, result.get("flops", 0))


def measure(name: str, args: argparse.Namespace) -> dict[str, Timing]:
    flags = [name, "--threads", str(args.threads), "--seconds", str(args.seconds), *(["--bf16"] if args.bf16 else [])]
    device = ["--device", args.device]
    peer = TORCH_PEERS.get(name, "peer_torch.py")
    peer_flags = (device if peer == "peer_torch.py" else []) + (["--compile"] if args.compile else [])
    commands = {
        "fluxnn": [str(args.programs / "step"), *flags, *device],
        "plain": [str(args.programs / "step"), *flags, *device, "--plain"],
        "PyTorch": [sys.executable, str(HERE / peer), *flags, *peer_flags],
    }
    if name in JAX_PEERS and args.device == "cpu":
        commands["JAX"] = [sys.executable, str(HERE / JAX_PEERS[name]), name]
    rounds = [{who: run(command, args.threads) for who, command in commands.items()} for _ in range(args.rounds)]
    return {who: min(timings[who] for timings in rounds) for who in commands}


def report(names: list[str], args: argparse.Namespace, peak: float) -> None:
    print(
        "| Workload | fluxnn, ms | PyTorch, ms | JAX, ms | Ratio | Plain loop | Share of peak | fluxnn, MiB "
        "| PyTorch, MiB |\n|---" + "|--:" * 8 + "|"
    )
    ratios, slowdowns = [], []
    for name in names:
        peers = measure(name, args)
        ours = peers.pop("fluxnn")
        slowdowns.append(peers.pop("plain").ms / ours.ms)
        ratios.append(min(peers.values()).ms / ours.ms)
        jax = f"{peers['JAX'].ms:.3g}" if "JAX" in peers else ""
        share = f"{ours.flops / ours.ms / 1e6 / peak:.0%}" if args.device == "cpu" else ""
        print(
            f"| {name} | {ours.ms:.3g} | {peers['PyTorch'].ms:.3g} | {jax} | {ratios[-1]:.2f} | {slowdowns[-1]:.2f} "
            f"| {share} | {ours.peak_mib:.0f} | {peers['PyTorch'].peak_mib:.0f} |",
            flush=True,
        )
    means = statistics.geometric_mean(ratios), statistics.geometric_mean(slowdowns)
    print("| Geometric mean | | | | {:.2f} | {:.2f} | | | |\n".format(*means), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="all fifteen unless given; e.g. convnet:width=20,batch=7")
    parser.add_argument("--variants", action="store_true", help="other widths, sizes, kernels and batches")
    parser.add_argument("--further", action="store_true", help="nine models of other kinds, with odd widths")
    parser.add_argument("--newer", action="store_true", help="ten models that index, have short axes or loop over time")
    parser.add_argument("--bf16", action="store_true", help="allow bfloat16, and also time PyTorch's autocast")
    parser.add_argument("--programs", type=Path, default=HERE.parent / "build/release/benchmarks")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each timing")
    args = parser.parse_args()

    peak = float(subprocess.check_output([args.programs / "peak", str(args.threads)]))
    print(f"CPU peak on {args.threads} thread(s): {peak:.0f} GFLOP/s\n")
    if args.workloads or args.variants or args.further or args.newer:
        names = args.workloads or (VARIANTS if args.variants else FURTHER if args.further else NEWER)
    else:
        names = CLASSIFIERS + (EVERYDAY if args.device == "cpu" else [])
    report(names, args, peak)


if __name__ == "__main__":
    main()

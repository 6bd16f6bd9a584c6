#!/usr/bin/env python3
"""Times one variant of PyTorch's training step on a GPU, and prints a JSON object for each workload."""

import argparse
import json
from collections.abc import Callable

import peer_everyday
import peer_torch
import torch


def build(name: str) -> peer_everyday.Workload:
    if name in peer_everyday.WORKLOADS:
        return peer_everyday.WORKLOADS[name]()
    model, shape = peer_torch.make_workload(name)
    return model, peer_everyday.classify, (torch.randn(shape), torch.randint(10, shape[:1]))


def make_step(name: str, variant: str, device: str) -> Callable[[], object]:
    torch.manual_seed(0)
    model, loss, given = build(name)
    model = model.to(device)
    batch = [x.to(device) for x in given]
    if "nhwc" in variant:
        model = model.to(memory_format=torch.channels_last)
        batch = [x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x for x in batch]
    optimiser = torch.optim.Adam(model.parameters(), fused=True, capturable="graph" in variant)
    forward = torch.compile(loss, dynamic=False) if "compile" in variant else loss

    def step() -> None:
        optimiser.zero_grad(set_to_none=True)
        forward(model, *batch).backward()
        optimiser.step()

    if "graph" not in variant:
        return step
    warming = torch.cuda.Stream()
    warming.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warming):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(_keep_alive: object = step) -> None:
        graph.replay()

    return replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variant", choices=["eager", "graph", "compile+graph"])
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"], help="a CPU can only rehearse eager")
    parser.add_argument("--seconds", type=float, default=0.5)
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    for name in args.workloads:
        compiles = "compile" in args.variant
        if compiles and name in peer_everyday.NOT_COMPILED:
            continue
        has_images = build(name)[2][0].dim() == 4
        for layout in ([] if compiles and has_images else [""]) + (["+nhwc"] if has_images else []):
            torch.compiler.reset()
            try:
                ms = peer_torch.median_ms(make_step(name, args.variant + layout, args.device), args.device, args.seconds)
            except RuntimeError as error:  # not every model can be captured
                print(json.dumps({"workload": name, "error": str(error)}), flush=True)
                continue
            print(json.dumps({"workload": name, "variant": args.variant, "ms": ms}), flush=True)


if __name__ == "__main__":
    main()

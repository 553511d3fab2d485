"""Exits with an error if a check fails, or if this machine has a GPU that torch cannot use."""

import shutil
import sys

import torch

from disticl.runner.device import why_no_gpu

from . import scorer, search
from .model import PAPERS, SMALL


def main() -> int:
    reason, precisions = why_no_gpu(), list(scorer.TOLERANCES)
    if reason and shutil.which("nvidia-smi"):
        print(f"Error: this machine has NVIDIA's driver, but {reason}", file=sys.stderr)
        return 1
    if reason:
        device, shape, place = torch.device("cpu"), SMALL, f"the CPU, since {reason}"
    else:
        device, shape, place = torch.device("cuda"), PAPERS, torch.cuda.get_device_name()
        if not torch.cuda.is_bf16_supported(including_emulation=False):
            precisions = ["fp32", "fp16"]
    print(f"The shape of {shape.name}, with torch {torch.__version__}, on {place}.\n")
    scored = scorer.check(shape, device, precisions)
    print()
    return int(not (search.check(3000 if reason else 100_000) and scored))


if __name__ == "__main__":
    sys.exit(main())

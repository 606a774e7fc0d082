"""The fastest right way to run on this machine."""

import os
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import nn

from jsrdn.config.schema import Runtime
from jsrdn.errors import UserError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MAX_WORKERS = 8

Module = TypeVar("Module", bound=nn.Module)


def cpu_has_bf16() -> bool:
    """Without these instructions bf16 is emulated, and slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    workers: int = 0

    @classmethod
    def choose(cls, runtime: Runtime) -> "Hardware":
        if runtime.device == "cuda" and not torch.cuda.is_available():
            raise UserError("runtime.device is 'cuda', but torch finds no GPU. Set it to 'auto'.")
        if runtime.device != "cpu" and torch.cuda.is_available():
            device = "cuda"
            best = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
            cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            workers = min(MAX_WORKERS, max(0, cores - 1))
        else:
            # A loader process would only take a core from the convolutions.
            device, best, workers = "cpu", "bf16" if cpu_has_bf16() else "fp32", 0
        precision = best if runtime.precision == "auto" else runtime.precision
        return cls(device, precision, workers if runtime.workers is None else runtime.workers)

    def place(self, module: Module) -> Module:
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def autocast(self) -> torch.autocast:
        mixed = self.precision != "fp32"
        return torch.autocast(self.device, DTYPES[self.precision] if mixed else None, enabled=mixed)

    def __str__(self) -> str:
        name = (
            torch.cuda.get_device_name()
            if self.device == "cuda"
            else f"CPU, {torch.get_num_threads()} threads"
        )
        return f"{name}, {self.precision}"

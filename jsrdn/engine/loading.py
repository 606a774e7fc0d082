"""The training batches that this process gets."""

import signal
from collections.abc import Generator
from typing import Any

from torch.utils.data import DataLoader

from jsrdn.datasets.crops import RandomCrops
from jsrdn.engine import distributed
from jsrdn.errors import UserError
from jsrdn.utils.signals import STOP_SIGNALS


class CropLoader(DataLoader[Any]):
    """However many processes there are, together they see the batch that one would."""

    def __init__(self, crops: RandomCrops, first_step: int, workers: int) -> None:
        batch, processes = crops.settings.batch_size, distributed.world_size()
        if batch % processes:
            raise UserError(
                f"{processes} processes cannot share a batch of {batch}. "
                f"Set data.batch_size to a multiple of {processes}."
            )
        own = distributed.shard(range(first_step * batch, len(crops)))
        options: Any = {"num_workers": workers, "collate_fn": list, "worker_init_fn": _ignore_stop_signals}
        super().__init__(crops, batch // processes, sampler=own, **options)

    def __iter__(self) -> Generator[list[Any], None, None]:  # type: ignore[override]
        batches: Any = super().__iter__()
        try:
            yield from batches
        except UserError as error:
            # torch puts a worker's traceback before the message.
            raise UserError(str(error).rpartition(f"{UserError.__name__}: ")[2].strip()) from error
        finally:
            if self.num_workers:
                # At exit, Python would wait for ever on workers that ignore SIGTERM.
                batches._shutdown_workers()


def _ignore_stop_signals(_: int) -> None:
    """A terminal or a scheduler signals every process, and the step must end before it can be saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)

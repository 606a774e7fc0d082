"""The batches that this process gets."""

import signal
from collections.abc import Generator, Iterable
from typing import Any

from torch.utils.data import DataLoader, Dataset

from jsrdn import ranks
from jsrdn.datasets.augment import Degradation
from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.records import Record
from jsrdn.datasets.tiles import Tiles
from jsrdn.engine.hardware import Hardware
from jsrdn.errors import UserError
from jsrdn.models.sr_detector import SRDetector
from jsrdn.signals import STOP_SIGNALS


class Loader(DataLoader[Any]):
    """Lists of this process's share of `indices`."""

    def __init__(self, dataset: Dataset[Any], indices: range, batch: int, workers: int, **more: Any) -> None:
        own: Iterable[int] = ranks.own_share(indices)
        super().__init__(dataset, batch, sampler=own, num_workers=workers, collate_fn=list, **more)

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


def _outlast_signals(_: int) -> None:
    """A terminal or a scheduler signals every process, and the step must end before it can be saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def crop_loader(crops: RandomCrops, first_step: int, hardware: Hardware) -> Loader:
    """However many processes there are, together they see the batch that one would."""
    batch = crops.settings.batch_size
    if batch % ranks.count():
        raise UserError(
            f"{ranks.count()} processes cannot share a batch of {batch}. "
            f"Set data.batch_size to a multiple of {ranks.count()}."
        )
    indices = range(first_step * batch, len(crops))
    return Loader(crops, indices, batch // ranks.count(), hardware.workers, worker_init_fn=_outlast_signals)


def tile_loader(
    records: list[Record], model: SRDetector, hardware: Hardware, degrade: Degradation | None = None
) -> Loader:
    tiles = Tiles(records, model.sr.scale, model.tile_grid, model.tile_margin, degrade=degrade)
    return Loader(tiles, range(len(tiles)), 1, hardware.workers)

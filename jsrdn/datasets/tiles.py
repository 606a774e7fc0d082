"""Validation and test samples: every pixel once, in tiles of bounded size."""

from dataclasses import replace

import numpy as np
from torch.utils.data import Dataset

from jsrdn.datasets.augment import Degradation
from jsrdn.datasets.records import Record, make_sample
from jsrdn.structures import Tile, Window, round_up

TILE = 1024  # HR pixels, before the margin


def tile_windows(bounds: Window, size: int, margin: int, scale: int) -> list[tuple[Window, Window]]:
    """Cores that partition `bounds`, each with the window around it that the model should see."""
    # The last LR pixel may cover a few HR pixels that the image doesn't have.
    whole = bounds._replace(width=round_up(bounds.width, scale), height=round_up(bounds.height, scale))
    return [
        (core, Window(core.x, core.y, size, size).grown(margin).intersection(whole))
        for core in bounds.cut(size)
    ]


class Tiles(Dataset[Tile]):
    """Tiles start on multiples of `grid`, and see `margin` pixels of their neighbours.

    `degrade` draws from the tile's number alone, so that every run is tested on the same pixels.
    """

    def __init__(
        self,
        records: list[Record],
        scale: int,
        grid: int,
        margin: int,
        size: int = TILE,
        degrade: Degradation | None = None,
    ) -> None:
        self.records, self.scale, self.degrade = records, scale, degrade
        self.metainfo: dict[str, object] = {}  # MMEngine's loops ask for it
        self._tiles: list[tuple[int, Window, Window]] = []
        for index, record in enumerate(records):
            record.prepare(scale)
            windows = tile_windows(record.bounds, round_up(size, grid), margin, scale)
            self._tiles += [(index, core, window) for core, window in windows]

    def __len__(self) -> int:
        return len(self._tiles)

    def __getitem__(self, index: int) -> Tile:
        number, core, window = self._tiles[index]
        record = self.records[number]
        objects = record.objects.clipped(window).shifted(-window.x, -window.y)
        sample = make_sample(*record.read(window, self.scale), objects, self.scale)
        if self.degrade:
            sample = replace(sample, lr=self.degrade(sample.lr, np.random.default_rng(index)))
        return Tile(sample, number, window, core)

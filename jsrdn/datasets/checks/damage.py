"""Files that were cut short, and pairs that are none. Either would spoil a run long after its start."""

from dataclasses import replace

from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.records import Record, SplitData, subsample
from jsrdn.datasets.transforms.registration import Probe, differ
from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.raster.opening import opened
from jsrdn.raster.resample import reduce, reduce_mask
from jsrdn.raster.views import ImageView
from jsrdn.structures import Window

ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a whole JPEG and PNG
PAIR_SIDE = 64  # LR pixels


def refuse_cut_files(data: SplitData, findings: Findings) -> SplitData:
    """Returns the data without them."""

    def whole(record: Record) -> Record:
        for image in filter(None, (record.image, record.lr)):
            _read_the_end(image)
        return record

    return replace(data, splits={name: findings.each(whole, part) for name, part in data.splits.items()})


def _read_the_end(image: Image) -> None:
    with image.path.open("rb") as file:
        file.seek(max(0, image.path.stat().st_size - max(map(len, ENDINGS))))
        if file.read().endswith(ENDINGS):
            return
    with opened(image.path) as raster:
        # A BMP's first row is stored last.
        for x, y in ((0, 0), (raster.width - 1, raster.height - 1)):
            raster.read(window=((y, y + 1), (x, x + 1)))


def refuse_unlike_pairs(data: SplitData, findings: Findings, limit: int | None = None) -> None:
    """Those that are stored ready for use. Real pairs are matched as they are aligned."""
    pairs = [r for r in data.records if r.lr and not isinstance(r.image, ImageView)]
    findings.each(_compare, subsample(pairs, limit) if limit else pairs)


def _compare(record: Record) -> None:
    assert record.lr is not None
    scale = max(1, round(record.image.width / record.lr.width))
    record.prepare(scale)
    common = Window(0, 0, record.image.width // scale, record.image.height // scale)
    window = common.intersection(record.lr.bounds).probes(1, PAIR_SIDE)[0]
    pixels, valid = record.image.read(window.enlarged(scale))
    if differ(Probe.of((reduce(pixels, scale), reduce_mask(valid, scale)), record.lr.read(window))):
        raise UserError(
            f"{record.lr.path} does not show what {record.image.path} does. "
            "Remake the LR images, or remove the LR folder."
        )

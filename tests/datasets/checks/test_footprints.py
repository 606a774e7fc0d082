"""`jsrdn test` must not score ground that the model trained on as held out."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image as Pillow
from rasters import ground, town, write_tiff

from jsrdn.cli import main
from jsrdn.config.schema import DataSource
from jsrdn.datasets.checks.footprints import footprints, trained_on
from jsrdn.datasets.readers import read_data
from jsrdn.datasets.records import Record
from jsrdn.errors import UserError
from jsrdn.inference.model_format import SHIPPED_FILE, read_description
from jsrdn.raster.image import Image
from jsrdn.raster.resample import reduce
from jsrdn.structures import Objects, Window, box_centres


def record(path, **more):
    return Record(Image.open(path), Objects(), 1, path.name, **more)


def saved(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Pillow.fromarray(pixels).save(path, **options)
    return path


def labelled(path, pixels, boxes):
    boxes = boxes[((boxes > 0) & (boxes < pixels.shape[1::-1] * 2)).all(axis=1)]
    rows = np.hstack([box_centres(boxes), boxes[:, 2:] - boxes[:, :2]]) / (pixels.shape[1::-1] * 2)
    np.savetxt(saved(path, pixels).with_suffix(".txt"), np.column_stack([np.zeros(len(rows)), rows]))


def add_scene(root, seed):
    labelled(root / f"secret{seed}.png", town(400 + seed, 256)[0], town(400 + seed, 256)[2])


def train(data, run, *options, init="shipped"):
    arguments = [
        "--data",
        data,
        "--work-dir",
        run,
        "--gsd",
        0.18,
        "--cfg-options",
        "data.batch_size=2",
        *options,
    ]
    assert main(["train", "finetune.py", "--init", str(init), "--iters", "1", *map(str, arguments)]) == 0
    return run / "final.safetensors"


def score(model, data, *more, config=()):
    return main(["test", *config, str(model), "--data", str(data), "--gsd", "0.18", *more])


def test_a_scene_added_to_a_split_folder_moves_no_training_scene_into_test(tmp_path, refusal, capsys):
    root = tmp_path / "data"
    for seed in range(9):
        add_scene(root, seed)
    model, source = train(root, tmp_path / "run"), DataSource(root=str(root))
    trained = {r.image.path for r in read_data(source).split("train")}
    assert score(model, root) == 0
    assert b"secret" not in model.read_bytes()
    add_scene(root, 9)  # val and test now get two scenes each
    moved = [r.image.path for r in read_data(source).split("test") if r.image.path in trained]
    assert main(["export", str(model), "--out", str(tmp_path / "x.safetensors"), "--sr-only"]) == 0
    assert read_description(tmp_path / "x.safetensors").trained_on == read_description(model).trained_on
    for config in ((), ("finetune.py",)):
        assert f"trained on the ground of {moved[0]}" in refusal(score(model, root, config=config))
    assert score(model, root, "--split", "all") == 0
    assert "not held out" in capsys.readouterr().out


def test_a_model_inherits_the_ground_of_the_one_that_it_starts_from(tmp_path):
    for seed in range(3):
        add_scene(tmp_path / "data", seed)
    own, shipped = (
        read_description(path).trained_on
        for path in (train(tmp_path / "data", tmp_path / "run"), SHIPPED_FILE)
    )
    assert own[:-1] == shipped != []


def test_the_areas_of_one_scene_and_overfitting_still_score(tmp_path):
    hr, _, boxes = town(7, 768)
    labelled(tmp_path / "data/a.png", hr, boxes)
    assert score(train(tmp_path / "data", tmp_path / "run"), tmp_path / "data") == 0
    model = train(tmp_path / "data", tmp_path / "overfit", "data.overfit=1")
    options = ["--split", "val", "--cfg-options", "data.overfit=1"]
    assert score(model, tmp_path / "data", *options, config=["finetune.py"]) == 0


def test_a_copy_is_known_in_any_format_size_or_exposure(tmp_path):
    pixels = town(1)[0]
    prints = footprints([record(saved(tmp_path / "a.png", pixels))])
    copies = [
        saved(tmp_path / "b.jpg", pixels, quality=70),
        saved(tmp_path / "c.png", town(1)[1]),
        write_tiff(tmp_path / "d.tif", pixels.astype(np.uint16) * 3 + 200),
    ]
    others = [saved(tmp_path / f"{seed}.png", town(seed, 256)[0]) for seed in range(2, 12)]
    assert [r.image.path for r in trained_on(list(map(record, copies + others)), prints)] == copies


def test_blank_and_nearly_blank_tiles_are_not_the_same_ground(tmp_path, rng):
    tiles = np.zeros((4, 128, 128, 3), np.uint8)
    tiles[2:, :12, :12] = rng.integers(0, 255, (2, 12, 12, 3))
    records = [record(saved(tmp_path / f"{number}.png", tile)) for number, tile in enumerate(tiles)]
    assert not trained_on(records[1::2], footprints(records[::2]))


@pytest.mark.parametrize("seed", range(8))
def test_georeferenced_ground_is_known_by_its_place(tmp_path, seed):
    rng = np.random.default_rng(seed)
    # Across the corner of four square degrees, and for some across the antimeridian.
    west, north, step = (180 if seed % 2 else 25) - 1e-4, 60 + 1e-4, 2e-6
    region = Window(0, 0, 100, 192)

    def tile(name, x, y, pixels):
        origin = (west + x * step, north - y * step)
        return write_tiff(tmp_path / name, np.uint8(pixels / 8), crs="EPSG:4326", origin=origin, size=step)

    prints = footprints([record(tile("a.tif", 0, 0, ground(0, bands=3)), region=region)])
    assert "25.0" not in json.dumps([each.model_dump() for each in prints])
    for x, y in [(100, 0), *rng.integers(-150, 250, (12, 2)).tolist()]:
        shared = region.intersection(Window(x, y, 64, 64))
        other = record(tile(f"{x}_{y}.tif", x, y, ground(1, 64, 64, 3)))
        assert bool(trained_on([other], prints)) == (shared.width * shared.height > 4)


def test_cowc_patches_are_known_by_their_place_in_the_scene(sample_data):
    data = read_data(DataSource(root=str(sample_data / "cowc-patches")))
    prints = footprints(data.split("train"))
    assert len(prints) == 1
    assert trained_on(data.records, prints) == data.split("train")
    assert not trained_on([replace(r, scene="another") for r in data.records], prints)


def test_the_shipped_model_knows_its_training_tiles(sample_data):
    data = read_data(DataSource(root=str(sample_data / "estonia-cars")))
    assert trained_on(data.records, read_description(SHIPPED_FILE).trained_on) == data.split("train")


def test_overlapping_tiles_without_georeferencing_are_not_dealt_out(tmp_path):
    hr, _, boxes = town(7, 768)
    for x in range(0, 513, 192):
        for y in range(0, 513, 192):
            labelled(tmp_path / f"overlapping/{x}_{y}.png", hr[y : y + 256, x : x + 256], boxes - (x, y) * 2)
            labelled(tmp_path / f"apart/{x}_{y}.png", hr[y : y + 192, x : x + 192], boxes - (x, y) * 2)
    assert len(read_data(DataSource(root=str(tmp_path / "apart"))).records) == 9
    with pytest.raises(UserError, match="show the same ground"):
        read_data(DataSource(root=str(tmp_path / "overlapping")))


def test_a_large_picture_is_known_in_a_small_copy(tmp_path):
    pixels = np.block([[[town(3 * row + column)[0]] for column in range(6)] for row in range(6)])
    prints = footprints([record(saved(tmp_path / "a.bmp", pixels))])
    assert trained_on([record(saved(tmp_path / "b.jpg", reduce(pixels, 4)))], prints)


def test_another_date_is_the_same_ground_but_copied_georeferencing_is_no_place(tmp_path):
    first, second, third = (record(write_tiff(tmp_path / f"{seed}.tif", town(seed)[0])) for seed in range(3))
    assert trained_on([second], footprints([first]))
    assert not trained_on([third], footprints([first, second]))

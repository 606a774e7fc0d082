import json

import numpy as np
import pytest

from jsrdn.config.schema import DataSettings
from jsrdn.datasets.generated import write_scenes
from jsrdn.datasets.negatives import negatives_of
from jsrdn.datasets.sources import read_sources
from jsrdn.engine.mining import false_centres
from jsrdn.errors import UserError
from jsrdn.structures import box_centres


def test_a_car_without_a_label_comes_back_as_a_hard_negative(shipped, tmp_path):
    write_scenes(tmp_path, {"train": 1, "val": 1}, seed=7)
    settings = DataSettings(root=str(tmp_path), gsd=0.2, crop=16, batch_size=1)
    cars = box_centres(read_sources(settings, True).split("train")[0].objects.boxes)
    loneliest = np.sort(np.linalg.norm(cars[:, None] - cars, axis=2))[:, 1].argmax()
    content = json.loads((tmp_path / "train.json").read_text())
    del content["annotations"][loneliest]
    (tmp_path / "train.json").write_text(json.dumps(content))
    found = false_centres(shipped, read_sources(settings, True).split("train"), 0.72)
    (file := tmp_path / "negatives.txt").write_text(negatives_of(found, tmp_path).model_dump_json())
    settings.hard_negatives = str(file)
    (record,) = read_sources(settings, True).split("train")
    nearest = np.linalg.norm(np.array(record.negatives)[:, None] - cars, axis=2).min(axis=0)
    assert nearest[loneliest] < 4  # 0.8 m
    assert np.delete(nearest, loneliest).min() > 10
    for text, message in (("[", "Cannot read"), ('{"images": {"a/b.png": []}}', "names no training image")):
        file.write_text(text)
        with pytest.raises(UserError, match=message):
            read_sources(settings, True)


def test_sources_with_the_same_file_names_keep_their_own_negatives(tmp_path):
    for seed, name in enumerate("ab"):
        write_scenes(tmp_path / name, {"train": 1, "val": 1}, size=200, seed=seed)
    sources = {name: dict(root=name, share=1) for name in "ab"}
    settings = DataSettings(root=str(tmp_path), sources=sources, crop=16, batch_size=1)
    found = zip(
        read_sources(settings, True).split("train"), [np.array([[50, 20]]), np.zeros((0, 2))], strict=True
    )
    (file := tmp_path / "negatives.txt").write_text(negatives_of(found, tmp_path).model_dump_json())
    settings.hard_negatives = str(file)
    assert [record.negatives for record in read_sources(settings, True).split("train")] == [((50, 20),), ()]
    file.write_text(file.read_text().replace("a/images", "images"))
    with pytest.raises(UserError, match="may be"):
        read_sources(settings, True)


def test_a_resolution_that_shows_no_objects_is_refused(shipped, scenes):
    records = read_sources(DataSettings(root=str(scenes), gsd=0.2, crop=16, batch_size=1), True).split(
        "train"
    )
    with pytest.raises(UserError, match="too coarse"):
        next(false_centres(shipped, records, 2))

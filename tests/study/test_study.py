import csv
import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from paths import ROOT, STORED_FILES
from PIL import Image as Pillow
from playwright.sync_api import sync_playwright
from safetensors.torch import load_file

from jsrdn.cli import main
from jsrdn.config.loading import CONFIGS
from jsrdn.config.schema import DataSettings
from jsrdn.datasets.generated import write_scenes
from jsrdn.datasets.readers import read_data
from jsrdn.engine.hooks import ProgressHook
from jsrdn.engine.training import train
from jsrdn.structures import Objects
from jsrdn.study.plan import make_plan
from jsrdn.study.spec import Study, load_study
from jsrdn.study.spot import busiest_spot

TINY = str(STORED_FILES / "tiny_config.py")
PAPER = CONFIGS / "studies" / "paper.py"
BICUBIC = dict(config=TINY, options={"model.sr": dict(type="Bicubic")})
ALONE = dict(config=TINY, options={"model.detector": None})
FORMULA, MARKUP = "=SUM(1,2) $\\x$", '<img src=x onerror="document.title=1">[/b]'


@pytest.fixture(scope="module", autouse=True)
def quick_timing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jsrdn.engine.timing.MAX_REPEATS", 1)
        yield


@pytest.fixture
def trainings(monkeypatch):
    """The folder of each run that starts to train."""
    folders = []

    def spy(settings, data, folder, **options):
        folders.append(folder)
        return train(settings, data, folder, **options)

    monkeypatch.setattr("jsrdn.study.runs.train", spy)
    return folders


def study(folder, data, *arguments, **keys):
    (folder / "study.py").write_text("".join(f"{key} = {value!r}\n" for key, value in keys.items()))
    return main(
        ["study", *map(str, [folder / "study.py", "--data", data, "--work-dir", folder / "W", *arguments])]
    )


def lines(folder, name="results.csv"):
    with (folder / "W" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A study that learns enough to find cars, with names that must stay text."""
    folder = tmp_path_factory.mktemp("study")
    data = folder / "<b>cars"
    write_scenes(data, {"train": 6, "val": 2, "test": 6}, size=160)
    for path in data.glob("*.json"):
        content = json.loads(path.read_text())
        content["categories"][0]["name"] = "<script>document.title=2</script>"
        path.write_text(json.dumps(content))
    untrained = {"schedule.joint_iters": 1}
    keys = dict(
        title="</title>Cars & more",
        options={"schedule.warmup_iters": 10, "schedule.joint_iters": 150},
        rows={
            MARKUP: dict(config=TINY, options=BICUBIC["options"] | untrained, seeds=2),
            "ceiling": dict(
                config=TINY, options={"model.sr": dict(type="Bicubic", scale=1), "data.crop_scale": 4}
            ),
            FORMULA: dict(config=TINY, seeds=2),
        },
        control=MARKUP,
        ceiling="ceiling",
    )
    assert study(folder, data, **keys) == 0
    return folder, data, keys


def test_results_are_those_of_jsrdn_test_on_each_run(finished, tmp_path):
    folder, *_ = finished
    results = lines(folder)
    assert list(results[0])[:4] == ["table", "row", "seed", "AP"]
    assert [(line["row"], line["seed"]) for line in results] == [
        (MARKUP, "0"),
        (MARKUP, "1"),
        ("ceiling", "0"),
        (f"'{FORMULA}", "0"),
        (f"'{FORMULA}", "1"),
    ]
    last, run = results[-1], folder / "W" / "runs" / results[-1]["run"]
    assert (
        main(
            [
                "test",
                str(run / "resolved_config.py"),
                str(run / "final.safetensors"),
                "--work-dir",
                str(tmp_path),
            ]
        )
        == 0
    )
    for name, value in json.loads((tmp_path / "metrics.json").read_text()).items():
        assert float(last[name]) == pytest.approx(value, abs=1e-5)
    ap = [float(line["AP"]) for line in results]
    assert ap[3] != ap[4]
    assert float(last["gap_closed"]) == pytest.approx(
        100 * (ap[4] - np.mean(ap[:2])) / (ap[2] - np.mean(ap[:2])), abs=0.01, rel=1e-4
    )
    assert (last["sr_steps"], last["detector_steps"]) == ("160", "150")
    weights = load_file(run / "final.safetensors")
    assert int(last["sr_parameters"]) == sum(v.numel() for k, v in weights.items() if k.startswith("sr."))
    assert float(last["GFLOPs"]) > float(results[0]["GFLOPs"]) > 0


def test_a_claim_has_the_mean_difference_and_an_interval_around_it(finished):
    folder, *_ = finished
    ap, claim = [float(line["AP"]) for line in lines(folder)], lines(folder, "claims.csv")[-1]
    assert float(claim["difference"]) == pytest.approx(np.mean(ap[3:]) - np.mean(ap[:2]), abs=1e-4)
    assert 0 < float(claim["low"]) < float(claim["difference"]) < float(claim["high"])
    assert "150 and 1 steps" in claim["note"]


def test_a_second_call_trains_nothing_and_gives_the_same_results(finished, trainings):
    folder, data, keys = finished
    before = lines(folder), lines(folder, "claims.csv")
    assert study(folder, data, **keys) == 0
    assert trainings == []
    assert (lines(folder), lines(folder, "claims.csv")) == before


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_the_report_stands_alone_in_a_browser_and_names_stay_text(finished, tmp_path):
    report = Path(shutil.copy(finished[0] / "W" / "report.html", tmp_path))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report.as_uri())
        assert (requests, complaints) == ([report.as_uri()], [])
        assert page.title() == "</title>Cars & more"
        assert page.locator("tbody th").all_inner_texts() == [MARKUP, "ceiling", FORMULA]
        assert "<b>cars" in page.inner_text("body")
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 300)") == [True] * 7
        assert "6 places" in page.inner_text("#units")
        page.set_viewport_size({"width": 420, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 420


@pytest.mark.parametrize(
    "change", ["nothing", "name", "folder", "config", "seed", "iters", "pixels", "labels", "test labels"]
)
def test_a_changed_run_and_its_dependants_are_never_reused(scenes, tmp_path, trainings, monkeypatch, change):
    monkeypatch.setattr("jsrdn.study.report.draw_pictures", lambda *arguments: {})
    monkeypatch.setattr("jsrdn.study.report.draw_plots", lambda *arguments: {})
    data, first = shutil.copytree(scenes, tmp_path / "data"), "first"
    frozen = dict(config=TINY, options={"model.frozen": ["sr"]})
    assert (
        study(tmp_path, data, "--iters", 3, rows={first: ALONE, "second": frozen | dict(sr_from=first)}) == 0
    )
    assert len(trainings) == 2
    source, options, iters = ALONE, {}, 3
    if change == "name":
        first = "renamed"
    elif change == "folder":
        data = data.rename(tmp_path / "moved")
    elif change == "config":
        source = dict(config=TINY, options=ALONE["options"] | {"optimizers.sr.lr": 0.02})
    elif change == "seed":
        options = {"seed": 1}
    elif change == "iters":
        iters = 4
    elif change == "pixels":
        path = data / json.loads((data / "train.json").read_text())["images"][0]["file_name"]
        Pillow.fromarray(255 - np.asarray(Pillow.open(path))).save(path)
    elif change.endswith("labels"):
        path = data / ("test.json" if change == "test labels" else "train.json")
        content = json.loads(path.read_text())
        path.write_text(json.dumps(content | {"annotations": content["annotations"][1:]}))
    rows = {first: source, "second": frozen | dict(sr_from=first)}
    assert study(tmp_path, data, "--iters", iters, rows=rows, options=options) == 0
    reusable = change in ("nothing", "name", "folder", "test labels")
    assert len(trainings) == len(set(trainings)) == (2 if reusable else 4)
    assert len(list(trainings[1].glob("test-*"))) == (2 if change == "test labels" else 1)


def test_equal_rows_train_once_and_a_source_gets_its_dependants_seeds(scenes, tmp_path, trainings):
    sequel = dict(config=TINY, options={"schedule.only": "joint"}, sr_from="a", seeds=2)
    assert study(tmp_path, scenes, "--iters", 3, rows={"a": ALONE, "b": ALONE, "c": sequel}) == 0
    assert [folder.name[:7] for folder in trainings] == ["a-seed0", "c-seed0", "a-seed1", "c-seed1"]
    assert [line["sr_steps"] for line in lines(tmp_path)] == ["3", "3", "3", "5", "5"]


def test_false_alarms_are_per_the_ground_that_gsd_gives(scenes, tmp_path):
    rates = []
    for gsd in (0.1, 0.2):
        assert study(tmp_path, scenes, "--iters", 2, "--gsd", gsd, rows={"a": BICUBIC}) == 0
        rates.append(float(lines(tmp_path)[0]["false_alarms"]))
    assert rates[0] == pytest.approx(4 * rates[1]) and rates[1] > 0


def test_an_interrupted_study_goes_on_from_its_checkpoint(scenes, tmp_path, trainings, monkeypatch):
    keys = dict(
        rows={"first": BICUBIC, "second": TINY},
        options={"schedule.warmup_iters": 2, "schedule.joint_iters": 4, "schedule.checkpoint_interval": 2},
    )
    steps = []

    def stop_once(self, runner, **arguments):
        steps.append((Path(runner.work_dir).name.partition("-")[0], runner.iter))
        if len(steps) == 9:
            raise KeyboardInterrupt

    monkeypatch.setattr(ProgressHook, "after_train_iter", stop_once)
    assert study(tmp_path, scenes, **keys) == 130
    assert [line["row"] for line in lines(tmp_path)] == ["first"]
    assert study(tmp_path, scenes, **keys) == 0
    assert steps[9:] == [("second", 4), ("second", 5)]
    (tmp_path / "unbroken").mkdir()
    assert study(tmp_path / "unbroken", scenes, **keys) == 0
    resumed, unbroken = (load_file(trainings[index] / "final.safetensors") for index in (2, 4))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


def test_failed_rows_lose_no_others_and_fail_the_command(scenes, tmp_path, refusal, monkeypatch):
    monkeypatch.setattr("jsrdn.models.sr.SRCNN.detail", lambda self, centred: 1 / 0)
    rows = {
        "misspelt": dict(config=TINY, options={"data.crpo": 8}),
        "absent": "absent.py",
        "diverges": dict(config=TINY, options={"model.losses.content.weight": 1e300}),
        "crashes": dict(config=TINY, options={"model.sr": dict(type="SRCNN")}),
        "orphan": dict(config=TINY, sr_from="diverges"),
        "other data": dict(config=TINY, options={"data.overfit": 1}),
        "fine": BICUBIC,
    }
    assert "6 failed" in refusal(study(tmp_path, scenes, "--iters", 3, rows=rows))
    assert [line["row"] for line in lines(tmp_path)] == ["fine"]
    page = (tmp_path / "W" / "report.html").read_text(encoding="utf-8")
    for cause in (
        "crpo",
        "no config absent.py",
        "so training stopped",
        "ZeroDivisionError",
        "which failed",
        "same data",
    ):
        assert cause in page
    assert "1 / 0" in (tmp_path / "W" / "runs" / "errors.log").read_text()


def test_a_study_in_which_every_run_fails_says_so(scenes, tmp_path, refusal):
    rows = {"lost": dict(config=TINY, options={"model.frozen": ["sr"]})}
    assert "sr_from" in refusal(study(tmp_path, scenes, rows=rows))


def test_equal_time_gives_a_network_the_steps_that_fit(scenes, tmp_path, monkeypatch, capsys):
    def seconds(settings, data):
        steps = (
            settings.schedule.warmup_iters if settings.schedule.only == "warmup" else settings.schedule.iters
        )
        return steps * (3 if settings.model.sr["type"] == "SRCNN" else 1)

    monkeypatch.setattr("jsrdn.study.runs.estimate_training_seconds", seconds)
    rows = {
        "warm-up": dict(config=TINY, options=ALONE["options"] | {"schedule.only": "warmup"}),
        "ours": ALONE | dict(sr_from="warm-up"),
        "slow": dict(
            config=TINY, options=ALONE["options"] | {"model.sr": dict(type="SRCNN")}, same_time_as="ours"
        ),
    }
    assert study(tmp_path, scenes, "--iters", 9, rows=rows) == 0
    assert [line["sr_steps"] for line in lines(tmp_path)] == ["3", "12", "4"]
    assert "slow, seed 0: 4 steps" in capsys.readouterr().out
    assert "had not converged" in lines(tmp_path, "claims.csv")[-1]["note"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (dict(model={}), "no study"),
        (dict(rows={}), "at least 1"),
        (dict(rows={"a": dict(config=TINY, seed=3)}), "Did you mean 'seeds'"),
        (dict(rows={"a": dict(config=TINY, sr_from="b"), "b": TINY}), "Move it up"),
        (dict(rows={"plain": TINY}, control="plane"), "Did you mean 'plain'"),
        (dict(rows={"a": "absent.py"}), "No row"),
    ],
)
def test_a_mistake_in_a_study_exits_2_before_anything_is_written(scenes, tmp_path, refusal, keys, message):
    assert message in refusal(study(tmp_path, scenes, **keys))
    assert not (tmp_path / "W").exists()


def test_files_that_no_study_wrote_are_not_overwritten(scenes, tmp_path, refusal):
    (tmp_path / "W" / "runs").mkdir(parents=True)
    (tmp_path / "W" / "results.csv").write_text("mine")
    assert "another --work-dir" in refusal(study(tmp_path, scenes, "--iters", 3, rows={"a": TINY}))
    assert (tmp_path / "W" / "results.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "detector", "width"), [("paper", "mmdet.GFL", 32), ("paper_full_size", "mmdet.CascadeRCNN", 64)]
)
def test_the_papers_rows_share_detector_data_and_steps(name, detector, width):
    plan = make_plan(load_study(PAPER.with_stem(name)), PAPER.parent)
    assert plan.refused == {}
    first, *others = (plan.rows[name].settings for name in plan.study.shown)
    assert first.model.detector["type"] == detector
    for settings in others:
        assert settings.model.detector == first.model.detector
        assert settings.optimizers.detector == first.optimizers.detector
        assert settings.data == first.data.model_copy(update={"crop_scale": None})
        assert settings.schedule.model_copy(update={"only": None}) == first.schedule
    assert plan.rows["SR1 separate"].settings.model.sr["width"] == width
    assert all(plan.study.control in table.rows for table in plan.study.tables.values())
    thrice = {name for name, seed in plan.jobs if seed == 2 and name in plan.study.shown}
    assert thrice == {plan.study.ceiling, plan.study.control, "SR3 separate", "SR3 end to end"}


def test_study_options_pass_over_absent_parts_and_a_rows_own_come_last():
    paper = load_study(PAPER)
    paper.options |= {"model.losses.perceptual.stage": 1, "model.detector.test_cfg.score_thr": 0.1}
    paper.rows["HR → SR1"].options["model.detector.test_cfg.score_thr"] = 0.2
    plan = make_plan(paper, PAPER.parent)
    assert plan.refused == {}
    model = {name: row.settings.model for name, row in plan.rows.items()}
    assert model["SRGAN alone"].losses.perceptual["stage"] == 1
    assert model["SR1 alone"].losses.perceptual is model["SRCNN alone"].detector is None
    assert [model[name].detector["test_cfg"]["score_thr"] for name in ("HR → SR1", "HR → SR2")] == [0.2, 0.1]


@pytest.mark.parametrize("grid", [1, 4, 5, 24])
def test_the_pictured_spot_lies_on_the_grid_and_holds_an_object(scenes, rng, grid):
    record = read_data(DataSettings(root=str(scenes), crop=1, batch_size=1)).split("test")[0]
    for _ in range(200):
        size = rng.integers(20, 700, 2)
        corner = rng.choice([0, rng.random(), 1], 2) * (size - 2)
        image = replace(record.image, width=int(size[0]), height=int(size[1]))
        spot = busiest_spot(
            [replace(record, image=image, objects=Objects.of([*corner, *(corner + 2)]))], grid
        )
        assert len(spot.objects) == 1
        assert not (np.array(spot.window) % grid).any()


@pytest.fixture
def small_compact(tmp_path, vgg_files):
    """A folder of configs whose compact model is small, and downloads nothing."""
    (tmp_path / "configs").mkdir()
    backbone = dict(pretrained=False, options=dict(channels=(8, 8, 8, 8)))
    model = dict(
        detector=dict(backbone=backbone, neck=dict(in_channels=[8, 8])),
        losses=dict(perceptual=dict(pretrained=vgg_files["vgg16.tv_in1k"])),
    )
    path = tmp_path / "configs" / "jsrdn_compact.py"
    path.write_text(
        f"_base_ = {str(CONFIGS / path.name)!r}\nmodel = {model!r}\ndata = dict(crop=8, batch_size=2)\n"
    )
    return path


def test_the_papers_study_goes_through_every_row(scenes, tmp_path, small_compact, monkeypatch):
    monkeypatch.setattr("jsrdn.study.costs.SIDE", 96)
    monkeypatch.setattr("jsrdn.study.spot.SIDE", 48)
    small = {"jsrdn_compact.py": str(small_compact)}
    assert study(tmp_path, scenes, "--iters", 3, "--seeds", 1, _base_=str(PAPER), replace=small) == 0
    paper = load_study(PAPER)
    results = lines(tmp_path)
    assert [(line["table"], line["row"]) for line in results] == [
        (k, row) for k, t in paper.tables.items() for row in t.rows
    ]
    assert len({line["detector_steps"] for line in results}) == 1
    assert "not run" not in {line["verdict"] for line in lines(tmp_path, "claims.csv")}
    assert len(list((tmp_path / "W" / "figures").iterdir())) == 7


def test_the_guide_to_extending_runs(scenes, tmp_path, small_compact, trainings, monkeypatch):
    guide = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", guide, re.DOTALL):
        (tmp_path / name).write_text(code.replace("JSRDN/", f"{tmp_path.as_posix()}/"), encoding="utf-8")
    with (tmp_path / "my_study.py").open("a") as file:
        file.write(f"replace = {{{str(CONFIGS / small_compact.name)!r}: {str(small_compact)!r}}}\n")
    (command,) = re.findall(r"```sh\njsrdn (.*)\n```", guide)
    arguments = [*(str(scenes) if word == "DIR" else word for word in command.split()), "--iters", "3"]
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 0
    assert len(trainings) == 9
    assert "sr.generator.layers.0.weight" in load_file(trainings[1] / "final.safetensors")
    assert "no GAN" in (tmp_path / "my_results" / "report.html").read_text(encoding="utf-8")
    with Path(sys.modules["my_parts"].__file__).open("a") as file:
        file.write("# edited\n")
    assert main([*arguments, "--seeds", "1"]) == 0
    assert [folder.name[:7] for folder in trainings[9:]] == ["shallow"] * 2


def test_a_generator_that_cannot_be_built_costs_only_its_row(tmp_path, monkeypatch):
    def broken(self, **options):
        raise RuntimeError("no such kernel")

    monkeypatch.setattr("jsrdn.models.sr.SRCNN.__init__", broken)
    rows = {"broken": dict(config=TINY, options={"model.sr": dict(type="SRCNN")}), "sound": BICUBIC}
    plan = make_plan(Study(rows=rows), tmp_path)
    assert (plan.refused, list(plan.rows)) == ({"broken": "RuntimeError: no such kernel."}, ["sound"])

import json
import shutil
import subprocess
import sys

import pytest
import torch
from paths import ROOT
from safetensors.torch import load_file
from two_processes import RECIPES, TINY, settings_of

from jsrdn.cli import main
from jsrdn.datasets.generated import write_scenes
from jsrdn.datasets.readers import read_data
from jsrdn.engine.training import train
from jsrdn.models.model_file import ModelFile

FINAL = "final.safetensors"


def torchrun(*arguments, cwd):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launch, "--nproc-per-node=2", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=400)


@pytest.fixture(scope="module")
def out(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    result = torchrun(ROOT / "tests/support/two_processes.py", scenes, folder, cwd=folder)
    assert result.returncode == 0, result.stderr[-4000:]
    return folder


@pytest.mark.parametrize("recipe", RECIPES)
def test_replicas_stay_equal_through_batches_without_boxes(out, recipe):
    first, second = (torch.load(out / f"{recipe}-{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    for name, tensor in ModelFile.read(out / recipe / FINAL).build().state_dict().items():
        assert torch.equal(tensor, second[f"deployed.{name}"])


def test_two_processes_take_the_steps_of_one(out, scenes, tmp_path):
    for name, rate in (("one", 0.1), ("start", 0.0)):
        settings = settings_of(scenes, "linear", **{"optimizers.sr.lr": rate})
        train(settings, read_data(settings.data), tmp_path / name)
    one, start, two = (load_file(f / FINAL) for f in (tmp_path / "one", tmp_path / "start", out / "linear"))
    assert max((one[name] - start[name]).abs().max() for name in one) > 1e-3
    torch.testing.assert_close(two, one, rtol=0, atol=1e-5)


def test_a_signal_to_one_stops_both_and_they_resume_exactly(out):
    first, second = (json.loads((out / f"messages-{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert "Step 3 is saved" in first[0]
    assert "multiple of 2" in first[1]
    assert (out / "stopped" / FINAL).read_bytes() == (out / "teacher" / FINAL).read_bytes()


def test_the_tools_give_one_processs_scores(tmp_path):
    write_scenes(data := tmp_path / "data", {"train": 2, "val": 1, "test": 3}, size=160)  # neither is even
    trained = torchrun(ROOT / "tools/train.py", TINY, "--data", data, cwd=tmp_path)
    assert (trained.returncode, trained.stdout.count("Model: ")) == (0, 1), trained.stderr[-4000:]
    (folder,) = (tmp_path / "work_dirs").iterdir()
    arguments = [str(TINY), str(folder / FINAL), "--data", str(data)]
    assert torchrun(ROOT / "tools/test.py", *arguments, cwd=tmp_path).returncode == 0
    for split in ("test", "val"):
        assert main(["test", *arguments, "--split", split]) == 0
    for many, one in (("val_metrics.json", "val/metrics.json"), ("test/metrics.json", "test-2/metrics.json")):
        assert json.loads((folder / many).read_text()) == pytest.approx(
            json.loads((folder / one).read_text()), abs=1e-3
        )
    many, one = (json.loads((folder / name / "detections.json").read_text()) for name in ("test", "test-2"))
    assert [row["image_id"] for row in many] == [row["image_id"] for row in one] != []


def test_predict_shares_the_scenes_and_outlasts_a_bad_one(scenes, tmp_path, predict):
    folder = tmp_path / "in"
    folder.mkdir()
    for path in sorted(scenes.rglob("*.png"))[:3]:
        shutil.copy(path, folder)
    (folder / "bad.png").write_text("no picture")
    result = torchrun(
        "-m", "jsrdn", "predict", folder, "--gsd", "0.8", "--out", "two", "--precision", "fp32", cwd=tmp_path
    )
    assert "1 of 4 inputs failed" in result.stderr
    assert result.stdout.count(" found") == 3
    assert predict(folder, "--gsd", 0.8) == 2
    many, one = (sorted(path.name for path in (tmp_path / name).iterdir()) for name in ("two", "out"))
    assert many == one and len(one) == 9


def test_other_commands_refuse_torchrun(monkeypatch, refusal):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "without torchrun" in refusal(main(["demo"]))

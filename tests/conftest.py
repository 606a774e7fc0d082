import os
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import jsrdn
from jsrdn.cli import main
from jsrdn.config.loading import CONFIGS, load_settings
from jsrdn.datasets.generated import write_scenes
from jsrdn.deploy.torch_backend import load_predictor
from jsrdn.inference.model_format import SHIPPED_FILE

# No test may download anything.
os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def sample_data():
    folder = os.environ.get("JSRDN_SAMPLE_DATA")
    if not folder:
        pytest.skip("JSRDN_SAMPLE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, {"train": 4, "val": 2, "test": 2}, size=160)
    return folder


@pytest.fixture(scope="session")
def shipped():
    return jsrdn.load(device="cpu", precision="fp32")


@pytest.fixture(scope="session")
def shipped_in_torch():
    return load_predictor(SHIPPED_FILE, "cpu", "fp32")


@pytest.fixture
def predict(tmp_path):
    """Runs the command into tmp_path/out."""

    def run(*arguments):
        return main(["predict", *map(str, arguments), "--out", str(tmp_path / "out"), "--precision", "fp32"])

    return run


@pytest.fixture(scope="session")
def vgg_files(tmp_path_factory):
    """Random weights under timm's keys, by network name."""
    files = {}
    for name in ("vgg16.tv_in1k", "vgg19.tv_in1k"):
        with torch.device("meta"):
            shapes = timm.create_model(name).features.state_dict(prefix="features.")
        generator = torch.Generator().manual_seed(0)
        weights = {
            key: torch.randn(value.shape, generator=generator) * (2 / value[0].numel()) ** 0.5
            for key, value in shapes.items()
        }
        files[name] = str(tmp_path_factory.mktemp("vgg") / "weights.safetensors")
        save_file(weights, files[name])
    return files


@pytest.fixture(scope="session")
def small_options(scenes, vgg_files):
    """Options that let a config run on a few small crops, with nothing to download."""

    def options(name):
        chosen = {
            "data.root": str(scenes),
            "data.crop": 16,
            "data.batch_size": 2,
            "data.on_object": 1.0,
        }
        settings = load_settings(CONFIGS / name)
        model = settings.model
        if settings.data.sources:
            chosen["data.sources"] = {"scenes": {"root": ".", "share": 1, "gsd": 0.2}}
            chosen["data.hard_negatives"] = None
        if settings.metrics.lpips:
            chosen["metrics.lpips"] = vgg_files["vgg16.tv_in1k"]
        if "pretrained" in model.sr.get("generator", {}):
            chosen["model.sr.generator.pretrained"] = None
        if model.detector and "network" in model.detector["backbone"]:
            chosen["model.detector.backbone.pretrained"] = False
        if perceptual := model.losses.perceptual:
            chosen["model.losses.perceptual.pretrained"] = vgg_files[perceptual["network"]]
        return chosen

    return options


@pytest.fixture(scope="session")
def small_settings(small_options):
    def settings(name="jsrdn_compact.py", **options):
        """Double underscores in a keyword stand for dots."""
        extra = {key.replace("__", "."): value for key, value in options.items()}
        return load_settings(CONFIGS / name, small_options(name) | extra)

    return settings


@pytest.fixture(scope="session")
def command(small_options):
    def run(verb, *arguments, config="jsrdn_compact.py", options=()):
        overrides = [f"{key}={value}" for key, value in small_options(config).items()]
        return main(
            [verb, str(CONFIGS / config), *map(str, arguments), "--cfg-options", *overrides, *options]
        )

    return run


@pytest.fixture
def refusal(capsys):
    def message(status):
        text = capsys.readouterr().err
        assert status == 2
        assert 1 <= len(text.splitlines()) <= 2
        return text

    return message

import json
import pickle

import numpy as np
import pytest
import spandrel
import torch
from fuzzing import ROUNDS, Trap, damaged, with_odd_value
from paths import STORED_FILES
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from spandrel.architectures.ESRGAN import ESRGAN as TheirESRGAN

import jsrdn
from jsrdn.config.loading import load_settings
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.setup import build_trainer
from jsrdn.errors import UserError
from jsrdn.models.model_file import ModelFile
from jsrdn.models.sr import ESRGAN

STORED = STORED_FILES / "format_1" / "final.safetensors"


@pytest.fixture
def path(tmp_path):
    old = ModelFile.read(STORED)
    ModelFile(tmp_path / "model.safetensors", old.description, old.tensors).write()
    return tmp_path / "model.safetensors"


def description(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["jsrdn"])


def rewrite(path, about):
    save_file(load_file(STORED), path, {"jsrdn": json.dumps(about)})


def test_a_changed_byte_never_gives_other_weights(path, rng):
    good, tensors, refused = path.read_bytes(), load_file(path), 0
    for turn in range(4 * ROUNDS):
        flipped = bytearray(good)
        flipped[rng.integers(len(good))] ^= 1 << rng.integers(8)
        path.write_bytes(flipped if turn % 2 else damaged(good, rng))
        try:
            read = ModelFile.read(path).tensors
        except UserError as error:
            refused += str(path) in str(error)
        else:
            torch.testing.assert_close(read, tensors, rtol=0, atol=0)
    assert refused > 3 * ROUNDS


def test_an_odd_description_is_refused_or_predicts(path, rng):
    about, outcomes = description(path), set()
    for _ in range(ROUNDS):
        rewrite(path, with_odd_value(about, rng))
        try:
            model = ModelFile.read(path).build()
        except UserError as error:
            assert str(path) in str(error)
            outcomes.add("refused")
        else:
            assert model([np.zeros((16, 16, 3), np.uint8)])[0].image.shape == (64, 64, 3)
            outcomes.add("ran")
    assert outcomes == {"refused", "ran"}


@pytest.mark.parametrize("change", [dict(blocks=60_000), dict(width=8_000)])
def test_a_small_file_cannot_ask_for_a_huge_network(path, change):
    about = description(path)
    about["sr"]["generator"] |= change
    rewrite(path, about)
    with pytest.raises(UserError, match="far larger"):
        jsrdn.load(path)


@pytest.mark.parametrize(
    ("change", "message"), [(lambda t: t * np.nan, "not finite"), (lambda t: t.long(), "torch.int64")]
)
def test_a_file_without_a_checksum_still_needs_real_weights(path, change, message):
    tensors = load_file(STORED)
    tensors["sr.generator.head.weight"] = change(tensors["sr.generator.head.weight"])
    save_file(tensors, path, {"jsrdn": json.dumps(description(STORED))})
    with pytest.raises(UserError, match=message):
        jsrdn.load(path)


def test_a_model_file_cannot_name_weights_to_open(tmp_path):
    network = ESRGAN(width=8, blocks=1, growth=4)
    part = dict(type="ESRGAN", width=8, blocks=1, growth=4, pretrained=str(tmp_path / "absent.pth"))
    about = ModelFile.read(STORED).description.model_copy(update={"sr": part, "detector": None})
    assert ModelFile(tmp_path, about, network.state_dict(prefix="sr.")).build().sr.pretrained is None


def basicsr_weights(blocks=2, width=16, growth=32):
    """The names and shapes of BasicSR's RRDBNet."""
    layers = {"conv_first": (width, 3)}
    for block, dense, number in np.ndindex(blocks, 3, 5):
        shape = (width if number == 4 else growth, width + number * growth)
        layers[f"body.{block}.rdb{dense + 1}.conv{number + 1}"] = shape
    layers |= dict.fromkeys(("conv_body", "conv_up1", "conv_up2", "conv_hr"), (width, width))
    layers["conv_last"] = (3, width)
    weights = {}
    for name, shape in layers.items():
        weights[f"{name}.weight"] = torch.randn(*shape, 3, 3) / (9 * shape[1]) ** 0.5
        weights[f"{name}.bias"] = torch.randn(shape[0]) / 10
    return weights


def started_from(file, **shape):
    generator = dict(type="ESRGAN", pretrained=str(file), blocks=2, width=16) | shape
    settings = load_settings(STORED.with_name("config.py"), {"model.sr.generator": generator})
    return build_trainer(settings, ["vehicle"], Hardware("cpu", "fp32")).deployed.sr


@pytest.mark.parametrize("form", ["bare", "params", "params_ema", "safetensors"])
def test_public_esrgan_weights_give_spandrels_image(tmp_path, form):
    weights, file = basicsr_weights(), tmp_path / ("w.safetensors" if form == "safetensors" else "w.pth")
    if form == "safetensors":
        save_file(weights, file)
    else:
        both = {"params": basicsr_weights(), "params_ema": weights}
        torch.save({"bare": weights, "params": {"params": weights}, "params_ema": both}[form], file)
    theirs, image = spandrel.ModelLoader().load_from_file(file).eval(), torch.rand(1, 3, 13, 17)
    assert isinstance(theirs.model, TheirESRGAN)
    with torch.no_grad():
        torch.testing.assert_close(started_from(file)(image).image, theirs.model(image), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: basicsr_weights(blocks=3), "differ in 'body.2.rdb1"),
        (lambda: basicsr_weights(blocks=1), "differ in 'body.1.rdb1"),
        (lambda: {"model.0.weight": torch.zeros(1)}, "BasicSR's key names"),
        (lambda: {"params": 3}, "BasicSR's key names"),
        (lambda: torch.zeros(3), "Cannot get the file"),
    ],
)
def test_other_weights_are_refused(tmp_path, content, message):
    torch.save(content(), tmp_path / "w.pth")
    with pytest.raises(UserError, match=message):
        started_from(tmp_path / "w.pth")


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_code_in_esrgan_weights_is_not_run(tmp_path):
    (tmp_path / "w.pth").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(UserError, match="Cannot get the file"):
        started_from(tmp_path / "w.pth")
    assert not (tmp_path / "ran").exists()

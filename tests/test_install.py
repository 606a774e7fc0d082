"""The light install: what `pip install .` gives."""

import configparser
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from paths import ROOT, STORED_FILES
from rasters import town, write_tiff


def test_setup_cfg_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "jsrdn").rglob("__init__.py")}
    assert set(setup["options"]["packages"].split()) == found | {"jsrdn.configs"}


TRAIN_EXTRA = "torch torchvision mmengine mmcv mmdet cv2 scipy skimage matplotlib onnx albumentations yaml"


def without_the_extra(*arguments, cwd):
    block = f"import sys; sys.modules.update(dict.fromkeys({TRAIN_EXTRA.split()}))"
    program = f"{block}; from jsrdn.cli import main; sys.exit(main())"
    return subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True, cwd=cwd
    )


@pytest.fixture
def scene(tmp_path):
    pixels = town()[1].astype(np.uint16)
    pixels[:9, :9] = 0  # a hole, at a resolution that is resized
    return write_tiff(tmp_path / "x.tif", pixels, size=0.9)


def test_predict_needs_nothing_of_the_train_extra(scene):
    result = without_the_extra("predict", scene, "--out", "out", cwd=scene.parent)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(json.loads((scene.parent / "out" / "x.geojson").read_text())["features"]) > 5


@pytest.mark.parametrize(
    "command",
    [
        *("train jsrdn_fast.py --cfg-options seed=1", "test shipped --data .", "study s.py", "demo"),
        *("check-data .", "export shipped --out m.onnx", "benchmark", "predict x.tif --out o --device cuda"),
        "predict x.tif --out o --model old.safetensors",
    ],
)
def test_what_needs_the_extra_says_so_in_one_line(scene, command):
    shutil.copy(STORED_FILES / "format_1" / "final.safetensors", scene.with_name("old.safetensors"))
    result = without_the_extra(*command.split(), cwd=scene.parent)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert 'pip install ".[train]"' in result.stderr


@pytest.mark.parametrize(
    ("module", "library", "package"), [("cv2", "libGL", "libgl1"), ("rasterio", "libexpat", "libexpat1")]
)
def test_a_missing_system_library_is_named_with_its_package(tmp_path, module, library, package):
    (tmp_path / f"{module}.py").write_text(
        f"raise ImportError('{library}.so.1: cannot open shared object file')"
    )
    result = subprocess.run(
        [sys.executable, "-m", "jsrdn", "demo"], capture_output=True, text=True, cwd=tmp_path
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert f"apt-get install {package}" in result.stderr


@pytest.mark.skipif(not os.environ.get("JSRDN_TEST_INSTALL"), reason="JSRDN_TEST_INSTALL is not set")
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_new_environment_is_small_and_predicts(scene, tmp_path, way):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    source, python = tmp_path / "source", tmp_path / "env" / "bin" / "python"
    for name in ("jsrdn", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "venv", "env")
    if way == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", source)
        run(python, "-m", "pip", "install", *tmp_path.glob("*.whl"))
    else:
        for step in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm test"):
            run("git", "-C", source, *step.split())
        run(python, "-m", "pip", "install", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    assert int(run("du", "-sk", "env").split()[0]) * 1024 <= 500e6
    count = int(run(python, "-c", "import jsrdn; print(len(jsrdn.load().predict('x.tif').boxes))"))
    assert count > 5 and f"{count} found" in run(python.with_name("jsrdn"), "predict", scene, "--out", "out")

import numpy as np
import PIL.ExifTags
import PIL.Image
import PIL.ImageOps
import pytest
import torch
import torch.nn.functional as F
from rasterio import Affine
from rasters import write_tiff
from scipy import ndimage

from jsrdn.raster.image import Image
from jsrdn.raster.resample import fill_holes
from jsrdn.raster.views import cropped, reoriented, resized
from jsrdn.structures import Detections, Window


@pytest.mark.parametrize("seed", range(8))
def test_a_resized_window_is_that_of_torchs_whole_image(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("jsrdn.raster.views.SOURCE_SIDE", 20)
    pixels = rng.uniform(1, 1000, (*rng.integers(40, 90, 2), 1)).astype(np.float32)
    image = Image.open(write_tiff(tmp_path / "x.tif", pixels), all_bands=True)
    view = resized(image, tuple(np.exp(rng.uniform(-1.6, 1.2, 2))))
    planes = torch.from_numpy(pixels[None, None, ..., 0])
    expected = F.interpolate(planes, (view.height, view.width), mode="bicubic", antialias=True)[0, 0].numpy()
    window = Window(*map(int, rng.integers(0, 6, 2)), 70, 50).intersection(view.bounds)
    np.testing.assert_allclose(
        view.decode(window)[0][..., 0], expected[window.slices_in(view.bounds)], atol=0.05
    )
    assert view.georeference.transform @ (view.width, view.height) == pytest.approx(
        image.georeference.transform @ (image.width, image.height)
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_cropped_window_repeats_the_last_pixels(tmp_path, seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(1, 256, (30, 40, 3), np.uint8)
    image, area = Image.open(write_tiff(tmp_path / "x.tif", pixels)), Window(*rng.integers(1, 14, 4).tolist())
    view = cropped(image, area, area.width + 3, area.height + 2)
    expected = np.pad(pixels[area.slices_in(image.bounds)], ((0, 2), (0, 3), (0, 0)), "edge")
    for window in view.bounds.cut(int(rng.integers(1, 9))):
        assert np.array_equal(view.decode(window)[0], expected[window.slices_in(view.bounds)])
    assert view.georeference.transform @ (0, 0) == pytest.approx(image.georeference.transform @ area[:2])


@pytest.mark.parametrize("seed", range(8))
def test_a_hole_takes_the_value_of_a_nearest_valid_pixel(seed):
    rng = np.random.default_rng(seed)
    valid = rng.random(rng.integers(1, 60, 2)) < rng.choice([0.003, 0.05, 0.7])
    valid[tuple(rng.integers(valid.shape))] = True
    places = np.indices(valid.shape).transpose(1, 2, 0)
    sources = fill_holes(places, valid)
    assert valid[sources[..., 0], sources[..., 1]].all()
    expected = ndimage.distance_transform_cdt(~valid, "taxicab")
    assert np.array_equal(np.abs(sources - places).sum(axis=2), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_view_is_pillows_and_keeps_its_place(tmp_path, rng, orientation):
    pixels = rng.integers(1, 255, (30, 50, 3), np.uint8)
    path = write_tiff(tmp_path / "a.tif", pixels, transform=Affine(0.4, 0, 500_000, 0, -0.8, 6e6))
    view, picture = reoriented(Image.open(path), orientation), PIL.Image.fromarray(pixels)
    picture.getexif()[PIL.ExifTags.Base.Orientation] = orientation
    part = view.read(Window(3, 5, 20, 11))[0]
    assert np.array_equal(part, np.array(PIL.ImageOps.exif_transpose(picture))[5:16, 3:23])
    x, y, right, bottom = (
        view.to_source(Detections(np.array([[3, 5, 23, 16]]), [1], [0])).boxes[0].astype(int)
    )
    assert sorted(pixels[y:bottom, x:right].ravel()) == sorted(part.ravel())
    assert view.pixel_sides == pytest.approx((0.8, 0.4) if orientation > 4 else (0.4, 0.8), rel=0.01)

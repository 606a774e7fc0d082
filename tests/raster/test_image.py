import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import Image as Pillow
from PIL import ImageOps
from rasterio.enums import ColorInterp
from rasters import write_tiff

from jsrdn.errors import UserError
from jsrdn.raster.image import Image, private_caches
from jsrdn.raster.resample import reduce
from jsrdn.structures import Window


@pytest.fixture
def pixels(rng):
    return rng.integers(1, 256, size=(36, 52, 3), dtype=np.uint8)


@pytest.fixture(params=["whole", "by window"])
def either_path(request, monkeypatch):
    if request.param == "by window":
        monkeypatch.setattr("jsrdn.raster.image.SMALL_BYTES", 0)


def read_all(path):
    image = Image.open(path)
    return image.read(image.bounds)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_lr_is_pillows_antialiased_bicubic(rng, scale):
    hr = rng.integers(60, 200, size=(48, 72, 3), dtype=np.uint8)
    size = (72 // scale, 48 // scale)
    bands = [
        Pillow.fromarray(hr[..., band].astype(np.float32)).resize(size, Pillow.BICUBIC) for band in range(3)
    ]
    assert np.abs(reduce(hr, scale) - np.dstack(bands)).max() <= 0.501


@pytest.mark.parametrize("orientation", range(1, 9))
def test_windows_of_a_rotated_jpeg_are_upright(either_path, pixels, rng, tmp_path, orientation):
    exif = Pillow.Exif()
    exif[0x0112] = orientation
    Pillow.fromarray(pixels).save(tmp_path / "photo.JPG", exif=exif, subsampling=0)
    upright = np.array(ImageOps.exif_transpose(Pillow.open(tmp_path / "photo.JPG"))).astype(int)
    image = Image.open(tmp_path / "photo.JPG")
    assert (image.height, image.width) == upright.shape[:2]
    for x, y, width, height in rng.integers(1, 18, (5, 4)).tolist():
        window = image.read(Window(x, y, width, height))[0]
        assert np.abs(window - upright[y : y + height, x : x + width]).max() <= 3  # two JPEG decoders


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *((mode, "png") for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        ("RGB", "bmp"),
        ("P", "tif"),
        ("L", "tif"),
    ],
)
def test_every_kind_of_picture_reads_as_pillows_rgb(either_path, pixels, tmp_path, mode, suffix):
    picture = Pillow.fromarray(pixels).convert(mode)
    picture.save(tmp_path / f"picture.{suffix}")
    read, valid = read_all(tmp_path / f"picture.{suffix}")
    np.testing.assert_array_equal(read, picture.convert("RGB"))
    assert valid.all()


def test_alpha_and_nodata_mark_missing_pixels(either_path, pixels, tmp_path):
    expected = np.ones(pixels.shape[:2], bool)
    expected[:9] = False
    Pillow.fromarray(np.dstack([pixels, expected * np.uint8(255)])).save(tmp_path / "alpha.png")
    pixels[20, 20, 1] = 0  # one dark band does not make a pixel missing
    write_tiff(tmp_path / "nodata.tif", pixels * expected[..., None], nodata=0)
    for name in ("alpha.png", "nodata.tif"):
        np.testing.assert_array_equal(read_all(tmp_path / name)[1], expected)


def test_colour_tags_choose_the_bands(pixels, tmp_path):
    tags = [ColorInterp.blue, ColorInterp.green, ColorInterp.red, ColorInterp.undefined]
    write_tiff(tmp_path / "bgrn.tif", pixels[..., [2, 1, 0, 0]], tags, photometric="MINISBLACK")
    np.testing.assert_array_equal(read_all(tmp_path / "bgrn.tif")[0], pixels)


def test_ambiguous_values_and_bands_are_refused(pixels, tmp_path):
    with pytest.raises(UserError, match=r"radar\.tif holds complex"):
        Image.open(write_tiff(tmp_path / "radar.tif", pixels.astype(np.complex64)))
    with pytest.raises(UserError, match=r"many\.tif has 5 bands"):
        Image.open(write_tiff(tmp_path / "many.tif", pixels[..., [0, 1, 2, 0, 1]]))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_truncated_image_is_an_error(either_path, pixels, tmp_path, suffix, share):
    path = tmp_path / f"cut.{suffix}"
    Pillow.fromarray(pixels).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UserError, match=r"Cannot read the image .*cut"):
        read_all(path)


def test_an_image_cannot_point_at_another_file(pixels, tmp_path):
    rasterio.shutil.copy(write_tiff(tmp_path / "private.tif", pixels), tmp_path / "pointer.png", driver="VRT")
    with pytest.raises(UserError, match="Cannot read the image"):
        Image.open(tmp_path / "pointer.png")


@pytest.mark.parametrize(
    ("crs", "origin", "size", "metres"),
    [
        ("EPSG:32635", (500_000, 6_500_000), 0.2, 0.2),
        ("EPSG:2263", (1_000_000, 200_000), 1.0, 0.3048),  # feet
        ("EPSG:3857", (0, 8_399_738), 0.4, 0.2),  # Mercator doubles lengths at 60° north
        ("EPSG:4326", (0, 0), 1e-5, 1.11),
    ],
)
def test_resolution_is_in_metres_on_the_ground(pixels, tmp_path, crs, origin, size, metres):
    path = write_tiff(tmp_path / "scene.tif", pixels, crs=crs, origin=origin, size=size)
    assert Image.open(path).gsd == pytest.approx(metres, rel=0.005)


def test_a_real_geotiff_with_a_collar(sample_data):
    path = sample_data / "rasters" / "rgb_nodata_collar.tif"
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(read_all(path)[1], file.dataset_mask() > 0)
    assert Image.open(path).gsd == pytest.approx(300, rel=0.01)


def test_a_tiff_of_one_compressed_strip_is_copied_once_and_the_copy_removed(tmp_path, rng):
    pixels = rng.integers(0, 4, (2100, 2100, 3)).astype(np.uint8)
    image = Image.open(
        write_tiff(tmp_path / "x.tif", pixels, compress="lzw", blockysize=1000, interleave="band")
    )
    assert image.prepare() == image.path
    image = Image.open(write_tiff(tmp_path / "y.tif", pixels, compress="lzw", blockysize=2048))
    with private_caches(image) as first:
        with private_caches(image) as second:
            copy = second.prepare()
        assert not copy.exists()
        assert np.array_equal(first.read(Window(2000, 2040, 9, 20))[0], pixels[2040:2060, 2000:2009])
    assert image.path.exists()


def test_a_data_set_cannot_name_a_vrt(tmp_path):
    rasterio.shutil.copy(
        write_tiff(tmp_path / "x.tif", np.ones((4, 4, 3), np.uint8)), tmp_path / "x.vrt", driver="VRT"
    )
    with pytest.raises(UserError, match="can point at other files"):
        Image.open(tmp_path / "x.vrt")

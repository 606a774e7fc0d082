"""Whatever GDAL knows of a raster's place reaches the resolution, the boxes and the SR image."""

import json

import numpy as np
import PIL.Image
import pytest
import rasterio
import rasterio.warp
import shapely
from PIL import ImageOps
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer
from rasters import share_matched, town

import jsrdn
from jsrdn.raster.georeference import DEGREES
from jsrdn.raster.image import Image
from jsrdn.raster.views import cropped, resized
from jsrdn.structures import Window

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

ESTONIA = CRS.from_epsg(3301)
GRID = Affine(0.2, 0, 540_000, 0, -0.2, 6_590_000)
WORLD_FILE = "0.2\n0\n0\n-0.2\n540000.1\n6589999.9\n"
SIDE = 256


def write(path, driver="GTiff", pixels=None, **profile):
    pixels = town(100, SIDE)[0] if pixels is None else pixels
    with rasterio.open(path, "w", driver, *pixels.shape[1::-1], 3, dtype="uint8", **profile) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def boxes_on_grid(path):
    """A GeoJSON's boxes in the pixels of GRID."""
    shapes = [
        shapely.geometry.shape(feature["geometry"]) for feature in json.loads(path.read_text())["features"]
    ]
    points = (
        ~GRID @ np.array(rasterio.warp.transform("OGC:CRS84", ESTONIA, *shapely.get_coordinates(shape).T))
        for shape in shapes
    )
    return [[xs.min(), ys.min(), xs.max(), ys.max()] for xs, ys in points]


def points(grid=GRID):
    return [
        GroundControlPoint(row, column, *grid @ (column, row)) for row in (0, SIDE) for column in (0, SIDE)
    ]


def rpcs(lean=0.01, height=1200):
    """Fitted to GRID at `height`. Other heights move the ground sideways."""
    pixels = np.array([[x, y] for x in (0, SIDE) for y in (0, SIDE)], float)
    east, north = np.array(rasterio.warp.transform(ESTONIA, "OGC:CRS84", *GRID @ pixels.T))
    ground = np.column_stack([np.ones(4), (east - east.mean()) / 1e-3, (north - north.mean()) / 1e-3])
    across, down = np.linalg.lstsq(ground, (pixels - SIDE / 2) / SIDE)[0].T
    one, rest = [1.0] + [0.0] * 19, [0.0] * 16
    return RPC(
        height_off=height,
        height_scale=100,
        lat_off=north.mean(),
        lat_scale=1e-3,
        long_off=east.mean(),
        long_scale=1e-3,
        line_off=SIDE / 2 - 0.5,
        line_scale=SIDE,
        samp_off=SIDE / 2 - 0.5,
        samp_scale=SIDE,
        line_num_coeff=[*down, 0, *rest],
        line_den_coeff=one,
        samp_num_coeff=[*across, lean, *rest],
        samp_den_coeff=one,
    )


def crs_in_a_sidecar(folder):
    return write(folder / "x.jpg", "JPEG", crs=ESTONIA, transform=GRID, QUALITY=98)


def crs_overridden(folder):
    write(folder / "x.tif", crs="EPSG:32635", transform=GRID)
    (folder / "x.tif.aux.xml").write_text(f"<PAMDataset><SRS>{ESTONIA.to_wkt()}</SRS></PAMDataset>")
    return folder / "x.tif"


def world_file_and_prj(folder, name="x.tif", ending="x.tfw"):
    PIL.Image.fromarray(town(100, SIDE)[0]).save(folder / name)
    (folder / ending).write_text(WORLD_FILE)
    (folder / "x.prj").write_text(ESTONIA.to_wkt(version="WKT1_ESRI"))
    return folder / name


WITH_GEOTRANSFORM = {
    "CRS in a sidecar": crs_in_a_sidecar,
    "CRS overridden": crs_overridden,
    "world file and prj": world_file_and_prj,
    "PNG, world file and prj": lambda folder: world_file_and_prj(folder, "x.png", "x.wld"),
    "world file in mixed case": lambda folder: world_file_and_prj(folder, "x.tif", "X.Tfw"),
    "Erdas": lambda folder: write(folder / "x.img", "HFA", crs=ESTONIA, transform=GRID),
    "ENVI": lambda folder: write(folder / "x.bil", "ENVI", crs=ESTONIA, transform=GRID),
    "GeoPackage": lambda folder: write(
        folder / "x.gpkg", "GPKG", crs=ESTONIA, transform=GRID, TILE_FORMAT="PNG"
    ),
}


@pytest.fixture(scope="module")
def clean(shipped):
    return shipped.predict(town(100, SIDE)[0], gsd=0.2, image=False).boxes


@pytest.mark.parametrize("form", WITH_GEOTRANSFORM)
def test_a_geotransform_and_its_crs_are_kept(predict, tmp_path, clean, form):
    assert predict(WITH_GEOTRANSFORM[form](tmp_path)) == 0
    assert share_matched(boxes_on_grid(tmp_path / "out/x.geojson"), clean, 0.9) > 0.9
    with rasterio.open(tmp_path / "out/x_sr.tif") as file:
        assert file.bounds == pytest.approx((540_000, 6_589_948.8, 540_051.2, 6_590_000), abs=1e-3)
        assert np.allclose(
            rasterio.warp.transform(file.crs, ESTONIA, [54e4], [659e4]), [[54e4], [659e4]], rtol=1e-9
        )


def test_nitf_and_erdas_in_a_folder_are_read_and_other_rasters_named(predict, tmp_path, clean, capsys):
    folder = tmp_path / "in"
    folder.mkdir()
    write(folder / "a.img", "HFA", crs=ESTONIA, transform=GRID)
    write(folder / "b.ntf", "NITF", crs="EPSG:32635", transform=GRID, ICORDS="N")
    (folder / "c.ECW").write_bytes(b"e")
    assert predict(folder, "--no-image") == 0
    assert "c.ECW is skipped" in capsys.readouterr().err
    for name in "ab":
        assert len(json.loads((tmp_path / f"out/{name}.geojson").read_text())["features"]) == len(clean)


@pytest.mark.parametrize(
    "profile", [{"gcps": points(), "crs": ESTONIA}, {"rpcs": rpcs()}], ids=["GCPs", "RPCs"]
)
@pytest.mark.parametrize("sidecar", [False, True], ids=["inside", "beside"])
def test_a_sensor_model_places_the_boxes_and_the_image(predict, tmp_path, clean, profile, sidecar):
    path = write(tmp_path / "x.tif", **profile, **({"PROFILE": "BASELINE"} if sidecar else {}))
    assert (len(list(tmp_path.iterdir())) > 1) == sidecar
    assert predict(path) == predict(path) == 0  # the second call finds it finished
    np.testing.assert_allclose(boxes_on_grid(tmp_path / "out/x.geojson"), clean, atol=0.1)
    with rasterio.open(path) as given, rasterio.open(tmp_path / "out/x_sr.tif") as result:
        assert result.gcps[1] == given.gcps[1]
        places = []
        for file, scale in ((given, 1), (result, 4)):
            with (
                GCPTransformer(file.gcps[0])
                if "gcps" in profile
                else RPCTransformer(file.rpcs) as transformer
            ):
                places.append(transformer.xy([0, 200 * scale], [0, 30 * scale], [900, 900], offset="ul"))
    np.testing.assert_allclose(*places, rtol=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_a_view_of_a_sensor_model_keeps_its_ground(tmp_path, seed):
    rng = np.random.default_rng(seed)
    turned = GRID @ Affine.rotation(rng.uniform(0, 360)) @ Affine.scale(*rng.uniform(0.7, 1.4, 2))
    image = Image.open(
        write(
            tmp_path / "x.tif", **({"rpcs": rpcs()} if seed % 2 else {"gcps": points(turned), "crs": ESTONIA})
        )
    )
    x, y = rng.integers(0, 100, 2).tolist()
    view = resized(cropped(image, Window(x, y, 120, 120), 120, 120), (0.25, 0.5))
    pixels = rng.uniform(0, 30, (5, 2))
    expected = rasterio.warp.transform(
        ESTONIA, "OGC:CRS84", *(GRID if seed % 2 else turned) @ (pixels * (4, 2) + (x, y)).T
    )
    ground = view.georeference.to(DEGREES, pixels)
    np.testing.assert_allclose(ground.T, expected, atol=1e-7, rtol=0)
    np.testing.assert_allclose(DEGREES.to(view.georeference, ground), pixels, atol=0.01)


LOCAL = 'LOCAL_CS["site",UNIT["{}",{}]]'
WITHOUT_EARTH = {
    "world file": dict(transform=GRID, PROFILE="BASELINE", TFW="YES"),
    "world file in degrees": dict(transform=Affine(0.4 / 111_200, 0, 25, 0, -0.2 / 111_200, 60)),
    "local metres": dict(transform=GRID, crs=LOCAL.format("metre", 1)),
    "local feet": dict(transform=GRID @ Affine.scale(1 / 0.3048), crs=LOCAL.format("foot", 0.3048)),
}


@pytest.mark.parametrize("form", WITHOUT_EARTH)
def test_a_grid_without_a_place_on_earth_gives_its_resolution(predict, tmp_path, clean, form):
    path = write(tmp_path / "x.tif", **WITHOUT_EARTH[form])
    assert predict(path) == 0
    x, y, width, height = np.array(
        [row["bbox"] for row in json.loads((tmp_path / "out/x.json").read_text())]
    ).T
    assert share_matched(np.column_stack([x, y, x + width, y + height]), clean, 0.9) > 0.9
    with rasterio.open(path) as given, rasterio.open(tmp_path / "out/x_sr.tif") as file:
        assert file.bounds == pytest.approx(given.bounds, rel=1e-12)
        assert (file.crs and file.crs.units_factor[1]) == (given.crs and given.crs.units_factor[1])


def test_the_users_resolution_corrects_assumed_units(shipped, tmp_path, clean):
    in_feet = write(tmp_path / "x.tif", transform=GRID @ Affine.scale(1 / 0.3048))
    assert "taken for 0.656 m" in shipped.predict(in_feet, image=False).notes[0]
    result = shipped.predict(in_feet, gsd=0.2, image=False)
    np.testing.assert_allclose(result.boxes, clean)
    assert not result.notes


UNKNOWN = {
    "none": ({}, "resolution is unknown"),
    "pixels of 1": ({"transform": Affine(1, 0, 0, 0, -1, SIDE)}, "resolution is unknown"),
    "metres as degrees": ({"transform": GRID, "crs": "EPSG:4326"}, "CRS (EPSG:4326)"),
    "degrees as metres": (
        {"transform": Affine(2e-6, 0, 25, 0, -2e-6, 60), "crs": ESTONIA},
        "CRS (EPSG:3301)",
    ),
    "one control point": ({"gcps": points()[:1], "crs": ESTONIA}, "control points"),
}


@pytest.mark.parametrize("form", UNKNOWN)
def test_no_resolution_is_guessed(predict, shipped, tmp_path, clean, refusal, form):
    profile, cause = UNKNOWN[form]
    path, out = write(tmp_path / "x.tif", **profile), tmp_path / "out"
    for _ in range(2):
        message = refusal(predict(path))
        assert cause in message and "--gsd" in message
        assert sorted(own.name for own in out.iterdir()) == ["x_preview.jpg", "x_sr.tif"]
    with pytest.raises(jsrdn.UserError, match="gsd="):
        shipped.predict(path)
    assert shipped.predict(path, boxes=False).image.shape == (1024, 1024, 3)
    assert predict(path, "--gsd", 0.2) == 0  # which needs no --overwrite
    assert len(json.loads((out / "x.json").read_text())) == len(clean)


def test_a_broken_prj_is_named(predict, tmp_path, refusal):
    path = world_file_and_prj(tmp_path)
    (tmp_path / "x.prj").write_text("Projection UTM")
    assert "x.prj" in refusal(predict(path))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_an_exif_rotation_is_applied_as_a_viewer_does(tmp_path, orientation, suffix):
    exif, path = PIL.Image.Exif(), tmp_path / f"x.{suffix}"
    exif[0x0112] = orientation
    PIL.Image.fromarray(town()[1][:21, :33]).save(path, exif=exif, lossless=True)
    image = Image.open(path)
    assert np.array_equal(image.read(image.bounds)[0], ImageOps.exif_transpose(PIL.Image.open(path)))


@pytest.mark.parametrize("seed", range(10))
def test_a_few_rough_control_points_give_the_resolution(tmp_path, seed):
    rng = np.random.default_rng(seed)
    gcps = [GroundControlPoint(y, x, *GRID @ rng.normal((x, y))) for x, y in rng.uniform(0, SIDE, (6, 2))]
    assert Image.open(write(tmp_path / "x.tif", gcps=gcps, crs=ESTONIA)).pixel_sides == pytest.approx(
        (0.2, 0.2), rel=0.04
    )


def test_rpcs_in_a_text_file_are_found_in_any_case(tmp_path):
    path = write(tmp_path / "x.tif", rpcs=rpcs(), PROFILE="BASELINE", RPCTXT="YES", RPB="NO")
    (tmp_path / "x.tif.aux.xml").unlink(missing_ok=True)
    (tmp_path / "x_RPC.TXT").rename(tmp_path / "x_RPC.txt")
    assert Image.open(path).gsd == pytest.approx(0.2, rel=0.01)

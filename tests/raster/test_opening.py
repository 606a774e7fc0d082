"""Only what the user named is read. The server here is on loopback, and in a process of its own."""

import json
import subprocess
import sys

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasters import town, write_tiff

from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.vector.layer import read_layer

SERVER = """
import http.server, sys
sys.stderr = open(sys.argv[1], "a", buffering=1)
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with subprocess.Popen(
        [sys.executable, "-c", SERVER, "log"], cwd=folder, stdout=subprocess.PIPE
    ) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}", folder / "log"
        process.kill()


@pytest.fixture
def server(running, request, monkeypatch):
    """A new address, since GDAL remembers failures, and a function that gives the requests."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    address, log = running
    log.write_text("")
    return f"{address}/{abs(hash(request.node.nodeid))}.tif", log.read_text


@pytest.fixture
def scene(tmp_path):
    return write_tiff(tmp_path / "in/a.tif", town()[1][:32, :32], size=0.8)


def vrt(source):
    return (
        '<VRTDataset rasterXSize="32" rasterYSize="32">'
        '<Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>'
        f'<VRTRasterBand dataType="Byte" band="1"><SimpleSource><SourceFilename>{source}</SourceFilename>'
        "<SourceBand>1</SourceBand></SimpleSource></VRTRasterBand></VRTDataset>"
    )


def overview_item(source):
    item = f'<MDI key="overview_&#102;ile">{source}</MDI>'
    return f'<PAMDataset><Metadata domain="OVERVIEWS">{item}</Metadata></PAMDataset>'


SIDECARS = {
    "a.tif.msk": vrt,
    "a.tif.MSK": vrt,
    "A.tif.Msk": vrt,
    "a.tif.ovr": vrt,
    "a.aux": lambda source: f"EHFA_HEADER_TAG{vrt(source)}",
    "a.tif.aux.xml": overview_item,
}


def test_a_vrt_that_the_user_names_is_followed(predict, tmp_path, server):
    url, requests = server
    (tmp_path / "x.vrt").write_text(vrt(f"/vsicurl/{url}"))
    predict(tmp_path / "x.vrt", "--gsd", 0.8)
    assert url.rpartition("/")[2] in requests()


@pytest.mark.parametrize("through_a_vrt", [False, True])
@pytest.mark.parametrize("name", SIDECARS)
def test_a_sidecar_that_points_elsewhere_is_refused(predict, scene, server, refusal, name, through_a_vrt):
    url, requests = server
    rasterio.shutil.copy(scene, scene.with_name("x.vrt"), driver="VRT")
    scene.with_name(name).write_text(SIDECARS[name](f"/vsicurl/{url}"))
    assert "Remove" in refusal(predict(scene.with_name("x.vrt") if through_a_vrt else scene))
    assert not requests()


@pytest.mark.parametrize(
    ("suffix", "driver"),
    [
        ("jpg", "JPEG"),
        ("png", "PNG"),
        ("jp2", "JP2OpenJPEG"),
        ("img", "HFA"),
        ("ntf", "NITF"),
        ("bil", "ENVI"),
        ("gif", "GIF"),
    ],
)
def test_no_driver_follows_an_overview_item_as_it_opens(predict, tmp_path, server, refusal, suffix, driver):
    url, requests = server
    rasterio.shutil.copy(
        write_tiff(tmp_path / "a.tif", town()[1][..., :1]), tmp_path / f"x.{suffix}", driver=driver
    )
    (tmp_path / f"x.{suffix}.aux.xml").write_text(overview_item(f"/vsicurl/{url}"))
    predict(tmp_path / f"x.{suffix}")
    assert not requests()


def test_an_overview_item_inside_a_tiff_is_refused(predict, scene, server, refusal):
    url, requests = server
    with rasterio.open(scene, "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=f"/vsicurl/{url}")
    assert "OVERVIEW_FILE" in refusal(predict(scene))
    assert not requests()


@pytest.mark.parametrize("name", ["a.tif.msk", "a.tif.ovr", "a.tif"])
def test_a_broken_link_is_no_address(scene, server, name):
    url, requests = server
    scene.with_name(name).unlink(missing_ok=True)
    scene.with_name(name).symlink_to(f"/vsicurl/{url}")
    with pytest.raises(UserError, match="broken link"):
        Image.open(scene)
    assert not requests()


def test_a_crs_in_a_sidecar_is_no_address(predict, tmp_path, server):
    url, requests = server
    path = write_tiff(tmp_path / "a.tif", town()[1][:32, :32], crs=None, size=0.8)
    for name, content in (("a.tif.aux.xml", f"<PAMDataset><SRS>{url}</SRS></PAMDataset>"), ("a.prj", url)):
        path.with_name(name).write_text(content)
        predict(path, "--overwrite")
        assert not requests()


def test_a_true_mask_beside_the_file_is_heeded(predict, scene, tmp_path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(scene, "r+") as file:
        file.write_mask(np.tri(32, dtype=bool))
    assert scene.with_name("a.tif.msk").exists()
    assert predict(scene) == 0
    with rasterio.open(tmp_path / "out/a_sr.tif") as file:
        assert np.array_equal(file.dataset_mask()[::4, ::4] > 0, np.tri(32))


@pytest.mark.parametrize("name", ["b.vrt", "b.tif", "b.img"])
def test_a_vrt_in_a_folder_is_named_and_not_followed(predict, scene, tmp_path, server, capsys, name):
    url, requests = server
    for source in (f"/vsicurl/{url}", write_tiff(tmp_path / "private.tif", town()[1])):
        scene.with_name(name).write_text(vrt(source))
        assert predict(scene.parent, "--gsd", 0.8) == (0 if name == "b.vrt" else 2)
        assert name in capsys.readouterr().err
        assert not requests()
        assert not list((tmp_path / "out").glob("b*"))


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp"])
def test_a_layer_that_is_a_vrt_is_refused(tmp_path, server, suffix):
    url, requests = server
    path = tmp_path / f"a.{suffix}"
    path.write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="a"><SrcDataSource>{url}</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    with pytest.raises(UserError, match=path.name):
        read_layer(path)
    assert not requests()


def test_a_layers_crs_is_no_address(tmp_path, server):
    (url, requests), path = server, tmp_path / "a.geojson"
    link, point = dict(type="link", properties=dict(href=url)), dict(type="Point", coordinates=[1, 2])
    path.write_text(
        json.dumps(dict(type="FeatureCollection", features=[dict(geometry=point | dict(crs=link))]))
    )
    assert len(read_layer(path).geometries) == 1
    for member in (link, dict(type="name", properties=dict(name=url))):
        path.write_text(
            json.dumps(dict(type="FeatureCollection", crs=member, features=[dict(geometry=point)]))
        )
        with pytest.raises(UserError, match="unknown CRS"):
            read_layer(path)
    assert not requests()

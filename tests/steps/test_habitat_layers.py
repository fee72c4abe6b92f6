"""Rasters, lines and point clouds, as users have them."""

import laspy
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import pytest
import rasterio
import shapely

from herdstream.records.errors import InputError
from herdstream.records.habitat import layers, rasters
from herdstream.records.habitat.lines import read_lines
from herdstream.records.habitat.plane import LON_LAT, Plane, reproject
from herdstream.records.habitat.point_clouds import read_point_cloud
from herdstream.records.habitat.rasters import open_raster, write_geotiff
from herdstream.records.habitat.vegetation import Vegetation

UTM, CORNER = "EPSG:32633", np.array([400_000.0, 5_500_000.0])
PLANE = Plane.around(reproject(CORNER[None], UTM, LON_LAT))


def ramp(path, crs=UTM, corner=CORNER, cell=10.0, add=0):
    """Each cell holds 1000 times its row plus its column."""
    rows, columns = np.indices((70, 90), np.float32)
    write_geotiff(path, 1000 * rows + columns + add, *corner, cell, crs, -9999)
    return path


def test_the_plane_has_true_lengths_once_its_stretch_is_taken_out():
    ends = np.array([[25.0, 55.0], [25.1, 55.1]])
    xy = PLANE.from_lon_lat(ends)
    true_m = pyproj.Geod(ellps="WGS84").line_length(*ends.T)
    assert np.hypot(*(xy[1] - xy[0])) / PLANE.stretch(xy.mean(axis=0)) == pytest.approx(true_m, rel=2e-4)


@pytest.mark.parametrize(
    ("crs", "corner", "cell"),
    [
        (UTM, CORNER, 10),
        ("EPSG:3035", (4.3e6, 3.4e6), 25),
        ("EPSG:2263", (1e6, 2e5), 30),
        (LON_LAT, (179.96, -16), 0.001),
    ],
)
def test_cells_are_found_in_any_projection_and_across_tiles(tmp_path, monkeypatch, crs, corner, cell):
    monkeypatch.setattr(rasters, "TILE_CELLS", 16)
    column, row = np.random.default_rng(0).integers(-5, 95, (2, 300))
    lon_lat = reproject(np.array(corner) + cell * np.c_[column + 0.5, -row - 0.5], crs, LON_LAT)
    lon_lat[:, 0] = (lon_lat[:, 0] + 180) % 360 - 180
    inside = (column >= 0) & (column < 90) & (row >= 0) & (row < 70)
    found = open_raster(ramp(tmp_path / "a.tif", crs, corner, cell)).sample(lon_lat, LON_LAT)
    np.testing.assert_equal(found, np.where(inside, 1000 * row + column, np.nan))


def test_no_data_scaling_and_smoothing(tmp_path):
    write_geotiff(tmp_path / "a.tif", np.array([[10, 20, -1], [30, 40, 50]], np.int16), 0, 2, 1, UTM, -1)
    with rasterio.open(tmp_path / "a.tif", "r+") as dataset:
        dataset.scales = (0.1,)
    raster, points = open_raster(tmp_path / "a.tif"), np.array([[0.75, 1.25], [2.5, 1.5]])
    assert raster.sample(points, None) == pytest.approx([1, np.nan], nan_ok=True)
    assert raster.sample(points, None, smooth=True) == pytest.approx([1.75, np.nan], nan_ok=True)


def test_a_stack_gives_the_newest_layer_that_is_not_after_the_time(tmp_path):
    for add, name in enumerate(["ndvi_2024-03-01.tif", "MOD13Q1.A2024100.tif", "S2_20240601T1030.TIF"]):
        ramp(tmp_path / name, add=add)
    times = pd.to_datetime(["2024-02-28", "2024-03-01", "2024-04-09", "2024-05-31", "2025-01-01"])
    found = open_raster(tmp_path).sample(
        np.tile(np.add(CORNER, [5, -5]), (5, 1)), UTM, times.as_unit("us").asi8
    )
    np.testing.assert_equal(found, [np.nan, 0, 1, 1, 2])
    assert len(open_raster(tmp_path / "*.tif").dates_us) == 2
    ramp(tmp_path / "2024-07.tif", cell=20)
    with pytest.raises(InputError, match="same grid"):
        open_raster(tmp_path)
    ramp(tmp_path / "last.tif")
    with pytest.raises(InputError, match=r"last\.tif.*date"):
        open_raster(tmp_path)


def test_several_bands_are_a_stack_only_if_they_are_dated(tmp_path):
    path = tmp_path / "bands.tif"
    with rasterio.open(
        path, "w", "GTiff", 1, 1, 2, UTM, rasterio.Affine(9, 0, 0, 0, -9, 9), "uint8"
    ) as dataset:
        dataset.write(np.array([[[7]], [[8]]], np.uint8))
    with pytest.raises(InputError, match="2 bands"):
        open_raster(path)
    with rasterio.open(path, "r+") as dataset:
        dataset.descriptions = ("2024-06", "2024-05")
    times = pd.to_datetime(["2024-05-20", "2024-06-20"]).as_unit("us").asi8
    assert open_raster(path).sample(np.ones((2, 2)), None, times).tolist() == [8, 7]


@pytest.mark.parametrize(
    ("reader", "name"),
    [(open_raster, "a.tif"), (read_point_cloud, "a.laz"), (None, "a.gpkg"), (None, "a.geojson")],
)
def test_absent_and_damaged_files_are_named(tmp_path, reader, name):
    for _ in ("absent", "damaged"):
        with pytest.raises(InputError, match=name):
            reader(tmp_path / name) if reader else read_lines(tmp_path / name, PLANE, 3)
        (tmp_path / name).write_text("not a map")


def test_roads_from_a_geopackage_reach_their_buffer(tmp_path):
    shapes = {
        "roads": shapely.MultiLineString([np.add(CORNER, [[0, 0], [50, 0], [100, 0]])]),
        "yards": shapely.box(*CORNER, *CORNER + 9),
    }
    for layer, shape in shapes.items():
        pyogrio.raw.write(
            tmp_path / "map.gpkg",
            np.array([shape.wkb], object),
            [],
            [],
            layer=layer,
            crs=UTM,
            geometry_type=shape.geom_type,
        )
    with pytest.raises(InputError, match="roads, yards"):
        read_lines(tmp_path / "map.gpkg", PLANE, 3)
    roads, yards = (read_lines(f"{tmp_path}/map.gpkg:{layer}", PLANE, 3) for layer in shapes)
    points = reproject(np.add(CORNER, [[70, 2.9], [70, -3.1], [102.9, 0], [5, 5]]), UTM, PLANE.crs)
    assert roads.hold(points).tolist() == [True, False, True, False]
    assert yards.hold(points).tolist() == [False, False, False, True]
    square = shapely.Polygon(
        reproject(np.add(CORNER, [[20, -30], [80, -30], [80, 30], [20, 30]]), UTM, PLANE.crs)
    )
    assert roads.share_of(square) == pytest.approx(0.1, rel=0.01)


def test_a_model_carries_a_bounded_part_that_reads_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "CARRIED_CELLS", 900)
    monkeypatch.setattr(layers, "CARRIED_VEGETATION_CELLS", 1024)
    raster = open_raster(ramp(tmp_path / "a.tif", add=-35_040))
    near_and_far = reproject(np.add(CORNER, [[452, -348], [15, -15]]), UTM, PLANE.crs)
    vegetation = Vegetation.read(raster, raster.placement.window, PLANE, near_and_far[0])
    whole = layers.Layers(PLANE, {"a": raster}, None, vegetation)
    outline = reproject(np.add(CORNER, [[-1e4, 1e4], [1e4, -1e4]]), UTM, PLANE.crs)
    carried = layers.Layers.from_arrays(whole.carried(outline, near_and_far[0]).to_arrays())
    for measure in (
        lambda of: of.covariate("a", near_and_far, np.zeros(2)),
        lambda of: of.vegetation_density(near_and_far, 30),
    ):
        assert np.isfinite(measure(whole)).all()
        np.testing.assert_equal(measure(carried), [measure(whole)[0], np.nan])


@pytest.mark.parametrize("classified", [True, False])
def test_a_point_cloud_gives_the_bushes_and_the_ground_beneath(tmp_path, classified):
    x, y = np.random.default_rng(0).uniform(0, 40, (2, 170_000))

    def ground_m(x, y):
        return 100 + 0.3 * x + np.sin(y / 8)

    tree, bush, stump = (
        np.hypot(x - 12, y - 12) < 5,
        np.hypot(x - 30, y - 10) < 1.2,
        np.hypot(x - 30, y - 30) < 0.5,
    )
    cloud = laspy.create(point_format=6, file_version="1.4")
    cloud.header.offsets = [*CORNER, 0]
    cloud.header.add_crs(pyproj.CRS(UTM))
    cloud.x, cloud.y, cloud.z = x + CORNER[0], y + CORNER[1], ground_m(x, y) + 6 * tree + 1.2 * (bush | stump)
    cloud.classification = np.where(tree | bush | stump, 1, 1 + classified)
    cloud.write(tmp_path / "cloud.laz")
    survey = read_point_cloud(tmp_path / "cloud.laz")
    places = np.array([[12, 12], [30, 10], [30, 30], [5, 35], [20, 20]], float)
    assert survey.vegetation.placement.to_cell[0] == 5
    assert survey.vegetation.sample(places + CORNER, UTM).tolist() == [1, 1, 0, 0, 0]
    assert (survey.vegetation.values == 1).sum() * 0.04 == pytest.approx(np.pi * (25 + 1.44), rel=0.08)
    assert survey.elevation.sample(places + CORNER, UTM, smooth=True) == pytest.approx(
        ground_m(*places.T), abs=0.25
    )

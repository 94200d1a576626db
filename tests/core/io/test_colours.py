import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from class_maps import build_class_map

import zoo
from zoo.core.colours import parse_colour
from zoo.core.io.colour_table import read_colour_table
from zoo.core.io.qgis_style import create_point_style, parse_style
from zoo.core.legend import Legend
from zoo.pixels.reading import open_scene

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

LEGEND = Legend(ids=(2, 6), names=("Forêt", "Water"), generated_ids=())
EXPECTED = ["#008000", "#1f78b4"]
RASTER_STYLE = """<qgis><pipe><rasterrenderer type="paletted"><colorPalette>
<paletteEntry value="2" color="#008000" label="2"/><paletteEntry value="6" color="#1f78b4" label="Lakes"/>
</colorPalette></rasterrenderer></pipe></qgis>"""
VECTOR_STYLE = """<qgis><renderer-v2 type="categorizedSymbol" attr="class"><categories>
<category value="Forêt" symbol="0"/><category value="Water" symbol="1"/><category value="" symbol="1"/></categories>
<symbols><symbol name="0"><layer><prop k="color" v="0,128,0,255"/></layer></symbol><symbol name="1"><layer>
<Option><Option name="color" value="31,120,180,255,rgb:0.12,0.47,0.7,1"/></Option></layer></symbol></symbols>
</renderer-v2></qgis>"""


@pytest.fixture(autouse=True)
def _change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_label_colours(labels, **options):
    _, labels = open_scene(zoo.Scene(np.ones((2, 3, 5)), labels, axes="rows,cols,bands", **options))
    return {identity.name: labels.colours[identity.id] for identity in labels.classes if identity.id in labels.colours}


def write_label_raster(path, colours=None):
    with rasterio.open(path, "w", height=2, width=3, count=1, dtype="uint8") as dataset:
        dataset.write(np.array([[[0, 2, 6], [2, 2, 6]]], np.uint8))
        if colours:
            dataset.write_colormap(1, colours)
    return path


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[
            (text, "#1f78b4")
            for text in ("#1F78B4", "1f78b4", "0x1f78b4", "31,120,180", "(31, 120, 180)", "31:120:180")
        ],
        ("SteelBlue", "#4682b4"),
        *[(text, None) for text in ("", "8000", "300,0,0", "0.1,0.5,0.7", "forest")],
    ],
)
def test_colour_forms(text, expected):
    assert parse_colour(text) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "class,colour\nwater,#1F78B4\nForêt,green\nUrban,red\n"),
        ("a.csv", "\ufeffLegend;;;\r\nValue;Red;Green;Blue\r\n2;0;128;0\r\n6;31;120;180\r\n;;;\r\n"),
        ("a.csv", 'Code,Name,Color\n6,Forêt,"0,128,0"\n2,Water,1f78b4\n'),
        ("a.csv", "Species,hex\nForêt,#008000\nWater,#1f78b4\n"),
        ("a.clr", "2 0 128 0 255 Trees, mixed\n6\t31\t120\t180\nnv 0 0 0 0\n"),
        ("a.txt", "# QGIS Generated Color Map Export File\nINTERPOLATION:EXACT\n2,0,128,0,255,2\n6,31,120,180,255,6\n"),
        ("a.qml", RASTER_STYLE),
        ("a.qml", VECTOR_STYLE),
    ],
)
def test_table_formats(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert LEGEND.recolour(read_colour_table(name)).hex_colours == EXPECTED


def test_point_style_holds_ids_and_names():
    field, categories = parse_style(create_point_style(LEGEND, "class"))
    first, second = LEGEND.hex_colours
    assert field == "class"
    assert {item.value: item.colour for item in categories} == {
        "2": first,
        "Forêt": first,
        "6": second,
        "Water": second,
    }


def test_mapping_and_default_colours_that_avoid_chosen_ones(caplog):
    assert LEGEND.recolour(read_colour_table({2: (0, 128, 0), "water": "#1f78b4"})).hex_colours == EXPECTED
    assert len(set(LEGEND.recolour(read_colour_table({6: LEGEND.hex_colours[0]})).hex_colours)) == 2
    assert "Classes without a colour in colours: Forêt (id 2)" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("class,colour\nWater,bleu\n", "Line 2 of a.csv: 'bleu' is not a colour"),
        ("class,colour\nWater,red\nwater,blue\n", "gives Water .* several colours"),
        ("class,colour\nSea,red\n", "no colour for any class"),
        ("class,area\nWater,3\n", "holds no class colours"),
    ],
)
def test_invalid_table_is_refused(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(zoo.ZooError, match=message):
        LEGEND.recolour(read_colour_table("a.csv"))


def test_colour_column_follows_class_map_and_joined_files(tmp_path):
    (tmp_path / "a.csv").write_text("row,col,cover,color\n0,0,b,#000001\n0,1,c,#000002\n")
    (tmp_path / "b.csv").write_text("row,col,class,colour\n1,0,a,red\n1,1,b,blue\n")
    colours = read_label_colours(["a.csv", "b.csv"], class_map={"c": "d"})
    assert colours == {"a": "#ff0000", "b": "#000001", "d": "#000002"}


def test_colour_attribute_that_varies_within_class_is_ignored(tmp_path):
    (tmp_path / "a.csv").write_text("row,col,class,colour\n0,0,roof,red\n0,1,roof,grey\n1,1,tree,green\n")
    assert read_label_colours("a.csv") == {}


def test_raster_colour_table_and_style(tmp_path):
    assert read_label_colours(write_label_raster("grey.tif", {value: (value,) * 3 for value in range(256)})) == {}
    assert read_label_colours(write_label_raster("unset.tif", {1: (255, 0, 0)})) == {}
    write_label_raster("a.tif", {2: (1, 2, 3), 6: (4, 5, 6)})
    assert read_label_colours("a.tif") == {"2": "#010203", "6": "#040506"}
    (tmp_path / "a.qml").write_text(RASTER_STYLE)
    assert list(read_label_colours("a.tif").values()) == EXPECTED
    (tmp_path / "a.qml").write_text("<qgis")
    assert read_label_colours("a.tif") == {"2": "#010203", "6": "#040506"}


def test_envi_class_lookup(tmp_path):
    (tmp_path / "a.img").write_bytes(bytes([0, 1, 2, 1, 1, 2]))
    header = "ENVI\nsamples = 3\nlines = 2\nbands = 1\ndata type = 1\nclass lookup = {0,0,0, 0,128,0,\n 31,120,180}\n"
    (tmp_path / "a.hdr").write_text(header)
    assert list(read_label_colours("a.hdr").values()) == EXPECTED


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_vector_style_file(tmp_path):
    points = shapely.to_wkb(shapely.points([(0.5, -0.5), (1.5, -0.5)]))
    pyogrio.raw.write("a.shp", points, [np.array(LEGEND.names, object)], ["class"], geometry_type="Point")
    (tmp_path / "a.qml").write_text(VECTOR_STYLE, encoding="utf-8")
    assert list(read_label_colours("a.shp").values()) == EXPECTED


@pytest.mark.parametrize(("name", "max_id"), [("map.tif", 10), ("map.tif", 70000), ("map.gpkg", 10)])
def test_saved_map_keeps_colours_as_labels(name, max_id):
    class_map = build_class_map(np.array([[1, 2, 3], [1, 1, 0]]), ids=(2, 6, max_id), crs=None, transform=None)
    class_map = class_map.recolour({2: "red", 6: "tan", max_id: "navy"})
    class_map.save(name)
    assert read_label_colours(name) == dict(zip(class_map.legend.names, class_map.legend.hex_colours, strict=True))

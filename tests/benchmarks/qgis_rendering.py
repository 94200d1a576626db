"""Opens maps, polygons and points in QGIS with their default styles, prints their legends and renders them.

Run it with the Python that has QGIS: QT_QPA_PLATFORM=offscreen /usr/bin/python3 qgis_rendering.py OUT.png FILE...
Each file is rendered in Web Mercator at the first file's extent, so a wrong CRS or position shows as a shift.
"""

import sys
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QImage, QPainter

SIZE = 640


def open_layer(path):
    """Returns the layer, and the label and colour of each entry of its legend."""
    if path.suffix == ".tif":
        layer = QgsRasterLayer(str(path))
        items = layer.renderer().legendSymbologyItems()
    else:
        layer = QgsVectorLayer(str(path))
        items = [(item.label(), item.symbol().color()) for item in layer.renderer().legendSymbolItems()]
    return layer, [(label, colour.name()) for label, colour in items]


def render_layer(layer, reference_layer):
    settings = QgsMapSettings()
    settings.setDestinationCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    settings.setOutputSize(QSize(SIZE, SIZE))
    settings.setLayers([layer])
    settings.setExtent(settings.layerExtentToOutputExtent(reference_layer, reference_layer.extent()))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage()


def render_files(output_path, paths):
    canvas = QImage(SIZE * len(paths), SIZE, QImage.Format_RGB32)
    painter, layers = QPainter(canvas), []
    for index, path in enumerate(paths):
        layer, legend = open_layer(path)
        layers.append(layer)
        print(f"{path}: {layer.crs().description()}, {layer.extent().toString(1)}")
        print(f"  {len(legend)} legend entries: {legend[:10]}")
        painter.drawImage(SIZE * index, 0, render_layer(layer, layers[0]))
    painter.end()
    canvas.save(output_path)


if __name__ == "__main__":
    application = QgsApplication([], False)
    application.initQgis()
    render_files(sys.argv[1], list(map(Path, sys.argv[2:])))
    application.exitQgis()

"""Paddocks and zones, from GeoJSON or from the KML and KMZ that Google Earth and My Maps save."""

import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal
from xml.etree.ElementTree import Element, ParseError
from zipfile import BadZipFile, ZipFile

from herdstream.records.checks import check_id
from herdstream.records.errors import InputError

MAX_KML_BYTES = 64 * 2**20

Geometry = dict[str, Any]
# Its properties, with their names in lower case, and its GeoJSON geometry.
_Feature = tuple[dict[str, Any], Geometry]


def read_places(path: Path, kind: Literal["paddock", "zone"]) -> dict[str, Geometry]:
    """By name. A zone may also be a line or a point."""
    import shapely

    setting = "paddocks" if kind == "paddock" else "alerts.zones"
    is_kml = path.suffix.lower() in (".kml", ".kmz")
    try:
        described = list(_kml_features(path)) if is_kml else _geojson_features(path)
    except OSError as error:
        raise InputError(f"{setting}: {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{setting}: {path} {error}") from None
    if is_kml and kind == "paddock":
        # A farm's map also has pins, for gates and troughs.
        described = [each for each in described if "Point" not in each[1]["type"]]
    if is_kml and not described:
        raise InputError(f"{setting}: {path} holds no shapes; export the map's data, not a link to it")
    places = {}
    for place, (properties, geometry) in enumerate(described, 1):
        key = f"{setting}: {path}, feature {place}"
        names = [properties[name] for name in ("name", kind, "id") if properties.get(name) is not None]
        if not names:
            raise InputError(f"{key}: it needs a property name")
        name = str(names[0]).strip()
        check_id(name, key)
        shape = shapely.from_geojson(json.dumps(geometry), on_invalid="ignore")
        if shape is None or shape.is_empty or (kind == "paddock" and "Polygon" not in shape.geom_type):
            others = "" if kind == "paddock" else ", or a line or a point"
            raise InputError(
                f"{key} ({name}): it must be a Polygon or MultiPolygon with closed rings{others}"
            )
        if not shapely.box(-180, -90, 180, 90).covers(shape.envelope):
            raise InputError(
                f"{key} ({name}): its coordinates must be longitude and latitude; export it in WGS 84"
            )
        if not shape.is_valid:
            raise InputError(f"{key} ({name}): its outline is not valid: {shapely.is_valid_reason(shape)}")
        if name in places:
            raise InputError(f"{key}: another {kind} is named {name!r}")
        places[name] = geometry
    return places


def _geojson_features(path: Path) -> list[_Feature]:
    try:
        document = json.loads(path.read_bytes())
        features = document["features"] if document["type"] == "FeatureCollection" else [document]
        return [
            ({key.lower(): value for key, value in (each["properties"] or {}).items()}, each["geometry"])
            for each in features
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f" ({error})" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(
            f"is not a GeoJSON FeatureCollection{cause}; save it as GeoJSON, KML or KMZ"
        ) from None


def _kml_features(path: Path) -> Iterator[_Feature]:
    from defusedxml import ElementTree

    try:
        for mark in ElementTree.fromstring(_kml_text(path)).iterfind(".//{*}Placemark"):
            if geometry := _kml_geometry(mark):
                yield {"name": mark.findtext("{*}name") or None}, geometry
    except (ParseError, BadZipFile, zlib.error, ValueError, LookupError, RuntimeError) as error:
        raise InputError(f"cannot be read as KML: {error}") from None


def _kml_text(path: Path) -> bytes:
    if path.suffix.lower() == ".kml":
        return path.read_bytes()
    with ZipFile(path) as packed:
        for entry in packed.infolist():
            if entry.filename.lower().endswith(".kml") and entry.file_size <= MAX_KML_BYTES:
                return packed.read(entry)
    raise ValueError(f"it holds no .kml file of up to {MAX_KML_BYTES >> 20} MiB")


def _kml_geometry(mark: Element) -> Geometry | None:
    """Its polygons, or else its lines, or else its points: a polygon may come with a point for its label."""
    for kind in ("Polygon", "LineString", "Point"):
        parts: list[Any] = []
        for shape in mark.iterfind(f".//{{*}}{kind}"):
            outline = shape.findall("{*}outerBoundaryIs//{*}coordinates") or shape.findall("{*}coordinates")
            rings = [
                _positions(each) for each in outline + shape.findall("{*}innerBoundaryIs//{*}coordinates")
            ]
            parts.append(rings if kind == "Polygon" else rings[0] if kind == "LineString" else rings[0][0])
        if len(parts) > 1:
            return {"type": f"Multi{kind}", "coordinates": parts}
        if parts:
            return {"type": kind, "coordinates": parts[0]}
    return None


def _positions(coordinates: Element) -> list[list[float]]:
    """Without their heights."""
    triples = re.sub(r",\s+", ",", coordinates.text or "").split()
    return [[float(number) for number in each.split(",")[:2]] for each in triples]

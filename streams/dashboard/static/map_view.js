// A map's canvas, and how it is moved: by dragging, pinching, the wheel, its buttons or the keys.

import { h, iconButton } from "./dom.js";
import { drawScene, WORLD_M } from "./map_drawing.js";
import { metres } from "./words.js";

const RADIUS_M = WORLD_M / (2 * Math.PI), SMALLEST_VIEW_M = 80, TAP_PX = 22, MARGIN_PX = 44;
// The notice lies over the top of the map.
const NOTICE_PX = 30;

export class MapView {
  /** Points are in metres: those of Web Mercator, or the herd's own. `scene` is what map_drawing.js draws. */
  scene = { shapes: [], layer: [], tracks: [], dots: [] };
  centre = [0, 0];
  pixelsPerMetre = 1;
  planar = false;
  #follows = true;
  #isPlaced = false;
  #firstLon;
  #frame;

  /** `inPage` leaves the wheel to scroll the page. */
  constructor({ label, baseMap, onPick, inPage = false }) {
    this.baseMap = baseMap;
    this.canvas = h("canvas", { tabindex: 0, role: "img", "aria-label": `${label}. The arrow keys move it, and + and − zoom.` });
    this.notice = h("p.notice");
    this.scale = h("div.scale", { hidden: true });
    this.element = h("div.map", this.canvas, this.notice, this.scale, baseMap?.credit && h("div.credit", baseMap.credit),
      h("div.zoom", iconButton("add", "Zoom in", () => this.zoom(1.6)), iconButton("minus", "Zoom out", () => this.zoom(1 / 1.6)),
        iconButton("fit", "Show all the animals", () => this.fit())));
    this.#listen(onPick, inPage);
    new ResizeObserver(() => (this.#follows ? this.fit() : this.draw())).observe(this.element);
  }

  get size() { return [this.element.clientWidth, this.element.clientHeight]; }

  /** Longitudes count on from the first that was seen, so that a herd on the antimeridian stays together. */
  project(x, y) {
    if (this.planar) return [x, y];
    this.#firstLon ??= x;
    const lon = x - 360 * Math.round((x - this.#firstLon) / 360), lat = Math.min(Math.max(y, -85), 85);
    return [(RADIUS_M * lon * Math.PI) / 180, RADIUS_M * Math.asinh(Math.tan((lat * Math.PI) / 180))];
  }

  /** GeoJSON features as points, lines and rings. */
  outlines(features) {
    const projected = (line) => line.map(([x, y]) => this.project(x, y));
    const parts = ({ type, coordinates, geometries }) => geometries?.flatMap(parts) ?? {
      Point: () => [{ points: projected([coordinates]) }],
      MultiPoint: () => [{ points: projected(coordinates) }],
      LineString: () => [{ lines: [projected(coordinates)] }],
      MultiLineString: () => [{ lines: coordinates.map(projected) }],
      Polygon: () => [{ rings: coordinates.map(projected) }],
      MultiPolygon: () => coordinates.map((polygon) => ({ rings: polygon.map(projected) })),
    }[type]();
    return features.flatMap(({ geometry, properties }) => (geometry ? parts(geometry).map((part) => ({ ...properties, ...part })) : []));
  }

  /** A function from metres to pixels, for the view as it is now. */
  screen() {
    const [width, height] = this.size, [east, north] = this.centre, scale = this.pixelsPerMetre;
    return ([x, y]) => [width / 2 + (x - east) * scale, height / 2 - (y - north) * scale];
  }

  /** Until the user moves the map, it keeps the animals in view. */
  show(changes, refit = false) {
    Object.assign(this.scene, changes);
    const [width, height] = this.size, toScreen = this.screen();
    const isOutside = ([x, y]) => x < 10 || y < 10 || x > width - 10 || y > height - 10;
    if (this.#follows && (refit || !this.#isPlaced || this.#subjects().map(toScreen).some(isOutside))) this.fit();
    else this.draw();
  }

  #subjects() {
    const { dots } = this.scene, fresh = dots.filter((dot) => !dot.isOld || dot.ring);
    return (fresh.length ? fresh : dots).map((dot) => dot.at);
  }

  /** The corners of the tracks, but for the odd wild fix. */
  #trackCorners() {
    const points = this.scene.tracks.flatMap((track) => track.points), wild = Math.floor(points.length / 100);
    const [xs, ys] = [0, 1].map((axis) => Float64Array.from(points, (point) => point[axis]).sort());
    return points.length ? [wild, points.length - 1 - wild].map((place) => [xs[place], ys[place]]) : [];
  }

  fit() {
    this.#follows = true;
    const subjects = [...this.#subjects(), ...this.#trackCorners()], [width, height] = this.size;
    const points = subjects.length ? subjects : this.scene.shapes.flatMap((shape) => shape.rings?.[0] ?? []);
    if (!points.length || !width) return this.draw();
    const extent = (axis) => points.reduce(([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])], [Infinity, -Infinity]);
    const [[west, east], [south, north]] = [extent(0), extent(1)];
    const room = (pixels, length) => Math.max(pixels - 2 * MARGIN_PX, 1) / Math.max(1.15 * length, SMALLEST_VIEW_M);
    this.pixelsPerMetre = Math.min(room(width, east - west), room(height - NOTICE_PX, north - south));
    this.centre = [(west + east) / 2, (south + north + NOTICE_PX / this.pixelsPerMetre) / 2];
    this.#isPlaced = subjects.length > 0;
    this.draw();
  }

  centreOn(point) {
    this.#follows = false;
    this.centre = point;
    this.draw();
  }

  pan(right, down) {
    this.centreOn([this.centre[0] - right / this.pixelsPerMetre, this.centre[1] + down / this.pixelsPerMetre]);
  }

  /** The place under the pixel `about` stays there. */
  zoom(factor, about = this.size.map((length) => length / 2)) {
    const [right, down] = about.map((pixel, axis) => pixel - this.size[axis] / 2);
    this.pan(-right, -down);
    this.pixelsPerMetre = Math.min(Math.max(this.pixelsPerMetre * factor, 300 / WORLD_M), 40);
    this.pan(right, down);
  }

  draw() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      if (!this.element.clientWidth) return;
      const trueScale = this.pixelsPerMetre * (this.planar ? 1 : Math.cosh(this.centre[1] / RADIUS_M));
      const power = 10 ** Math.floor(Math.log10(130 / trueScale)), length = power * [5, 2, 1].find((each) => each * power * trueScale <= 130);
      Object.assign(this.scale, { hidden: !this.#isPlaced, textContent: metres(length) });
      this.scale.style.width = `${length * trueScale}px`;
      if (drawScene(this, (length * trueScale) / this.pixelsPerMetre)) this.draw();
    });
  }

  #dotAt(pixel) {
    const toScreen = this.screen();
    let found = null, nearest = TAP_PX;
    for (const dot of this.scene.dots) {
      const [x, y] = toScreen(dot.at), distance = Math.hypot(x - pixel[0], y - pixel[1]);
      if (distance < nearest) [found, nearest] = [dot, distance];
    }
    return found;
  }

  #listen(onPick, inPage) {
    const fingers = new Map(), pixel = (event) => [event.offsetX, event.offsetY];
    const on = (name, listener, options) => this.canvas.addEventListener(name, listener, options);
    let travelled = 0;
    on("pointerdown", (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      fingers.set(event.pointerId, pixel(event));
      travelled = fingers.size > 1 ? Infinity : 0;
    });
    on("pointermove", (event) => {
      const before = fingers.get(event.pointerId), after = pixel(event);
      if (!before) return void (this.canvas.style.cursor = onPick && this.#dotAt(after) ? "pointer" : "");
      const other = [...fingers].find(([id]) => id !== event.pointerId)?.[1];
      const apart = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
      travelled += Math.hypot(after[0] - before[0], after[1] - before[1]);
      if (other) this.zoom(apart(after) / apart(before), other);
      else if (travelled > 6) this.pan(after[0] - before[0], after[1] - before[1]);
      fingers.set(event.pointerId, after);
    });
    on("pointerup", (event) => fingers.delete(event.pointerId) && travelled <= 6 && onPick?.(this.#dotAt(pixel(event))));
    on("pointercancel", (event) => fingers.delete(event.pointerId));
    on("dblclick", (event) => this.zoom(2, pixel(event)));
    on("wheel", (event) => {
      if (inPage && !event.ctrlKey) return;
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002)), pixel(event));
    }, { passive: false });
    on("keydown", (event) => {
      const move = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
      const factor = !event.ctrlKey && !event.metaKey && { "+": 1.6, "=": 1.6, "-": 1 / 1.6 }[event.key];
      if (move) this.pan(...move);
      if (factor) this.zoom(factor);
      if (move || factor) event.preventDefault();
    });
  }
}

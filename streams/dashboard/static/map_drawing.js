// Paints a map's scene, from the ground up.

export const WORLD_M = 2 * Math.PI * 6378137;
const TILE_PX = 256, DEEPEST_TILES = 19, TILES_KEPT = 300, GLIDE_MS = 900, MOST_NAMES = 40, MOST_NAMED_POINTS = 12;
const tiles = new Map(), stillness = matchMedia("(prefers-reduced-motion: reduce)");

function drawTiles(pen, view, toScreen) {
  const [width, height] = view.size, { centre, pixelsPerMetre } = view;
  const z = Math.min(Math.max(Math.round(Math.log2((WORLD_M * pixelsPerMetre) / TILE_PX)), 0), DEEPEST_TILES);
  const across = 2 ** z, side = WORLD_M / across;
  const range = (middle, pixels) => [-1, 1].map((sign) => Math.floor((WORLD_M / 2 + middle + (sign * pixels) / 2 / pixelsPerMetre) / side));
  const [west, east] = range(centre[0], width), [north, south] = range(-centre[1], height);
  for (let column = west; column <= east; column++) {
    for (let row = Math.max(north, 0); row <= Math.min(south, across - 1); row++) {
      const url = view.baseMap.tiles.replace("{z}", z).replace("{x}", ((column % across) + across) % across).replace("{y}", row);
      if (!tiles.has(url)) {
        // Public tile servers ask to be told the origin.
        tiles.set(url, Object.assign(new Image(), { referrerPolicy: "origin", onload: () => view.draw(), src: url }));
        if (tiles.size > TILES_KEPT) tiles.delete(tiles.keys().next().value);
      }
      const [x, y] = toScreen([column * side - WORLD_M / 2, WORLD_M / 2 - row * side]), size = side * pixelsPerMetre + 0.5;
      if (tiles.get(url).complete && tiles.get(url).naturalWidth) pen.drawImage(tiles.get(url), x, y, size, size);
    }
  }
}

/** With no base map, squares as long as the scale bar show that the map moves. */
function drawGrid(pen, view, toScreen, spacing) {
  const [width, height] = view.size, step = spacing * view.pixelsPerMetre;
  const [left, top] = toScreen(view.centre.map((middle) => Math.round(middle / spacing) * spacing));
  pen.beginPath();
  for (let x = left % step; x < width; x += step) pen.moveTo(x, 0), pen.lineTo(x, height);
  for (let y = top % step; y < height; y += step) pen.moveTo(0, y), pen.lineTo(width, y);
  pen.stroke();
}

function trace(pen, shape, toScreen) {
  pen.beginPath();
  for (const line of shape.rings ?? shape.lines ?? []) line.forEach((point, place) => pen[place ? "lineTo" : "moveTo"](...toScreen(point)));
  for (const [x, y] of shape.points?.map(toScreen) ?? []) pen.moveTo(x + 9, y), pen.arc(x, y, 9, 0, 2 * Math.PI);
}

/** Writes texts that cover neither one another nor what is `taken`. */
function labeller(pen, halo, taken = []) {
  return (text, x, y, colour) => {
    // The page says once that a herd is simulated.
    const name = text.replace(/^simulated-/, ""), short = name.length > 24 ? `${name.slice(0, 23)}…` : name, half = pen.measureText(short).width / 2 + 2;
    if (taken.some(([otherX, otherY, otherHalf]) => Math.abs(x - otherX) < half + otherHalf && Math.abs(y - otherY) < 13)) return;
    taken.push([x, y, half]);
    Object.assign(pen, { globalAlpha: 1, strokeStyle: halo, fillStyle: colour, lineWidth: 3 });
    pen.strokeText(short, x, y);
    pen.fillText(short, x, y);
  };
}

/** A paddock's name goes in the middle of the part of it that is in view, if there is room. */
function namePlace(shape, toScreen, [width, height]) {
  const pixels = (shape.rings?.[0] ?? shape.lines?.[0] ?? shape.points).map(toScreen);
  const within = (axis, length) => pixels.reduce(([low, high], pixel) => [Math.min(low, Math.max(pixel[axis], 0)), Math.max(high, Math.min(pixel[axis], length))], [length, 0]);
  const [left, right] = within(0, width), [top, bottom] = within(1, height);
  if (!shape.rings) return left <= right && top <= bottom && [pixels[pixels.length >> 1][0], pixels[pixels.length >> 1][1] - 13];
  // A zone may hold many paddocks, so its name goes by its edge.
  return right - left > 60 && bottom - top > 24 && [(left + right) / 2, shape.kind === "zone" ? top - 9 : (top + bottom) / 2];
}

/** Returns whether animals are still gliding to their new places. */
export function drawScene(view, gridSpacing) {
  const { canvas, scene } = view, [width, height] = view.size, toScreen = view.screen();
  const styles = getComputedStyle(canvas), looked = {};
  const colour = (name) => (looked[name] ??= styles.getPropertyValue(`--${name}`));
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d"), set = (settings) => Object.assign(pen, settings);
  const hasTiles = view.baseMap && !view.planar;
  pen.scale(devicePixelRatio, devicePixelRatio);
  set({ lineJoin: "round", textAlign: "center", textBaseline: "middle", font: "12px system-ui, sans-serif", strokeStyle: colour("line") });
  if (!scene.dots.length && !scene.shapes.length && !scene.tracks.length) return false;
  if (hasTiles) drawTiles(pen, view, toScreen);
  else drawGrid(pen, view, toScreen, gridSpacing);

  for (const shape of scene.shapes.toSorted((a, b) => (a.kind === "paddock" ? -1 : 0) - (b.kind === "paddock" ? -1 : 0))) {
    const [fill, edge, opacity] = { paddock: ["field", "fence", hasTiles ? 0.25 : 0.8], keep_out: ["critical", "critical", 0.12] }[shape.kind] ?? ["grey", "grey", 0];
    if (shape.points) {
      set({ fillStyle: colour(edge), globalAlpha: 0.7 });
      for (const [x, y] of shape.points.map(toScreen)) pen.fillRect(x - 3, y - 3, 6, 6);
      continue;
    }
    trace(pen, shape, toScreen);
    set({ fillStyle: colour(fill), globalAlpha: opacity });
    if (!shape.lines) pen.fill("evenodd");
    set({ strokeStyle: colour(edge), globalAlpha: 1, lineWidth: 1.25 }).setLineDash(shape.kind === "paddock" ? [] : [6, 4]);
    pen.stroke();
  }
  pen.setLineDash([]);
  for (const shape of scene.layer) {
    trace(pen, shape, toScreen);
    set({ fillStyle: colour(shape.colour), strokeStyle: colour(shape.colour), globalAlpha: shape.opacity, lineWidth: 2 });
    shape.lines ? pen.stroke() : pen.fill("evenodd");
  }
  for (const track of scene.tracks) {
    trace(pen, { lines: track.lines }, toScreen);
    const faint = Math.max(0.12, Math.min(0.55, 2 / Math.sqrt(scene.tracks.length)));
    set({ strokeStyle: colour(track.isBold ? "ink" : track.colour), globalAlpha: track.isBold ? 0.8 : faint, lineWidth: track.isBold ? 1.75 : 1.25 }).stroke();
  }

  const glide = stillness.matches || scene.dots.length > 600 ? 1 : Math.min((performance.now() - (scene.movedAt ?? -Infinity)) / GLIDE_MS, 1);
  const placed = scene.dots.map((dot) => [dot, ...toScreen(dot.from ? dot.at.map((to, axis) => to + (dot.from[axis] - to) * (1 - glide)) : dot.at)])
    .filter(([, x, y]) => x > -20 && y > -20 && x < width + 20 && y < height + 20);
  const radius = placed.length > 1500 ? 2.5 : placed.length > 150 ? 4 : 6;
  const circle = (x, y, size) => (pen.beginPath(), pen.arc(x, y, size, 0, 2 * Math.PI));
  set({ globalAlpha: 1, lineWidth: radius / 4 });
  for (const [dot, x, y] of placed) {
    circle(x, y, dot.isOld ? radius - 1 : radius);
    set({ fillStyle: colour(dot.isOld ? "card" : dot.colour), strokeStyle: colour(dot.isOld ? dot.colour : "card") }).fill();
    if (radius > 3 || dot.isOld) pen.stroke();
  }
  const marked = placed.filter(([dot]) => dot.ring);
  for (const [dot, x, y] of marked) circle(x, y, radius + 5), set({ strokeStyle: colour(dot.ring), lineWidth: 2.5 }).stroke();

  const isFew = placed.length <= MOST_NAMES, taken = [], label = labeller(pen, colour("ground"), taken);
  set({ font: "600 12.5px system-ui, sans-serif" });
  for (const [dot, x, y] of marked.slice(0, MOST_NAMES)) label(dot.name, x, y - radius - 15, colour(dot.ring));
  if (placed.length <= 600) taken.push(...placed.map(([, x, y]) => [x, y, radius]));
  set({ font: "12px system-ui, sans-serif" });
  const named = scene.shapes.map((shape) => [shape, namePlace(shape, toScreen, view.size)]).filter(([, place]) => place);
  const hasFewPoints = named.filter(([shape]) => shape.points).length <= MOST_NAMED_POINTS;
  for (const [shape, place] of named) {
    if (hasFewPoints || !shape.points) label(shape.name, ...place, colour(shape.kind === "keep_out" ? "critical" : "quiet"));
  }
  for (const [dot, x, y] of isFew ? placed : []) if (!dot.ring) label(dot.name, x, y - radius - 8, colour("ink"));
  return glide < 1;
}

/** A track of the API as the scene holds it. Its line is broken where the collar was silent. */
export function trackShape(view, track, colour, isBold = false) {
  const points = track.x.map((x, place) => view.project(x, track.y[place]));
  const gaps = track.time_s.slice(1).map((time, before) => time - track.time_s[before]);
  const longest = Math.max(6 * gaps.toSorted((a, b) => a - b)[gaps.length >> 1], 1800), lines = [];
  points.forEach((point, place) => (place && gaps[place - 1] <= longest ? lines.at(-1).push(point) : lines.push([point])));
  return { points, lines, colour, isBold };
}

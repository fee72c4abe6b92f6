// Charts against time, in SVG. Pointing at one, or the arrow keys, puts that moment's values in its legend.

import { h, put, svg, swatch } from "./dom.js";
import { seconds, ticks, when } from "./time.js";

const TOP = 8, BOTTOM = 22, RIGHT = 8;
const known = (values) => values.filter((value) => value != null);

function valueTicks(low, high) {
  const rough = (high - low) / 4, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((each) => each * power >= rough * 0.999);
  // A value that is barely past a level does not earn another.
  const first = Math.floor(low / step + 0.35), last = Math.ceil(high / step - 0.35);
  return Array.from({ length: last - first + 1 }, (_, place) => (first + place) * step);
}

function valueRange({ series, min, max, limit }) {
  const values = series.flatMap((each) => known([...(each.value ?? []), ...(each.low ?? []), ...(each.high ?? [])]));
  const all = known([...values, min, max, limit?.value]);
  const low = Math.min(...all), high = Math.max(...all), margin = Math.abs(high) / 20 || 1;
  return !all.length ? [0, 1] : high - low > margin / 1000 ? [low, high] : [low === min ? low : low - margin, high + margin];
}

/** The places of each unbroken stretch. A line crosses one missing value, but no longer gap. */
function stretches(time, values, period) {
  const places = values.flatMap((value, place) => (value == null ? [] : [place]));
  const gaps = places.slice(1).map((place, before) => time[place] - time[places[before]]);
  const longest = 2.5 * (period || gaps.toSorted((a, b) => a - b)[Math.floor(0.75 * (gaps.length - 1))]);
  const found = [];
  places.forEach((place, order) => (order && gaps[order - 1] <= longest ? found.at(-1).push(place) : found.push([place])));
  return found;
}

function shapes(each, x, y, below, period) {
  const colour = `var(--${each.colour})`, { time } = each;
  const points = (places, values) => places.map((place) => `${x(time[place]).toFixed(1)},${y(values[place]).toFixed(1)}`);
  const dot = (place, r) => svg("circle", { cx: x(time[place]), cy: y(each.value[place]), r, style: { fill: colour } });
  if (each.shape === "bars") {
    return each.value.map((value, place) => {
      const left = x(time[place] - period / 2), width = x(time[place] + period / 2) - left, base = below[place] ?? 0;
      below[place] = base + value;
      return value > 0 && svg("rect", { x: left, y: y(base + value), width: Math.max(width - 1, 0.5), height: y(base) - y(base + value), style: { fill: colour } });
    });
  }
  if (each.shape === "dots") return stretches(time, each.value).flat().map((place) => dot(place, 3.5));
  const band = (places) => svg("polygon", {
    points: [...points(places, each.high), ...points(places, each.low).reverse()].join(" "),
    style: { fill: colour, stroke: colour, strokeWidth: places.length > 1 ? 1 : 6, opacity: 0.18 },
  });
  const line = (places) => places.length === 1 ? dot(places[0], each.thin ? 2 : 3) : svg("polyline", {
    points: points(places, each.value).join(" "),
    style: { fill: "none", stroke: colour, strokeWidth: each.thin ? 1.25 : 2, strokeLinejoin: "round" },
  });
  return [each.low && stretches(time, each.low, period).map(band), each.value && stretches(time, each.value, period).map(line)];
}

function reading(each, time, format, reach) {
  const distances = each.time.map((other) => Math.abs(other - time)), place = distances.indexOf(Math.min(...distances));
  if (!(distances[place] <= reach)) return "";
  const value = each.value?.[place], range = each.low?.[place] != null && `${format(each.low[place])} to ${format(each.high[place])}`;
  return value == null ? range || "" : format(value) + (range ? ` (${range})` : "");
}

/**
 * `series` have a label, a colour, `time`, and `value` or `low` and `high` or all three; their `shape` is a line,
 * "dots", or "bars", which are stacked and `period` wide. `marks` are moments, and `limit` a level.
 */
export function chart(spec) {
  const { title, series, format, period = 0, marks = [], limit, height = 180 } = spec;
  const start = seconds(spec.start), end = Math.max(seconds(spec.end), start + 60);
  const range = valueRange(spec), levels = valueTicks(...range), labels = levels.map((level) => (spec.axis ?? format)(level));
  const lowest = Math.min(range[0], levels[0]), highest = Math.max(range[1], levels.at(-1));
  const left = 14 + 6.4 * Math.max(...labels.map((text) => text.length));
  const times = [...new Set(series.flatMap((each) => each.time))].sort((a, b) => a - b);
  const drawing = svg("svg", { height, role: "img", tabindex: 0, "aria-label": `${title}. The arrow keys read out its values.` });
  const cursor = svg("line", { class: "cursor", y1: TOP, y2: height - BOTTOM, visibility: "hidden" });
  const legend = h("figcaption.legend");
  let width = 0, pointed = null;
  const x = (time) => left + (width - left - RIGHT) * Math.min(Math.max((time - start) / (end - start), 0), 1);
  const y = (value) => height - BOTTOM - ((height - BOTTOM - TOP) * (value - lowest)) / (highest - lowest);

  function point(place) {
    pointed = times.length && place != null ? Math.min(Math.max(place, 0), times.length - 1) : null;
    const time = times[pointed];
    cursor.setAttribute("visibility", time == null ? "hidden" : "visible");
    if (time != null) for (const name of ["x1", "x2"]) cursor.setAttribute(name, x(time));
    put(legend,
      series.map((each) => h("span", swatch(each.colour, each.shape ? "dot" : each.value ? "line" : "band"), each.label,
        time != null && h("b", reading(each, time, format, Math.max(period / 2, (end - start) / 100))))),
      limit && h("span", swatch("critical", "line"), `${limit.label}: ${format(limit.value)}`),
      marks.length > 0 && h("span", `┆ ${spec.marksLabel}`),
      time != null && h("span", h("b", when(time - period / 2))));
  }

  function draw() {
    const below = [], across = (level, kind) => svg("line", { class: kind, x1: left, x2: width - RIGHT, y1: y(level), y2: y(level) });
    put(drawing,
      levels.map((level, place) => [across(level, "rule"), svg("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, labels[place])]),
      ticks(start, end, (width - left) / 64).map(([time, text]) => [
        svg("line", { class: "rule", x1: x(time), x2: x(time), y1: height - BOTTOM, y2: height - BOTTOM + 4 }),
        svg("text", { x: Math.min(x(time), width - 20), y: height - 5, "text-anchor": "middle" }, text)]),
      series.toReversed().filter((each) => each.shape !== "bars").map((each) => shapes(each, x, y, below, period)),
      series.filter((each) => each.shape === "bars").map((each) => shapes(each, x, y, below, period)),
      marks.map(seconds).filter((time) => start <= time && time <= end)
        .map((time) => svg("line", { class: "mark", x1: x(time), x2: x(time), y1: TOP, y2: height - BOTTOM })),
      limit && across(limit.value, "limit"), cursor);
  }

  function follow(event) {
    const across = event.clientX - drawing.getBoundingClientRect().left, distances = times.map((time) => Math.abs(x(time) - across));
    point(distances.indexOf(Math.min(...distances)));
  }

  drawing.addEventListener("pointermove", follow);
  drawing.addEventListener("pointerdown", follow);
  drawing.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && point(null));
  drawing.addEventListener("blur", () => point(null));
  drawing.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    legend.ariaLive = "polite";
    if (step) point(pointed == null ? times.length - 1 : pointed + step);
  });
  const figure = h("figure.chart", drawing, legend);
  new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width && contentRect.width !== width) (width = contentRect.width), draw();
  }).observe(figure);
  point(null);
  return figure;
}

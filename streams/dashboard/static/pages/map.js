// Where the animals are, or were.

import { address, animalAddress, every, watch } from "../api.js";
import { field, h, note, pill, put, select, swatch } from "../dom.js";
import { incidentList, tone } from "../incident_list.js";
import { trackShape } from "../map_drawing.js";
import { MapView } from "../map_view.js";
import { DAY, HOUR, duration, heard, now, seconds, when } from "../time.js";
import { Timeline } from "../timeline.js";
import { PALETTE, activityColour, count, groupBy, metres, number, sentence } from "../words.js";

const TRACK_HOURS = [[0, "None"], [0.25, "15 minutes"], [1, "1 hour"], [6, "6 hours"], [24, "1 day"], [168, "1 week"]];
const MOST_HERDS = 60, MOST_TRACKED = 1000, INCIDENTS_SHOWN = 5;
const keyOf = (herd, animal) => JSON.stringify([herd, animal]);

class MapPage {
  positions = [];
  tracks = [];
  chosenTrack = null;
  incidents = [];
  dots = new Map();

  constructor(page) {
    this.page = page;
    const { site, query } = page, last = Math.max(...site.herds.map((each) => seconds(each.last) ?? 0));
    // Herds of other seasons would be drawn as if they were out together.
    const canShare = site.herds.length <= MOST_HERDS && site.herds.every((each) => !each.last || last - seconds(each.last) < 30 * DAY);
    this.canShare = canShare && site.herds.length > 1;
    this.herds = page.entry(query.herd) || !canShare ? [page.herd.herd_id] : site.herds.map((each) => each.herd_id);
    this.animals = this.herds.reduce((total, herd) => total + page.entry(herd).animals, 0);
    this.chosen = query.animal ? keyOf(query.herd, query.animal) : null;
    const step = Math.max(...this.herds.map((herd) => page.entry(herd).step_s ?? 0));
    this.hours = this.animals > MOST_TRACKED ? 0 : step <= 120 ? 0.25 : step <= 900 ? 1 : step <= HOUR ? 6 : step <= 6 * HOUR ? 24 : 168;
    page.signal.addEventListener("abort", () => this.following?.abort());
    this.view = new MapView({ label: "Map of the animals", baseMap: site.base_map, onPick: (dot) => this.choose(dot?.key) });
    this.timeline = new Timeline({
      extent: () => this.extent, reach: () => (step > 900 ? 30 * DAY : DAY), signal: page.signal,
      show: (time) => this.follow(time).catch((error) => this.fail(error)), time: Number(query.time) || null,
    });
  }

  get extent() {
    const times = this.herds.flatMap((herd) => [this.page.entry(herd)?.first, this.page.entry(herd)?.last]).filter(Boolean).map(seconds);
    return times.length ? [Math.min(...times), Math.max(...times, this.newestFix ?? 0)] : [now(), now()];
  }

  fail(error) {
    if (error.name !== "AbortError") this.view.notice.textContent = error.message;
  }

  layOut() {
    const { page } = this, { site } = page, names = h("datalist", { id: "animal-names" });
    const named = (text) => [...this.dots.values()].find((dot) => dot.name === text);
    const find = h("input", {
      type: "search", list: names.id, placeholder: "Name",
      onfocus: () => put(names, [...this.dots.values()].map((dot) => h("option", { value: dot.name }))),
      oninput: () => named(find.value) && (this.choose(named(find.value).key), this.view.centreOn(named(find.value).at)),
    });
    const herdOptions = [...(this.canShare ? [["", "All herds"]] : []), ...site.herds.map((each) => [each.herd_id, each.herd_id])];
    this.parts = { summary: h("div.stack"), chosen: h("section", { hidden: true }), incidents: h("section", { hidden: true }), layer: h("div.legend") };
    page.root.className = "map-page";
    put(page.root, this.view.element, this.timeline.element, h("aside.stack",
      h("div", h("h1", this.herds.length > 1 ? "All herds" : this.herds[0]), this.parts.summary), this.parts.chosen, this.parts.incidents,
      h("section",
        site.herds.length > 1 && field("Herd", select(herdOptions, this.herds.length > 1 ? "" : this.herds[0], {
          onchange: (event) => (location.hash = address("map", { herd: event.target.value })) })),
        h("div.pair", field("Find an animal", find), field("Tracks", select(TRACK_HOURS, this.hours, {
          onchange: (event) => ((this.hours = Number(event.target.value)), this.timeline.show(this.timeline.time)) }))), names,
        site.layers.length > 0 && field("Model layer", select([["", "None"], ...site.layers.map((kind) => [kind, site.kinds[kind].title])], "", {
          onchange: (event) => this.showLayer(event.target.value).catch((error) => this.fail(error)) })), this.parts.layer)));
  }

  /** Shows a moment, or with none keeps up with the newest data. */
  async follow(time) {
    this.following?.abort();
    this.following = new AbortController();
    const { signal } = this.following, herd = this.herds;
    const show = (path, query, gap, take) => (time ? this.page.get(path, query).then(take) : watch(path, query, gap, signal, take));
    if (!this.hours) this.tracks = [];
    await Promise.all([
      show("v1/positions", { herd, time }, Math.max(1, this.animals / 400), ({ herds }) => this.takePositions(herds)),
      this.hours && show("v1/tracks", { herd, hours: this.hours, end: time }, 60, ({ tracks }) => this.takeTracks(tracks)),
      this.loadChosenTrack(),
    ]);
  }

  takePositions(herds) {
    const located = herds.filter((herd) => herd.x.length);
    // Metres on a plane of the herd's own cannot share a map.
    const shown = located.some((herd) => !herd.planar) ? located.filter((herd) => !herd.planar) : located.slice(0, 1);
    this.positions = shown;
    this.leftOut = located.filter((herd) => !shown.includes(herd)).map((herd) => herd.herd_id);
    if (shown.length) this.view.planar = shown[0].planar;
    const before = this.dots, isPast = this.timeline.time != null, hasActivity = shown.some((herd) => herd.activity.some(Boolean));
    this.dots = new Map();
    shown.forEach((herd, order) => {
      const newest = herd.time_s.reduce((a, b) => Math.max(a, b)), entry = this.page.entry(herd.herd_id);
      const oldBefore = (this.timeline.time ?? (entry.live ? now() : newest)) - entry.silent_after_s;
      const plainColour = hasActivity ? "grey" : PALETTE[order % (PALETTE.length - 1)];
      if (!isPast) this.newestFix = Math.max(this.newestFix ?? 0, newest);
      herd.animal_id.forEach((name, place) => {
        const key = keyOf(herd.herd_id, name), activity = herd.activity[place], time = herd.time_s[place];
        this.dots.set(key, {
          key, name, activity, time, herd: herd.herd_id, position: [herd.x[place], herd.y[place]], isOld: time < oldBefore,
          at: this.view.project(herd.x[place], herd.y[place]), from: isPast ? null : before.get(key)?.at,
          colour: activity ? activityColour(activity) : plainColour,
          group: activity ? sentence(activity) : hasActivity ? "Activity unknown" : shown.length > 1 ? herd.herd_id : "Heard lately",
        });
      });
    });
    this.view.scene.movedAt = performance.now();
    this.timeline.update();
    this.draw();
  }

  takeTracks(tracks) {
    // The store is up to a minute behind, so what has been seen since is kept.
    const seen = new Map(this.timeline.time ? [] : this.tracks.map((track) => [keyOf(track.herd_id, track.animal_id), track]));
    for (const track of tracks) {
      const old = seen.get(keyOf(track.herd_id, track.animal_id)), from = old?.time_s.findIndex((time) => time > track.time_s.at(-1));
      if (from >= 0) for (const name of ["time_s", "x", "y"]) track[name].push(...old[name].slice(from));
    }
    const isNewLength = this.framedHours !== this.hours;
    [this.tracks, this.framedHours] = [tracks, this.hours];
    this.draw(isNewLength);
  }

  async loadChosenTrack() {
    const key = this.chosen, [herd, animal] = JSON.parse(key) ?? [];
    const { tracks } = key ? await this.page.get("v1/tracks", { herd, animal, hours: this.hours || 6, end: this.timeline.time }) : { tracks: [] };
    if (key === this.chosen) (this.chosenTrack = tracks[0]), this.draw();
  }

  choose(key = null) {
    [this.chosen, this.chosenTrack] = [key, null];
    this.draw();
    this.loadChosenTrack().catch((error) => this.fail(error));
  }

  /** A track up to its animal's dot, without what has grown too old. */
  extended(track, isChosen) {
    const dot = this.dots.get(keyOf(track.herd_id, track.animal_id));
    if (!dot) return [];
    if (dot.time > track.time_s.at(-1)) track.time_s.push(dot.time), track.x.push(dot.position[0]), track.y.push(dot.position[1]);
    const old = track.time_s.findIndex((time) => time >= dot.time - (this.hours || 6) * HOUR);
    for (const name of ["time_s", "x", "y"]) track[name].splice(0, old);
    return [trackShape(this.view, track, dot.colour, isChosen)];
  }

  draw(refit = false) {
    const tones = new Map(this.timeline.time ? [] : this.incidents.toReversed().map((each) => [keyOf(each.herd_id, each.animal_id), tone(each)]));
    for (const dot of this.dots.values()) dot.ring = tones.get(dot.key) ?? (dot.key === this.chosen ? "ink" : null);
    this.outlines ??= this.dots.size && this.paddocks && !this.view.planar ? this.view.outlines(this.paddocks) : null;
    this.view.show({
      dots: [...this.dots.values()], shapes: this.outlines ?? [],
      tracks: [...this.tracks.flatMap((track) => this.extended(track, false)), ...(this.chosenTrack ? this.extended(this.chosenTrack, true) : [])],
    }, refit);
    this.describe();
  }

  describe() {
    const { time } = this.timeline, { you } = this.page.site, dots = [...this.dots.values()], entries = this.herds.map(this.page.entry);
    const isLive = !time && entries.some((each) => each.live), old = dots.filter((dot) => dot.isOld).length;
    const groups = [...groupBy(dots.filter((dot) => !dot.isOld), (dot) => dot.group)].sort(([a], [b]) => a.localeCompare(b));
    this.view.notice.textContent = !dots.length ? (time ? `No positions by ${when(time)}.` : "No positions yet.")
      : time ? sentence(when(time)) : `Newest fix: ${heard(this.newestFix, isLive)}`;
    put(this.parts.summary, h("p.quiet", count(dots.length, "animal"), " on the map ", entries.some((each) => each.simulated) && pill("info", "Simulated")),
      h("div.legend", groups.map(([name, members]) => h("span", swatch(members[0].colour), name, h("b", number(members.length)))),
        old > 0 && h("span", "○ Not heard lately", h("b", number(old)))),
      time && dots.some((dot) => dot.activity) && note("Colours show what each animal did most in that hour."),
      you.coarse_m && note(`Positions are rounded to ${metres(you.coarse_m)}, so animals may share a dot.`),
      you.delay && note(`Data are shown ${you.delay} late.`),
      this.leftOut?.length > 0 && note(`In other coordinates, so choose them below: ${this.leftOut.join(", ")}.`));
    this.describeChosen(isLive);
  }

  describeChosen(isLive) {
    const dot = this.dots.get(this.chosen), part = this.parts.chosen;
    part.hidden = !dot;
    if (!dot) return;
    if (part.dataset.key !== dot.key) {
      part.dataset.key = dot.key;
      put(part, h("h2", dot.name), h("div"), h("a.button", { href: animalAddress(dot.herd, dot.name) }, "Open this animal's page"));
    }
    const [x, y] = dot.position, behind = (this.timeline.time ?? 0) - dot.time;
    put(part.children[1], h("p", dot.activity && `${sentence(dot.activity)} · `, `fix ${behind > HOUR ? `${duration(behind)} earlier` : heard(dot.time, isLive)}`),
      note(this.view.planar ? `x ${number(x)} m, y ${number(y)} m` : `${y.toFixed(5)}, ${x.toFixed(5)}`));
  }

  takeIncidents(incidents) {
    this.incidents = incidents.filter((each) => each.herds.some((herd) => this.herds.includes(herd)));
    this.parts.incidents.hidden = false;
    put(this.parts.incidents, h("h2", "Needs attention"),
      this.incidents.length ? incidentList(this.incidents.slice(0, INCIDENTS_SHOWN), this.herds.length > 1) : note("Nothing is open."),
      this.incidents.length > INCIDENTS_SHOWN && h("a", { href: address("incidents") }, "All incidents"));
    this.draw();
  }

  async showLayer(kind) {
    if (kind !== this.layerKind) put(this.parts.layer, kind && "Loading…");
    this.layerKind = kind;
    const herds = kind ? this.positions.map((herd) => herd.herd_id) : [];
    const features = (await Promise.all(herds.map((herd) => this.page.get(`v1/layers/${kind}`, { herd })))).flatMap((each) => each.features);
    if (kind !== this.layerKind) return;
    const labels = [...new Set(features.map((each) => String(each.properties.label)))].sort();
    const areGroups = kind === "clusters", colour = (label) => (areGroups ? PALETTE[labels.indexOf(String(label)) % PALETTE.length] : "pink");
    this.view.show({ layer: this.view.outlines(features).map((shape) => ({ ...shape, colour: colour(shape.label), opacity: 0.04 + 0.5 * (shape.value ?? 0) })) });
    put(this.parts.layer, kind && !features.length ? "This model has nothing to show here." : kind && [
      areGroups ? labels.map((label) => h("span", swatch(colour(label)), label)) : h("span", swatch("pink"), "The stronger the colour, the more the model expects the animals there."),
      h("span", "It does not follow the time slider.")]);
  }
}

export default async function show(page) {
  const map = new MapPage(page);
  map.layOut();
  const herd = map.herds.length === 1 ? map.herds[0] : null;
  await Promise.all([
    map.follow(map.timeline.time),
    page.get("v1/paddocks").then(({ features }) => ((map.paddocks = features), map.draw())),
    page.watch("v1/incidents", { state: "open", herd, limit: 100 }, 5, ({ incidents }) => map.takeIncidents(incidents)),
  ]);
  // The age of the newest fix grows although nothing arrives.
  every(5, page.signal, () => map.describe());
  every(120, page.signal, () => map.layerKind && map.showLayer(map.layerKind).catch((error) => map.fail(error)));
}

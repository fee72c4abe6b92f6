// One animal, against its own past and against its herd.

import { address } from "../api.js";
import { chart } from "../chart.js";
import { card, empty, h, heading, note, put, tile } from "../dom.js";
import { incidentList } from "../incident_list.js";
import { period, periodControls, refreshSeconds } from "../period.js";
import { heard, when } from "../time.js";
import { trackMap } from "../track_map.js";
import { MEASURES, UNTRAINED, hasAny, shownMeasures } from "../words.js";

function dayTile([name, measure]) {
  const { title, format, daily, plain } = MEASURES[name];
  if (plain || measure.day == null) return null;
  // A day's total is given only where most of the day was seen.
  const isWhole = daily && measure.day_hours >= 18, write = isWhole ? daily : format;
  const beside = [measure.day_usual != null && `usually ${write(measure.day_usual)}`, measure.day_herd != null && `herd ${write(measure.day_herd)}`];
  return tile(title, write(measure.day), ...beside);
}

function measureCard(reply, [name, measure]) {
  const { title, about, plain, ...axis } = MEASURES[name], { period_s: length } = reply;
  const time = reply.time_s.map((each) => each + length / 2), hasUsual = !plain && hasAny(measure.usual_low);
  return card(title,
    chart({ ...axis, title, period: length, start: reply.time_s[0], end: reply.time_s.at(-1) + length, series: [
      { label: "This animal", colour: "green", time, value: measure.value },
      hasAny(measure.herd) && { label: "Rest of the herd", colour: "blue", thin: true, time, value: measure.herd },
      hasUsual && { label: "Its range the week before", colour: "green", time, low: measure.usual_low, high: measure.usual_high },
    ].filter(Boolean) }),
    about && note(about), name === "grazing" && reply.activities.includes("active") && note(UNTRAINED));
}

export default async function show(page) {
  const { herd, animal } = page.query, asked = period(page);
  const detail = h("span"), tiles = h("div.stack"), charts = h("div.columns"), incidents = h("div", { hidden: true });
  put(page.root, heading(animal ?? "", detail, periodControls(page, "animal", { herd, animal })), tiles, incidents,
    card("Where it went", trackMap(page, { herd, animal, hours: 24 * asked.days, end: asked.end }), h("div.row",
      h("a.button", { href: address("map", { herd, animal, time: asked.end }) }, "Show with the herd"),
      page.may.write && h("a.button", { href: address("add", { herd, animal }) }, "Label what it did"))), charts);
  put(tiles, empty("Loading…"));
  await Promise.all([
    page.watch("v1/animal", { herd, animal, ...asked }, refreshSeconds(page), (reply) => {
      // A link from an old incident has the herd and the id of its day.
      if (reply.herd_id !== herd || reply.animal_id !== animal) return location.replace(address("animal", { ...page.query, herd: reply.herd_id, animal: reply.animal_id }));
      const measures = shownMeasures(reply.measures), dayTiles = measures.map(dayTile).filter(Boolean);
      put(detail, h("a", { href: address("herd", { herd }) }, herd), [reply.species, reply.collars.length > 0 && `collar ${reply.collars.join(", ")}`,
        reply.heard ? `last heard ${heard(reply.heard, page.herd.live && !asked.end)}` : "not heard in this period"].filter(Boolean).map((each) => ` · ${each}`));
      put(tiles, dayTiles.length > 0 && [h("h2", `The 24 hours to ${when(reply.end)}`), h("div.tiles", dayTiles.slice(0, 6))]).hidden = !dayTiles.length;
      put(charts, measures.length ? measures.map((each) => measureCard(reply, each))
        : card("Nothing to chart", empty("This animal has no hourly figures in this period. They appear after each full hour with data.")));
    }),
    page.watch("v1/incidents", { herd, animal, limit: 3 }, 15, (reply) => {
      put(incidents, reply.incidents.length > 0 && card("Incidents", incidentList(reply.incidents))).hidden = !reply.incidents.length;
    }),
  ]);
}

// The inbox, and one incident with the plot that explains it.

import { address, animalAddress, send } from "../api.js";
import { chart } from "../chart.js";
import { attempt, card, empty, h, heading, note, pill, put, table, tabs } from "../dom.js";
import { incidentList, tone } from "../incident_list.js";
import { HOUR, seconds, when } from "../time.js";
import { trackMap } from "../track_map.js";
import { PALETTE, SEVERITIES, STATES, count, inUnit, number, sentence } from "../words.js";

const MOST_PLOTS = 4, MOST_ALERTS = 200;
const NOTHING = {
  open: "Nothing needs attention. A problem appears here as soon as the collars' data show it.",
  acknowledged: "Incidents that someone has taken on wait here until they are over.",
  resolved: "Incidents move here when the problem ends, or when someone resolves them.",
};
const DELIVERIES = { sent: "sent", waiting: "waiting", retrying: "failed, and will be tried again", failed: "failed", withheld: "withheld", dropped: "no longer needed" };

async function inbox(page) {
  const { before } = page.query, state = Object.hasOwn(STATES, page.query.state) ? page.query.state : "open";
  const choice = h("div.scroll"), list = h("div.stack");
  put(page.root, heading("Incidents", null, choice), list);
  await page.watch("v1/incidents", { state, before }, 3, ({ incidents, counts, next }) => {
    const options = Object.entries(STATES).map(([name, words]) => [name, counts[name] ? `${words} ${number(counts[name])}` : words]);
    put(choice, tabs("State", options, state, (each) => address("incidents", { state: each })));
    put(list, incidents.length ? incidentList(incidents, page.site.herds.length > 1) : h("div.card", empty(NOTHING[state])),
      next && h("p", h("a.button", { href: address("incidents", { state, before: next }) }, "Older")));
  });
}

function evidenceCard(alert, isOnly) {
  const { title, unit, threshold, series } = alert.evidence, times = series.flatMap((each) => each.time), opened = seconds(alert.opened);
  return card(title, !isOnly && note(alert.message), chart({
    title, format: inUnit(unit ?? ""), height: 220, start: Math.min(...times), end: Math.max(...times, opened), marks: [opened], marksLabel: "It began",
    limit: threshold != null ? { label: "Limit", value: threshold } : null,
    series: series.map((each, place) => ({ ...each, colour: PALETTE[place % PALETTE.length], thin: place > 0 })),
  }));
}

function historyEntry({ time, event, by, note: written, recipient, state, error }) {
  const words = event === "delivery" ? `Message to ${recipient}: ${DELIVERIES[state] ?? state}` : `${sentence(event)}${by ? ` by ${by}` : ""}`;
  return h("li", h("p", words), written && h("p", `“${written}”`), error && h("p.critical.small", error), note(sentence(when(time))));
}

function alertsCard({ alerts }) {
  const name = (alert) => (alert.animal_id == null ? alert.herd_id : h("a", { href: animalAddress(alert.herd_id, alert.animal_id) }, alert.animal_id));
  return alerts.length > 1 && card(count(alerts.length, "alert"),
    table(["Of", "What", "Ended"], alerts.slice(0, MOST_ALERTS).map((alert) => [name(alert), alert.message, alert.closed ? when(alert.closed) : "not yet"])));
}

function placeCard(page, { alerts: [alert], animal_id: animal, resolved }) {
  const { herd_id: herd, lon, lat } = alert, end = seconds(alert.closed), newest = seconds(page.entry(herd)?.last) ?? seconds(alert.raised);
  const hours = Math.min(Math.max(((end ?? newest) - seconds(alert.opened)) / HOUR, 0) + Math.max(1, (4 * page.entry(herd)?.step_s) / HOUR || 0), 240);
  return card("Where", trackMap(page, { herd, animal, hours, end }), lon != null && note(`Position when it was found: ${lat.toFixed(5)}, ${lon.toFixed(5)}`),
    h("div.row", h("a.button", { href: address("map", { herd, animal, time: resolved && Math.round(seconds(alert.opened)) }) }, "Show on the map"),
      animal != null ? h("a.button", { href: animalAddress(herd, animal) }, "Animal's page") : h("a.button", { href: address("herd", { herd }) }, "Herd's page")));
}

async function one(page) {
  const path = `v1/incidents/${page.id}`, top = h("div.stack"), plots = h("div.stack"), place = h("div"), history = h("div");
  const written = h("input", { maxlength: 2000, autocomplete: "off", "aria-label": "Note", placeholder: "A note, if you like" }), status = h("div", { role: "status" });
  const button = (kind, action, label) => h(kind, { onclick: ({ currentTarget }) => attempt(currentTarget, status, async () => {
    await send("POST", `${path}/${action}`, { note: written.value });
    written.value = "";
    await Promise.all([refresh(), page.recount()]);
    return `${sentence(action)}d.`;
  }) }, label);
  const acknowledge = button("button.primary", "acknowledge", "Acknowledge"), resolve = button("button", "resolve", "Resolve");
  const actions = h("section.card", { hidden: true }, h("div.row", written, acknowledge, resolve),
    note("Acknowledge to say that you are on it. It resolves by itself when the problem ends."));
  put(page.root, h("p", h("a", { href: address("incidents") }, "‹ All incidents")), top, actions, status, h("div.columns.top", plots, h("div.stack", place, history)));

  const refresh = await page.watch(path, {}, 5, (incident) => {
    const { title, state, severity, alerts, herds, opened } = incident, explained = alerts.filter((alert) => alert.evidence?.series?.length);
    put(top, h("h1", title), h("div.row", pill(tone(incident), SEVERITIES[severity] ?? severity), pill("quiet", STATES[state]),
      h("span.quiet", `${herds.join(", ")} · since ${when(opened)}`)), alerts[0].message !== title && h("p", alerts[0].message));
    actions.hidden = !page.may.write || state === "resolved";
    acknowledge.hidden = state !== "open";
    put(plots, explained.slice(0, MOST_PLOTS).map((alert) => evidenceCard(alert, alerts.length === 1)), alertsCard(incident));
    plots.hidden = !plots.children.length;
    if (!place.children.length) put(place, placeCard(page, incident));
    put(history, incident.history.length > 0 && card("History", h("ul.plain", incident.history.map(historyEntry))));
  });
}

export default (page) => (page.id ? one(page) : inbox(page));

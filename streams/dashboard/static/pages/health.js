// Whether the collars and the service are working.

import { animalAddress } from "../api.js";
import { card, empty, h, heading, note, put, table, tile } from "../dom.js";
import { DAY, duration, heard, now, seconds, when } from "../time.js";
import { FLAGS, count, groupBy, number, percent, sentence } from "../words.js";

const MOST_HERDS = 60, ROWS = 8, LOW_PERCENT = 20;
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The first rows, and the rest on request. `total` counts also those that the service left out. */
function folded(headings, rows, total = rows.length) {
  return [table(headings, rows.slice(0, ROWS)), rows.length > ROWS && h("details", h("summary", `${number(rows.length - ROWS)} more`), table(headings, rows.slice(ROWS)),
    total > rows.length && note(`${number(total - rows.length)} more are not listed.`))];
}

function serviceCard({ problem, failures = {} }, isOperator) {
  const faults = [...(problem ? [["The service", problem]] : []), ...Object.entries(failures)];
  return card("Service, feeds and deliveries", faults.length
    ? faults.map(([part, cause]) => h("p", h("strong.critical", `${part}: `), cause))
    : h("p.good", isOperator ? "All are working." : "The service is working. Its admin can also see feeds and deliveries."));
}

function collarCards(herds, total) {
  const name = (herd, each) => [h("a", { href: animalAddress(herd.herd_id, each.animal_id) }, each.animal_id),
    h("small.quiet", [herds.length > 1 && herd.herd_id, each.device_id !== each.animal_id && each.device_id].filter(Boolean).join(" · "))];
  const lastHeard = (list) => herds.flatMap((herd) => herd[list].map((each) => [name(herd, each), each.heard ? heard(each.heard, herd.live) : "not lately"]));
  const batteries = herds.flatMap((herd) => herd.batteries.map((each) => ({ ...each, herd })))
    .sort((a, b) => (a.battery_percent ?? 101) - (b.battery_percent ?? 101) || a.battery_v - b.battery_v);
  const level = ({ battery_percent: charge, battery_v: volts }) => h(charge != null && charge <= LOW_PERCENT ? "strong.critical" : "span",
    [charge != null && `${number(charge, 0)}%`, volts != null && `${number(volts, 2)} V`].filter(Boolean).join(" · "));
  const waits = [...new Set(herds.map((herd) => herd.silent_after_s))].sort((a, b) => a - b).map(duration);
  return [
    card("Silent collars", total("silent") ? folded(["Animal", "Last heard"], lastHeard("silent"), total("silent")) : empty("No collar has fallen behind its herd."),
      waits.length > 0 && note(`A collar is listed once it is ${waits.join(" or ")} behind the newest of its herd.`)),
    card("Batteries, lowest first", batteries.length ? folded(["Animal", "Level"], batteries.map((each) => [name(each.herd, each), level(each)]), total("batteries"))
      : empty("No collar has reported its battery lately.")),
    card("Unknown collars", total("unknown") ? [folded(["Collar", "Last heard"], lastHeard("unknown"), total("unknown")), note("Add them to the site file, to give each its animal and herd.")]
      : empty("None. Where the site file lists collars, any other that sends data appears here.")),
  ];
}

function flagCard(herds) {
  const rows = (list, kind) => [...groupBy(herds.flatMap((herd) => Object.entries(herd[list])), ([flag]) => flag)]
    .map(([flag, counts]) => [FLAGS[flag] ?? sentence(flag), kind, sum(counts.map(([, n]) => n))]).sort((a, b) => b[2] - a[2]);
  const flagged = [...rows("fix_flags", "Positions"), ...rows("sample_flags", "Acceleration")];
  return card("Doubtful data", flagged.length ? table(["Reason", "Of", "Count"], flagged.map(([reason, kind, n]) => [reason, kind, number(n)])) : empty("Nothing has been flagged lately."),
    note("They are kept, and left out of every figure. This counts the newest data, up to a week of them."));
}

function deadLetterCard(letters) {
  return card("Messages that could not be used", letters.length
    ? [folded(["Received", "Why"], letters.map((each) => [when(each.time), each.reason])), h("a", { href: "v1/export/dead_letters", download: "dead_letters.csv" }, "Download them all")]
    : empty("None in the last week."));
}

export default async function show(page) {
  const service = h("div"), body = h("div.stack", empty("Loading…")), isOne = page.site.herds.length > MOST_HERDS;
  const { is_operator: isOperator } = page.site.you;
  put(page.root, heading("Data health", null, isOne && page.herdChoice()), service, body);
  await Promise.all([
    page.watch("v1/status", {}, 10, (status) => put(service, serviceCard(status, isOperator))),
    page.watch("v1/data-health", { herd: isOne ? page.herd.herd_id : null }, 60, ({ herds, dead_letters: letters }) => {
      const total = (name) => sum(herds.map((herd) => herd.counts[name])), animals = sum(herds.map((herd) => herd.animals));
      const checked = sum(herds.map((herd) => herd.fixes_checked)), flagged = sum(herds.flatMap((herd) => Object.values(herd.fix_flags)));
      const refused = letters?.filter((each) => seconds(each.time) > now() - DAY) ?? [];
      put(body, refused.length > 0 && card("Some data could not be used", h("p.warning", `${sentence(when(refused[0].time))}: ${refused[0].reason}`)), h("div.tiles",
        tile("Silent collars", number(total("silent")), `of ${number(animals)}`),
        total("batteries") > 0 && tile("Low batteries", number(total("low_batteries")), `at ${LOW_PERCENT}% or less`),
        page.may.exact && checked > 0 && tile("Doubtful positions", flagged && flagged / checked < 0.01 ? "under 1%" : percent(flagged / checked), `of the last ${count(checked, "fix", "fixes")}`)),
      h("div.columns.top", h("div.stack", collarCards(herds, total)), h("div.stack", card("Herds", herds.length
        ? folded(["Herd", "Animals", "Last heard"], herds.map((herd) => [herd.herd_id, number(herd.animals), herd.heard ? heard(herd.heard, herd.live) : "not yet"]))
        : empty("No data have arrived yet.")), flagCard(herds), letters && deadLetterCard(letters))));
    }),
  ]);
}

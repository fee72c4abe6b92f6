// A herd's animals, each beside what is usual for it.

import { animalAddress } from "../api.js";
import { empty, h, heading, note, put, table } from "../dom.js";
import { refreshSeconds } from "../period.js";
import { heard, when } from "../time.js";
import { MEASURES, count, percent, shownMeasures } from "../words.js";

const ROWS = 50, NOTABLE_CHANGE = 0.3, LEAST_HERD = 5;
const inWords = (change) => (Math.abs(change) < 0.05 ? "as usual" : `${percent(Math.abs(change))} ${change < 0 ? "less" : "more"}`);
const byName = new Intl.Collator("en", { numeric: true }).compare;

function columnsOf(page, reply) {
  const measured = shownMeasures(reply.measures).map(([name, { value, usual }]) => {
    const { title, format, daily } = MEASURES[name], change = (place) => (value[place] != null && usual[place] ? value[place] / usual[place] - 1 : null);
    // A far paddock or a wet day changes everyone's figures, so an animal stands out only from its herd's change.
    const changes = value.map((_, place) => change(place)).filter((each) => each != null).sort((a, b) => a - b);
    const shared = changes.length >= LEAST_HERD ? changes[changes.length >> 1] : 0;
    return {
      title,
      remark: Math.abs(shared) >= NOTABLE_CHANGE / 2 && `${title}, for the herd as a whole: ${inWords(shared)} than usual. `,
      key: (place) => (changes.length ? change(place) : value[place]),
      cell: (place) => value[place] == null ? "–" : [(usual[place] != null && daily ? daily : format)(value[place]),
        change(place) != null && h(Math.abs(change(place) - shared) >= NOTABLE_CHANGE * (1 + shared) ? "small.warning" : "small.quiet", inWords(change(place)))],
    };
  });
  return [
    { title: "Animal", cell: (place) => h("a", { href: animalAddress(reply.herd_id, reply.animal_id[place]) }, reply.animal_id[place]) },
    ...measured,
    { title: "Last heard", key: (place) => reply.heard_s[place] ?? 0, cell: (place) => (reply.heard_s[place] ? heard(reply.heard_s[place], page.herd.live) : "not lately") },
  ];
}

export default async function show(page) {
  const list = h("div.card.figures", empty("Loading…")), detail = h("span");
  const search = h("input", { type: "search", placeholder: "Find an animal", "aria-label": "Find an animal", oninput: () => draw() });
  let reply, sortedBy = 0, sign = 1, rows = ROWS;

  function draw() {
    if (!reply) return;
    const columns = columnsOf(page, reply), names = reply.animal_id, wanted = search.value.trim().toLowerCase();
    const keys = columns[sortedBy]?.key && names.map((_, place) => columns[sortedBy].key(place));
    const places = [...names.keys()].filter((place) => names[place].toLowerCase().includes(wanted))
      .sort((a, b) => (keys ? (keys[a] == null) - (keys[b] == null) || sign * (keys[a] - keys[b]) : sign * byName(names[a], names[b])));
    const sortBy = (place) => {
      [sortedBy, sign] = [place, place === sortedBy ? -sign : 1];
      draw();
      list.querySelectorAll("th button")[place].focus();
    };
    const headings = columns.map(({ title }, place) => h("th", { scope: "col", "aria-sort": place === sortedBy && (sign > 0 ? "ascending" : "descending") },
      h("button", { onclick: () => sortBy(place) }, title)));
    put(detail, `${count(names.length, "animal")} · the 24 hours to ${when(reply.end)}`);
    put(list, columns.some(({ remark }) => remark) && note(columns.map(({ remark }) => remark)),
      places.length ? table(headings, places.slice(0, rows).map((place) => columns.map(({ cell }) => cell(place)))) : empty(names.length ? "No animal has that name." : "This herd has no animals."),
      places.length > rows && h("button", { onclick: () => ((rows *= 4), draw()) }, `Show more of the ${places.length}`),
      columns.length > 2 && note("Each animal is compared with its own usual day in the week before, once it has three such days. Those in colour have changed unlike their herd. Choose a heading to sort by the change."));
  }

  put(page.root, heading(`Animals of ${page.herd.herd_id}`, detail, page.herdChoice(), search), list);
  await page.watch("v1/animals", { herd: page.herd.herd_id }, refreshSeconds(page), (newest) => ((reply = newest), draw()));
}

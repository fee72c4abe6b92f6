// Forms: a file, a field measurement, and a label of what an animal did.

import { PAGE_HEADER, UNREACHABLE, address, refusal, send, withQuery } from "../api.js";
import { attempt, card, empty, field, h, heading, iconButton, note, put, select } from "../dom.js";
import { MINUTE, between, local, now, seconds, zoneName } from "../time.js";
import { sentence } from "../words.js";

const USUAL_ACTIVITIES = ["grazing", "ruminating", "resting", "walking", "standing", "lying"];
const TIME_FORMATS = ["%d/%m/%Y %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %H:%M", "%m/%d/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M"];
const input = (name, attributes = {}) => h("input", { name, required: true, ...attributes });
const suggestions = (id, values = []) => h("datalist", { id }, values.map((value) => h("option", { value })));
const herdSelect = (page, attributes) => select(page.site.herds.map((each) => [each.herd_id, each.herd_id]), page.herd.herd_id, { name: "herd_id", ...attributes });

function form(label, fields, submit) {
  const button = h("button.primary", label), status = h("div", { role: "status" });
  const element = h("form", { onsubmit: (event) => {
    event.preventDefault();
    attempt(button, status, () => submit(Object.fromEntries(new FormData(element)), status));
  } }, fields, button, status);
  return element;
}

/** Unlike fetch, XMLHttpRequest tells how much has been sent. */
function upload(file, options, bar) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.open("POST", withQuery("v1/files", { name: file.name, ...options }));
    for (const header of Object.entries({ ...PAGE_HEADER, "Content-Type": "application/octet-stream" })) request.setRequestHeader(...header);
    request.upload.onprogress = ({ loaded, total }) => (loaded < total ? (bar.value = loaded / total) : bar.removeAttribute("value"));
    request.onload = () => (request.status === 200 ? resolve(request.response) : reject(refusal(request.status, request.response)));
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.send(file);
  });
}

function uploadCard(page) {
  const optional = (name, attributes) => input(name, { required: false, ...attributes });
  return card("Upload a file", note("A download from the collars' maker or from Movebank, or a table of positions, acceleration or measurements."),
    form("Upload", [
      field("File", input("file", { type: "file" })),
      field("Herd", optional("herd", { list: "herds" }), "For animals whose herd neither the file nor the site gives."),
      suggestions("herds", page.site.herds.map((each) => each.herd_id)),
      h("details", h("summary", "More about the file"), h("div.stack",
        field("Time zone of its times", optional("timezone", { list: "zones", placeholder: page.site.timezone })), suggestions("zones", Intl.supportedValuesOf("timeZone")),
        field("Order of its dates", optional("time_format", { list: "formats" }), "Only where 02/01 could be either. %d is the day, and %m the month."),
        suggestions("formats", TIME_FORMATS),
        field("Its columns", optional("column", { placeholder: "animal_id=Cow, time=GPS time" }), "Only those that are not understood by their names."),
        field("Species", optional("species")),
        field("Coordinate system of x and y", optional("crs", { placeholder: "EPSG:32733" })),
        field("Acceleration counts per g", optional("counts_per_g", { type: "number", step: "any" })))),
    ], async ({ file, ...options }, status) => {
      const bar = h("progress", { "aria-label": "Upload" });
      put(status, bar);
      const { name, herds, first_time: first, last_time: last, notes } = await upload(file, { ...options, column: options.column.split(",").map((each) => each.trim()) }, bar);
      return [h("p", `${name} was taken.`, first && ` It runs from ${between(first, last)}.`, herds.length > 0 && " Results follow shortly."), notes.map((text) => note(text)),
        herds.filter((herd) => herd !== "(no herd)").slice(0, 10).map((herd) => h("p", h("a", { href: address("map", { herd }) }, `Show ${herd}`)))];
    }));
}

function measurementCard(page, paddocks) {
  const value = input("value", { type: "number", step: "any", inputmode: "decimal" }), other = field("Its name", input("name", { required: false, placeholder: "sward_height_cm" }));
  const kind = select([["biomass_kg_ha", "Pasture (kg DM/ha)"], ["", "Something else"]], "biomass_kg_ha", {
    name: "variable", onchange: () => (other.querySelector("input").required = !(other.hidden = Boolean(kind.value))) });
  other.hidden = true;
  return card("Enter a field measurement", note("Pasture estimates learn from these. Measure where the herd is grazing."),
    form("Save the measurement", [
      field("What you measured", kind), other, field("Value", value), field("Herd", herdSelect(page)),
      paddocks.length > 0 && field("Paddock", select([["", "Not given"], ...paddocks.map((name) => [name, name])], "", { name: "paddock" })),
      field("When", input("time", { type: "datetime-local", value: local(clockOf(page.herd)).slice(0, 16) })),
    ], async (entered) => {
      const { herd_id, time } = entered;
      await send("POST", "v1/measurements", { herd_id, time, paddock: entered.paddock || null, variable: entered.variable || entered.name.trim(), value: Number(entered.value) });
      value.value = "";
      return `Saved: ${entered.value}.`;
    }));
}

/** A simulated herd has a clock of its own. */
const clockOf = (herd) => (herd.simulated && herd.last ? seconds(herd.last) : now());

async function labelCard(page) {
  const animals = suggestions("animals"), saved = h("div"), status = h("div", { role: "status" });
  const herd = herdSelect(page, { onchange: () => listAnimals() }), end = page.herd.live ? now() : (seconds(page.herd.last) ?? now());
  const time = (name, at) => input(name, { type: "datetime-local", step: 1, value: local(at) });
  const listAnimals = () => page.get("v1/positions", { herd: herd.value })
    .then(({ herds }) => put(animals, herds[0].animal_id.toSorted().map((value) => h("option", { value }))), () => put(animals));
  const withdraw = (label) => iconButton("minus", `Withdraw the label ${label.activity} of ${label.animal_id}`,
    ({ currentTarget }) => attempt(currentTarget, status, () => send("DELETE", `v1/labels/${label.id}`).then(refresh)));
  const refresh = await page.watch("v1/labels", { limit: 5 }, 300, ({ labels }) => put(saved, labels.length > 0 && [h("h3", "Latest labels"),
    h("ul.plain.divided", labels.map((label) => h("li.row", h("div.grow", h("p", `${label.animal_id}: ${label.activity}`), note(sentence(between(label.start, label.end)))), withdraw(label))))]));
  return card("Label what an animal did", note("Watch an animal that has an acceleration collar, and say what it did. The next activity model learns from it."),
    form("Save the label", [
      field("Herd", herd), field("Animal", input("animal_id", { list: animals.id, value: page.query.animal, onfocus: () => animals.children.length || listAnimals() })), animals,
      field("Activity", input("activity", { list: "activities", maxlength: 60 })), suggestions("activities", USUAL_ACTIVITIES),
      field("From", time("start", end - 5 * MINUTE)), field("Until", time("end", end)),
    ], async (label) => {
      await send("POST", "v1/labels", label);
      await refresh();
      return "The label is saved.";
    }), saved, status);
}

export default async function show(page) {
  if (!page.may.write) return put(page.root, heading("Add data"), empty("This token can only read. Adding data needs a staff or admin token."));
  const [labels, paddocks] = page.herd ? await Promise.all([labelCard(page), page.get("v1/paddocks")]) : [];
  const names = paddocks?.features.filter(({ properties }) => properties.kind === "paddock").map(({ properties }) => properties.name);
  put(page.root, heading("Add data", `Times are in ${zoneName()}.`), h("div.columns.three.top", uploadCard(page), page.herd && [measurementCard(page, names), labels]));
  if (page.query.animal) labels?.querySelector("[name=activity]").focus();
}

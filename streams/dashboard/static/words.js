// The service's names and numbers in plain words.

export function number(value, digits = Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 1 ? 1 : 2) {
  return value == null ? "–" : value.toLocaleString("en-GB", { maximumFractionDigits: digits });
}

export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const percent = (share) => `${number(100 * share, 0)}%`;
export const metres = (length) => (length >= 1000 ? `${number(length / 1000, 1)} km` : `${number(length, length < 10 ? 1 : 0)} m`);
export const hasAny = (values) => values?.some((value) => value != null);
export const groupBy = (items, keyOf) => items.reduce((groups, item) => {
  const key = keyOf(item);
  (groups.get(key) ?? groups.set(key, []).get(key)).push(item);
  return groups;
}, new Map());
export const sentence = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
export const inUnit = (unit) => (value) => `${number(value)} ${unit}`.trim();

export const PALETTE = ["green", "blue", "orange", "purple", "teal", "pink", "brown", "grey"];
const ACTIVITY_COLOURS = [[/rumin/i, "purple"], [/^(graz|forag|feed|eat|brows|active)/i, "green"], [/^(rest|lying|sleep|idle)/i, "blue"], [/^(walk|travel|run|fl[iy])/i, "orange"], [/^stand/i, "teal"]];
const colours = new Map();

/** The usual activities keep their colours on every site. No two share one while the palette lasts. */
export function activityColour(name) {
  if (!colours.has(name)) {
    const taken = [...colours.values()], usual = ACTIVITY_COLOURS.find(([pattern]) => pattern.test(name))?.[1];
    const spare = ["pink", "brown", "teal", "purple", "orange", "blue", "green"].find((each) => !taken.includes(each));
    colours.set(name, usual && !taken.includes(usual) ? usual : (spare ?? usual ?? "grey"));
  }
  return colours.get(name);
}

const share = { format: percent, daily: (value) => `${number(24 * value, 1)} h`, min: 0 };
const reported = { format: (value) => `${number(value, 0)} min/report`, axis: inUnit("min"), min: 0, about: "Minutes in each of the collar's own reports." };

/** `daily` writes a mean as a day's total. One with `unless` is left out where that other says the same. */
export const MEASURES = {
  grazing: { ...share, title: "Grazing" },
  ruminating: { ...share, title: "Ruminating" },
  resting: { ...share, title: "Resting" },
  grazing_min: { ...reported, title: "Grazing, by the collar", unless: "grazing" },
  rumination_min: { ...reported, title: "Ruminating, by the collar", unless: "ruminating" },
  walked_m_h: { title: "Distance walked", format: (value) => `${metres(value)}/h`, daily: (value) => metres(24 * value), min: 0,
    about: "From fix to fix, so slow collars see less of it, and GPS error adds to it." },
  from_others_m: { title: "Gap to the others", format: metres, min: 0, about: "Its mean distance from the rest of the herd." },
  effort_m_s2: { title: "Effort", format: inUnit("m/s²"), min: 0, about: "How hard the collar is moved about (VeDBA)." },
  temperature_c: { title: "Collar temperature", format: inUnit("°C") },
  battery_percent: { title: "Battery", format: (value) => `${number(value, 0)}%`, min: 0, max: 100, plain: true },
  battery_v: { title: "Battery voltage", format: (value) => `${number(value, 2)} V`, plain: true, unless: "battery_percent" },
};

export const shownMeasures = (measures) => Object.entries(MEASURES).filter(([name, { unless }]) => measures[name] && !measures[unless]).map(([name]) => [name, measures[name]]);

export const UNTRAINED = "With no trained model, time that is active but not travelling is taken to be grazing.";
export const RANGES = [[2, "2 days"], [7, "Week"], [30, "Month"]];

export function variable(name) {
  if (name === "biomass_kg_ha") return { title: "Pasture", format: inUnit("kg/ha") };
  return { title: sentence(name), format: inUnit("") };
}

export const SEVERITIES = { critical: "Urgent", warning: "Check soon", info: "For information" };
export const STATES = { open: "Open", acknowledged: "Acknowledged", resolved: "Resolved" };

export const FLAGS = {
  bad_time: "No time, or an impossible one",
  future: "Dated in the future",
  week_rollover: "Dated 19 years early by the GPS",
  missing_value: "A value is missing",
  marked_invalid: "Marked as bad by the collar",
  undeployed: "The collar was on no animal",
  duplicate: "Sent twice",
  conflict: "Two different values for one moment",
  out_of_range: "Not a place on Earth",
  zero_position: "At 0, 0",
  hdop: "Poor satellite signal",
  jump: "Too far from the fix before",
  mixed_coordinates: "In other coordinates than the herd's",
  implausible_units: "Acceleration in the wrong unit",
  second_sensor: "From a second sensor on the animal",
  stuck: "The sensor is stuck",
  saturated: "The sensor is at its limit",
};

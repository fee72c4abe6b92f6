// Elements are built from nodes and text alone, so no name from a collar or a file can become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

/** Replaces an element's children. Lists are flattened, and false, null and "" are left out. */
export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** `tag` may carry classes, as in "p.quiet.small". The attributes may be left out. */
export function h(tag, ...rest) {
  const [name, ...classes] = tag.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return fill(document.createElement(name), { class: classes.join(" ") || null, ...attributes }, rest);
}

export function svg(name, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

const ICONS = {
  map: "M12 21s7-6 7-11a7 7 0 0 0-14 0c0 5 7 11 7 11zM12 8a2 2 0 1 0 .01 0",
  incidents: "M6 16v-5a6 6 0 0 1 12 0v5l2 2H4zM10 21h4",
  herd: "M4 20V4M4 20h16M8 15l4-5 3 3 5-6",
  animals: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  health: "M3 12h4l3-7 4 14 3-7h4",
  add: "M12 5v14M5 12h14",
  models: "M12 3l9 5-9 5-9-5zM3 14l9 5 9-5",
  minus: "M5 12h14",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  play: "M8 5l11 7-11 7z",
  pause: "M8 5v14M16 5v14",
};

export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
export const iconButton = (name, label, onclick) => h("button", { type: "button", "aria-label": label, title: label, onclick }, icon(name));
export const swatch = (colour, shape = "dot") => h(`span.swatch.${shape}`, { style: { background: `var(--${colour})` } });
export const card = (title, ...children) => h("section.card", h("h2", title), children);
export const note = (...children) => h("p.quiet.small", children);
export const empty = (...children) => h("p.empty", children);
export const pill = (tone, text) => h(`span.pill.${tone}`, text);
export const field = (label, input, hint) => h("label", label, input, hint && h("small.quiet", hint));
export const tile = (label, value, ...details) => h("div.card", note(label), h("strong", value), details.map((each) => each && note(each)));
export const heading = (title, detail, ...controls) => h("div.row", h("div.grow", h("h1", title), detail && h("p.quiet", detail)), controls);

/** `options` are pairs of a value and its words. */
export function select(options, chosen, attributes = {}) {
  return h("select", attributes, options.map(([value, text]) => h("option", { value, selected: String(value) === String(chosen) }, text)));
}

export function tabs(label, options, chosen, addressOf) {
  const link = ([value, text]) => h("a", { href: addressOf(value), "aria-current": String(value) === String(chosen) && "true" }, text);
  return h("nav.tabs", { "aria-label": label }, options.map(link));
}

export function table(headings, rows) {
  const head = headings.map((each) => (each instanceof HTMLTableCellElement ? each : h("th", { scope: "col" }, each)));
  const body = rows.map((cells) => h("tr", cells.map((cell) => h("td", cell))));
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Runs what a button asks for, and says in `status` how it went. */
export async function attempt(button, status, action) {
  button.disabled = true;
  put(status);
  try {
    const told = await action();
    put(status, told && h("div.good", told));
  } catch (error) {
    put(status, h("div.critical", error.message));
  } finally {
    button.disabled = false;
  }
}

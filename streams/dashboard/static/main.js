// The frame: who is signed in, the tabs, and which page the address asks for.

import { address, get, send, watch } from "./api.js";
import { card, empty, h, icon, note, put, select } from "./dom.js";
import { setClock, zoneName } from "./time.js";
import { metres } from "./words.js";

const PAGES = {
  map: { title: "Map" },
  incidents: { title: "Incidents" },
  herd: { title: "Herd" },
  animals: { title: "Animals" },
  animal: { title: "Animal", under: "animals" },
  health: { title: "Data health", tab: [h("span.wide", "Data health"), h("span.narrow", "Data")] },
  add: { title: "Add data", tab: [h("span.wide", "Add data"), h("span.narrow", "Add")], needs: "write" },
  models: { title: "Models", wide: true },
};
const NEED_A_HERD = ["map", "herd", "animals", "animal"];
const main = document.querySelector("main"), badge = h("span.count", { hidden: true });
const forever = new AbortController().signal;
let site, leaving, lastHerd, recount, openIncidents = 0, pageTitle = "";

const may = {
  get exact() { return !site.you.coarse_m && !site.you.delay; },
  get write() { return site.you.role !== "viewer"; },
};

function drawFrame() {
  document.getElementById("site-name").textContent = site.name ?? "herdstream";
  const links = Object.entries(PAGES).filter(([, page]) => !page.under && (!page.needs || may[page.needs]));
  put(document.getElementById("pages"), links.map(([name, page]) =>
    h(page.wide ? "a.wide" : "a", { href: address(name), "data-page": name }, icon(name), page.tab ?? page.title, name === "incidents" && badge)));
  const { name, role, coarse_m, delay } = site.you;
  put(document.querySelector("#account div"),
    h("p", "Signed in as ", h("strong", name), ` (${role})`),
    note(`Times are in ${zoneName()}.`, coarse_m && ` Positions are rounded to ${metres(coarse_m)}.`, delay && ` Data are shown ${delay} late.`),
    h("a.narrow", { href: address("models") }, "Models"),
    h("button", { onclick: () => send("POST", "signout").finally(() => location.reload()) }, "Sign out"));
}

function showTitle() {
  document.title = `${openIncidents ? `(${openIncidents}) ` : ""}${pageTitle} · ${site.name ?? "herdstream"}`;
}

/** What a page is given. */
function context(name, id, query, signal) {
  const entry = (herdId) => site.herds.find((each) => each.herd_id === herdId);
  const herd = entry(query.herd) ?? entry(lastHerd) ?? site.herds[0];
  if (entry(query.herd)) lastHerd = query.herd;
  return {
    id, query, signal, may, entry,
    root: h("div.page"),
    get site() { return site; },
    get herd() { return herd && (entry(herd.herd_id) ?? herd); },
    get: (path, parameters) => get(path, parameters, signal),
    watch: (path, parameters, seconds, show) => watch(path, parameters, seconds, signal, show),
    recount: () => recount?.(),
    herdChoice: (kept = {}) => site.herds.length > 1 && select(site.herds.map((each) => [each.herd_id, each.herd_id]), herd.herd_id, {
      "aria-label": "Herd", onchange: (event) => (location.hash = address(name, { ...kept, herd: event.target.value })),
    }),
  };
}

function noData(page) {
  put(page.root, h("h1", "No animals yet"), card("Getting started",
    empty(site.you.delay ? `Data appear here once they are ${site.you.delay} old.` : "Animals appear here as soon as their collars' data arrive."),
    may.write && h("p", h("a.button", { href: address("add") }, "Upload a file"))));
}

async function route() {
  const [, asked, id, search] = location.hash.match(/^#\/(\w*)(?:\/([^?]*))?\??(.*)/) ?? [];
  const name = Object.hasOwn(PAGES, asked) ? asked : "map";
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  const page = context(name, id, Object.fromEntries(new URLSearchParams(search)), signal);
  for (const link of document.querySelectorAll("#pages a")) {
    link.ariaCurrent = link.dataset.page === (PAGES[name].under ?? name) ? "page" : null;
  }
  document.getElementById("account").open = false;
  pageTitle = page.query.animal && name === "animal" ? page.query.animal : PAGES[name].title;
  showTitle();
  main.ariaBusy = "true";
  try {
    const show = NEED_A_HERD.includes(name) && !site.herds.length ? noData : (await import(`./pages/${name}.js`)).default;
    if (signal.aborted) return;
    put(main, page.root).focus({ preventScroll: true });
    scrollTo(0, 0);
    await show(page);
  } catch (error) {
    if (signal.aborted) return;
    put(main, h("div.page", h("h1", "This page cannot be shown"), empty(error.message), h("p", h("button", { onclick: () => location.reload() }, "Try again"))));
  }
  if (!signal.aborted) main.ariaBusy = "false";
}

function takeSite(reply) {
  const herdsOf = (each) => JSON.stringify(each.herds.map((herd) => [herd.herd_id, !herd.last]));
  const hasNewHerds = site && herdsOf(site) !== herdsOf(reply);
  site = reply;
  setClock(site.timezone, site.now);
  // A form that is being filled in is left alone.
  if (hasNewHerds && !main.querySelector("form")) route();
}

try {
  await watch("v1/site", {}, () => Math.max(5, site.herds.length / 10), forever, takeSite);
  drawFrame();
  addEventListener("hashchange", route);
  route();
} catch (error) {
  put(main, h("div.page", h("h1", "The dashboard cannot be shown"), empty(error.message)));
}
if (site) {
  recount = await watch("v1/incidents", { state: "open", limit: 1 }, 5, forever, ({ counts }) => {
    openIncidents = counts.open ?? 0;
    Object.assign(badge, { hidden: !openIncidents, textContent: openIncidents > 99 ? "99+" : openIncidents });
    showTitle();
  });
}

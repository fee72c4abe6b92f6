// The fitted models: which version of each kind is in use, and changing that.

import { send } from "../api.js";
import { attempt, empty, h, heading, note, pill, put } from "../dom.js";
import { date, when } from "../time.js";
import { sentence } from "../words.js";

export default async function show(page) {
  const body = h("div.columns.top"), mayChange = page.site.you.is_operator;
  const statuses = Object.fromEntries(Object.keys(page.site.kinds).map((kind) => [kind, h("div", { role: "status" })]));
  let refresh;

  function action(kind, label, question, path) {
    const change = async () => {
      put(statuses[kind], note("Checking…"));
      const { active } = await send("POST", path);
      await refresh();
      return active ? `${active} is now in use.` : "No version is in use now.";
    };
    return h("button", { onclick: ({ currentTarget }) => confirm(question) && attempt(currentTarget, statuses[kind], change) }, label);
  }

  function entry({ version, kind, active, score, fitted, first_time: first, last_time: last, simulated, problem, stale }) {
    return h("li.row", h("div.grow",
      h("div.row", h("strong", version), active && pill("good", "In use"), stale && pill("warning", "Needs refitting"), simulated && pill("info", "Simulated data")),
      score && h("p", sentence(score)),
      note([fitted && `Fitted ${when(fitted)}`, first && last && `on data from ${date(first)} to ${date(last)}`].filter(Boolean).join(" ")),
      stale && h("p.warning.small", sentence(stale)), problem && h("p.critical.small", `Cannot be used: ${problem}`)),
    mayChange && (active ? action(kind, "Roll back", `Withdraw ${version}, and go back to the version before it?`, `v1/models/${kind}/rollback`)
      : !problem && action(kind, "Publish", `Use ${version} from now on?`, `v1/models/${encodeURIComponent(version)}/publish`)));
  }

  put(page.root, heading("Models", `Scores are on data that the model was not fitted to.${mayChange ? "" : " An admin of every herd can publish a version or roll it back."}`), body);
  refresh = await page.watch("v1/models", {}, 30, ({ versions }) => put(body, Object.entries(page.site.kinds).map(([kind, { title, about }]) => {
    const own = versions.filter((each) => each.kind === kind);
    return h("section.card", h("div", h("h2", title), note(about)),
      own.length ? h("ul.plain.divided", own.map(entry)) : empty("None has been fitted. ", h("code", `herdstream fit ${kind}`), " makes one."), statuses[kind]);
  })));
}

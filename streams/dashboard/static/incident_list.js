// Incidents as links, for the inbox, the map and an animal's page.

import { h, note } from "./dom.js";
import { when } from "./time.js";
import { SEVERITIES, STATES } from "./words.js";

export const tone = (incident) => (incident.state === "resolved" || !Object.hasOwn(SEVERITIES, incident.severity) ? "quiet" : incident.severity);

export function incidentList(incidents, withHerd = false) {
  return h("ul.plain", incidents.map((incident) => h("li", h(`a.incident.${tone(incident)}`, { href: `#/incidents/${encodeURIComponent(incident.id)}` },
    h("strong", incident.title),
    note([incident.state === "open" ? SEVERITIES[incident.severity] : STATES[incident.state], withHerd && incident.herds.join(", "), `since ${when(incident.opened)}`]
      .filter(Boolean).join(" · "))))));
}

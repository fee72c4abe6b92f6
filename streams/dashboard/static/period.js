// The choice of days that the herd's and an animal's pages show.

import { address } from "./api.js";
import { h, tabs } from "./dom.js";
import { DAY, seconds } from "./time.js";
import { RANGES } from "./words.js";

export function period(page) {
  const { query, herd } = page, usual = herd.step_s > 2 * 3600 ? 7 : 2;
  return { days: RANGES.find(([days]) => days === Number(query.days))?.[0] ?? usual, end: Number(query.end) || null };
}

export function periodControls(page, name, kept) {
  const { days, end } = period(page), first = seconds(page.herd.first), last = seconds(page.herd.last);
  const step = (sign, text, label, isPossible) => {
    const to = Math.round((end ?? last) + sign * days * DAY);
    return isPossible && h("a.button", { href: address(name, { ...kept, days, end: to < last - 60 ? to : null }), "aria-label": label, title: label }, text);
  };
  return h("div.row", step(-1, "‹", "Earlier", (end ?? last) - days * DAY > first),
    tabs("Period", RANGES, days, (each) => address(name, { ...kept, days: each, end })), step(1, "›", "Later", end));
}

/** Played herds run many times faster than the clock. */
export const refreshSeconds = (page) => (page.herd.simulated ? 15 : 60);

// A herd's day: what it did, how it kept together, and its pasture.

import { address } from "../api.js";
import { chart } from "../chart.js";
import { card, empty, h, heading, note, put, tile } from "../dom.js";
import { period, periodControls, refreshSeconds } from "../period.js";
import { DAY, between, duration, seconds, when } from "../time.js";
import { MEASURES, UNTRAINED, activityColour, count, hasAny, inUnit, metres, number, percent, sentence, variable } from "../words.js";

// An index counts once its whole interval clears this.
const CLEARLY = 0.05;
const last = (values) => values?.findLast((value) => value != null);

function tiles({ budget, measures, environment, start, end }) {
  const isWholeDay = seconds(end) - seconds(start) >= DAY, walked = budget.walked_m_h.filter((value) => value != null);
  const spread = measures.values.spread_m?.findLastIndex((value) => value != null);
  const activities = Object.entries(budget.overall).sort((a, b) => b[1] - a[1]).slice(0, 4);
  return h("div.tiles",
    activities.map(([name, share]) => tile(sentence(name), isWholeDay ? `${number(24 * share, 1)} h` : percent(share), isWholeDay ? "a day, per animal" : "of the time")),
    walked.length > 0 && tile("Distance walked", MEASURES.walked_m_h[isWholeDay ? "daily" : "format"](walked.reduce((a, b) => a + b) / walked.length), isWholeDay ? "a day, per animal" : "per animal"),
    spread >= 0 && tile("Spread", metres(measures.values.spread_m[spread]), when(measures.time_s[spread])),
    environment.filter((each) => hasAny(each.values.estimate)).slice(0, 2).map(({ variable: name, values }) =>
      tile(variable(name).title, variable(name).format(last(values.estimate)), `likely ${number(last(values.low))} to ${number(last(values.high))}`)));
}

function budgetCards({ budget }) {
  const { period_s: length, shares } = budget, time = budget.time_s.map((each) => each + length / 2);
  const frame = { start: budget.time_s[0], end: budget.time_s.at(-1) + length, period: length, min: 0 };
  const series = Object.entries(shares).map(([name, value]) => ({ label: sentence(name), colour: activityColour(name), shape: "bars", time, value }));
  const walked = MEASURES.walked_m_h;
  return [
    series.length > 0 && card("What the herd did", chart({ ...frame, title: "Share of time in each activity", series, format: percent, max: 1 }), "active" in shares && note(UNTRAINED)),
    budget.walked_m_h.filter((value) => value != null).length > 1 && card(walked.title, chart({ ...frame, title: walked.title, format: walked.format,
      series: [{ label: "Mean per animal", colour: "teal", shape: "bars", time, value: budget.walked_m_h }] }), note(walked.about)),
  ];
}

function groupCards({ measures, start, end }) {
  const { time_s: time, values } = measures;
  const plot = (title, format, lines, about, max) => lines.some(([name]) => hasAny(values[name])) && card(title,
    chart({ title, start, end, format, min: 0, max, series: lines.filter(([name]) => values[name]).map(([name, label, colour]) => ({ label, colour, time, value: values[name] })) }),
    note(about));
  return [
    plot("Spread", metres, [["spread_m", "Spread", "blue"]], "How far apart the animals are."),
    plot("Speed of the herd", inUnit("m/s"), [["speed_m_s", "Speed", "orange"]], "How fast the herd moves as a whole."),
    plot("Heading the same way", percent, [["polarisation", "Alike (polarisation)", "green"], ["directedness", "Keeping a course (directedness)", "purple"]],
      "Near 100%, all face one way and hold it.", 1),
    plot("Shape of the herd", percent, [["elongation", "Strung out (elongation)", "brown"]], "0% is a round bunch, and 100% a line.", 1),
  ];
}

function correlationCard({ correlation, start, end }) {
  const { time_s: time, values, regime_changes: marks } = correlation, title = "Moving together";
  if (!time.length) return null;
  const index = (name, label, colour) => ({ label, colour, time, value: values[name], low: values[`${name}_low`], high: values[`${name}_high`] });
  const isClear = (name) => Math.min(values[name].at(-1), values[`${name}_low`].at(-1)) > CLEARLY;
  const shared = [isClear("drift") && "travelling one way together", isClear("diffusion") && "starting, stopping and turning together"].filter(Boolean);
  return card(title,
    h("p", `${sentence(when(time.at(-1)))}: `, shared.length ? `the animals were ${shared.join(", and ")}.` : "there was no clear sign of shared movement.",
      marks.length > 0 && ` The pattern last changed ${when(marks.at(-1))}.`),
    chart({ title, start, end, format: percent, min: 0, max: 1, height: 220, marks, marksLabel: "Change of pattern",
      series: [index("drift", "Travelling one way (drift)", "orange"), index("diffusion", "Moving in step (diffusion)", "blue")] }),
    note(`The share of the animals' movement that they have in common, lately over steps of ${duration(values.step_s.at(-1))}. Bands are 95% intervals. A line is at 0 where the data fit as well without it.`));
}

function estimateCard(page, { start, end }, estimate) {
  const { title, format } = variable(estimate.variable), { time_s: time, values, measured } = estimate;
  const series = [
    measured.time_s.length > 0 && { label: "Measured", colour: "ink", shape: "dots", time: measured.time_s, value: measured.values.value },
    hasAny(values.estimate) && { label: "Estimate, with its 95% range", colour: "green", time, value: values.estimate, low: values.low, high: values.high },
  ].filter(Boolean);
  const learnt = count(estimate.measurements, "measurement");
  return card(title,
    series.length > 0 && chart({ title, start, end: Math.max(seconds(end), ...measured.time_s), format, axis: number, series }),
    note(!hasAny(values.estimate) ? "There is no estimate yet. It takes eight measurements."
      : estimate.model === "mean" ? `This is only the mean of ${learnt}: the herd's behaviour has not yet been shown to tell more.`
        : "Estimated from how the herd behaves, and corrected by your measurements."),
    page.may.write && h("a", { href: address("add", { herd: page.herd.herd_id }) }, "Enter a measurement"));
}

function lackingCard(page, { budget, measures, correlation, environment }) {
  const lacking = [
    !Object.keys(budget.shares).length && ["Activity", "GPS alone cannot tell grazing from resting. It needs collars that send three seconds of acceleration or more at a time, and appears after each full hour."],
    !measures.time_s.length && ["Spread and shape", "They need two animals or more with positions at the same time. Solitary species have none."],
    !correlation.time_s.length && ["Moving together", "It needs two animals or more, followed together for at least ten fixes."],
    !environment.length && ["Pasture", "It is estimated from how the herd behaves, once you have taken field measurements. ",
      page.may.write && h("a", { href: address("add", { herd: page.herd.herd_id }) }, "Enter one")],
  ].filter(Boolean);
  return lacking.length > 0 && card("Not available for this period", lacking.map(([name, ...why]) => h("p.quiet", h("strong", `${name}. `), why)));
}

export default async function show(page) {
  const herd = page.herd.herd_id, body = h("div.stack", empty("Loading…")), detail = h("span"), asked = period(page);
  put(page.root, heading(herd, detail, page.herdChoice({ days: page.query.days }), periodControls(page, "herd", { herd })), body);
  await page.watch("v1/herd", { herd, ...asked }, refreshSeconds(page), (reply) => {
    put(detail, [count(page.herd.animals, "animal"), ...page.herd.species, between(reply.start, reply.end)].join(" · "));
    const pasture = reply.environment.map((each) => estimateCard(page, reply, each));
    const blocks = [tiles(reply), h("div.columns", budgetCards(reply)), correlationCard(reply), h("div.columns", pasture, groupCards(reply)), lackingCard(page, reply)];
    put(body, blocks.filter((block) => block?.children?.length));
  });
}

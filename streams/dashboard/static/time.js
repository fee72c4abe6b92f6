// Times are Unix seconds, and are shown in the site's zone whatever the browser's is.

export const MINUTE = 60, HOUR = 3600, DAY = 86400;
let zone = "UTC", aheadSeconds = 0;
const formats = new Map();

export function setClock(timezone, serviceNow) {
  // A browser can be older than the zone's name.
  try {
    zone = new Intl.DateTimeFormat("en", { timeZone: timezone }) && timezone;
  } catch {
    zone = "UTC";
  }
  aheadSeconds = seconds(serviceNow) - Date.now() / 1000;
}

export const zoneName = () => zone.replaceAll("_", " ");
export const seconds = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);
export const now = () => Date.now() / 1000 + aheadSeconds;

function formatter(options, locale = "en-GB") {
  const key = zone + locale + JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat(locale, { timeZone: zone, hourCycle: "h23", ...options }));
  return formats.get(key);
}

const written = (time, options) => formatter(options).format(1000 * seconds(time));
export const clock = (time) => written(time, { hour: "2-digit", minute: "2-digit" });
export const dayAndMonth = (time) => written(time, { day: "numeric", month: "short" });

export function date(time) {
  const [year, thisYear] = [time, now()].map((each) => written(each, { year: "numeric" }));
  return year === thisYear ? `${written(time, { weekday: "short" })} ${dayAndMonth(time)}` : `${dayAndMonth(time)} ${year}`;
}

export const when = (time) => `${date(time) === date(now()) ? "today" : date(time)}, ${clock(time)}`;
export const between = (start, end) => `${when(start)} to ${date(start) === date(end) ? clock(end) : when(end)}`;

/** As a datetime-local field holds it. */
export function local(time) {
  const options = { year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit" };
  const part = Object.fromEntries(formatter(options).formatToParts(1000 * seconds(time)).map((each) => [each.type, each.value]));
  return `${part.year}-${part.month}-${part.day}T${part.hour}:${part.minute}:${part.second}`;
}

const offset = (time) => Date.parse(`${local(time)}Z`) / 1000 - Math.floor(time);
const fromWallClock = (wall) => wall - offset(wall - offset(wall));
export const fromLocal = (text) => fromWallClock(Date.parse(`${text}Z`) / 1000);

export function duration(length) {
  const [size, unit] = length < 90 ? [1, "s"] : length < 90 * MINUTE ? [MINUTE, "min"] : length < 2 * DAY ? [HOUR, "h"] : [DAY, "days"];
  return `${Math.round(length / size)} ${unit}`;
}

/** How long ago for a live herd. Stored and played herds have their own dates. */
export function heard(time, live) {
  const age = now() - seconds(time);
  return !live ? when(time) : age < 10 ? "just now" : `${duration(age)} ago`;
}

const TICK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 5760, 10080, 20160].map((minutes) => minutes * MINUTE);

/** At most about `most` round local times, each with its words. */
export function ticks(start, end, most) {
  const step = TICK_STEPS.find((each) => (end - start) / each <= most) ?? DAY * Math.ceil((end - start) / most / DAY);
  const found = [];
  for (let wall = Math.ceil((start + offset(start)) / step) * step; fromWallClock(wall) <= end; wall += step) {
    const time = fromWallClock(wall);
    found.push([time, wall % DAY ? clock(time) : dayAndMonth(time)]);
  }
  return found;
}

// Requests to the service. Addresses are relative, so that it also works under a proxy's path.

export const PAGE_HEADER = { "X-Herdstream-Page": "1" };
export const UNREACHABLE = "The service cannot be reached.";

export function withQuery(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
  return text ? `${path}?${text}` : path;
}

export const address = (page, query) => withQuery(`#/${page}`, query);
export const animalAddress = (herd, animal) => address("animal", { herd, animal });

export function refusal(status, body) {
  // Loading the page again brings the sign-in form.
  if (status === 401) location.reload();
  const detail = typeof body?.detail === "string" ? body.detail : `the service answered ${status}`;
  // A file's name keeps its letters.
  return new Error(detail.replace(/^[a-z](?=[a-z]*:? )/, (letter) => letter.toUpperCase()).replace(/\.?$/, "."));
}

async function request(url, options) {
  const reply = await fetch(url, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(UNREACHABLE);
  });
  if (!reply.ok && reply.status !== 304) throw refusal(reply.status, await reply.json().catch(() => null));
  return reply;
}

export const get = async (path, query, signal) => (await request(withQuery(path, query), { signal })).json();

export async function send(method, path, body) {
  const headers = { ...PAGE_HEADER, ...(body && { "Content-Type": "application/json" }) };
  const reply = await request(path, { method, headers, body: body && JSON.stringify(body) });
  return reply.status === 204 ? null : reply.json();
}

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));

/** Repeats an action until the signal ends, but not while the tab is hidden. `seconds` may be a function. */
export async function every(seconds, signal, action) {
  const gap = () => (document.hidden ? 1 : typeof seconds === "function" ? seconds() : seconds);
  for (await pause(gap()); !signal.aborted; await pause(gap())) if (!document.hidden) await action();
}

const troubles = new Map();

function tell(asker, trouble) {
  if (trouble) troubles.set(asker, trouble);
  else troubles.delete(asker);
  const banner = document.getElementById("trouble");
  banner.hidden = !troubles.size;
  banner.textContent = troubles.size ? `${[...troubles.values()][0]} What you see may be out of date.` : "";
}

/**
 * Shows a reply now, and again whenever it has changed, until the signal ends.
 * Resolves after the first showing, to a function that asks again at once.
 */
export async function watch(path, query, seconds, signal, show) {
  let shown, asked = 0;
  async function ask() {
    const turn = ++asked;
    const reply = await request(withQuery(path, query), { signal, headers: shown?.tag ? { "If-None-Match": shown.tag } : {} });
    if (reply.status === 304) return;
    const text = await reply.text();
    if (turn < asked || signal.aborted || text === shown?.text) return;
    shown = { text, tag: reply.headers.get("ETag") };
    show(JSON.parse(text));
  }
  await ask();
  signal.addEventListener("abort", () => tell(ask, null));
  every(seconds, signal, () => ask().then(() => tell(ask, null), (error) => tell(ask, !signal.aborted && error.message)));
  return ask;
}

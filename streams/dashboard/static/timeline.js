// The map's time slider. Its time is null while it follows the newest data.

import { pause } from "./api.js";
import { h, icon, iconButton, put } from "./dom.js";
import { fromLocal, local, when } from "./time.js";

const STEPS = 480, PLAY_PAUSE_S = 0.25;

export class Timeline {
  time = null;
  #end = null;
  #playing = false;

  /** `extent()` gives the first and last times that have data, `reach()` the slider's length. `show` may be slow. */
  constructor({ extent, reach, show, signal, time }) {
    Object.assign(this, { extent, reach, show, signal });
    this.slider = h("input", { type: "range", min: 0, max: STEPS, value: STEPS, "aria-label": "Time", oninput: () => this.#slid() });
    this.field = h("input", { type: "datetime-local", "aria-label": "Go to a date and time", onchange: () => this.#typed() });
    this.play = iconButton("play", "Play", () => this.#togglePlay());
    this.newest = h("button.newest", { onclick: () => (this.#stop(), this.#go(null)) }, "Newest");
    this.element = h("div.timeline.row", this.play, this.slider, this.field, this.newest);
    this.#place(time);
  }

  get #span() {
    const [first, last] = this.extent(), end = Math.min(this.#end ?? last, last);
    return [Math.max(first, end - this.reach()), end];
  }

  /** A time outside the slider moves the slider along. */
  #place(time) {
    const [first, last] = this.extent();
    this.time = time == null || time >= last ? null : Math.max(Math.round(time), first);
    if (this.time == null) this.#end = null;
    else if (this.time < this.#span[0] || this.time > this.#span[1]) this.#end = Math.min(this.time + this.reach() / 2, last);
    else this.#end = this.#span[1];
    this.update();
  }

  update() {
    const [start, end] = this.#span, time = this.time ?? end;
    this.slider.value = end > start ? (STEPS * (time - start)) / (end - start) : STEPS;
    this.slider.ariaValueText = when(time);
    if (document.activeElement !== this.field) this.field.value = local(time).slice(0, 16);
    this.newest.disabled = this.time == null;
  }

  /** One showing runs at a time, and the last time that was asked for is always shown. */
  async #go(time) {
    this.#place(time);
    if (this.showing) return this.showing;
    this.showing = (async () => {
      for (let shown; shown !== this.time && !this.signal.aborted;) await this.show((shown = this.time));
    })();
    await this.showing.finally(() => (this.showing = null));
  }

  #slid() {
    const [start, end] = this.#span;
    this.#stop();
    this.#go(start + ((end - start) * this.slider.value) / STEPS);
  }

  #typed() {
    this.#stop();
    if (this.field.value) this.#go(fromLocal(this.field.value));
  }

  #stop() {
    this.#playing = false;
    put(this.play, icon("play")).ariaLabel = this.play.title = "Play";
  }

  async #togglePlay() {
    if (this.#playing) return this.#stop();
    const run = (this.#playing = Symbol()), step = (this.#span[1] - this.#span[0]) / STEPS * 2;
    put(this.play, icon("pause")).ariaLabel = this.play.title = "Pause";
    for (let time = this.time ?? this.#span[0]; this.#playing === run && !this.signal.aborted; time += Math.max(step, 1)) {
      await Promise.all([this.#go(time), pause(PLAY_PAUSE_S)]);
      if (this.time == null && this.#playing === run) this.#stop();
    }
  }
}

// A small map of one animal's recent track, for its page and its incidents.

import { trackShape } from "./map_drawing.js";
import { MapView } from "./map_view.js";
import { between } from "./time.js";

/** With no animal, the whole herd's tracks. Gives the element at once, and fills it when the data come. */
export function trackMap(page, { herd, animal, hours, end }) {
  const view = new MapView({ label: `Map of the track of ${animal ?? herd}`, baseMap: page.site.base_map, inPage: true });
  Promise.all([page.get("v1/tracks", { herd, animal, hours, end }), page.get("v1/paddocks")]).then(([{ tracks }, paddocks]) => {
    if (!tracks.length) return void (view.notice.textContent = "No positions in this time.");
    view.planar = tracks[0].planar;
    const shapes = tracks.map((track) => trackShape(view, track, "grey", Boolean(animal)));
    const times = tracks.flatMap((track) => [track.time_s[0], track.time_s.at(-1)]);
    view.notice.textContent = `Track from ${between(Math.min(...times), Math.max(...times))}`;
    view.show({
      tracks: shapes,
      dots: shapes.map(({ points }, place) => ({ at: points.at(-1), colour: "green", name: tracks[place].animal_id })),
      shapes: view.planar ? [] : view.outlines(paddocks.features),
    });
  }, (error) => (view.notice.textContent = error.message));
  return view.element;
}

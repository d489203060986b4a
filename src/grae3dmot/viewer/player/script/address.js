// Going to a moment: by a link's #sequence=…&frame=…&track=…&object=…, or by a name.

import { byId } from "./dom.js";
import { say } from "./notices.js";

/** @import { Camera } from "./camera.js" */
/** @import { Player } from "./player.js" */
/** @import { Track } from "./tracks.js" */

const ADDRESS_DELAY_MS = 300; // browsers limit how often an address may change

/**
 * @param {Player} player
 * @param {Camera} camera
 */
export async function mountAddress(player, camera) {
  const choice = byId("sequence", HTMLSelectElement);
  for (const { title } of player.header.sequences) choice.add(new Option(title));
  choice.hidden = choice.length === 1 && !player.header.sequences[0].title;
  choice.onchange = () => player.open(choice.selectedIndex);
  player.on(["sequence"], () => {
    choice.selectedIndex = player.sequence.index;
  });

  const search = byId("find", HTMLInputElement);
  search.onkeydown = ({ key }) => {
    if (key !== "Enter" || !search.value.trim()) return;
    const [name, { tracks }] = [search.value.trim(), player];
    // The picture shows only the end of a long id.
    const ending = /^\d+$/.test(name) ? `_${name}` : name;
    const track =
      tracks.named(name) ?? tracks.all.find((t) => !t.joinedTo && t.name.endsWith(ending));
    if (!track) return say(`This sequence has no track ${name}.`);
    search.blur();
    camera.closeIn();
    player.show(track, frameWithin(player, track));
  };

  let timer = 0;
  player.on(["frame", "selection"], () => {
    clearTimeout(timer);
    timer = setTimeout(() => history.replaceState(null, "", addressOf(player)), ADDRESS_DELAY_MS);
  });
  addEventListener("hashchange", ({ newURL }) => {
    clearTimeout(timer);
    goToAddress(player, camera, new URL(newURL).hash);
  });
  await goToAddress(player, camera, location.hash || player.header.opensAt);
}

/**
 * The player's frame, or the nearest within a track's life.
 * @param {Player} player
 * @param {Track} track
 */
function frameWithin({ tracks, frame }, track) {
  return Math.min(Math.max(frame, tracks.start(track)), tracks.end(track));
}

/** @param {Player} player */
function addressOf({ header, sequence, frame, selected, object }) {
  const { title } = header.sequences[sequence.index];
  const fields = new URLSearchParams({ sequence: title, frame: String(frame) });
  if (selected) fields.set("track", selected.name);
  if (object >= 0) fields.set("object", sequence.objectNames[object]);
  return `#${fields}`;
}

/**
 * @param {Player} player
 * @param {Camera} camera
 * @param {string} address
 */
async function goToAddress(player, camera, address) {
  const fields = new URLSearchParams(address.slice(1));
  const [title, trackName, objectName] = ["sequence", "track", "object"].map((n) => fields.get(n));
  const index = title === null ? 0 : player.header.sequences.findIndex((s) => s.title === title);
  if (!(await player.open(Math.max(index, 0)))) return;
  if (index < 0) return say(`This page has no sequence ${title}.`);
  const { tracks, sequence, header } = player;
  const track = trackName === null ? undefined : tracks.named(trackName);
  player.object = objectName === null ? -1 : sequence.objectNames.indexOf(objectName);
  const labelled = sequence.labels.frame[sequence.labels.id.indexOf(player.object)];
  const usual = track ? frameWithin(player, track) : (labelled ?? player.frame);
  const frame = Number.parseInt(fields.get("frame") ?? "", 10);
  if (player.object >= 0) player.follow("object");
  if ((track || player.object >= 0) && !header.radius) camera.closeIn();
  player.show(track, Number.isNaN(frame) ? usual : frame);
  if (trackName !== null && !track) say(`This sequence has no track ${trackName}.`);
}

// The buttons that correct the selected track.

import { button, byId, make, part } from "./dom.js";
import { say } from "./notices.js";

/** @import { Player } from "./player.js" */
/** @import { Change, Track } from "./tracks.js" */

// Which tracks are offered for a join. A click on any other joins it too.
const PARTNER_COUNT = 4;
const PARTNER_GAP_S = 10;
const PARTNER_DISTANCE_M = 30;

/** @param {Player} player */
export function mountEditing(player) {
  const classes = byId("class", HTMLSelectElement);
  /** @type {Record<string, (track: Track) => void>} */
  const actions = {
    accept: ({ name }) => applyChange(player, { kind: "accept" }, `Accepted ${name}`),
    delete: ({ name }) => applyChange(player, { kind: "delete" }, `Deleted ${name}`),
    turn: ({ name }) => applyChange(player, { kind: "turn" }, `Turned ${name} round`),
    split: (track) => splitHere(player, track),
    join: () => {
      player.isJoining = !player.isJoining;
      player.emit("selection", "view");
    },
  };
  for (const [id, action] of Object.entries(actions)) {
    button(id).onclick = () => player.selected && action(player.selected);
  }
  classes.onchange = () => {
    const name = classes.value || prompt("The name of its class")?.trim();
    classes.blur();
    if (name)
      applyChange(player, { kind: "class", name }, `Made ${player.selected?.name} a ${name}`);
    else player.emit("selection");
  };

  player.on(["selection"], () => {
    const { selected, tracks, isJoining } = player;
    if (isJoining) say("Click the other track, in any frame. Esc cancels.", true);
    else if (!part("partners").hidden) say("");
    part("partners").hidden = !isJoining;
    if (!selected) return;
    const isDeleted = selected.state === "deleted";
    for (const id of ["delete", "join", "turn"]) button(id).disabled = isDeleted;
    button("join").ariaPressed = String(isJoining);
    const own = tracks.classOf(selected);
    const names = [...new Set([...player.sequence.classNames, own])];
    const options = names.map((name) => new Option(name, name, false, name === own));
    classes.replaceChildren(...options, new Option("Another class…", ""));
    classes.disabled = isDeleted;
    if (isJoining) listPartners(player, selected);
  });
  player.on(["selection", "frame"], () => {
    const { selected, tracks, frame } = player;
    const isInside = selected && tracks.start(selected) < frame && frame <= tracks.end(selected);
    button("split").disabled = !isInside || selected.state === "deleted";
  });
}

/**
 * @param {Player} player
 * @param {Change} change of the selected track
 * @param {string} text
 */
function applyChange(player, change, text) {
  const { selected, sequence, frame } = player;
  if (!selected || !player.header.editable) return;
  player.journal.add({ ...change, sequence: sequence.index, track: selected.index, frame, text });
  say(text);
}

/**
 * @param {Player} player
 * @param {Track} track
 */
function splitHere(player, track) {
  const splits = player.journal.edits.filter((edit) => edit.kind === "split").length;
  const name = String(BigInt(player.header.freeId) + BigInt(splits));
  const time = player.sequence.times[player.frame].toFixed(1);
  applyChange(player, { kind: "split", name }, `Split ${track.name}: it is ${name} from ${time} s`);
  player.select(player.tracks.named(name));
}

/**
 * Joins another track to the selected one, or says why not.
 * @param {Player} player
 * @param {Track} other
 */
export function joinTo(player, other) {
  const { selected, tracks } = player;
  if (!selected || other === selected) return;
  const apart = tracks.frameApart(selected, other);
  const both = `${selected.name} and ${other.name}`;
  if (other.state === "deleted") {
    say(`${other.name} is deleted. Accept it first.`, true);
  } else if (apart !== undefined) {
    const time = player.sequence.times[apart].toFixed(1);
    say(`${both} are in different places at ${time} s. Split one of them first.`, true);
  } else {
    applyChange(player, { kind: "join", other: other.index }, `Joined ${both}`);
  }
}

/**
 * Offers the tracks that begin near where this one ends, or end near where it begins.
 * @param {Player} player
 * @param {Track} track
 */
function listPartners(player, track) {
  const { tracks, sequence, finding } = player;
  const { x, y, frame } = sequence.tracks;
  const suggested = finding && tracks.at(finding.track) === track && tracks.at(finding.other);
  const others = tracks.all.filter((t) => t !== track && !t.joinedTo && t.state !== "deleted");
  const near = others
    .map((other) => {
      const isLater = tracks.start(other) >= tracks.start(track);
      const [earlier, later] = isLater ? [track, other] : [other, track];
      const [to, from] = [later.rows[0], tracks.rowNear(earlier, tracks.start(later))];
      const gap = sequence.times[frame[to]] - sequence.times[frame[from]];
      return { other, isLater, gap, distance: Math.hypot(x[to] - x[from], y[to] - y[from]) };
    })
    .filter(
      (p) => p.other === suggested || (p.gap < PARTNER_GAP_S && p.distance < PARTNER_DISTANCE_M),
    )
    .filter(({ other }) => tracks.frameApart(track, other) === undefined)
    .sort((a, b) => +(b.other === suggested) - +(a.other === suggested) || a.distance - b.distance);
  const offers = near.slice(0, PARTNER_COUNT).map(({ other, isLater, gap, distance }) => {
    const when = gap ? `${gap.toFixed(1)} s ${isLater ? "later" : "earlier"}` : "at the same time";
    const about = make("small", {}, ` ${tracks.classOf(other)}, ${distance.toFixed(1)} m, ${when}`);
    return make("button", { onclick: () => joinTo(player, other) }, other.name, about);
  });
  const lead = offers.length ? "Click the other track, or one of these:" : "Click the other track.";
  part("partners").replaceChildren(make("p", {}, lead), ...offers);
}

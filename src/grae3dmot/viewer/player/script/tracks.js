// A sequence's tracks as a person has left them: the file's, after a list of edits.

import { firstAtLeast } from "./columns.js";
import { className } from "./sequence.js";

/** @import { Sequence } from "./sequence.js" */

/**
 * @typedef {{kind: "accept" | "delete" | "turn"}
 *   | {kind: "class", name: string}
 *   | {kind: "split", name: string}
 *   | {kind: "join", other: number}} Change
 * @typedef {Change & {sequence: number, track: number, frame: number, text: string}} Edit
 *
 * @typedef {object} Track
 * @property {number} index the file's tracks come first, then the later parts of splits
 * @property {string} name
 * @property {number[]} rows in frame order; replaced, never changed
 * @property {string} [chosenClass]
 * @property {"checked" | "deleted"} [state] none while it is untouched
 * @property {Track} [joinedTo]
 */

// Two boxes that are detected at once and further apart than this, and than half a length, are two
// objects. It is the distance within which nuScenes matches a box to a label.
const SAME_OBJECT_M = 2;

export class Tracks {
  /** @type {Track[]} */
  all = [];

  /**
   * @param {Sequence} sequence
   * @param {string[]} names
   */
  constructor(sequence, names) {
    const { id } = sequence.tracks;
    this.sequence = sequence;
    this.given = names.map((name, index) => ({ index, name, rows: /** @type {number[]} */ ([]) }));
    for (let row = 0; row < id.length; row++) this.given[id[row]].rows.push(row);
    /** Each row's track; -1 for a row that a join has dropped. */
    this.owners = new Int32Array(id.length);
    this.turned = new Uint8Array(id.length);
  }

  /**
   * Starts again from the file's tracks, which is all that undoing needs.
   * @param {Edit[]} edits of any sequence
   */
  replay(edits) {
    this.all = this.given.map((track) => ({ ...track }));
    this.owners.set(this.sequence.tracks.id);
    this.turned.fill(0);
    for (const edit of edits) if (edit.sequence === this.sequence.index) this.#apply(edit);
  }

  /** @param {Edit} edit */
  #apply(edit) {
    const track = this.all[edit.track];
    track.state = edit.kind === "delete" ? "deleted" : "checked";
    if (edit.kind === "class") track.chosenClass = edit.name;
    if (edit.kind === "turn") for (const row of track.rows) this.turned[row] ^= 1;
    if (edit.kind === "split") this.#split(track, edit.frame, edit.name);
    if (edit.kind === "join") this.#join(track, this.all[edit.other]);
  }

  /**
   * @param {Track} track
   * @param {number} frame the first of the later part
   * @param {string} name of that part
   */
  #split(track, frame, name) {
    const cut = this.countBefore(track, frame);
    const later = { ...track, index: this.all.length, name };
    this.all.push(later);
    this.#setRows(later, track.rows.slice(cut));
    track.rows = track.rows.slice(0, cut);
  }

  /**
   * Where both have a row, a person's box beats a detected one, and that a prediction.
   * @param {Track} one
   * @param {Track} other
   */
  #join(one, other) {
    const { tracks, motion } = this.sequence;
    const [earlier, later] = this.start(other) < this.start(one) ? [other, one] : [one, other];
    const rank = (/** @type {number} */ row) => tracks.predicted[row] - 2 * motion.locked[row];
    const rows = [...earlier.rows, ...later.rows];
    rows.sort((a, b) => tracks.frame[a] - tracks.frame[b] || rank(a) - rank(b));
    for (const row of rows) this.owners[row] = -1;
    const firsts = rows.filter((row, at) => tracks.frame[row] !== tracks.frame[rows[at - 1]]);
    this.#setRows(earlier, firsts);
    earlier.state = "checked";
    earlier.chosenClass ??= later.chosenClass;
    Object.assign(later, { rows: [], joinedTo: earlier });
  }

  /**
   * @param {Track} track
   * @param {number[]} rows
   */
  #setRows(track, rows) {
    track.rows = rows;
    for (const row of rows) this.owners[row] = track.index;
  }

  /**
   * The track of this index, or the one that it has become part of.
   * @param {number} index
   * @returns {Track | undefined}
   */
  at(index) {
    let track = this.all[index];
    while (track?.joinedTo) track = track.joinedTo;
    return track;
  }

  /** @param {string} name */
  named(name) {
    return this.at(this.all.findIndex((track) => track.name === name));
  }

  /** @param {Track} track */
  start(track) {
    return this.sequence.tracks.frame[track.rows[0]];
  }

  /** @param {Track} track */
  end(track) {
    return this.sequence.tracks.frame[track.rows[track.rows.length - 1]];
  }

  /**
   * @param {Track} track
   * @param {number} frame
   */
  countBefore({ rows }, frame) {
    return firstAtLeast(rows.length, (at) => this.sequence.tracks.frame[rows[at]], frame);
  }

  /**
   * Its row in this frame, or else its last before, or else its first.
   * @param {Track} track
   * @param {number} frame
   */
  rowNear(track, frame) {
    return track.rows[Math.max(this.countBefore(track, frame + 1) - 1, 0)];
  }

  /** @param {number} row */
  yaw(row) {
    const yaw = this.sequence.tracks.yaw[row];
    return this.turned[row] ? yaw + (yaw > 0 ? -Math.PI : Math.PI) : yaw;
  }

  /** @param {number} row */
  classAt(row) {
    const chosen = this.all[this.owners[row]].chosenClass;
    return chosen ?? className(this.sequence, this.sequence.tracks.kind[row]);
  }

  /**
   * The class that most of its rows have.
   * @param {Track} track
   */
  classOf(track) {
    /** @type {Map<string, number>} */
    const counts = new Map();
    for (const name of track.rows.map((row) => this.classAt(row))) {
      counts.set(name, (counts.get(name) ?? 0) + 1);
    }
    return [...counts].sort((a, b) => b[1] - a[1])[0][0];
  }

  /**
   * The first frame in which both are detected in different places, if there is one.
   * @param {Track} one
   * @param {Track} other
   */
  frameApart(one, other) {
    const { frame, predicted, x, y, length } = this.sequence.tracks;
    const found = one.rows.find((a) => {
      const b = this.rowNear(other, frame[a]);
      if (frame[a] !== frame[b] || predicted[a] || predicted[b]) return false;
      const reach = Math.max(SAME_OBJECT_M, length[a] / 2, length[b] / 2);
      return Math.hypot(x[a] - x[b], y[a] - y[b]) > reach;
    });
    return found === undefined ? undefined : frame[found];
  }
}

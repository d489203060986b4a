// What the page holds, as content.py has written it.

import { firstAtLeast, unpack } from "./columns.js";
import { byId } from "./dom.js";

/** @import { Column, Packed } from "./columns.js" */

/**
 * @typedef {object} Finding
 * @property {number} track an index into its sequence's `trackNames`, or -1
 * @property {number} other likewise
 * @property {number} chance
 * @property {string} fault
 * @property {number} frame
 * @property {number} time in seconds
 * @property {[number, number]} place
 * @property {string} reason
 *
 * @typedef {object} Header
 * @property {string} key a digest of the tracks
 * @property {{name: string, title: string, trackNames: string[], findings: Finding[]}[]} sequences
 * @property {boolean} editable
 * @property {string} freeId a number above every id
 * @property {number} minScore
 * @property {number | null} radius in metres
 * @property {string} opensAt an address, for a link that has none
 * @property {{tracks: string[], sensors: string[], errors: [string, string][]}} colours
 *
 * @typedef {"frame" | "kind" | "x" | "y" | "length" | "width" | "yaw"} BoxField
 * @typedef {Record<BoxField, Column>} Boxes in frame order; `kind` is an index of a class
 *
 * @typedef {object} Body
 * @property {string[]} timestamps in microseconds
 * @property {number} first the first frame that is played; tracks may reach beyond it
 * @property {number} last
 * @property {boolean} isCut whether tracks lack their rows outside the frames that are played
 * @property {string[]} frameNames
 * @property {string[]} classNames
 * @property {string[]} sensorNames
 * @property {string[]} objectNames
 * @property {Record<BoxField | "z" | "height" | "id" | "score" | "predicted", Packed>} tracks
 * @property {Record<"vx" | "vy" | "locked", Packed>} motion for the rows of `tracks`
 * @property {Record<"major" | "minor" | "angle", Packed> | null} ellipses likewise
 * @property {Record<BoxField | "score" | "sensor", Packed>} detections
 * @property {Record<BoxField | "id", Packed>} labels
 * @property {Record<BoxField, Packed>} errors whose `kind` is an index into the errors' colours
 * @property {Record<"x" | "y" | "yaw", Packed> | null} ego for each frame
 *
 * @typedef {Awaited<ReturnType<typeof loadSequence>>} Sequence
 */

/** @returns {Header} */
export function loadHeader() {
  return JSON.parse(byId("header", HTMLScriptElement).text);
}

/** @param {number} index */
export async function loadSequence(index) {
  /** @type {Body} */
  const body = JSON.parse(byId(`body-${index}`, HTMLScriptElement).text);
  const [tracks, motion, ellipses, detections, labels, errors, ego] = await Promise.all([
    unpack(body.tracks),
    unpack(body.motion),
    body.ellipses && unpack(body.ellipses),
    unpack(body.detections),
    unpack(body.labels),
    unpack(body.errors),
    body.ego && unpack(body.ego),
  ]);
  const start = BigInt(body.timestamps[0]);
  const times = body.timestamps.map((stamp) => Number(BigInt(stamp) - start) / 1e6);
  return { ...body, index, times, tracks, motion, ellipses, detections, labels, errors, ego };
}

/**
 * @param {Boxes} boxes
 * @param {number} frame
 */
export function rowsIn(boxes, frame) {
  const frameOf = (/** @type {number} */ row) => boxes.frame[row];
  const end = firstAtLeast(boxes.frame.length, frameOf, frame + 1);
  const rows = [];
  for (let row = firstAtLeast(end, frameOf, frame); row < end; row++) rows.push(row);
  return rows;
}

/**
 * The first frame at or after a time in seconds, or else the last.
 * @param {Sequence} sequence
 * @param {number} time
 */
export function frameAt({ times }, time) {
  return firstAtLeast(times.length - 1, (frame) => times[frame], time);
}

/**
 * @param {Sequence} sequence
 * @param {number} kind
 */
export function className(sequence, kind) {
  return sequence.classNames[kind] ?? "another class";
}

// Which part of the ground is seen: between metres in the world, with y up, and pixels.

import { firstAtLeast } from "./columns.js";
import { frameAt } from "./sequence.js";

/** @import { Column } from "./columns.js" */
/** @import { Player } from "./player.js" */
/** @import { Boxes, Sequence } from "./sequence.js" */

const EGO_RADIUS_M = 55;
const CLOSE_RADIUS_M = 16;
const MARGIN_M = 10;
const WIDEST_FIT_M = 200; // beyond it, a car is a speck
const AROUND_S = 2; // the boxes of so long before and after have a steady middle
const MOST_SAMPLES = 10_000;
const RADIUS_LIMITS_M = [1, 20_000];

export class Camera {
  x = 0;
  y = 0;
  /** Metres from the middle to the nearer edge. */
  radius = EGO_RADIUS_M;
  width = 1;
  height = 1;

  /** Pixels a metre. */
  get scale() {
    return Math.min(this.width, this.height) / 2 / this.radius;
  }

  /** @param {number} x */
  left(x) {
    return (x - this.x) * this.scale + this.width / 2;
  }

  /** @param {number} y */
  top(y) {
    return (this.y - y) * this.scale + this.height / 2;
  }

  /**
   * @param {number} left
   * @param {number} top
   */
  ground(left, top) {
    const { x, y, width, height, scale } = this;
    return [x + (left - width / 2) / scale, y - (top - height / 2) / scale];
  }

  /**
   * @param {Boxes} boxes
   * @param {number} row
   */
  sees({ x, y, length, width }, row) {
    const reach = Math.max(length[row], width[row]) * this.scale;
    const [left, top] = [this.left(x[row]), this.top(y[row])];
    return left > -reach && left < this.width + reach && top > -reach && top < this.height + reach;
  }

  /**
   * @param {number} right in pixels
   * @param {number} down
   */
  pan(right, down) {
    this.x -= right / this.scale;
    this.y += down / this.scale;
  }

  /**
   * Comes closer by a factor, while the ground at a pixel stays there.
   * @param {number} factor
   */
  zoom(factor, left = this.width / 2, top = this.height / 2) {
    const [x, y] = this.ground(left, top);
    this.radius = Math.min(Math.max(this.radius / factor, RADIUS_LIMITS_M[0]), RADIUS_LIMITS_M[1]);
    this.pan(left - this.left(x), top - this.top(y));
  }

  /** Comes near enough to judge one object. */
  closeIn() {
    this.radius = Math.min(this.radius, CLOSE_RADIUS_M);
  }

  /**
   * Takes in the ego's surroundings or else nearly all boxes, or follows those if they go too far.
   * @param {Player} player
   */
  fit(player) {
    const { sequence, header } = player;
    this.radius = header.radius ?? EGO_RADIUS_M;
    if (sequence.ego) return;
    const [west, east, south, north] = extentOf(sequence);
    [this.x, this.y] = [(west + east) / 2, (south + north) / 2];
    const span = Math.max((east - west) / this.width, (north - south) / this.height);
    const radius = (span * Math.min(this.width, this.height)) / 2 + MARGIN_M;
    if (radius > WIDEST_FIT_M) player.followed = "boxes";
    else this.radius = header.radius ?? radius;
  }

  /**
   * Moves onto what the player follows.
   * @param {Player} player
   */
  follow({ followed, sequence, frame, selected, tracks, object }) {
    const { ego, labels } = sequence;
    if (followed === "ego" && ego) this.#moveTo(ego, frame);
    if (followed === "boxes") {
      const [first, last] = [-1, 1].map((sign) =>
        frameAt(sequence, sequence.times[frame] + sign * AROUND_S),
      );
      const { x, y } = sequence.tracks;
      const rows = sampledRows(sequence.tracks, first, last);
      const mean = (/** @type {Column} */ column) =>
        rows.reduce((sum, row) => sum + column[row], 0) / rows.length;
      if (rows.length) [this.x, this.y] = [mean(x), mean(y)];
    }
    if (followed === "track" && selected) {
      this.#moveTo(sequence.tracks, tracks.rowNear(selected, frame));
    }
    if (followed === "object" && object >= 0) {
      const end = labels.frame.findLastIndex((own) => own <= frame);
      const row = labels.id.lastIndexOf(object, Math.max(end, 0));
      this.#moveTo(labels, row < 0 ? labels.id.indexOf(object) : row);
    }
  }

  /**
   * @param {Pick<Boxes, "x" | "y">} places
   * @param {number} row
   */
  #moveTo({ x, y }, row) {
    [this.x, this.y] = [x[row], y[row]];
  }
}

/**
 * Rows that are spread evenly from the first frame to the last.
 * @param {Boxes} boxes
 * @param {number} first
 * @param {number} last
 */
function sampledRows({ frame }, first, last) {
  const [start, end] = [first, last + 1].map((at) =>
    firstAtLeast(frame.length, (row) => frame[row], at),
  );
  const length = Math.min(end - start, MOST_SAMPLES);
  return Array.from({ length }, (_, at) => start + Math.floor((at * (end - start)) / length));
}

/**
 * West, east, south and north of all but the outermost boxes.
 * @param {Sequence} sequence
 */
function extentOf({ tracks, detections, first, last }) {
  const boxes = tracks.x.length ? tracks : detections;
  const rows = sampledRows(boxes, first, last);
  return [boxes.x, boxes.y].flatMap((column) => {
    const sorted = rows.map((row) => column[row]).sort((a, b) => a - b);
    return [0.01, 0.99].map((share) => sorted[Math.floor(share * sorted.length)] ?? 0);
  });
}

// Which part of the ground is seen: between metres in the world, with y up, and pixels.

/** @import { Player } from "./player.js" */
/** @import { Boxes } from "./sequence.js" */

const EGO_RADIUS_M = 55;
const CLOSE_RADIUS_M = 16;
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
   * Takes in the ego's surroundings or, without an ego, nearly all of the tracks.
   * @param {Player} player
   */
  fit({ sequence, header }) {
    this.radius = header.radius ?? EGO_RADIUS_M;
    if (sequence.ego) return;
    const boxes = sequence.tracks.x.length ? sequence.tracks : sequence.detections;
    const stride = Math.ceil(boxes.x.length / 2000);
    const [[west, east], [south, north]] = [boxes.x, boxes.y].map((column) => {
      const sample = column.filter((_, row) => row % stride === 0).sort();
      return [0.01, 0.99].map((share) => sample[Math.floor(share * sample.length)] ?? 0);
    });
    [this.x, this.y] = [(west + east) / 2, (south + north) / 2];
    this.radius = header.radius ?? Math.max(east - west, north - south) / 2 + 10;
  }

  /**
   * Moves onto what the player follows.
   * @param {Player} player
   */
  follow({ followed, sequence, frame, selected, tracks, object }) {
    const { ego, labels } = sequence;
    if (followed === "ego" && ego) this.#moveTo(ego, frame);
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

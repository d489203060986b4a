// Shapes on the ground, in metres. Those of one style are gathered and painted at once.

/** @import { Camera } from "./camera.js" */

/**
 * @typedef {object} Style
 * @property {number} [alpha] of the line
 * @property {number} [fill] its alpha
 * @property {number} [width] in pixels
 * @property {number[]} [dash]
 */

export class Sketch {
  /** @type {Map<Style, Map<string, Path2D>>} */
  #paths = new Map();
  #path = new Path2D();

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Camera} camera
   */
  constructor(pen, camera) {
    this.pen = pen;
    this.camera = camera;
  }

  /**
   * Chooses how the next shapes look.
   * @param {Style} style
   * @param {string} colour
   */
  use(style, colour) {
    const byColour = this.#paths.get(style) ?? new Map();
    this.#path = byColour.get(colour) ?? new Path2D();
    this.#paths.set(style, byColour.set(colour, this.#path));
    return this;
  }

  /**
   * @param {number[]} xs
   * @param {number[]} ys
   */
  line(xs, ys) {
    const { camera } = this;
    this.#path.moveTo(camera.left(xs[0]), camera.top(ys[0]));
    for (let at = 1; at < xs.length; at++)
      this.#path.lineTo(camera.left(xs[at]), camera.top(ys[at]));
  }

  /**
   * @param {Record<"x" | "y" | "length" | "width", ArrayLike<number>>} boxes
   * @param {number} row
   * @param {number} yaw
   * @param {boolean} hasNose a line from the centre to the front
   */
  box(boxes, row, yaw, hasNose) {
    const [x, y, cos, sin] = [boxes.x[row], boxes.y[row], Math.cos(yaw) / 2, Math.sin(yaw) / 2];
    const [frontX, frontY] = [boxes.length[row] * cos, boxes.length[row] * sin];
    const [sideX, sideY] = [-boxes.width[row] * sin, boxes.width[row] * cos];
    const [forward, left] = [
      [1, 1, -1, -1, 1],
      [1, -1, -1, 1, 1],
    ];
    this.line(
      forward.map((sign, at) => x + sign * frontX + left[at] * sideX),
      forward.map((sign, at) => y + sign * frontY + left[at] * sideY),
    );
    if (hasNose) this.line([x, x + frontX], [y, y + frontY]);
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} dx
   * @param {number} dy
   */
  arrow(x, y, dx, dy) {
    const head = Math.min(5 / this.camera.scale / Math.hypot(dx, dy), 0.5);
    const [tipX, tipY, backX, backY] = [x + dx, y + dy, dx * head, dy * head];
    this.line([x, tipX], [y, tipY]);
    this.line(
      [tipX - backX - backY / 2, tipX, tipX - backX + backY / 2],
      [tipY - backY + backX / 2, tipY, tipY - backY - backX / 2],
    );
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} major half of the axis at `angle`
   */
  ellipse(x, y, major, minor = major, angle = 0) {
    const { scale } = this.camera;
    const [left, top] = [this.camera.left(x), this.camera.top(y)];
    this.#path.moveTo(
      left + major * scale * Math.cos(angle),
      top - major * scale * Math.sin(angle),
    );
    this.#path.ellipse(left, top, major * scale, minor * scale, -angle, 0, 2 * Math.PI);
  }

  /** Paints what was gathered, over all that is painted already. */
  paint() {
    const { pen } = this;
    pen.save();
    for (const [{ alpha = 1, fill = 0, width = 1, dash = [] }, byColour] of this.#paths) {
      pen.lineWidth = width;
      pen.setLineDash(dash);
      for (const [colour, path] of byColour) {
        pen.fillStyle = pen.strokeStyle = colour;
        pen.globalAlpha = fill;
        if (fill) pen.fill(path);
        pen.globalAlpha = alpha;
        if (alpha) pen.stroke(path);
      }
    }
    pen.restore();
    this.#paths.clear();
  }
}

// Text beside boxes that never covers other text. What finds no room is left out, and counted.

/**
 * @typedef {object} Caption
 * @property {string} key the same in every frame
 * @property {string} text "" only keeps other text off the box
 * @property {string} colour
 * @property {number} left of the box's centre, in pixels
 * @property {number} top
 * @property {number} across half of the box's extent, in pixels
 * @property {number} down
 * @property {boolean} isId and so worth a line to a place further away
 */

const CELL_PX = 4;
const LINE_PX = 12;
const [FREE, HAS_BOX, HAS_TEXT] = [0, 1, 2];
// A place is a direction from the box, and a gap in pixels. Nearer ones come first.
const PLACES = [2, 12, 24, 38].flatMap((gap) =>
  [0, 4, 6, 2, 7, 5, 1, 3].map((eighth) => ({
    right: Math.round(Math.cos((eighth * Math.PI) / 4)),
    down: Math.round(Math.sin((eighth * Math.PI) / 4)),
    gap,
  })),
);
const NEAR_PLACES = PLACES.slice(0, 8);
const SIDE_COUNT = 4; // the first places, which are not at a corner

export class Captions {
  /** @type {Map<string, (typeof PLACES)[number]>} where each was last, so that it does not jump */
  #last = new Map();
  #cells = new Uint8Array();
  #columns = 0;
  #rows = 0;

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Caption[]} captions the most important first
   * @param {{width: number, height: number}} size of the canvas
   * @returns {number} how many ids found no room
   */
  draw(pen, captions, { width, height }) {
    [this.#columns, this.#rows] = [Math.floor(width / CELL_PX), Math.floor(height / CELL_PX)];
    this.#cells = new Uint8Array(this.#columns * this.#rows);
    const visible = captions.filter(
      (c) => c.left > 0 && c.left < width && c.top > 0 && c.top < height,
    );
    for (const { left, top, across, down, isId } of visible) {
      if (isId) this.#mark(left - across, top - down, 2 * across, 2 * down, HAS_BOX);
    }
    const last = this.#last;
    this.#last = new Map();
    Object.assign(pen, {
      font: "11px system-ui, sans-serif",
      textBaseline: "middle",
      lineWidth: 1,
    });
    const unplaced = visible.filter(
      (caption) => caption.text && !this.#place(pen, caption, last.get(caption.key)),
    );
    return unplaced.filter((caption) => caption.isId).length;
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Caption} caption
   * @param {(typeof PLACES)[number] | undefined} before
   */
  #place(pen, caption, before) {
    const { left, top, across, down, text, isId } = caption;
    const width = pen.measureText(text).width + 2;
    const places = isId ? [...PLACES] : PLACES.slice(0, SIDE_COUNT);
    // One that is far away comes back as soon as there is room.
    if (before) places.splice(NEAR_PLACES.includes(before) ? 0 : NEAR_PLACES.length, 0, before);
    for (const tolerated of isId ? [FREE, HAS_BOX] : [FREE]) {
      for (const place of places) {
        const x = left + place.right * (across + place.gap + CELL_PX / 2);
        const y = top + place.down * (down + place.gap + CELL_PX / 2);
        const start = x + ((place.right - 1) * width) / 2;
        const upper = y + ((place.down - 1) * LINE_PX) / 2;
        if (!this.#isFree(start, upper, width, tolerated)) continue;
        this.#mark(start, upper, width, LINE_PX, HAS_TEXT);
        this.#last.set(caption.key, place);
        pen.fillStyle = pen.strokeStyle = caption.colour;
        pen.fillText(text, Math.round(start + 1), Math.round(upper + LINE_PX / 2 + 1));
        // A corner of its extent may be far from a box that is turned.
        if (!NEAR_PLACES.includes(place) || (place.right && place.down && across > LINE_PX / 2)) {
          pen.globalAlpha = 0.45;
          pen.beginPath();
          pen.moveTo(left, top);
          pen.lineTo(x, y);
          pen.stroke();
          pen.globalAlpha = 1;
        }
        return true;
      }
    }
    return false;
  }

  /**
   * @param {number} left
   * @param {number} top
   * @param {number} width
   * @param {number} tolerated what may lie under the text
   */
  #isFree(left, top, width, tolerated) {
    const [first, end] = cellRange(left, width);
    const [upper, lower] = cellRange(top, LINE_PX);
    if (first < 0 || upper < 0 || end > this.#columns || lower > this.#rows) return false;
    for (let row = upper; row < lower; row++) {
      for (let column = first; column < end; column++) {
        if (this.#cells[row * this.#columns + column] > tolerated) return false;
      }
    }
    return true;
  }

  /**
   * @param {number} left
   * @param {number} top
   * @param {number} width
   * @param {number} height
   * @param {number} content
   */
  #mark(left, top, width, height, content) {
    const [first, end] = cellRange(left, width);
    const [upper, lower] = cellRange(top, height);
    for (let row = Math.max(upper, 0); row < Math.min(lower, this.#rows); row++) {
      const start = row * this.#columns;
      this.#cells.fill(content, start + Math.max(first, 0), start + Math.min(end, this.#columns));
    }
  }
}

/**
 * @param {number} start in pixels
 * @param {number} extent
 */
function cellRange(start, extent) {
  return [Math.floor(start / CELL_PX), Math.ceil((start + extent) / CELL_PX)];
}

// One frame from above, layer by layer.

import { frameAt, rowsIn } from "./sequence.js";

/** @import { Caption } from "./captions.js" */
/** @import { Player } from "./player.js" */
/** @import { Boxes } from "./sequence.js" */
/** @import { Sketch, Style } from "./sketch.js" */

export const COLOURS = {
  grid: "#242932",
  ego: "#ffffff",
  label: "#8d95a5",
  selected: "#fff000",
  deleted: "#ff6b6b",
  quiet: "#a0aaba",
};
/** @satisfies {Record<string, Style>} */
const STYLES = {
  thin: {},
  bold: { width: 2.5 },
  solid: { fill: 0.9 },
  label: { fill: 0.3, alpha: 0.6 },
  detection: { fill: 0.4, alpha: 0 },
  weakDetection: { fill: 0.16, alpha: 0 },
  track: { width: 1.5 },
  predicted: { width: 1.5, dash: [4, 3] },
  unlikely: { alpha: 0.4 },
  unlikelyPredicted: { alpha: 0.4, dash: [4, 3] },
  boldPredicted: { width: 2.5, dash: [5, 3] },
  absent: { alpha: 0.7, dash: [2, 4] },
  trail: { alpha: 0.35 },
  way: { alpha: 0.6 },
  ellipse: { fill: 0.1, alpha: 0.6 },
};
const EGO_SIZE_M = { length: [4.6], width: [1.9] };
const WEAK_SCORE = 0.3;
const TRAIL_S = 3;
const TRAIL_POINTS = 8;
const SLOWEST_ARROW_MPS = 0.3;
const SIGMAS_95 = 2.448; // a two-dimensional normal has 95% within this many standard deviations
const ID_LENGTH = 8; // of a longer id, only the end is drawn
const CROWD = 80; // with more boxes in view, scores and classes would drown the ids
const CLASSES_SCALE = 16; // pixels a metre, from which there is room for classes and weak scores

/**
 * The rows of the tracks that the layers show in this frame. The selected one always shows.
 * @param {Player} player
 */
export function shownRows({ sequence, frame, tracks, selected, layers, header }) {
  return rowsIn(sequence.tracks, frame).filter((row) => {
    const [owner, isLikely] = [tracks.owners[row], isLikelyRow(sequence.tracks.score[row], header)];
    return (
      owner === selected?.index || (owner >= 0 && (isLikely ? layers.tracks : layers.unlikely))
    );
  });
}

/**
 * @param {number} score rounded to a hundredth, in single precision
 * @param {{minScore: number}} header
 */
export function isLikelyRow(score, { minScore }) {
  return score >= minScore - 1e-6;
}

/** @param {string} colour as #rrggbb */
function faint(colour) {
  return `${colour}aa`;
}

/** @param {string} id */
function shortened(id) {
  return id.length > ID_LENGTH ? `…${id.slice(1 - ID_LENGTH)}` : id;
}

export class Picture {
  /** @type {Caption[]} the most important first */
  captions = [];
  #hasRoom = false;

  /**
   * @param {Player} player
   * @param {Sketch} sketch
   */
  constructor(player, sketch) {
    this.player = player;
    this.sketch = sketch;
    this.camera = sketch.camera;
    /** Metres between the lines of the grid. */
    this.spacing = 10 ** Math.ceil(Math.log10(this.camera.radius / 10));
  }

  draw() {
    const { layers, sequence } = this.player;
    const rows = shownRows(this.player).filter((row) => this.camera.sees(sequence.tracks, row));
    rows.sort((a, b) => sequence.tracks.score[b] - sequence.tracks.score[a]);
    this.#hasRoom = this.camera.scale >= CLASSES_SCALE && rows.length <= CROWD;
    this.#grid();
    this.#labels();
    const scores = layers.detections ? this.#detections() : [];
    this.#ego();
    this.sketch.paint();
    for (const row of rows) {
      if (layers.trails) this.#trail(row);
      this.#motion(row);
      this.#track(row);
    }
    if (layers.errors) this.#errors();
    this.sketch.paint();
    this.#selection();
    this.sketch.paint();
    this.captions.push(...scores);
  }

  /** @param {Boxes} boxes */
  #seen(boxes) {
    return rowsIn(boxes, this.player.frame).filter((row) => this.camera.sees(boxes, row));
  }

  #grid() {
    const { camera, spacing } = this;
    const [west, north] = camera.ground(0, 0);
    const [east, south] = camera.ground(camera.width, camera.height);
    const sketch = this.sketch.use(STYLES.thin, COLOURS.grid);
    for (let x = Math.ceil(west / spacing) * spacing; x < east; x += spacing) {
      sketch.line([x, x], [south, north]);
    }
    for (let y = Math.ceil(south / spacing) * spacing; y < north; y += spacing) {
      sketch.line([west, east], [y, y]);
    }
  }

  #ego() {
    const { frame, sequence } = this.player;
    if (!sequence.ego) return;
    const { x, y, yaw } = sequence.ego;
    const box = { x: [x[frame]], y: [y[frame]], yaw: [yaw[frame]], ...EGO_SIZE_M };
    this.captions.push(this.#caption(box, 0, "ego", "", COLOURS.ego, true));
    this.sketch.use(STYLES.solid, COLOURS.ego).box(box, 0, yaw[frame], false);
    this.sketch.arrow(x[frame], y[frame], 3.5 * Math.cos(yaw[frame]), 3.5 * Math.sin(yaw[frame]));
  }

  #labels() {
    const { sequence, layers, object } = this.player;
    const { labels } = sequence;
    for (const row of this.#seen(labels)) {
      const yaw = labels.yaw[row];
      if (layers.labels) this.sketch.use(STYLES.label, COLOURS.label).box(labels, row, yaw, true);
      if (labels.id[row] !== object) continue;
      this.sketch.use(STYLES.bold, COLOURS.ego).box(labels, row, yaw, true);
      const text = `label ${shortened(sequence.objectNames[object])}`;
      this.captions.push(this.#caption(labels, row, "label", text, COLOURS.ego, true));
    }
  }

  /** Returns the captions of their scores. */
  #detections() {
    const { sequence, layers } = this.player;
    const { detections } = sequence;
    const { score, sensor, yaw } = detections;
    const rows = this.#seen(detections).sort((a, b) => score[b] - score[a]);
    const colourOf = (/** @type {number} */ row) => this.player.sensorColour(sensor[row]);
    for (const row of rows) {
      const style = score[row] < WEAK_SCORE ? STYLES.weakDetection : STYLES.detection;
      this.sketch.use(style, colourOf(row)).box(detections, row, yaw[row], false);
    }
    if (!layers.scores) return [];
    const isClose = this.camera.scale >= CLASSES_SCALE && rows.length <= CROWD;
    const scored = rows.filter((row) => isClose || score[row] >= WEAK_SCORE);
    if (scored.length > CROWD) return [];
    return scored.map((row) => {
      const colour = score[row] < WEAK_SCORE ? faint(colourOf(row)) : colourOf(row);
      return this.#caption(detections, row, "", score[row].toFixed(2), colour, false);
    });
  }

  #errors() {
    const { errors } = this.player.sequence;
    for (const row of this.#seen(errors)) {
      const [, colour] = this.player.header.colours.errors[errors.kind[row]];
      const reach = errors.length[row] / 2 + 5 / this.camera.scale;
      this.sketch.use(STYLES.track, colour).ellipse(errors.x[row], errors.y[row], reach);
    }
  }

  /** @param {number} row */
  #trail(row) {
    const { tracks, sequence, frame } = this.player;
    const track = tracks.all[tracks.owners[row]];
    const first = tracks.countBefore(track, frameAt(sequence, sequence.times[frame] - TRAIL_S));
    const last = tracks.countBefore(track, frame);
    const stride = Math.ceil((last - first + 1) / TRAIL_POINTS);
    const past = track.rows.slice(first, last + 1).filter((_, at) => at % stride === 0);
    this.sketch.use(STYLES.trail, this.player.colourOf(track.index));
    this.#way([...past, row]);
  }

  /** @param {number[]} rows */
  #way(rows) {
    const { x, y } = this.player.sequence.tracks;
    this.sketch.line(
      rows.map((row) => x[row]),
      rows.map((row) => y[row]),
    );
  }

  /**
   * Where it will be in a second, and how sure its place is.
   * @param {number} row
   */
  #motion(row) {
    const { tracks, sequence, layers } = this.player;
    const { motion, ellipses } = sequence;
    const [x, y] = [sequence.tracks.x[row], sequence.tracks.y[row]];
    const colour = this.player.colourOf(tracks.owners[row]);
    if (layers.velocities && Math.hypot(motion.vx[row], motion.vy[row]) >= SLOWEST_ARROW_MPS) {
      this.sketch.use(STYLES.thin, colour).arrow(x, y, motion.vx[row], motion.vy[row]);
    }
    if (layers.covariances && ellipses && ellipses.major[row] > 0) {
      const [major, minor] = [ellipses.major[row] * SIGMAS_95, ellipses.minor[row] * SIGMAS_95];
      const isLikely = isLikelyRow(sequence.tracks.score[row], this.player.header);
      this.sketch
        .use(isLikely ? STYLES.ellipse : STYLES.trail, colour)
        .ellipse(x, y, major, minor, ellipses.angle[row]);
    }
  }

  /** @param {number} row */
  #track(row) {
    const { tracks, sequence, layers, selected, header } = this.player;
    const boxes = sequence.tracks;
    const track = tracks.all[tracks.owners[row]];
    if (track === selected) return;
    const isDeleted = track.state === "deleted";
    const isLikely = isLikelyRow(boxes.score[row], header) && !isDeleted;
    const [seen, unseen] = isLikely
      ? [STYLES.track, STYLES.predicted]
      : [STYLES.unlikely, STYLES.unlikelyPredicted];
    const colour = isDeleted ? COLOURS.deleted : this.player.colourOf(track.index);
    this.sketch.use(boxes.predicted[row] ? unseen : seen, colour);
    this.sketch.box(boxes, row, tracks.yaw(row), true);
    if (layers.ids && (isLikely || track.state || this.#hasRoom)) {
      this.captions.push(this.#trackCaption(row, isLikely ? colour : faint(colour)));
    }
  }

  /** The selected track with all its way, the one that it may belong with, and a finding's place. */
  #selection() {
    const { tracks, sequence, selected, frame, finding } = this.player;
    if (finding?.track === -1 && finding.frame === frame) {
      const reach = 1.5 + 12 / this.camera.scale;
      this.sketch.use(STYLES.bold, COLOURS.selected).ellipse(...finding.place, reach);
    }
    if (!selected) return;
    const other = tracks.at(finding?.other ?? -1);
    const isPair = other && other !== selected && tracks.at(finding?.track ?? -1) === selected;
    for (const track of isPair ? [other, selected] : [selected]) {
      const own = track.state === "deleted" ? COLOURS.deleted : COLOURS.selected;
      const colour = track === selected ? own : this.player.colourOf(track.index);
      const row = tracks.rowNear(track, frame);
      const isPresent = sequence.tracks.frame[row] === frame;
      this.sketch.use(STYLES.way, colour);
      this.#way(track.rows);
      if (isPresent && track !== selected) continue;
      const present = sequence.tracks.predicted[row] ? STYLES.boldPredicted : STYLES.bold;
      this.sketch.use(isPresent ? present : STYLES.absent, colour);
      this.sketch.box(sequence.tracks, row, tracks.yaw(row), true);
      const caption = this.#trackCaption(row, colour);
      if (!isPresent) caption.text += sequence.tracks.frame[row] < frame ? ", earlier" : ", later";
      this.captions.unshift(caption);
    }
  }

  /**
   * @param {number} row
   * @param {string} colour
   */
  #trackCaption(row, colour) {
    const { tracks, sequence, header } = this.player;
    const { index, name, state } = tracks.all[tracks.owners[row]];
    // Our nuScenes ids start with their scene's name.
    const prefix = `${header.sequences[sequence.index].name}_`;
    let text = shortened(name.slice(name.startsWith(prefix) ? prefix.length : 0));
    if (this.#hasRoom) text += ` ${tracks.classAt(row).slice(0, 20)}`;
    if (state) text += state === "deleted" ? " ✗" : " ✓";
    return this.#caption(sequence.tracks, row, String(index), text, colour, true);
  }

  /**
   * @param {Record<"x" | "y" | "length" | "width" | "yaw", ArrayLike<number>>} boxes
   * @param {number} row
   * @param {string} key "" for one that is new in every frame
   * @param {string} text
   * @param {string} colour
   * @param {boolean} isId
   * @returns {Caption}
   */
  #caption({ x, y, length, width, yaw }, row, key, text, colour, isId) {
    const { camera } = this;
    const [cos, sin] = [Math.abs(Math.cos(yaw[row])), Math.abs(Math.sin(yaw[row]))];
    const across = ((length[row] * cos + width[row] * sin) * camera.scale) / 2;
    const down = ((length[row] * sin + width[row] * cos) * camera.scale) / 2;
    const [left, top] = [camera.left(x[row]), camera.top(y[row])];
    return { key: key || `row ${row}`, text, colour, left, top, across, down, isId };
  }
}

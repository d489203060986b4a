// The selected track's life: its confidence, detections, class and speed over time.

import { byId, clearedPen, part, swatch } from "./dom.js";
import { COLOURS } from "./picture.js";
import { className, frameAt, rowsIn } from "./sequence.js";

/** @import { Player } from "./player.js" */
/** @import { Sequence } from "./sequence.js" */
/** @import { Track } from "./tracks.js" */

const CLASS_COLOURS = ["#5b95f5", "#e574bc", "#4cc38a", "#e8d44d", "#4fd0d8", "#9d85f2", "#b0785a"];
const TITLE_PX = 22;
const FEWEST_FRAMES = 11; // on the axis, so that a short life looks short

/** @param {Player} player */
export function mountLife(player) {
  const canvas = byId("chart", HTMLCanvasElement);
  /** @type {LifeChart | undefined} */
  let chart;
  const showNow = () => {
    if (!chart) return;
    const left = chart.left(player.frame);
    part("cursor").hidden = left < 0 || left > chart.width;
    part("cursor").style.left = `${left}px`;
    part("track-now").textContent = stateText(player, chart.track);
  };
  const showTrack = () => {
    const { selected } = player;
    part("track").hidden = !selected;
    part("help").hidden = Boolean(selected);
    chart = selected && new LifeChart(player, selected, canvas);
    if (selected) describeTrack(player, selected);
    chart?.draw();
    showNow();
  };
  player.on(["selection"], showTrack);
  player.on(["frame"], showNow);
  new ResizeObserver(() => chart && showTrack()).observe(canvas);
  canvas.onpointerdown = canvas.onpointermove = (event) => {
    if (!chart || event.buttons !== 1) return;
    player.play(false);
    player.seek(chart.frameAtPixel(event.offsetX));
  };
}

/**
 * @param {Player} player
 * @param {Track} track
 */
function describeTrack({ tracks, sequence, finding }, track) {
  const { rows, state, name } = track;
  const [from, to] = [tracks.start(track), tracks.end(track)].map((f) =>
    sequence.times[f].toFixed(1),
  );
  const predicted = rows.filter((row) => sequence.tracks.predicted[row]).length;
  const facts = [`${tracks.classOf(track)}, ${from === to ? "at" : `from ${from} to`} ${to} s`];
  const boxes = `${rows.length} box${rows.length > 1 ? "es" : ""}`;
  facts.push(predicted ? `${boxes}, ${predicted} of them predicted` : boxes);
  if (tracks.start(track) < sequence.first || tracks.end(track) > sequence.last) {
    facts.push("A correction also holds beyond what this page plays.");
  }
  part("track-name").textContent = `Track ${name}${state ? ` · ${state}` : ""}`;
  part("track-facts").textContent = facts.join("\n");
  const isMeant = finding && tracks.at(finding.track) === track;
  part("track-reason").textContent = isMeant ? finding.reason : "";
}

/**
 * @param {Player} player
 * @param {Track} track
 */
function stateText({ tracks, sequence, frame }, track) {
  const { score, predicted, length, width, height } = sequence.tracks;
  const row = tracks.rowNear(track, frame);
  if (sequence.tracks.frame[row] !== frame) return "Not in this frame.";

  const speed = speedAt(sequence, row);
  const size = [length, width, height].map((column) => column[row].toFixed(1)).join(" × ");
  const origin = sequence.motion.locked[row] ? ", locked" : predicted[row] ? ", predicted" : "";
  const moves = speed >= 0 ? `, ${speed.toFixed(1)} m/s` : "";
  return `Now: confidence ${score[row].toFixed(2)}${origin}\n${size} m${moves}`;
}

/**
 * @param {Sequence} sequence
 * @param {number} row
 */
function speedAt({ motion }, row) {
  return Math.hypot(motion.vx[row], motion.vy[row]);
}

/**
 * The best detection whose centre lies in a track's box, or within a metre of its centre; else -1.
 * @param {Sequence} sequence
 * @param {number} row
 */
function detectionAt({ tracks, detections }, row) {
  const reach = Math.max(1, tracks.width[row] / 2, tracks.length[row] / 3);
  let best = -1;
  for (const other of rowsIn(detections, tracks.frame[row])) {
    const [dx, dy] = [detections.x[other] - tracks.x[row], detections.y[other] - tracks.y[row]];
    if (dx * dx + dy * dy > reach * reach) continue;
    if (best < 0 || detections.score[other] > detections.score[best]) best = other;
  }
  return best;
}

class LifeChart {
  /** Pixels from the top, of the lane that is being drawn. */
  #top = 0;
  #height = 0;

  /**
   * @param {Player} player
   * @param {Track} track
   * @param {HTMLCanvasElement} canvas
   */
  constructor(player, track, canvas) {
    const { tracks, sequence } = player;
    const { times } = sequence;
    this.player = player;
    this.track = track;
    this.pen = clearedPen(canvas);
    this.width = canvas.clientWidth;
    /** Seconds a frame. */
    this.step = times[times.length - 1] / (times.length - 1) || 1;
    const [start, end] = [times[tracks.start(track)], times[tracks.end(track)]];
    this.duration = Math.max(end - start + this.step, FEWEST_FRAMES * this.step);
    this.from = (start + end - this.duration) / 2;
  }

  /** @param {number} frame */
  left(frame) {
    return ((this.player.sequence.times[frame] - this.from) / this.duration) * this.width;
  }

  /** @param {number} left */
  frameAtPixel(left) {
    const time = this.from + (left / this.width) * this.duration;
    return frameAt(this.player.sequence, time - this.step / 2);
  }

  draw() {
    const { player, track, pen } = this;
    const { sequence, tracks } = player;
    const { detections } = sequence;
    const { rows } = track;
    const hasDetections = detections.x.length > 0;
    const found = rows.map((row) => detectionAt(sequence, row));
    pen.font = "12px system-ui, sans-serif";

    const scores = rows.map((row) => sequence.tracks.score[row]);
    this.#curve("Confidence", scores, 1, "");

    this.#lane(hasDetections ? "Detections, by score" : "Boxes, without predictions", "", 32);
    for (const [at, row] of rows.entries()) {
      const share = hasDetections
        ? detections.score[found[at]]
        : 1 - sequence.tracks.predicted[row];
      this.#bar(row, player.sensorColour(detections.sensor[found[at]] ?? 0), 0, share);
    }

    /** @type {Map<string, string>} */
    const colours = new Map();
    const colourOf = (/** @type {string} */ name) => {
      const colour = colours.get(name) ?? CLASS_COLOURS[colours.size % CLASS_COLOURS.length];
      colours.set(name, colour);
      return colour;
    };
    this.#lane("Class", hasDetections ? "the track's, over its detections'" : "", 22);
    for (const [at, row] of rows.entries()) {
      this.#bar(row, colourOf(tracks.classAt(row)), hasDetections ? 0.55 : 0, 1);
      if (found[at] < 0) continue;
      this.#bar(row, colourOf(className(sequence, detections.kind[found[at]])), 0, 0.45);
    }
    part("life-legend").replaceChildren(...[...colours].map((entry) => swatch(...entry)));

    const speeds = rows.map((row) => speedAt(sequence, row));
    this.#curve("Speed", speeds, 2, " m/s");
    const ends = [this.from + this.step / 2, this.from + this.duration - this.step / 2];
    const [from, to] = ends.map((time) => `${time.toFixed(1)} s`);
    this.#lane(from, to, 0);
  }

  /**
   * Begins a lane below the last.
   * @param {string} title
   * @param {string} note
   * @param {number} height in pixels
   */
  #lane(title, note, height) {
    const { pen, width } = this;
    this.#top += this.#height + TITLE_PX;
    this.#height = height;
    pen.fillStyle = COLOURS.quiet;
    pen.fillText(title, 0, this.#top - 4);
    pen.fillText(note, width - pen.measureText(note).width, this.#top - 4);
    pen.fillStyle = "#12151b";
    pen.fillRect(0, this.#top, width, height);
  }

  /**
   * @param {number} row
   * @param {string} colour
   * @param {number} low as a share of the lane's height
   * @param {number} high
   */
  #bar(row, colour, low, high) {
    const width = Math.max((this.step / this.duration) * this.width - 1, 1);
    const left = this.left(this.player.sequence.tracks.frame[row]) - width / 2;
    this.pen.fillStyle = colour;
    this.pen.fillRect(
      left,
      this.#top + (1 - high) * this.#height,
      width,
      (high - low) * this.#height,
    );
  }

  /**
   * A lane with a line, which breaks where the track has no box.
   * @param {string} title
   * @param {number[]} values for each row; NaN where unknown
   * @param {number} leastTop the axis reaches at least this far
   * @param {string} unit
   */
  #curve(title, values, leastTop, unit) {
    const { pen } = this;
    const most = Math.ceil(values.reduce((a, b) => Math.max(a, b || 0), leastTop));
    const frames = this.track.rows.map((row) => this.player.sequence.tracks.frame[row]);
    this.#lane(title, `0 to ${most}${unit}`, 52);
    Object.assign(pen, { strokeStyle: "#e4e8ee", lineWidth: 1.5, lineJoin: "round" });
    pen.beginPath();
    for (const [at, frame] of frames.entries()) {
      const top = this.#top + 2 + (1 - Math.max(values[at], 0) / most) * (this.#height - 4);
      if (frames[at - 1] !== frame - 1) pen.moveTo(this.left(frame) - 4, top);
      pen.lineTo(this.left(frame) + (frames[at + 1] === frame + 1 ? 0 : 4), top);
    }
    pen.stroke();
  }
}

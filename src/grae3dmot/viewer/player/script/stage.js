// The picture's canvas: redrawing it, and the pointer on it.

import { Captions } from "./captions.js";
import { button, byId, clearedPen, part } from "./dom.js";
import { joinTo } from "./editing.js";
import { COLOURS, Picture, shownRows } from "./picture.js";
import { className, rowsIn } from "./sequence.js";
import { Sketch } from "./sketch.js";

/** @import { Camera } from "./camera.js" */
/** @import { Followed, Player } from "./player.js" */
/** @import { Boxes } from "./sequence.js" */

const CLICK_SLACK_PX = 8;
const DRAG_PX = 4; // a shorter drag is a click
const ZOOM_STEP = 1.4;

/**
 * @param {Player} player
 * @param {Camera} camera
 */
export function mountStage(player, camera) {
  const canvas = byId("view", HTMLCanvasElement);
  const captions = new Captions();
  let isDue = false;
  const measure = () => {
    [camera.width, camera.height] = [canvas.clientWidth || 1, canvas.clientHeight || 1];
  };
  const draw = () => {
    isDue = false;
    measure();
    camera.follow(player);
    const pen = clearedPen(canvas);
    const picture = new Picture(player, new Sketch(pen, camera));
    picture.draw();
    const hidden = captions.draw(pen, picture.captions, camera);
    const note = `${hidden ? `zoom in for ${hidden} more ids · ` : ""}grid ${picture.spacing} m`;
    pen.fillStyle = COLOURS.quiet;
    pen.fillText(note, camera.width - pen.measureText(note).width - 10, camera.height - 14);
  };
  measure();
  player.on(["sequence"], () => camera.fit(player));
  player.on(["frame", "view"], () => {
    part("tip").hidden = true;
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  });
  new ResizeObserver(() => player.emit("view")).observe(canvas);
  mountCameraControls(player, camera, canvas);
  mountPointer(player, camera, canvas);
}

/**
 * @param {Player} player
 * @param {Camera} camera
 * @param {HTMLCanvasElement} canvas
 */
function mountCameraControls(player, camera, canvas) {
  /** @param {Parameters<Camera["zoom"]>} how */
  const zoom = (...how) => {
    camera.zoom(...how);
    player.emit("view");
  };
  button("zoom-in").onclick = () => zoom(ZOOM_STEP);
  button("zoom-out").onclick = () => zoom(1 / ZOOM_STEP);
  canvas.onwheel = (event) => {
    event.preventDefault();
    const notches = event.deltaMode ? Math.sign(event.deltaY) : event.deltaY / 120;
    zoom(ZOOM_STEP ** (-notches / 2), event.offsetX, event.offsetY);
  };
  const choice = byId("follow", HTMLSelectElement);
  choice.onchange = () => player.follow(/** @type {Followed} */ (choice.value));
  player.on(["view"], () => {
    const [ego, boxes, track, object] = choice.options;
    ego.hidden = !player.sequence.ego;
    boxes.hidden = !ego.hidden;
    track.disabled = !player.selected;
    object.hidden = player.object < 0;
    choice.value = player.followed;
  });
}

/**
 * @param {Player} player
 * @param {Camera} camera
 * @param {HTMLCanvasElement} canvas
 */
function mountPointer(player, camera, canvas) {
  /** @type {{left: number, top: number, isDrag: boolean} | undefined} */
  let press;
  canvas.onpointerdown = (event) => {
    if (event.button || !player.isOpen) return;
    press = { left: event.offsetX, top: event.offsetY, isDrag: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = ({ offsetX: left, offsetY: top }) => {
    if (!press) return player.isOpen && showTip(player, camera, left, top);
    if (!press.isDrag && Math.hypot(left - press.left, top - press.top) < DRAG_PX) return;
    camera.pan(left - press.left, top - press.top);
    press = { left, top, isDrag: true };
    player.follow("none");
  };
  canvas.onpointerup = ({ offsetX: left, offsetY: top }) => {
    if (press && !press.isDrag) clickAt(player, camera, left, top);
    press = undefined;
  };
  canvas.onpointerleave = canvas.onpointercancel = () => {
    part("tip").hidden = true;
    press = undefined;
  };
}

/**
 * A second click on boxes that lie on each other takes the next of them.
 * @param {Player} player
 * @param {Camera} camera
 * @param {number} left
 * @param {number} top
 */
function clickAt(player, camera, left, top) {
  const { tracks, selected } = player;
  const rows = rowsUnder(player.sequence.tracks, shownRows(player), camera, left, top);
  const under = rows.map((row) => tracks.all[tracks.owners[row]]);
  const next = under.at(((selected ? under.indexOf(selected) : -1) + 1) % (under.length || 1));
  if (!player.isJoining) {
    // The view stays where it is, so that the box does not leave the pointer.
    if (player.followed === "track" && next !== selected) player.follow("none");
    player.select(next);
  } else if (next) joinTo(player, next);
}

/**
 * Says what lies under the pointer.
 * @param {Player} player
 * @param {Camera} camera
 * @param {number} left
 * @param {number} top
 */
function showTip(player, camera, left, top) {
  const { sequence, tracks, frame, layers } = player;
  const { detections, labels } = sequence;
  /** @type {(boxes: Boxes, rows: number[]) => number[]} */
  const under = (boxes, rows) => rowsUnder(boxes, rows, camera, left, top).slice(0, 3);
  const ofTracks = under(sequence.tracks, shownRows(player)).map((row) => {
    const { name } = tracks.all[tracks.owners[row]];
    return `Track ${name}: ${tracks.classAt(row)} ${sequence.tracks.score[row].toFixed(2)}`;
  });
  const detected = under(detections, layers.detections ? rowsIn(detections, frame) : []).map(
    (row) =>
      `${sequence.sensorNames[detections.sensor[row]] ?? "Detection"}: ` +
      `${className(sequence, detections.kind[row])} ${detections.score[row].toFixed(2)}`,
  );
  const labelled = under(labels, layers.labels ? rowsIn(labels, frame) : []).map(
    (row) =>
      `Label ${sequence.objectNames[labels.id[row]]}: ${className(sequence, labels.kind[row])}`,
  );
  const tip = part("tip");
  tip.textContent = [...ofTracks, ...detected, ...labelled].join("\n");
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.min(left + 14, camera.width - tip.offsetWidth)}px`;
  tip.style.top = `${Math.min(top + 14, camera.height - tip.offsetHeight)}px`;
  part("view").style.cursor = ofTracks.length ? "pointer" : "grab";
}

/**
 * Those of the rows whose boxes are at a pixel, the nearest centre first.
 * @param {Boxes} boxes
 * @param {number[]} rows
 * @param {Camera} camera
 * @param {number} left
 * @param {number} top
 */
function rowsUnder({ x, y, length, width, yaw }, rows, camera, left, top) {
  const [atX, atY] = camera.ground(left, top);
  const slack = CLICK_SLACK_PX / camera.scale;
  const distance = (/** @type {number} */ row) => Math.hypot(atX - x[row], atY - y[row]);
  const hits = rows.filter((row) => {
    const [dx, dy, cos, sin] = [atX - x[row], atY - y[row], Math.cos(yaw[row]), Math.sin(yaw[row])];
    const [along, aside] = [Math.abs(dx * cos + dy * sin), Math.abs(dy * cos - dx * sin)];
    return along <= Math.max(length[row] / 2, slack) && aside <= Math.max(width[row] / 2, slack);
  });
  return hits.sort((a, b) => distance(a) - distance(b));
}

// Playing, stepping and scrubbing.

import { button, byId, part } from "./dom.js";
import { frameAt } from "./sequence.js";

/** @import { Player } from "./player.js" */

const LONGEST_TICK_S = 0.25; // a tab that was hidden goes on where it was

/**
 * @param {Player} player
 * @param {number} frames
 */
export function stepBy(player, frames) {
  player.play(false);
  player.seek(player.frame + frames);
}

/** @param {Player} player */
export function mountTransport(player) {
  const scrubber = byId("scrubber", HTMLInputElement);
  const speed = byId("speed", HTMLSelectElement);
  let [time, lastTickMs, request] = [0, 0, 0];

  // Frames that are due together are skipped, so that it keeps to the data's own speed.
  const tick = (/** @type {number} */ nowMs) => {
    const { sequence } = player;
    const elapsed = Math.min((nowMs - (lastTickMs || nowMs)) / 1000, LONGEST_TICK_S);
    const due = time + elapsed * Number(speed.value);
    const next = frameAt(sequence, due);
    const frame = sequence.times[next] > due ? next - 1 : next;
    if (frame !== player.frame) player.seek(frame);
    [time, lastTickMs] = [due, nowMs];
    if (frame >= sequence.last) player.play(false);
    else request = requestAnimationFrame(tick);
  };
  player.on(["playing"], () => {
    button("play").textContent = player.isPlaying ? "Pause" : "Play";
    cancelAnimationFrame(request);
    lastTickMs = 0;
    if (player.isPlaying) request = requestAnimationFrame(tick);
  });
  player.on(["sequence"], () => {
    Object.assign(scrubber, { min: player.sequence.first, max: player.sequence.last });
  });
  player.on(["frame"], () => {
    const { frame, sequence } = player;
    time = sequence.times[frame];
    scrubber.valueAsNumber = frame;
    part("clock").textContent = `${time.toFixed(2)} s · frame ${frame}`;
    part("clock").title = sequence.frameNames[frame] ?? "";
  });

  button("play").onclick = () => {
    if (!player.isPlaying && player.frame === player.sequence.last) player.seek(0);
    player.play(!player.isPlaying);
  };
  button("back").onclick = () => stepBy(player, -1);
  button("forward").onclick = () => stepBy(player, 1);
  scrubber.oninput = () => stepBy(player, scrubber.valueAsNumber - player.frame);
}

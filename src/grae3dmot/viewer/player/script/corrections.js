// The list of corrections, undoing them, and their file.

import { button, make, part } from "./dom.js";
import { say } from "./notices.js";

/** @import { Player } from "./player.js" */
/** @import { Edit, Track, Tracks } from "./tracks.js" */

/** @param {Player} player */
export function mountCorrections(player) {
  const { journal } = player;
  /**
   * @param {string} word
   * @param {Edit | undefined} edit
   */
  const report = async (word, edit) => {
    if (!edit) return;
    await player.showEdit(edit);
    say(`${word}: ${edit.text}`);
  };
  button("undo").onclick = () => report("Undone", journal.undo());
  button("redo").onclick = () => report("Redone", journal.redo());
  button("download").onclick = async () => {
    const href = URL.createObjectURL(new Blob([await correctionsText(player)]));
    make("a", { href, download: "corrections.json" }).click();
    journal.markDownloaded();
  };

  player.on(["edits"], () => {
    const { edits, undone, isStored, isDownloaded } = journal;
    button("undo").disabled = button("download").disabled = !edits.length;
    button("redo").disabled = !undone.length;
    const pending = isStored ? "Kept in this browser, not yet downloaded" : "Not yet downloaded";
    part("saved").textContent = edits.length ? (isDownloaded ? "All downloaded" : pending) : "";
    part("edit-count").textContent = String(edits.length || "none yet");
    const entries = edits.map((edit) => {
      const title = player.header.sequences[edit.sequence].title;
      const onclick = () => player.showEdit(edit);
      return make("li", {}, make("button", { title, onclick }, edit.text));
    });
    part("edits").replaceChildren(...entries.reverse());
  });
}

/**
 * Every touched track as it is now. Put together as text, since a timestamp may not fit a number.
 * @param {Player} player
 */
async function correctionsText(player) {
  const sequences = [];
  for (const index of new Set(player.journal.edits.map((edit) => edit.sequence))) {
    const tracks = await player.tracksOf(index);
    const touched = tracks.all.filter((track) => track.state && !track.joinedTo);
    const entries = touched.map((track) => entryText(tracks, track));
    const name = JSON.stringify(player.header.sequences[index].name);
    sequences.push(` ${name}: [\n${entries.join(",\n")}]`);
  }
  const start = '{"kind": "grae corrections", "format_version": 1, "sequences": {';
  return `${start}\n${sequences.join(",\n")}}}\n`;
}

/**
 * @param {Tracks} tracks
 * @param {Track} track
 */
function entryText(tracks, track) {
  const { frame, x, y, z, length, width, height } = tracks.sequence.tracks;
  const rows = track.rows.map((row) => {
    const metres = [x, y, z, length, width, height].map((column) => +column[row].toFixed(4));
    const stamp = tracks.sequence.timestamps[frame[row]];
    return `   [${[stamp, ...metres, +tracks.yaw(row).toFixed(5)].join(", ")}]`;
  });
  const [id, kind] = [track.name, tracks.classOf(track)].map((text) => JSON.stringify(text));
  const fields = `"id": ${id}, "class": ${kind}, "deleted": ${track.state === "deleted"}`;
  return `  {${fields}, "rows": [\n${rows.join(",\n")}]}`;
}

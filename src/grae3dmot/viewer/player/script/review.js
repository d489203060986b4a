// The review list: the findings of all sequences, the likeliest first.

import { button, byId, make, part } from "./dom.js";
import { say } from "./notices.js";

/** @import { Camera } from "./camera.js" */
/** @import { Player } from "./player.js" */
/** @import { Finding } from "./sequence.js" */

/** @typedef {{sequence: number, finding: Finding, element?: HTMLButtonElement}} Entry */

/** @type {Record<string, string>} */
const FAULTS = {
  false: "Perhaps false",
  switched: "Perhaps switched",
  broken: "Perhaps broken in two",
  class: "Perhaps the wrong class",
  backwards: "Perhaps backwards",
  untracked: "Not tracked",
};
const ENTRIES_AT_ONCE = 100; // more are added as the list is scrolled

/**
 * @param {Player} player
 * @param {Camera} camera
 */
export function mountReview(player, camera) {
  const [list, filter] = [part("findings"), byId("fault", HTMLSelectElement)];
  /** @type {Entry[]} */
  const entries = player.header.sequences.flatMap(({ findings }, sequence) =>
    findings.map((finding) => ({ sequence, finding })),
  );
  if (player.header.sequences.length > 1)
    entries.sort((a, b) => b.finding.chance - a.finding.chance);
  let listed = entries;
  /** @type {Entry | undefined} */
  let current;

  const mark = () => {
    const touched = new Set(
      player.journal.edits.flatMap((edit) =>
        [edit.track, edit.kind === "join" ? edit.other : edit.track].map(
          (t) => `${edit.sequence} ${t}`,
        ),
      ),
    );
    const isDone = (/** @type {Entry} */ one) =>
      touched.has(`${one.sequence} ${one.finding.track}`);
    for (const entry of listed.slice(0, list.childElementCount)) {
      entry.element?.classList.toggle("done", isDone(entry));
      entry.element?.setAttribute("aria-current", String(entry === current));
    }
    const progress = `${listed.filter(isDone).length} of ${listed.length} done`;
    part("progress").textContent = listed.length ? progress : "nothing found";
  };
  const extend = (/** @type {number} */ count) => {
    for (const entry of listed.slice(list.childElementCount, count)) {
      entry.element ??= entryButton(player, entry);
      entry.element.onclick = () => visit(entry);
      list.append(make("li", {}, entry.element));
    }
    mark();
  };
  const visit = async (/** @type {Entry | undefined} */ entry) => {
    if (!entry) return say("The list ends here.");
    current = entry;
    extend(listed.indexOf(entry) + ENTRIES_AT_ONCE);
    entry.element?.scrollIntoView({ block: "nearest" });
    if ((await player.open(entry.sequence)) && entry === current) {
      showFinding(player, camera, entry.finding);
    }
  };
  const position = () => (current ? listed.indexOf(current) : -1);

  for (const fault of new Set(entries.map((entry) => entry.finding.fault))) {
    filter.add(new Option(FAULTS[fault] ?? fault, fault));
  }
  filter.onchange = () => {
    listed = entries.filter(({ finding }) => !filter.value || finding.fault === filter.value);
    list.replaceChildren();
    extend(ENTRIES_AT_ONCE);
  };
  list.onscroll = () => {
    const isNearEnd = list.scrollTop + 2 * list.clientHeight > list.scrollHeight;
    if (isNearEnd) extend(list.childElementCount + ENTRIES_AT_ONCE);
  };
  button("next-finding").onclick = () => visit(listed[position() + 1]);
  button("previous-finding").onclick = () => visit(listed[position() - 1]);
  player.on(["edits"], mark);
  extend(ENTRIES_AT_ONCE);
}

/**
 * @param {Player} player
 * @param {Entry} entry
 */
function entryButton({ header }, { sequence, finding }) {
  const { title, trackNames } = header.sequences[sequence];
  const where = [
    ...(finding.track < 0 ? [] : [`track ${trackNames[finding.track]}`]),
    ...(header.sequences.length > 1 ? [title] : []),
    `${finding.time.toFixed(1)} s`,
  ];
  const fault = FAULTS[finding.fault] ?? finding.fault;
  const chance = { className: "chance", title: "The chance that something is wrong" };
  return make(
    "button",
    {},
    make("span", chance, `${Math.round(100 * finding.chance)}%`),
    make("b", {}, fault),
    make("small", {}, where.join(" · ")),
    make("small", {}, finding.reason.replace(`${fault.toLowerCase()}: `, "")),
  );
}

/**
 * @param {Player} player
 * @param {Camera} camera
 * @param {Finding} finding
 */
function showFinding(player, camera, finding) {
  player.finding = finding;
  [camera.x, camera.y] = finding.place;
  camera.closeIn();
  player.follow("none");
  player.show(player.tracks.at(finding.track), finding.frame);
  say(finding.track < 0 ? finding.reason : "");
}

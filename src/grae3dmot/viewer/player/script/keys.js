// The keyboard. A button's `data-key` lists the keys that press it.

import { button, byId } from "./dom.js";
import { stepBy } from "./transport.js";

/** @import { Player } from "./player.js" */

/** @param {Player} player */
export function mountKeys(player) {
  const classes = byId("class", HTMLSelectElement);
  /** @type {Record<string, (event: KeyboardEvent) => void>} */
  const actions = {
    arrowleft: (event) => stepBy(player, event.shiftKey ? -10 : -1),
    arrowright: (event) => stepBy(player, event.shiftKey ? 10 : 1),
    home: () => stepBy(player, -Infinity),
    end: () => stepBy(player, Infinity),
    escape: () => player.select(player.isJoining ? player.selected : undefined),
    e: () => player.follow(player.sequence.ego ? "ego" : "boxes"),
    f: () => player.selected && player.follow("track"),
    c: () => classes.offsetParent && !classes.disabled && classes.showPicker(),
  };
  for (const element of document.querySelectorAll("button")) {
    for (const key of element.dataset.key?.split(" ") ?? []) {
      actions[key] = ({ repeat }) => {
        const mayRepeat = !element.closest("#actions");
        if (element.offsetParent && (mayRepeat || !repeat)) element.click();
      };
    }
  }
  /** @type {typeof actions} */
  const withControl = {
    z: (event) => button(event.shiftKey ? "redo" : "undo").click(),
    y: () => button("redo").click(),
  };
  let isTabbing = false;
  addEventListener("keydown", (event) => {
    if (!player.isOpen || event.altKey || event.target === byId("find", HTMLInputElement)) return;
    const key = event.key === " " ? "space" : event.key.toLowerCase();
    // Whoever has come to a control with the Tab key presses it with the space bar.
    if (key === "space" && isTabbing && event.target !== document.body) return;
    isTabbing ||= key === "tab";
    const action = (event.ctrlKey || event.metaKey ? withControl : actions)[key];
    if (!action) return;
    event.preventDefault();
    action(event);
  });
  addEventListener("pointerdown", () => {
    isTabbing = false;
  });
}

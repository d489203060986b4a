// What the page tells the person.

import { make, part } from "./dom.js";

const MESSAGE_MS = 4000;
let messageTimer = 0;

/**
 * Shows a line over the picture for a moment, or else until the next one. "" hides it.
 * @param {string} text
 */
export function say(text, lasts = false) {
  Object.assign(part("message"), { textContent: text, hidden: !text });
  clearTimeout(messageTimer);
  if (text && !lasts) messageTimer = setTimeout(() => say(""), MESSAGE_MS);
}

/**
 * Adds a line that stays at the top of the page, once.
 * @param {string} text
 */
export function warn(text) {
  const warnings = part("warnings");
  if (!warnings.textContent?.includes(text)) warnings.append(make("p", {}, text));
}

// The person's edits in their order, kept in the browser so that a reload loses none.

import { warn } from "./notices.js";

/** @import { Edit } from "./tracks.js" */

const NOT_KEPT =
  "This browser refuses to store your corrections, so a reload loses them. Download them first.";

export class Journal {
  /** @type {Edit[]} */
  edits = [];
  /** @type {Edit[]} */
  undone = [];
  isDownloaded = true;
  isStored = true;

  /**
   * @param {string} key names the page's tracks
   * @param {() => void} onChange
   */
  constructor(key, onChange) {
    this.key = `grae corrections 1 ${key}`;
    this.onChange = onChange;
  }

  /** Takes up what was stored, and from now on what another tab stores. */
  open() {
    try {
      localStorage.setItem(`${this.key} trial`, "?");
      localStorage.removeItem(`${this.key} trial`);
      this.#read();
    } catch {
      this.#refused();
    }
    addEventListener("storage", (event) => {
      if (event.key !== this.key) return;
      this.#read();
      this.onChange();
    });
    addEventListener("beforeunload", (event) => {
      if (!this.isStored && !this.isDownloaded) event.preventDefault();
    });
  }

  /** @param {Edit} edit */
  add(edit) {
    this.edits.push(edit);
    this.undone = [];
    this.#store(false);
  }

  undo() {
    return this.#move(this.edits, this.undone);
  }

  redo() {
    return this.#move(this.undone, this.edits);
  }

  markDownloaded() {
    this.#store(true);
  }

  /**
   * @param {Edit[]} from
   * @param {Edit[]} to
   */
  #move(from, to) {
    const edit = from.pop();
    if (edit) {
      to.push(edit);
      this.#store(false);
    }
    return edit;
  }

  #read() {
    const stored = JSON.parse(localStorage.getItem(this.key) ?? "{}");
    this.edits = stored.edits ?? [];
    this.undone = stored.undone ?? [];
    this.isDownloaded = stored.isDownloaded ?? true;
  }

  /** @param {boolean} isDownloaded */
  #store(isDownloaded) {
    const { edits, undone } = this;
    this.isDownloaded = isDownloaded;
    try {
      localStorage.setItem(this.key, JSON.stringify({ edits, undone, isDownloaded }));
      this.isStored = true;
    } catch {
      this.#refused();
    }
    this.onChange();
  }

  #refused() {
    this.isStored = false;
    warn(NOT_KEPT);
  }
}

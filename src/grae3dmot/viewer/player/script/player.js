// What is shown now. The page's parts change it through its methods, and listen to its topics.

import { Journal } from "./journal.js";
import { warn } from "./notices.js";
import { loadSequence } from "./sequence.js";
import { Tracks } from "./tracks.js";

/** @import { Finding, Header } from "./sequence.js" */
/** @import { Edit, Track } from "./tracks.js" */

/** @typedef {"sequence" | "frame" | "selection" | "edits" | "view" | "playing"} Topic */
/** @typedef {"ego" | "boxes" | "track" | "object" | "none"} Followed */

export class Player {
  frame = 0;
  isPlaying = false;
  /** Whether the next click on a track joins it to the selected one. */
  isJoining = false;
  /** The index of the label's object that a link marks, or -1. */
  object = -1;
  /** @type {Finding | undefined} */
  finding;
  /** @type {Followed} */
  followed = "none";
  layers = {
    tracks: true,
    unlikely: true,
    detections: true,
    scores: true,
    labels: true,
    errors: true,
    ids: true,
    trails: true,
    velocities: false,
    covariances: false,
  };
  #selected = -1;
  #wanted = -1;
  #events = new EventTarget();
  /** @type {Map<number, Promise<Tracks>>} */
  #loaded = new Map();
  /** @type {Tracks | undefined} */
  #tracks;

  /** @param {Header} header */
  constructor(header) {
    this.header = header;
    this.journal = new Journal(header.key, () => this.#edited());
    if (header.editable) this.journal.open();
  }

  get isOpen() {
    return this.#tracks !== undefined;
  }

  get tracks() {
    if (!this.#tracks) throw new Error("no sequence is open yet");
    return this.#tracks;
  }

  get sequence() {
    return this.tracks.sequence;
  }

  get selected() {
    return this.#tracks?.at(this.#selected);
  }

  /**
   * @param {Topic[]} topics
   * @param {() => void} listener
   */
  on(topics, listener) {
    for (const topic of topics) this.#events.addEventListener(topic, listener);
  }

  /** @param {Topic[]} topics */
  emit(...topics) {
    if (this.isOpen) for (const topic of topics) this.#events.dispatchEvent(new Event(topic));
  }

  /**
   * A sequence's tracks with all edits. It is unpacked when it is first needed.
   * @param {number} index
   */
  async tracksOf(index) {
    const names = this.header.sequences[index].trackNames;
    const loading =
      this.#loaded.get(index) ?? loadSequence(index).then((s) => new Tracks(s, names));
    this.#loaded.set(index, loading);
    const tracks = await loading;
    if (tracks !== this.#tracks) tracks.replay(this.journal.edits);
    return tracks;
  }

  /**
   * Opens a sequence, and says whether it is still the one that is wanted.
   * @param {number} index
   */
  async open(index) {
    this.#wanted = index;
    const tracks = await this.tracksOf(index);
    if (this.#wanted !== index) return false;
    if (tracks === this.#tracks) return true;
    this.#tracks = tracks;
    this.#selected = this.object = -1;
    this.isPlaying = this.isJoining = false;
    this.finding = undefined;
    this.frame = tracks.sequence.first;
    this.followed = tracks.sequence.ego ? "ego" : "none";
    if (tracks.sequence.isCut && this.header.editable) {
      warn("This page holds only parts of its tracks. Corrections hold only for those parts.");
    }
    this.emit("sequence", "edits", "selection", "frame", "playing", "view");
    return true;
  }

  /** @param {number} frame */
  seek(frame) {
    this.frame = Math.min(Math.max(frame, this.sequence.first), this.sequence.last);
    this.emit("frame");
  }

  /** @param {boolean} isPlaying */
  play(isPlaying) {
    this.isPlaying = isPlaying;
    this.emit("playing");
  }

  /** @param {Track | undefined} track */
  select(track) {
    this.#selected = track?.index ?? -1;
    this.isJoining = false;
    if (!track && this.followed === "track") this.followed = "none";
    this.emit("selection", "view");
  }

  /** @param {Followed} followed */
  follow(followed) {
    this.followed = followed;
    this.emit("view");
  }

  /**
   * Pauses at a frame, and follows a track from there.
   * @param {Track | undefined} track
   * @param {number} frame
   */
  show(track, frame) {
    this.play(false);
    this.seek(frame);
    this.select(track);
    if (track) this.follow("track");
  }

  /** @param {Edit} edit */
  async showEdit(edit) {
    if (await this.open(edit.sequence)) this.show(this.tracks.at(edit.track), edit.frame);
  }

  /** @param {number} index of a track */
  colourOf(index) {
    const { tracks } = this.header.colours;
    return tracks[index % tracks.length];
  }

  /** @param {number} index of a sensor */
  sensorColour(index) {
    const { sensors } = this.header.colours;
    return sensors[index % sensors.length];
  }

  #edited() {
    this.#tracks?.replay(this.journal.edits);
    this.emit("edits");
    if (this.isOpen) this.select(this.selected);
  }
}

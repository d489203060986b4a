// The page's elements. Users' names only ever become text nodes.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return found;
}

/** @param {string} id */
export function part(id) {
  return byId(id, HTMLElement);
}

/** @param {string} id */
export function button(id) {
  return byId(id, HTMLButtonElement);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * An entry of a legend.
 * @param {string} text
 * @param {string} colour
 */
export function swatch(text, colour, isRing = false) {
  const mark = make("i", { className: isRing ? "swatch ring" : "swatch" });
  mark.style.background = mark.style.borderColor = colour;
  return make("span", {}, mark, make("bdi", {}, text));
}

/**
 * Clears a canvas, and gives a pen that draws in CSS pixels at the screen's own resolution.
 * @param {HTMLCanvasElement} canvas
 */
export function clearedPen(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("this browser cannot draw on a canvas");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  return pen;
}

// Unpacks the columns of numbers that columns.py has packed.

/** @typedef {{count: number, step: number, offset: number, data: string}} Packed */
/** @typedef {Float32Array | Float64Array} Column */

// Up to this many steps, a 32-bit float is within an eighth of a step.
const SINGLE_PRECISION_STEPS = 2 ** 21;

/** @param {string} text */
function fromBase64(text) {
  // Browsers from before 2025 lack it.
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

/** @param {Packed} packed */
async function unpackColumn({ count, step, offset, data }) {
  const { readable, writable } = new DecompressionStream("deflate");
  const writer = writable.getWriter();
  writer.write(fromBase64(data));
  writer.close();
  const planes = new Uint8Array(await new Response(readable).arrayBuffer());
  const width = count && planes.length / count;
  const isSmall = Math.abs(offset) + 256 ** width <= SINGLE_PRECISION_STEPS;
  const column = isSmall ? new Float32Array(count) : new Float64Array(count);
  for (let plane = 0; plane < width; plane++) {
    addPlane(column, planes.subarray(plane * count, (plane + 1) * count), 256 ** plane);
  }
  return decoded(column, offset, step);
}

// These two loops have functions of their own, which a browser compiles far sooner.

/**
 * @param {Column} codes
 * @param {Uint8Array} plane
 * @param {number} weight
 */
function addPlane(codes, plane, weight) {
  for (let row = 0; row < plane.length; row++) codes[row] += plane[row] * weight;
}

/**
 * Turns codes into values, in place.
 * @param {Column} codes
 * @param {number} offset
 * @param {number} step
 */
function decoded(codes, offset, step) {
  for (let row = 0; row < codes.length; row++) {
    codes[row] = codes[row] === 0 ? Number.NaN : (codes[row] + offset) * step;
  }
  return codes;
}

/**
 * @template {string} Name
 * @param {Record<Name, Packed>} table
 * @returns {Promise<Record<Name, Column>>}
 */
export async function unpack(table) {
  const entries = Object.entries(table).map(async ([name, one]) => [name, await unpackColumn(one)]);
  return Object.fromEntries(await Promise.all(entries));
}

/**
 * The first index below `count` whose value is `wanted` or more; `count` if there is none.
 * @param {number} count
 * @param {(index: number) => number} valueAt rising
 * @param {number} wanted
 */
export function firstAtLeast(count, valueAt, wanted) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (valueAt(middle) < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}

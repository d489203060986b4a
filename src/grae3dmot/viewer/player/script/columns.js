// Unpacks the columns of numbers that columns.py has packed.

/** @typedef {{count: number, step: number, offset: number, data: string}} Packed */
/** @typedef {Float32Array | Float64Array} Column */

// Up to this many steps, a 32-bit float is within an eighth of a step.
const SINGLE_PRECISION_STEPS = 2 ** 21;

/** @param {string} text base64 */
async function inflate(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  const { readable, writable } = new DecompressionStream("deflate");
  const writer = writable.getWriter();
  writer.write(bytes);
  writer.close();
  return new Uint8Array(await new Response(readable).arrayBuffer());
}

/** @param {Packed} packed */
async function unpackColumn({ count, step, offset, data }) {
  const planes = await inflate(data);
  const width = count && planes.length / count;
  const isSmall = Math.abs(offset) + 256 ** width <= SINGLE_PRECISION_STEPS;
  const column = isSmall ? new Float32Array(count) : new Float64Array(count);
  for (let row = 0; row < count; row++) {
    let code = 0;
    for (let plane = width - 1; plane >= 0; plane--)
      code = code * 256 + planes[plane * count + row];
    column[row] = code ? (code + offset) * step : Number.NaN;
  }
  return column;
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

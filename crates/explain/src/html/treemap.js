"use strict";

/**
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 * @typedef {{parent: number[], names: string}} Names
 * @typedef {{directories: Names, files: Names, size: number[], layer: number[], fate: number[]}} Columns
 * @typedef {{name: string, bytes: number, byFate: number[], directory?: number, layer?: number}} Item
 */

const FATES = ["live", "moved", "metadata_only", "overwritten", "deleted", "duplicated", "cache"];

/** Every layer's files under one root, with sums per directory for the files that pass a filter. */
class FileTree {
  /** @param {Columns} data */
  constructor(data) {
    this.data = data;
    this.directoryNames = data.directories.names.split("/");
    this.fileNames = data.files.names.split("/");
    /** @type {number[][]} */
    this.subdirectories = this.directoryNames.map(() => []);
    /** @type {number[][]} */
    this.files = this.directoryNames.map(() => []);
    data.directories.parent.forEach((parent, id) => id > 0 && this.subdirectories[parent].push(id));
    data.files.parent.forEach((parent, id) => this.files[parent].push(id));
    this.filter(0, false);
  }

  /** @param {number} layer 0 for all @param {boolean} deadOnly */
  filter(layer, deadOnly) {
    const { data } = this;
    /** @type {(id: number) => boolean} */
    this.passes = (id) => (layer === 0 || data.layer[id] === layer) && (!deadOnly || data.fate[id] > 0);
    const sums = (this.sums = new Float64Array(this.directoryNames.length * FATES.length));
    data.files.parent.forEach((parent, id) => {
      if (this.passes(id)) sums[parent * FATES.length + data.fate[id]] += data.size[id];
    });
    for (let id = this.directoryNames.length - 1; id > 0; id--) {
      const parent = data.directories.parent[id];
      FATES.forEach((_, fate) => (sums[parent * FATES.length + fate] += sums[id * FATES.length + fate]));
    }
  }

  /** @param {number} id @returns {number} */
  bytesIn(id) {
    return FATES.reduce((sum, _, fate) => sum + this.sums[id * FATES.length + fate], 0);
  }

  /** @param {number} id @returns {number[]} the directories from the root down to it */
  ancestry(id) {
    const ids = [id];
    while (ids[0] > 0) ids.unshift(this.data.directories.parent[ids[0]]);
    return ids;
  }

  /**
   * A directory's contents, largest first. Those past `limit` are joined into one item.
   * @param {number} id @param {number} limit @returns {Item[]}
   */
  children(id, limit) {
    const { size, fate, layer } = this.data;
    // A directory is negative here, so that only the items that are shown need objects.
    /** @type {(key: number) => number} */
    const bytesOf = (key) => (key < 0 ? this.bytesIn(-key) : size[key]);
    const keys = this.subdirectories[id].map((child) => -child).concat(this.files[id].filter(this.passes));
    const sorted = keys.filter((key) => bytesOf(key) > 0).sort((a, b) => bytesOf(b) - bytesOf(a));
    /** @type {Item[]} */
    const items = sorted.slice(0, limit).map((key) => {
      if (key < 0) return this.directoryItem(-key);
      const byFate = FATES.map((_, index) => (index === fate[key] ? size[key] : 0));
      return { name: this.fileNames[key], bytes: size[key], byFate, layer: layer[key] };
    });
    if (sorted.length > limit) {
      const rest = this.directoryItem(id).byFate.map((sum, index) => items.reduce((left, item) => left - item.byFate[index], sum));
      const name = `(${(sorted.length - limit).toLocaleString("en")} smaller)`;
      items.push({ name, bytes: rest.reduce((a, b) => a + b), byFate: rest });
    }
    return items;
  }

  /** A chain of directories that hold only one another is one item. @param {number} id @returns {Item} */
  directoryItem(id) {
    const bytes = this.bytesIn(id);
    let name = "";
    let directory = id;
    for (let next = /** @type {number | undefined} */ (id); next !== undefined; ) {
      directory = next;
      name += `${this.directoryNames[directory]}/`;
      next = this.subdirectories[directory].find((child) => this.bytesIn(child) === bytes);
    }
    return { name, bytes, directory, byFate: FATES.map((_, fate) => this.sums[id * FATES.length + fate]) };
  }
}

/**
 * Divides a box in proportion to `sizes`, in strips whose tiles are as near to squares as they can be.
 * @param {number[]} sizes @param {Box} box @returns {Box[]}
 */
function squarify(sizes, { x, y, width, height }) {
  const scale = (width * height) / sizes.reduce((a, b) => a + b, 0);
  const areas = sizes.map((size) => size * scale);
  /** @type {Box[]} */
  const boxes = [];
  while (boxes.length < areas.length) {
    const side = Math.max(Math.min(width, height), 1e-6);
    let [end, sum, least, most, best] = [boxes.length, 0, Infinity, 0, Infinity];
    for (; end < areas.length; end++) {
      [least, most] = [Math.min(least, areas[end]), Math.max(most, areas[end])];
      const square = ((sum + areas[end]) / side) ** 2;
      const worst = Math.max(most / square, square / least);
      if (worst > best) break;
      [best, sum] = [worst, sum + areas[end]];
    }
    const [thickness, isColumn] = [sum / side, width >= height];
    let offset = 0;
    for (const area of areas.slice(boxes.length, end)) {
      const length = area / thickness;
      boxes.push(
        isColumn
          ? { x, y: y + offset, width: thickness, height: length }
          : { x: x + offset, y, width: length, height: thickness },
      );
      offset += length;
    }
    if (isColumn) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return boxes;
}

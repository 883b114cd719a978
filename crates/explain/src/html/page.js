
/**
 * @typedef {{files: number, bytes: number, live_bytes: number, dead_bytes: number, dead_by_cause: Record<string, number>}} Totals
 * @typedef {{path: string, same_as: string | null, files: number, bytes: number}} WorstPath
 * @typedef {{cause: string, layer: number, by_layer: number, files: number, bytes: number, paths: WorstPath[], fix: string}} Finding
 * @typedef {Totals & {image: string, platform: string, layers: (Totals & {layer: number, instruction: string})[],
 *   findings: Finding[], large_files: {path: string, layer: number, bytes: number}[]}} Report
 */

const MAX_ROWS = 200;
const MAX_FINDINGS = 30;
const TREEMAP_DEPTH = 3;
const CAPTION_HEIGHT = 20;
/** A directory is drawn with at most one tile for each so many square pixels. */
const AREA_PER_TILE = 1500;

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {Columns & {report: Report}} */
const data = JSON.parse(byId("data").textContent ?? "");
const { report } = data;
const tree = new FileTree(data);
const view = { directory: 0, layer: 0, deadOnly: false };

/** Spells out characters that would be invisible or would reorder the text. @type {(text: string) => string} */
const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
/** @type {(fate: string) => string} */
const label = (fate) => fate.replace("_", " ");
/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
/** @type {(totals: Totals) => number[]} */
const byFate = (totals) => FATES.map((fate) => totals.dead_by_cause[fate] ?? totals.live_bytes);
/** @type {(layer: number) => string} */
const instruction = (layer) => report.layers[layer - 1].instruction.replace(/\s+/g, " ") || "(no history)";

/** @param {number} bytes @returns {string} */
function size(bytes) {
  let unit = 0;
  for (; bytes >= 999.5 && unit < 4; unit++) bytes /= 1000;
  return `${bytes.toFixed(unit > 0 ? Number(bytes < 99.95) + Number(bytes < 9.995) : 0)} ${["B", "kB", "MB", "GB", "TB"][unit]}`;
}

/** @param {string} tag @param {string} className @param {...(string | Node)} children @returns {HTMLElement} */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return node;
}

/** Fills a node with one band of colour per fate. @param {HTMLElement} node @param {number[]} sums @returns {HTMLElement} */
function paint(node, sums) {
  const total = sums.reduce((a, b) => a + b) || 1;
  let end = 0;
  const bands = sums.map((sum, fate) => `var(--${FATES[fate]}) ${end}% ${(end += (100 * sum) / total)}%`);
  node.style.background = `linear-gradient(to right, ${bands.join(", ")})`;
  return node;
}

/** @param {string} fate @returns {HTMLElement} */
function swatch(fate) {
  return paint(element("span", "swatch"), FATES.map((other) => Number(other === fate)));
}

/** @param {number[]} sums @returns {string} */
function describe(sums) {
  return sums.flatMap((sum, fate) => (sum > 0 ? [`${size(sum)} ${label(FATES[fate])}`] : [])).join(", ");
}

/** @param {Item} item @returns {string} */
function tooltip(item) {
  return `${visible(item.name)}${item.layer ? ` in layer ${item.layer}` : ""}\n${describe(item.byFate)}`;
}

/** @param {Partial<typeof view>} change */
function update(change) {
  Object.assign(view, change);
  if (change.directory === undefined) tree.filter(view.layer, view.deadOnly);
  while (view.directory > 0 && tree.bytesIn(view.directory) === 0) {
    view.directory = data.directories.parent[view.directory];
  }
  [...byId("layers").children].forEach((row, index) => row.setAttribute("aria-pressed", `${index + 1 === view.layer}`));
  byId("scope").textContent = `${size(tree.bytesIn(view.directory))} in ${view.layer ? `layer ${view.layer}` : "all layers"}`;
  byId("trail").replaceChildren(...tree.ancestry(view.directory).map(crumb));
  const rows = tree.children(view.directory, MAX_ROWS).map(listingRow);
  byId("listing").replaceChildren(...(rows.length ? rows : [element("p", "muted", "No files.")]));
  const map = byId("treemap");
  map.replaceChildren();
  drawTiles(view.directory, { x: 0, y: 0, width: map.clientWidth, height: map.clientHeight }, 1);
}

/** @param {number} directory @returns {HTMLElement} */
function crumb(directory) {
  const button = element("button", "", directory > 0 ? `${tree.directoryNames[directory]}/` : "(root) /");
  button.onclick = () => update({ directory });
  return button;
}

/** @param {Item} item @returns {HTMLElement} */
function listingRow(item) {
  const { directory } = item;
  const bar = paint(element("span", "bar"), item.byFate);
  const cells = [element("span", "clip", item.name), bar, element("span", "number", size(item.bytes))];
  const row = element(directory === undefined ? "div" : "button", "row", ...cells);
  row.title = tooltip(item);
  if (directory !== undefined) {
    row.onclick = () => {
      update({ directory });
      // The row that had the focus is gone.
      /** @type {HTMLElement} */ (byId("trail").lastElementChild).focus({ preventScroll: true });
    };
  }
  return row;
}

/** @param {number} directory @param {Box} box @param {number} depth */
function drawTiles(directory, box, depth) {
  const items = tree.children(directory, Math.ceil((box.width * box.height) / AREA_PER_TILE));
  squarify(items.map((item) => item.bytes), box).forEach(({ x, y, width, height }, index) => {
    if (width < 1 || height < 1) return;
    const item = items[index];
    const fitsText = width > 44 && height > 18;
    const tile = element("div", fitsText ? "tile clip" : "tile tiny", fitsText ? `${item.name} ${size(item.bytes)}` : "");
    Object.assign(tile.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
    tile.title = tooltip(item);
    tile.onclick = () => update({ directory: item.directory ?? directory });
    byId("treemap").append(tile);
    if (item.directory !== undefined && depth < TREEMAP_DEPTH && width > 90 && height > 70) {
      tile.classList.add("frame");
      const inside = { x: x + 3, y: y + CAPTION_HEIGHT, width: width - 6, height: height - CAPTION_HEIGHT - 3 };
      drawTiles(item.directory, inside, depth + 1);
    } else {
      paint(tile, item.byFate);
    }
  });
}

function showSummary() {
  document.title = `${visible(report.image)} - overply explain`;
  byId("image").append(visible(report.image), element("small", "", report.platform));
  const share = ((100 * report.dead_bytes) / (report.bytes || 1)).toFixed(1);
  byId("summary").append(
    element("strong", "", `${size(report.dead_bytes)} of ${size(report.bytes)} (${share}%) is dead weight`),
    `, in ${counted(report.layers.length, "layer")} with ${counted(report.files, "file")}.`,
  );
  const entry = (/** @type {number} */ sum, /** @type {number} */ fate) =>
    element("li", sum > 0 ? "" : "muted", swatch(FATES[fate]), `${label(FATES[fate])} ${size(sum)}`);
  byId("legend").append(...byFate(report).map(entry));
}

function showLayers() {
  const largest = Math.max(1, ...report.layers.map((layer) => layer.bytes));
  for (const layer of report.layers) {
    const bar = paint(element("span", "bar"), byFate(layer));
    bar.style.width = `${(100 * layer.bytes) / largest}%`;
    const row = element(
      "button",
      "row",
      element("span", "number muted", `${layer.layer}`),
      element("code", "clip", instruction(layer.layer)),
      element("span", "", bar),
      element("span", "number", size(layer.bytes)),
      element("span", "number muted", layer.dead_bytes > 0 ? `${size(layer.dead_bytes)} dead` : ""),
    );
    row.title = `${visible(instruction(layer.layer)).slice(0, 1000)}\n${describe(byFate(layer))}`;
    row.onclick = () => update({ layer: view.layer === layer.layer ? 0 : layer.layer });
    byId("layers").append(row);
  }
}

/** @param {number} bytes @param {string} path @param {string} note @returns {HTMLElement} */
function pathRow(bytes, path, note) {
  const text = element("span", "", element("code", "", path), element("small", "", note));
  return element("div", "row", element("span", "number", size(bytes)), text);
}

/** @param {Finding} finding @returns {HTMLElement} */
function findingCard(finding) {
  const relation = finding.cause === "moved" ? "moved to" : "same as";
  /** @type {(path: WorstPath) => string} */
  const note = (path) =>
    [path.files > 1 && counted(path.files, "file"), path.same_as && `${relation} ${path.same_as}`].filter(Boolean).join(", ");
  const title = `${size(finding.bytes)} ${label(finding.cause)}`;
  const where = element("small", "", `${counted(finding.files, "file")} of layer ${finding.layer}`);
  return element(
    "article",
    "",
    element("h3", "", swatch(finding.cause), title, where),
    element("div", "clip muted", `By layer ${finding.by_layer}: `, element("code", "", instruction(finding.by_layer))),
    ...finding.paths.map((path) => pathRow(path.bytes, path.path, note(path))),
    element("p", "", element("strong", "", "Fix: "), finding.fix),
  );
}

function showAdvice() {
  const { findings, large_files: largeFiles } = report;
  byId("findings").append(...findings.slice(0, MAX_FINDINGS).map(findingCard));
  if (findings.length > MAX_FINDINGS) {
    byId("findings").append(element("p", "muted", `Not shown: ${counted(findings.length - MAX_FINDINGS, "smaller finding")}.`));
  }
  byId("findings").hidden = findings.length === 0;
  byId("large-files").append(...largeFiles.map((file) => pathRow(file.bytes, file.path, `layer ${file.layer}`)));
  byId("large-files").hidden = largeFiles.length === 0;
}

showSummary();
showLayers();
showAdvice();
const deadOnly = /** @type {HTMLInputElement} */ (byId("dead-only"));
deadOnly.checked = false;
deadOnly.onchange = () => update({ deadOnly: deadOnly.checked });
window.onresize = () => update({ directory: view.directory });
update({ directory: 0 });

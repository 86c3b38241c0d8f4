/* The sections that features put on the page. They are of the whole run, whatever the filters. */

/**
 * @typedef {{
 *   id: string, title: string, isCurve: boolean, isLowerBound: boolean, whole: number,
 *   count: number, columns: {key: string, heading: string, cells: (string | number)[]}[]
 * }} Panel
 */

/** A key ends in its unit. @param {string} key @param {string | number} cell */
function formatCell(key, cell) {
  if (typeof cell === "string") return cell;
  if (key.endsWith("bytes")) return formatSize(cell);
  return key.endsWith("_ns") ? formatDuration(cell) : formatCount(cell);
}

/** @param {string} id @param {string} title @param {HTMLElement} content */
function makePanel(id, title, content) {
  const bar = element("div", "bar", withMicroSigns(title));
  bar.id = `${id}-title`;
  content.id = id;
  content.setAttribute("aria-labelledby", bar.id);
  return element("section", "", bar, content);
}

/** @param {Panel} panel */
function showTablePanel({ id, title, count, isLowerBound, columns }) {
  /** @param {string} tag @param {string[]} texts */
  const makeRow = (tag, texts) => {
    const kinds = columns.map(({ cells }) => (typeof cells[0] === "string" ? "name" : "id"));
    const cells = texts.map((text, i) => element(tag, kinds[i], text));
    cells.forEach((cell, i) => (cell.title = texts[i]));
    return element("tr", "", ...cells);
  };
  /** @param {number} row */
  const textsOf = (row) => columns.map(({ key, cells }) => formatCell(key, cells[row]));
  const rows = columns[0].cells.map((_, row) => makeRow("td", textsOf(row)));
  const headings = columns.map(({ heading }) => heading);
  const head = element("thead", "", makeRow("th", headings));
  const table = element("table", "", head, element("tbody", "", ...rows));
  const parts = [
    `${title}, in the whole run`,
    count > rows.length && `top ${rows.length} of ${formatCount(count)}`,
    isLowerBound && "lower bounds",
  ];
  byId("quality").before(makePanel(id, parts.filter(Boolean).join(" · "), table));
}

/** Its columns are evenly spaced times, and the highest value from each to the next. */
class CurvePanel {
  /** @param {Panel} panel @param {number} span */
  constructor({ id, title, whole, columns: [times, values] }, span) {
    this.times = times.cells.map(Number);
    this.values = values.cells.map(Number);
    this.peak = whole;
    this.span = span;
    this.canvas = /** @type {HTMLCanvasElement} */ (element("canvas", "curve"));
    this.canvas.setAttribute("role", "img");
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("pointermove", (pointer) => {
      const time = this.timeAt(pointer.offsetX);
      const value = element("b", "", formatCell(values.key, this.highest(time, time)));
      showTooltip(pointer, [
        element("p", "", formatOffset(time)),
        element("p", "", `${values.heading} `, value),
      ]);
    });
    const heading = `${title}, with its peak of ${formatCell(values.key, whole)}`;
    byId("flame-panel").before(makePanel(id, heading, this.canvas));
  }

  /** @param {number} x in pixels */
  timeAt(x) {
    return (x / this.canvas.clientWidth) * this.span;
  }

  /** @param {number} from @param {number} to */
  highest(from, to) {
    const [start, next = start + 1] = this.times;
    const [first, last] = [from, to].map((time) =>
      Math.min(Math.floor((time - start) / (next - start)), this.values.length - 1),
    );
    return Math.max(0, ...this.values.slice(Math.max(first, 0), Math.max(last + 1, 0)));
  }

  draw() {
    const pen = startDrawing(this.canvas);
    const { clientWidth, clientHeight } = this.canvas;
    pen.fillStyle = themeValue("bars");
    for (let x = 0; x < clientWidth; x++) {
      const share = this.highest(this.timeAt(x), this.timeAt(x + 1)) / (this.peak || 1);
      pen.fillRect(x, clientHeight * (1 - share), 1, clientHeight * share);
    }
  }
}

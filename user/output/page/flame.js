/* Draws the flame graph. The canvas is only as tall as its view, however deep the stacks go. */

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 0.6;
const TOOLTIP_SOURCES = 4;
const HUES = { program: 27, library: 152, kernel: 212 };

/**
 * A crowd is the children of one node that are too narrow to draw. Left blank, they would look like
 * that node's self time.
 * @typedef {{node: FlameNode, x: number, width: number}} Box
 * @typedef {{nodes: FlameNode[], weight: number, x: number, width: number}} Crowd
 */

/** The module with the most functions in it, which is nearly always the program. @param {Data} data */
function findProgramModule(data) {
  const { processes, functions } = data;
  const names = new Set(processes.map(({ name }) => name));
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { module, isKernel } of functions) {
    if (isKernel) continue;
    if (names.has(module)) return module;
    counts.set(module, (counts.get(module) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1])[0]?.[0] ?? "";
}

/** From -1 to 1, and always the same for one name. @param {string} name */
function shadeOf(name) {
  let hash = 0;
  for (let i = 0; i < Math.min(name.length, 64); i++)
    hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1);
  return hash / 2 ** 31;
}

function readPalette() {
  const saturation = Number(themeValue("saturation"));
  const lightness = Number(themeValue("lightness"));
  return {
    text: themeValue("text"),
    faint: themeValue("faint"),
    muted: themeValue("muted"),
    match: themeValue("match"),
    /** @param {keyof typeof HUES} kind @param {number} shade */
    fill: (kind, shade) =>
      `hsl(${HUES[kind] + 14 * shade} ${saturation * (kind === "library" ? 0.55 : 1)}% ${lightness}%)`,
  };
}

class FlameGraph {
  /** @param {FlameTree} tree @param {(path: number[]) => void} onZoom */
  constructor(tree, onZoom) {
    this.tree = tree;
    this.focus = tree.root;
    /** @type {Matches | null} */
    this.matches = null;
    /** @type {Box[][]} */
    this.rows = [];
    /** @type {Crowd[][]} */
    this.crowds = [];
    this.program = findProgramModule(tree.data);
    this.view = byId("flame-view");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));

    this.view.addEventListener("scroll", () => this.draw());
    this.canvas.addEventListener("mousemove", (pointer) => this.hover(pointer));
    this.canvas.addEventListener("mouseleave", hideTooltip);
    this.canvas.addEventListener("click", (pointer) => {
      const node = this.findAt(pointer, this.rows)?.node;
      if (node) onZoom(this.tree.lineage(node).map(({ func }) => func));
    });
  }

  /** @param {FlameTree} tree @param {number[]} zoom @param {Matches | null} matches */
  show(tree, zoom, matches) {
    if (tree.isInverted !== this.tree.isInverted) this.view.scrollTop = 0;
    this.tree = tree;
    this.focus = tree.find(zoom);
    this.matches = matches;
    this.view.hidden = !tree.root.weight;
    this.layOut();
    hideTooltip();
    this.draw();
    this.showLegend();
  }

  /** Places are parts of the whole width, as a scroll bar may yet change that. */
  layOut() {
    const { tree, focus } = this;
    const lightest = (focus.weight * NARROWEST_BOX) / Math.max(this.view.clientWidth, 1);
    this.rows = [tree.root, ...tree.lineage(focus)].map((node) => [{ node, x: 0, width: 1 }]);
    this.crowds = this.rows.map(() => []);
    for (;;) {
      const row = [];
      const crowds = [];
      for (const box of this.rows[this.rows.length - 1]) {
        let { x } = box;
        const children = tree.children(box.node);
        for (const node of children) {
          if (node.weight < lightest) break;
          const width = node.weight / focus.weight;
          row.push({ node, x, width });
          x += width;
        }
        const nodes = children.filter(({ weight }) => weight < lightest);
        const weight = nodes.reduce((sum, node) => sum + node.weight, 0);
        if (weight > lightest) crowds.push({ nodes, weight, x, width: weight / focus.weight });
      }
      if (!row.length && !crowds.length) break;
      this.rows.push(row);
      this.crowds.push(crowds);
    }
    byId("flame-extent").style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.canvas.style.height = "0";
    this.canvas.style.height = `${this.view.clientHeight}px`;
  }

  /** @param {{module: string, isKernel: boolean}} func */
  kindOf({ module, isKernel }) {
    if (isKernel) return "kernel";
    return module === this.program ? "program" : "library";
  }

  /** @param {FlameNode} node */
  nameOf(node) {
    return node.parent ? this.tree.data.functions[node.func].name : "all";
  }

  /** @param {FlameNode} node @param {ReturnType<typeof readPalette>} palette */
  fillOf(node, palette) {
    if (!node.parent) return palette.muted;
    if (this.matches) return this.matches.functions[node.func] ? palette.match : palette.muted;
    const func = this.tree.data.functions[node.func];
    return palette.fill(this.kindOf(func), shadeOf(func.name));
  }

  draw() {
    const pen = startDrawing(this.canvas);
    const palette = readPalette();
    const { clientWidth, clientHeight } = this.canvas;
    const top = this.view.scrollTop;
    const focusDepth = this.tree.lineage(this.focus).length;
    const end = Math.min(this.rows.length, (top + clientHeight) / ROW_HEIGHT);

    for (let depth = Math.floor(Math.max(top, 0) / ROW_HEIGHT); depth < end; depth++) {
      const y = depth * ROW_HEIGHT - top;
      for (const { nodes, x, width } of this.crowds[depth]) {
        const hasMatch = nodes.some(({ func }) => this.matches?.functions[func]);
        pen.globalAlpha = 0.6;
        pen.fillStyle = hasMatch ? palette.match : palette.muted;
        pen.fillRect(x * clientWidth, y, width * clientWidth, ROW_HEIGHT - 1);
      }
      for (const box of this.rows[depth]) {
        const x = box.x * clientWidth;
        const width = box.width * clientWidth;
        pen.globalAlpha = depth < focusDepth ? 0.45 : 1;
        pen.fillStyle = this.fillOf(box.node, palette);
        pen.beginPath();
        pen.roundRect(x, y, width - Math.min(1, width / 4), ROW_HEIGHT - 1, width > 6 ? 2 : 0);
        pen.fill();
        if (width < 32) continue;
        pen.globalAlpha = 1;
        pen.fillStyle = depth < focusDepth ? palette.faint : palette.text;
        pen.fillText(fitText(pen, this.nameOf(box.node), width - 9), x + 4, y + ROW_HEIGHT / 2);
      }
    }
  }

  showLegend() {
    const palette = readPalette();
    const kinds = new Set(this.tree.data.functions.map((func) => this.kindOf(func)));
    /** @type {[keyof typeof HUES, string][]} */
    const titles = [
      ["program", this.program || "user code"],
      ["library", "other modules"],
      ["kernel", "kernel"],
    ];
    byId("legend").replaceChildren(
      ...titles
        .filter(([kind]) => kinds.has(kind))
        .map(([kind, title]) => {
          const swatch = element("i", "");
          swatch.style.background = palette.fill(kind, 0);
          return element("span", "", swatch, title);
        }),
    );
  }

  /** @template {Box | Crowd} Area @param {MouseEvent} pointer @param {Area[][]} rows */
  findAt({ offsetX, offsetY }, rows) {
    const row = rows[Math.floor((offsetY + this.view.scrollTop) / ROW_HEIGHT)];
    const at = offsetX / this.canvas.clientWidth;
    return row?.find(({ x, width }) => at >= x && at < x + width);
  }

  /** @param {MouseEvent} pointer */
  hover(pointer) {
    const node = this.findAt(pointer, this.rows)?.node;
    const crowd = this.findAt(pointer, this.crowds);
    this.canvas.style.cursor = node ? "pointer" : "";
    if (node) showTooltip(pointer, this.describe(node));
    else if (crowd) showTooltip(pointer, this.describeCrowd(crowd));
    else hideTooltip();
  }

  /** @param {Crowd} crowd */
  describeCrowd({ nodes, weight }) {
    const share = formatShare(weight, this.tree.selected.whole);
    return [
      element("p", "", `${formatCounted(nodes.length, "frame")} too narrow to draw (${share})`),
    ];
  }

  /** @param {FlameNode} node */
  describe(node) {
    const { tree } = this;
    const { type, whole } = tree.selected;
    /** @param {string} title @param {number} weight */
    const figure = (title, weight) =>
      element(
        "p",
        "",
        `${title} `,
        element("b", "", formatWeight(type, weight)),
        ` (${formatShare(weight, whole)})`,
      );
    const name = element("p", "name", shorten(this.nameOf(node), 600));
    if (!node.parent) return [name, figure("Total", node.weight)];

    const sources = tree.sources(node);
    const { module } = tree.data.functions[node.func];
    const origin = [module, sources.every(({ isInlined }) => isInlined) && "inlined"];
    const invertedTitle = node.parent.parent ? "Through this caller" : "Self";
    return [
      name,
      element("p", "faint", shorten(origin.filter(Boolean).join(" · "), 200)),
      ...(tree.isInverted
        ? [figure(invertedTitle, node.weight)]
        : [figure("Total", node.weight), figure("Self", tree.selfWeight(node))]),
      ...sources
        .filter(({ file }) => file)
        .slice(0, TOOLTIP_SOURCES)
        .map(({ file, line, weight }) => {
          const path = file.length > 60 ? `…${file.slice(-59)}` : file;
          const share = formatShare(weight, node.weight);
          return element("p", "source", `${path}${line ? `:${line}` : ""} · ${share}`);
        }),
    ];
  }
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room in pixels */
function fitText(pen, text, room) {
  let fitted = shorten(text, Math.floor(room / 3));
  for (let width; fitted.length > 1 && (width = pen.measureText(fitted).width) > room; )
    fitted = shorten(
      text,
      Math.max(1, Math.min(fitted.length - 1, Math.round((fitted.length * room) / width))),
    );
  return fitted;
}

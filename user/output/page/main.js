/* Ties the controls to the state, and redraws whatever a change of state touches. */

const MAX_OPTIONS = 2000;

/**
 * A long list keeps its first options and the chosen one; the tables reach the rest.
 * @param {string} id @param {string} everything
 * @param {[string | number, string][]} options @param {string | number} chosen
 */
function fillMenu(id, everything, options, chosen) {
  const menu = /** @type {HTMLSelectElement} */ (byId(id));
  menu.replaceChildren(
    new Option(everything, ""),
    ...options
      .filter(([value], i) => i < MAX_OPTIONS || value === chosen)
      .map(
        ([value, text]) => new Option(shorten(text, 80), String(value), false, value === chosen),
      ),
  );
  menu.classList.toggle("active", menu.selectedIndex > 0);
}

/** @param {Data["threads"]} tasks @param {number} owner -1 for any @returns {[number, string][]} */
function taskOptions(tasks, owner) {
  return [...tasks.keys()]
    .filter((row) => owner < 0 || tasks[row].owner === owner)
    .sort((a, b) => tasks[a].id - tasks[b].id)
    .map((row) => [row, formatTask(tasks[row])]);
}

class ReportPage {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.sections = SECTIONS.filter((section) => section.isPresent(data));
    this.labels = [...new Set(data.labelSets.flat())].sort();
    this.searchBox = /** @type {HTMLInputElement} */ (byId("search"));
    this.state = readState(data);
    this.selected = select(data, this.state);
    this.tree = new FlameTree(data, this.selected, this.state.inverted);
    this.matches = this.findMatches();
    this.flame = new FlameGraph(this.tree, (zoom) => this.update({ zoom }));
    this.timeline = new Timeline(data, this.selected, (range) => this.update({ range }));
    this.curves = data.panels
      .filter((panel) => panel.isCurve && data.span)
      .map((panel) => new CurvePanel(panel, data.span));
    this.table = new SummaryTable(this.selected, (choice) => {
      this.update(choice);
      byId("flame-view").scrollIntoView({ block: "nearest" });
    });
    this.connectControls();
    this.showFilters();
    this.showTable();
    this.draw();
  }

  /** @param {Partial<State>} change */
  update(change) {
    const changed = differingKeys(this.state, change);
    /** @param {(keyof State)[]} keys */
    const touches = (...keys) => keys.some((key) => changed.includes(key));
    const isRefiltered = touches("type", "process", "thread", "label", "range");
    this.state = { ...this.state, ...change };
    if (isRefiltered) {
      this.selected = select(this.data, this.state);
      this.showFilters();
    }
    if (isRefiltered || touches("inverted"))
      this.tree = new FlameTree(this.data, this.selected, this.state.inverted);
    if (isRefiltered || touches("search")) this.matches = this.findMatches();
    if (isRefiltered || touches("search", "table")) this.showTable();
    this.draw();
    writeState(this.state);
  }

  findMatches() {
    const { type, whole } = this.selected;
    if (this.searchBox.value !== this.state.search) this.searchBox.value = this.state.search;
    try {
      const matches = search(this.data, this.selected, this.state.search);
      byId("matched").textContent =
        matches &&
        `Matched ${formatWeight(type, matches.weight)} (${formatShare(matches.weight, whole)})`;
      return matches;
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      byId("matched").textContent = "Not a valid regular expression";
      return null;
    }
  }

  showFilters() {
    const { data, state } = this;
    fillMenu("process", "All processes", taskOptions(data.processes, -1), state.process);
    fillMenu("thread", "All threads", taskOptions(data.threads, state.process), state.thread);
    fillMenu(
      "label",
      "Any labels",
      this.labels.map((label) => [label, label]),
      state.label,
    );
    byId("process").hidden = byId("thread").hidden = !hasTasks(data);
    byId("label").hidden = !hasLabels(data);
    byId("range").hidden = !state.range.length;
    byId("range").textContent = state.range.length ? `${formatRange(data, state.range)} ×` : "";
    data.types.forEach((type, i) =>
      setPressed(byId("types").children[i], type === this.selected.type),
    );
  }

  showTable() {
    const section = this.sections.find(({ key }) => key === this.state.table) ?? this.sections[0];
    this.sections.forEach((other, i) => setPressed(byId("tabs").children[i], other === section));
    this.table.show(section, this.selected, section.rows(this.data, this.selected, this.matches));
  }

  draw() {
    const { state, flame } = this;
    const { type, whole, unfiltered } = this.selected;
    flame.show(this.tree, state.zoom, this.matches);
    this.timeline.show(this.selected, state.range, this.matches);
    this.curves.forEach((curve) => curve.draw());
    setPressed(byId("top-down"), !state.inverted);
    setPressed(byId("inverted"), state.inverted);
    byId("reset").toggleAttribute("disabled", !differingKeys(state, EVERYTHING).length);
    byId("empty").hidden = whole > 0;
    byId("empty").textContent = unfiltered
      ? "No samples pass these filters."
      : "This profile has no samples.";
    byId("shown").textContent = [
      `${type.title}: ${formatWeight(type, whole)}`,
      whole < unfiltered && `${formatShare(whole, unfiltered)} of the run`,
      flame.focus.parent &&
        `zoomed to ${shorten(flame.nameOf(flame.focus), 80)} (${formatShare(flame.focus.weight, whole)})`,
    ]
      .filter(Boolean)
      .join(" · ");
  }

  connectControls() {
    /** @param {string} id @param {string} event @param {(value: string) => Partial<State>} change */
    const connect = (id, event, change) => {
      const control = /** @type {HTMLInputElement} */ (byId(id));
      control.addEventListener(event, () => this.update(change(control.value)));
    };
    for (const { key, title } of this.data.types)
      byId("types").append(button(title, () => this.update({ type: key })));
    for (const { key, title } of this.sections)
      byId("tabs").append(button(title, () => this.update({ table: key })));
    connect("process", "change", (row) => ({ process: Number(row || -1), thread: -1 }));
    connect("thread", "change", (row) => ({ thread: Number(row || -1) }));
    connect("label", "change", (label) => ({ label }));
    connect("search", "input", (text) => ({ search: text }));
    connect("range", "click", () => ({ range: [] }));
    connect("reset", "click", () => EVERYTHING);
    connect("top-down", "click", () => ({ inverted: false, zoom: [] }));
    connect("inverted", "click", () => ({ inverted: true, zoom: [] }));
    addEventListener("keydown", (press) => this.takeKey(press));
    addEventListener("resize", () => this.draw());
    addEventListener("hashchange", () => this.update(readState(this.data)));
  }

  /** @param {KeyboardEvent} press */
  takeKey(press) {
    const { state } = this;
    const isTyping = press.target === this.searchBox || press.target instanceof HTMLSelectElement;
    if (press.ctrlKey || press.metaKey || press.altKey) return;
    if (press.key === "Escape") {
      this.searchBox.blur();
      if (state.search) this.update({ search: "" });
      else this.update(state.zoom.length ? { zoom: [] } : EVERYTHING);
    } else if (press.key === "/" && !isTyping) {
      this.searchBox.focus();
      this.searchBox.select();
    } else if (press.key === "i" && !isTyping) {
      this.update({ inverted: !state.inverted, zoom: [] });
    } else {
      return;
    }
    press.preventDefault();
  }
}

function start() {
  const data = loadData(JSON.parse(byId("data").textContent ?? ""));
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  dataset.theme = prefersDark.matches ? "dark" : "light";
  showRun(data.run);
  data.panels.filter((panel) => !panel.isCurve).forEach(showTablePanel);

  const started = new ReportPage(data);
  /** @param {boolean} isDark */
  const setTheme = (isDark) => {
    dataset.theme = isDark ? "dark" : "light";
    started.draw();
  };
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  byId("theme").addEventListener("click", () => setTheme(dataset.theme !== "dark"));
  return started;
}

/* Named, so that tests and the browser's console can look at it. */
const report = start();

/* All that the reader has chosen. It is kept after the # of the address, so a view can be shared. */

/**
 * `process` and `thread` are row numbers, or -1 for all. `range` is empty, or the first bucket and
 * the one after the last. `zoom` is a path of functions.
 * @typedef {{
 *   type: string, process: number, thread: number, label: string, range: number[],
 *   inverted: boolean, zoom: number[], search: string, table: string
 * }} State
 */

/** @type {Pick<State, "process" | "thread" | "label" | "range" | "zoom" | "search">} */
const EVERYTHING = { process: -1, thread: -1, label: "", range: [], zoom: [], search: "" };
/** @type {State} */
const FIRST_STATE = { ...EVERYTHING, type: "", inverted: false, table: "" };

/** Whatever makes no sense for this profile is left out. @param {Data} data @returns {State} */
function readState(data) {
  const given = new URLSearchParams(location.hash.slice(1));
  /** @param {string} key */
  const text = (key) => given.get(key) ?? "";
  /** @param {string} key */
  const numbers = (key) => (/^\d+(,\d+)*$/.test(text(key)) ? text(key).split(",").map(Number) : []);
  /** @param {string} key @param {unknown[]} rows */
  const rowNumber = (key, rows) => (numbers(key)[0] < rows.length ? numbers(key)[0] : -1);
  const [from, to] = numbers("range");
  return {
    type: text("type"),
    process: rowNumber("process", data.processes),
    thread: rowNumber("thread", data.threads),
    label: data.labelSets.some((labels) => labels.includes(text("label"))) ? text("label") : "",
    range: from < to && to <= data.bucketCount ? [from, to] : [],
    inverted: text("inverted") === "true",
    zoom: numbers("zoom"),
    search: text("search"),
    table: text("table"),
  };
}

/** @param {State} state @param {Partial<State>} other */
function differingKeys(state, other) {
  const keys = /** @type {(keyof State)[]} */ (Object.keys(other));
  return keys.filter((key) => String(state[key]) !== String(other[key]));
}

/** @param {State} state */
function writeState(state) {
  const pairs = differingKeys(state, FIRST_STATE).map((key) => [key, String(state[key])]);
  try {
    history.replaceState(null, "", `#${new URLSearchParams(pairs)}`);
  } catch {
    /* A sandboxed frame, such as a CI system's preview, may have no address of its own. */
  }
}

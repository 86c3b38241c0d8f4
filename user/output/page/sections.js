/* The summary's tables, made from what the filters leave. Adding one is an entry in SECTIONS. */

const PATH_STEPS = 12;

/**
 * A row's `text` gives its cells of text only when they are needed, as most rows are never shown.
 * `choice` is what a click on it changes.
 * @typedef {{weights: number[], text: () => (string | number)[], choice: () => Partial<State>}} Row
 * @typedef {{
 *   key: string, title: string, weights: string[], columns: {title: string, kind: string}[],
 *   isPresent: (data: Data) => boolean,
 *   rows: (data: Data, selected: Selected, matches: Matches | null) => Row[]
 * }} Section
 */

/** @type {Section["rows"]} */
function functionRows(data, { self, total }, matches) {
  const { length, func } = data.stacks;
  const selves = new Float64Array(data.functions.length);
  const totals = new Float64Array(data.functions.length);
  for (let stack = 1; stack < length; stack++) {
    selves[func[stack]] += self[stack];
    if (data.isOutermost[stack]) totals[func[stack]] += total[stack];
  }
  return data.functions
    .map(({ name, module }, id) => ({
      weights: [selves[id], totals[id]],
      text: () => [name, module],
      choice: () => ({ search: `"${name}"` }),
    }))
    .filter((_, id) => totals[id] && (!matches || matches.functions[id]));
}

/** The functions of a stack, from the outermost. @param {Data} data @param {number} stack */
function pathOf({ stacks }, stack) {
  const path = [];
  for (let at = stack; at; at = stacks.caller[at]) path.push(stacks.func[at]);
  return path.reverse();
}

/** The outermost callers say the least. @param {Data} data @param {number[]} path */
function formatPath(data, path) {
  const names = path.slice(-PATH_STEPS).map((func) => shorten(data.functions[func].name, 120));
  return [...(path.length > PATH_STEPS ? ["…"] : []), ...names].join(" › ");
}

/** Stacks that differ only in their lines are one path. @type {Section["rows"]} */
function pathRows(data, { self, total }, matches) {
  const { length, caller, func } = data.stacks;
  const firstAlike = new Uint32Array(length);
  const weights = new Float64Array(length);
  /** @type {Map<number, number>} */
  const known = new Map();
  for (let stack = 1; stack < length; stack++) {
    if (!total[stack]) continue;
    const key = firstAlike[caller[stack]] * data.functions.length + func[stack];
    firstAlike[stack] = known.get(key) ?? stack;
    if (firstAlike[stack] === stack) known.set(key, stack);
    if (!matches || matches.stacks[stack]) weights[firstAlike[stack]] += self[stack];
  }
  /** @type {Row[]} */
  const rows = [];
  weights.forEach((weight, stack) => {
    if (!weight) return;
    rows.push({
      weights: [weight],
      text: () => [formatPath(data, pathOf(data, stack))],
      choice: () => ({ inverted: false, zoom: pathOf(data, stack) }),
    });
  });
  return rows;
}

/**
 * @template Group
 * @param {Data} data
 * @param {Selected} selected
 * @param {(context: Data["contexts"][0]) => Group[]} groupsOf
 */
function sumContexts(data, selected, groupsOf) {
  /** @type {Map<Group, number>} */
  const sums = new Map();
  selected.byContext.forEach((weight, context) => {
    for (const group of weight ? groupsOf(data.contexts[context]) : [])
      sums.set(group, (sums.get(group) ?? 0) + weight);
  });
  return [...sums];
}

/** @type {Section["rows"]} */
function processRows(data, selected) {
  return sumContexts(data, selected, ({ thread }) => [data.threads[thread].owner]).map(
    ([process, weight]) => ({
      weights: [weight],
      text: () => [data.processes[process].name, data.processes[process].id],
      choice: () => ({ process, thread: -1 }),
    }),
  );
}

/** @type {Section["rows"]} */
function threadRows(data, selected) {
  return sumContexts(data, selected, ({ thread }) => [thread]).map(([thread, weight]) => {
    const { name, id, owner } = data.threads[thread];
    return {
      weights: [weight],
      text: () => [name, id, formatTask(data.processes[owner])],
      choice: () => ({ thread }),
    };
  });
}

/** A sample counts under each of its labels. @type {Section["rows"]} */
function labelRows(data, selected) {
  return sumContexts(data, selected, ({ labels }) =>
    data.labelSets[labels].length ? [...new Set(data.labelSets[labels])] : [""],
  ).map(([label, weight]) => ({
    weights: [weight],
    text: () => [label || "(unlabelled)"],
    choice: () => ({ label }),
  }));
}

/** @param {Data["threads"][0]} task */
function formatTask({ name, id }) {
  return id ? `${name} (${id})` : name;
}

/** @param {Data} data */
function hasTasks(data) {
  return data.processes.some(({ id }) => id);
}

/** @param {Data} data */
function hasLabels(data) {
  return data.labelSets.some((labels) => labels.length);
}

/** @type {Section[]} */
const SECTIONS = [
  {
    key: "functions",
    title: "Functions",
    weights: ["Self", "Total"],
    columns: [
      { title: "Function", kind: "name" },
      { title: "Module", kind: "text" },
    ],
    isPresent: () => true,
    rows: functionRows,
  },
  {
    key: "paths",
    title: "Call paths",
    weights: ["Self"],
    columns: [{ title: "Path", kind: "path" }],
    isPresent: () => true,
    rows: pathRows,
  },
  {
    key: "processes",
    title: "Processes",
    weights: ["Total"],
    columns: [
      { title: "Process", kind: "name" },
      { title: "PID", kind: "id" },
    ],
    isPresent: hasTasks,
    rows: processRows,
  },
  {
    key: "threads",
    title: "Threads",
    weights: ["Total"],
    columns: [
      { title: "Thread", kind: "name" },
      { title: "TID", kind: "id" },
      { title: "Process", kind: "text" },
    ],
    isPresent: hasTasks,
    rows: threadRows,
  },
  {
    key: "labels",
    title: "Labels",
    weights: ["Total"],
    columns: [{ title: "Label", kind: "name" }],
    isPresent: hasLabels,
    rows: labelRows,
  },
];

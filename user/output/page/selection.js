/* The sums that the filters leave, and the functions that a search finds among them. */

/**
 * @typedef {ReturnType<typeof select>} Selected
 * @typedef {NonNullable<ReturnType<typeof search>>} Matches
 */

/** @param {Data} data @param {State} state */
function select(data, state) {
  const type = data.types.find(({ key }) => key === state.type) ?? data.types[0];
  const cells = data.profiles[type.profile];
  const weights = cells[type.measure];
  const [from, to] = state.range.length ? state.range : [0, Infinity];
  const passes = data.contexts.map(
    ({ thread, labels }) =>
      (state.process < 0 || data.threads[thread].owner === state.process) &&
      (state.thread < 0 || thread === state.thread) &&
      (!state.label || data.labelSets[labels].includes(state.label)),
  );
  const self = new Float64Array(data.stacks.length);
  const byContext = new Float64Array(data.contexts.length);
  const byBucket = new Float64Array(data.bucketCount);
  let unfiltered = 0;

  for (let cell = 0; cell < cells.length; cell++) {
    const bucket = cells.bucket[cell];
    unfiltered += weights[cell];
    if (!passes[cells.context[cell]]) continue;
    if (data.span) byBucket[bucket] += weights[cell];
    if (bucket < from || bucket >= to) continue;
    self[cells.stack[cell]] += weights[cell];
    byContext[cells.context[cell]] += weights[cell];
  }

  const total = self.slice();
  for (let stack = total.length - 1; stack; stack--)
    total[data.stacks.caller[stack]] += total[stack];
  return { type, passes, self, total, byContext, byBucket, whole: total[0], unfiltered };
}

/**
 * Plain text ignores case, so that `operator[]` needs no escapes. Between slashes it is a regular
 * expression, and between double quotes a whole name.
 * @param {string} query
 * @returns {(name: string) => boolean}
 */
function parseQuery(query) {
  const inner = query.slice(1, -1);
  if (/^".+"$/.test(query)) return (name) => name === inner;
  if (/^\/.+\/$/.test(query)) {
    const pattern = new RegExp(inner);
    return (name) => pattern.test(name);
  }
  const lowered = query.toLowerCase();
  return (name) => name.toLowerCase().includes(lowered);
}

/**
 * Throws a SyntaxError for a bad regular expression.
 * @param {Data} data @param {Selected} selected @param {string} query
 */
function search(data, selected, query) {
  if (!query) return null;
  const isMatch = parseQuery(query);
  const functions = data.functions.map(({ name }) => isMatch(name));
  const { length, caller, func } = data.stacks;
  const stacks = new Uint8Array(length);
  let weight = 0;
  for (let stack = 1; stack < length; stack++) {
    stacks[stack] = stacks[caller[stack]] || Number(functions[func[stack]]);
    if (stacks[stack]) weight += selected.self[stack];
  }

  const cells = data.profiles[selected.type.profile];
  const weights = cells[selected.type.measure];
  const byBucket = new Float64Array(data.bucketCount);
  for (let cell = 0; data.span && cell < cells.length; cell++) {
    if (stacks[cells.stack[cell]] && selected.passes[cells.context[cell]])
      byBucket[cells.bucket[cell]] += weights[cell];
  }
  return { functions, stacks, weight, byBucket };
}

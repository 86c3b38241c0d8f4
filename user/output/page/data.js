/*
 * Unpacks what data.c wrote. Each table is rows of varints in base64, and refers to the others
 * by row number.
 */

/**
 * @typedef {{count: number, meaning: string}} Reason
 * @typedef {{
 *   version: string, target: string, host: string, kernel: string, sampler: string, start: string,
 *   duration: number, frequency: number, samples: number, cpu: number, truncated: boolean,
 *   damagedBatches: number, completeStacks: number, unjudgedStacks: number, late: number,
 *   incomplete: Reason[], lost: Reason[], notes: string[], isImported: boolean, idle: number,
 *   scaling: string, figures: string, totalWarnings: string, stackWarnings: string, remarks: string
 * }} Run
 * @typedef {{
 *   key: string, title: string, unit: string, profile: number, measure: "count" | "amount"
 * }} ProfileType
 * @typedef {{
 *   run: Run, span: number, bucketWidth: number, types: ProfileType[], profiles: string[],
 *   processes: string, threads: string, labelSets: string, contexts: string, functions: string,
 *   locations: string, stacks: string, strings: string[], panels: Panel[]
 * }} Packed
 * @typedef {ReturnType<typeof loadData>} Data
 */

/** Doubles, as times do not fit in 32 bits. @param {string} base64 */
function unpackNumbers(base64) {
  const bytes = atob(base64);
  const numbers = new Float64Array(bytes.length);
  let count = 0;
  for (let at = 0, value = 0, scale = 1; at < bytes.length; at++) {
    const byte = bytes.charCodeAt(at);
    value += (byte & 0x7f) * scale;
    scale *= 128;
    if (byte < 0x80) {
      numbers[count++] = value;
      value = 0;
      scale = 1;
    }
  }
  return numbers.subarray(0, count);
}

/**
 * @template Row
 * @param {string} base64
 * @param {(next: () => number) => Row} readRow
 */
function unpackRows(base64, readRow) {
  const numbers = unpackNumbers(base64);
  const rows = [];
  for (let at = 0; at < numbers.length; ) rows.push(readRow(() => numbers[at++]));
  return rows;
}

/** A cell is the weight of one stack in one context (thread and labels) and bucket of time.
 * @param {string} base64 */
function unpackCells(base64) {
  const numbers = unpackNumbers(base64);
  const length = numbers.length / 5;
  const [bucket, context, stack] = [0, 1, 2].map(() => new Uint32Array(length));
  const [count, amount] = [3, 4].map(() => new Float64Array(length));
  for (let cell = 0; cell < length; cell++) {
    bucket[cell] = numbers[5 * cell];
    context[cell] = numbers[5 * cell + 1];
    stack[cell] = numbers[5 * cell + 2];
    count[cell] = numbers[5 * cell + 3];
    amount[cell] = numbers[5 * cell + 4];
  }
  return { length, bucket, context, stack, count, amount };
}

/**
 * Stacks form a tree. 0 is its root, which also stands for "none", and a caller comes before its
 * callees.
 * @param {string} base64
 * @param {{func: number}[]} locations
 */
function unpackStacks(base64, locations) {
  const numbers = unpackNumbers(base64);
  const length = numbers.length / 2 + 1;
  const column = () => new Uint32Array(length);
  const [caller, location, func, firstCallee, nextSibling] = Array.from({ length: 5 }, column);
  for (let stack = 1; stack < length; stack++) {
    caller[stack] = stack - numbers[2 * stack - 2];
    location[stack] = numbers[2 * stack - 1];
    func[stack] = locations[location[stack]].func;
    nextSibling[stack] = firstCallee[caller[stack]];
    firstCallee[caller[stack]] = stack;
  }
  return { length, caller, location, func, firstCallee, nextSibling };
}

/**
 * Marks the stacks whose function is not also further out, so that recursion counts once.
 * @param {ReturnType<typeof unpackStacks>} stacks
 * @param {number} functionCount
 */
function findOutermostCalls({ length, caller, func, firstCallee, nextSibling }, functionCount) {
  const isOutermost = new Uint8Array(length);
  const onPath = new Uint32Array(functionCount);
  for (let at = firstCallee[0]; at; ) {
    isOutermost[at] = Number(!onPath[func[at]]++);
    if (firstCallee[at]) {
      at = firstCallee[at];
      continue;
    }
    for (; at; at = caller[at]) {
      onPath[func[at]]--;
      if (nextSibling[at]) break;
    }
    at = nextSibling[at];
  }
  return isOutermost;
}

/** @param {Packed} packed */
function loadData(packed) {
  const { strings } = packed;
  /** @param {() => number} next */
  const readTask = (next) => ({ owner: next(), id: next(), name: strings[next()] || "[unknown]" });
  const functions = unpackRows(packed.functions, (next) => ({
    name: strings[next()] || "[unknown]",
    module: strings[next()],
    isKernel: Boolean(next()),
  }));
  const locations = unpackRows(packed.locations, (next) => ({
    func: next(),
    file: strings[next()],
    line: next(),
    isInlined: Boolean(next()),
  }));
  const stacks = unpackStacks(packed.stacks, locations);
  const profiles = packed.profiles.map(unpackCells);
  /** An import may count its samples without knowing their time. */
  const types = packed.types.filter((type) => profiles[type.profile][type.measure].some(Boolean));

  return {
    run: packed.run,
    span: packed.span,
    panels: packed.panels.filter((panel) => panel.count),
    bucketWidth: packed.bucketWidth,
    bucketCount: Math.ceil(packed.span / packed.bucketWidth),
    types: types.length ? types : packed.types.slice(0, 1),
    profiles,
    processes: unpackRows(packed.processes, readTask),
    threads: unpackRows(packed.threads, readTask),
    labelSets: unpackRows(packed.labelSets, (next) =>
      Array.from({ length: next() }, () => `${strings[next()]}=${strings[next()]}`),
    ),
    contexts: unpackRows(packed.contexts, (next) => ({ thread: next(), labels: next() })),
    functions,
    locations,
    stacks,
    isOutermost: findOutermostCalls(stacks, functions.length),
  };
}

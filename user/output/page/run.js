/* What was profiled, and what is missing from it. */

const FEW_SAMPLES = 100;
const NEARLY_ALL = 0.99;

/** @param {string} remarks those of the features, each on a line */
function linesOf(remarks) {
  return withMicroSigns(remarks).split("\n").filter(Boolean);
}

/** @param {Run} run */
function showHeading(run) {
  const target = run.target || "Profile";
  const rate = run.frequency && `${run.frequency} Hz ${run.sampler}`.trim();
  const start = run.start && `${run.start.slice(0, 19).replace("T", " ")} UTC`;
  document.title = `${shorten(target, 80)} · profbpf`;
  byId("target").textContent = byId("target").title = target;
  byId("facts").textContent = [start, run.host, run.kernel && `Linux ${run.kernel}`, rate]
    .filter(Boolean)
    .join(" · ");
  byId("version").textContent = `Made by profbpf ${run.version}`;

  const isJudged = run.samples > run.unjudgedStacks;
  const figures = {
    "CPU time": run.cpu && formatDuration(run.cpu),
    duration: run.duration && formatDuration(run.duration),
    cores: run.cpu && run.duration && (run.cpu / run.duration).toFixed(2),
    "idle cores": run.idle && run.duration && (run.idle / run.duration).toFixed(2),
    ...Object.fromEntries(linesOf(run.figures).map((line) => line.split("\t"))),
    samples: (run.samples || !run.figures) && formatCount(run.samples),
    "complete stacks": isJudged && formatShare(run.completeStacks, run.samples),
  };
  for (const [title, value] of Object.entries(figures)) {
    if (value)
      byId("figures").append(
        element("div", "", element("dt", "", title), element("dd", "", value)),
      );
  }
}

/** @param {Run} run */
function listLosses(run) {
  const losses = run.lost.map(({ count, meaning }) => `${formatCount(count)} ${meaning}`);
  if (run.damagedBatches) {
    const batches = formatCounted(run.damagedBatches, "damaged batch", "damaged batches");
    losses.push(`${batches}; names defined there show as [unknown]`);
  }
  if (run.truncated) losses.push("all that came later, as the recording was cut short");
  return losses;
}

/** @param {Run} run */
function listFindings(run) {
  const losses = listLosses(run);
  const noLoss = run.isImported
    ? "Other tools' formats do not say what was lost."
    : "No event was lost.";
  return [
    ...(losses.length ? losses.map((loss) => `Lost: ${loss}.`) : [noLoss]),
    run.completeStacks &&
      `${formatCount(run.completeStacks)} of ${formatCounted(run.samples, "stack")} reached the thread's first frame.`,
    ...run.incomplete.map(({ count, meaning }) => `${formatCounted(count, "stack")}: ${meaning}.`),
    ...linesOf(run.remarks),
    run.late && `${formatCounted(run.late, "sample")} arrived out of order; all are counted.`,
    !run.isImported &&
      run.samples &&
      run.samples < FEW_SAMPLES &&
      "So few samples give only rough shares.",
    ...run.notes.map((note) => `Note: ${note}`),
  ].filter(Boolean);
}

/** A partial profile must not look whole, so this goes above everything else. @param {Run} run */
function listWarnings(run) {
  const judged = run.samples - run.unjudgedStacks;
  const broken = judged - run.completeStacks;
  return [
    run.truncated && "The recording was cut short.",
    run.damagedBatches && "Parts of the recording are damaged.",
    run.lost.length && "Something was lost, so the figures are lower bounds.",
    run.scaling && `Note: ${run.scaling}.`,
    ...linesOf(run.totalWarnings),
    run.completeStacks < NEARLY_ALL * judged &&
      `${formatShare(broken, run.samples)} of the stacks are incomplete, so callers' totals are lower bounds.`,
    ...linesOf(run.stackWarnings),
    run.notes.length && `Note: ${shorten(run.notes[0], 200)}.`,
    run.notes.length > 1 && `And ${formatCounted(run.notes.length - 1, "more note")}.`,
  ].filter(Boolean);
}

/** @param {Run} run */
function showRun(run) {
  const warnings = listWarnings(run);
  const details = element("a", "", "Details");
  details.setAttribute("href", "#quality");
  details.addEventListener("click", (click) => {
    click.preventDefault(); /* the address holds the view */
    byId("quality").scrollIntoView();
  });
  showHeading(run);
  byId("findings").append(...listFindings(run).map((text) => element("li", "", String(text))));
  byId("warning").append(`${warnings.join(" ")} `, details);
  byId("warning").hidden = !warnings.length;
}

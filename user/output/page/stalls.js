/* The worst causes of stalls. They are of the whole run, whatever the filters leave. */

/** @param {Packed["stalls"]} stalls */
function showStalls({ least, count, isLowerBound, causes }) {
  /** @param {string} tag @param {string[]} texts */
  const makeRow = (tag, texts) => {
    const kinds = ["id", "id", "id", "name", "name", "name"];
    const cells = texts.map((text, i) => element(tag, kinds[i], text));
    cells.forEach((cell, i) => (cell.title = texts[i]));
    return element("tr", "", ...cells);
  };
  const rows = causes.map(({ stalls, total, longest, culprit, place, coroutine }) =>
    makeRow("td", [
      formatDuration(total),
      formatCount(stalls),
      formatDuration(longest),
      culprit || "(not sampled)",
      place,
      coroutine,
    ]),
  );
  const headings = ["Total", "Stalls", "Longest", "Mostly in", "At", "Coroutine"];
  byId("stalls-panel").hidden = !causes.length;
  byId("stalls-title").textContent = [
    `Stalls by cause: runs of ${formatDuration(least)} or more, in the whole run`,
    count > causes.length && `top ${causes.length} of ${formatCount(count)}`,
    isLowerBound && "lower bounds",
  ]
    .filter(Boolean)
    .join(" · ");
  byId("stalls").append(
    element("thead", "", makeRow("th", headings)),
    element("tbody", "", ...rows),
  );
}

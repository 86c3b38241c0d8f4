/* Shows one section's rows, sorted by any column. */

const FIRST_ROWS = 20;
const MORE_ROWS = 200;

class SummaryTable {
  /** @param {Selected} selected @param {(choice: Partial<State>) => void} onChoose */
  constructor(selected, onChoose) {
    this.selected = selected;
    this.onChoose = onChoose;
    this.section = SECTIONS[0];
    /** @type {Row[]} */
    this.rows = [];
    this.limit = FIRST_ROWS;
    this.order = { column: 0, isDescending: true };
    byId("more").addEventListener("click", () => {
      this.limit += MORE_ROWS;
      this.draw();
    });
  }

  /** @param {Section} section @param {Selected} selected @param {Row[]} rows */
  show(section, selected, rows) {
    if (section !== this.section) this.order = { column: 0, isDescending: true };
    this.section = section;
    this.selected = selected;
    this.rows = rows;
    this.limit = FIRST_ROWS;
    this.sort();
    this.draw();
  }

  sort() {
    const { column, isDescending } = this.order;
    const textColumn = column - this.section.weights.length;
    const sign = isDescending ? -1 : 1;
    this.rows = this.rows
      .map((row) => ({ row, key: textColumn < 0 ? row.weights[column] : row.text()[textColumn] }))
      .sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)))
      .map(({ row }) => row);
  }

  /** @param {{title: string, kind: string}} heading @param {number} column */
  makeHeading({ title, kind }, column) {
    const isSorted = column === this.order.column;
    const sortByIt = () => {
      this.order = {
        column,
        isDescending: isSorted ? !this.order.isDescending : kind === "weight",
      };
      this.sort();
      this.draw();
      byId("table").querySelectorAll("button")[column].focus();
    };
    const cell = element("th", kind, button(title, sortByIt));
    if (isSorted)
      cell.setAttribute("aria-sort", this.order.isDescending ? "descending" : "ascending");
    return cell;
  }

  /** @param {Row} row */
  makeRow(row) {
    const { type, whole } = this.selected;
    const weights = row.weights.map((weight) => {
      const share = element("span", "", formatShare(weight, whole));
      const cell = element("td", "weight", `${formatWeight(type, weight)} `, share);
      cell.style.setProperty("--share", `${(100 * weight) / whole}%`);
      return cell;
    });
    const texts = row.text().map((text, i) => {
      const cell = element("td", this.section.columns[i].kind, String(text));
      cell.title = String(text);
      return cell;
    });
    const made = element("tr", "", ...weights, ...texts);
    made.addEventListener("click", () => {
      /* Someone who is marking a name to copy it has not chosen the row. */
      if (!getSelection()?.toString()) this.onChoose(row.choice());
    });
    return made;
  }

  draw() {
    const { weights, columns } = this.section;
    const headings = [...weights.map((title) => ({ title, kind: "weight" })), ...columns];
    const shown = this.rows.slice(0, this.limit);
    byId("table").replaceChildren(
      element("thead", "", element("tr", "", ...headings.map((h, i) => this.makeHeading(h, i)))),
      element("tbody", "", ...shown.map((row) => this.makeRow(row))),
    );
    const all = formatCounted(this.rows.length, "row");
    byId("more").hidden = shown.length === this.rows.length;
    byId("rows").textContent = byId("more").hidden ? all : `${formatCount(shown.length)} of ${all}`;
  }
}

// Tables that sort, filter, search and export. Only one page of rows is in the document.
// A cell is a value, or { value, text, href, hint }. A column is { title, meaning }.

import { go, onAddress } from "./address.js";
import { button, count, dataIn, html } from "./dom.js";
import { download, toCsv, toLatex } from "./export.js";
import { isShown, printing } from "./views.js";

const PAGE_ROWS = 40;
const PRINTED_ROWS = 200;
const collator = new Intl.Collator("en", { numeric: true });

const cellValue = (cell) => (cell !== null && typeof cell === "object" ? cell.value : cell);

function cellText(cell) {
  const value = cellValue(cell);
  if (cell?.text || typeof value !== "number") return cell?.text ?? String(value ?? "–");
  if (Number.isInteger(value)) return String(value);
  if (Math.abs(value) < 0.001) return value.toExponential(1);
  return value.toFixed(Math.abs(value) < 10 ? 3 : 1);
}

/** A filter is "> 5", "<= 0.2" or "= car", or else text that the cell must hold. */
function matcher(filter) {
  const [, sign, rest] = filter.toLowerCase().match(/^\s*(>=|<=|>|<|=)?\s*(.*?)\s*$/s);
  if (!sign || !rest) return (cell) => cellText(cell).toLowerCase().includes(rest);
  const bound = Number(rest.replace(",", "."));
  return (cell) => {
    const value = cellValue(cell);
    if (typeof value !== "number") return sign === "=" && cellText(cell).toLowerCase() === rest;
    if (value === bound) return sign.includes("=");
    return sign.includes(value > bound ? ">" : value < bound ? "<" : "never");
  };
}

function comparer(column, direction) {
  return (first, second) => {
    const [a, b] = [cellValue(first[column]), cellValue(second[column])];
    if (a == null || b == null) return (a == null) - (b == null);
    return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
  };
}

export class Table {
  constructor(node, { columns, rows }) {
    Object.assign(this, { id: node.id, columns, rows, body: html("tbody") });
    this.numeric = columns.map((_, at) => rows.some((r) => typeof cellValue(r[at]) === "number"));
    this.headers = columns.map(({ title, meaning }, at) => {
      const sort = button(title, () => this.sortBy(at), { "data-meaning": meaning });
      return html("th", { scope: "col", class: this.alignment(at) }, sort);
    });
    this.search = this.input("search", "Search the table", "Search");
    this.filters = columns.map(({ title }, at) =>
      this.input(at, `Filter by ${title}`, this.numeric[at] ? "> 0" : "text"),
    );
    const filters = this.filters.map((input) => html("td", {}, input));
    this.filterRow = html("tr", { class: "filters", hidden: true }, filters);
    this.pager = html("p", { class: "pager soft" });
    const head = html("thead", {}, html("tr", {}, this.headers), this.filterRow);
    const grid = html("div", { class: "scroll" }, html("table", {}, head, this.body));
    node.prepend(this.tools(), grid, this.pager);
  }

  alignment(column) {
    return this.numeric[column] && "count";
  }

  tools() {
    const titles = this.columns.map((column) => column.title);
    const chosen = (read) => this.chosen.map((row) => row.map(read));
    const saveCsv = () => download(`${this.id}.csv`, toCsv(titles, chosen(cellValue)));
    const latex = () => toLatex(titles, chosen(cellText), this.numeric);
    return html(
      "div",
      { class: "tools" },
      this.search,
      button("Filter", () => this.filterRow.toggleAttribute("hidden")),
      button("CSV", saveCsv),
      button("LaTeX", () => download(`${this.id}.tex`, latex())),
    );
  }

  input(key, label, placeholder) {
    const name = `${this.id}.${key}`;
    const input = ({ target }) =>
      go({ [name]: target.value, [`${this.id}.page`]: null }, { replace: true });
    return html("input", { type: "search", name, "aria-label": label, placeholder, input });
  }

  sortBy(column) {
    const now = this.headers[column].ariaSort;
    const down = now ? now === "ascending" : this.numeric[column];
    go({ [`${this.id}.sort`]: `${column}-${down ? "down" : "up"}`, [`${this.id}.page`]: null });
  }

  show(params) {
    const own = [...params].filter(([name]) => name.startsWith(`${this.id}.`));
    const state = JSON.stringify([own, printing]);
    if (state === this.state) return;
    this.state = state;
    for (const input of [this.search, ...this.filters]) input.value = params.get(input.name) ?? "";
    if (this.filters.some((input) => input.value)) this.filterRow.hidden = false;
    this.chosen = this.sorted(this.filtered(), params.get(`${this.id}.sort`) ?? "");
    this.showPage(Number.parseInt(params.get(`${this.id}.page`), 10) || 1);
  }

  filtered() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const tests = this.filters.flatMap(({ value }, at) => (value ? [[at, matcher(value)]] : []));
    const names = (row) => row.map((cell, at) => (this.numeric[at] ? "" : cellText(cell)));
    if (words.length) this.texts ??= this.rows.map((row) => names(row).join(" ").toLowerCase());
    return this.rows.filter(
      (row, index) =>
        words.every((word) => this.texts[index].includes(word)) &&
        tests.every(([at, test]) => test(row[at])),
    );
  }

  sorted(rows, order) {
    const [column, way] = order.split("-");
    for (const header of this.headers) header.ariaSort = null;
    if (!this.headers[column]) return rows;
    this.headers[column].ariaSort = way === "down" ? "descending" : "ascending";
    return rows.sort(comparer(column, way === "down" ? -1 : 1));
  }

  showPage(wanted) {
    const size = printing ? PRINTED_ROWS : PAGE_ROWS;
    const pages = Math.ceil(this.chosen.length / size);
    const page = Math.max(1, Math.min(printing ? 1 : wanted, pages));
    const first = (page - 1) * size;
    const rows = this.chosen.slice(first, first + size);
    const line = (row) => row.map((cell, at) => this.cell(cell, at));
    this.body.replaceChildren(...rows.map((row) => html("tr", {}, line(row))));
    const turn = (text, to) =>
      button(text, () => go({ [`${this.id}.page`]: to }), { disabled: to < 1 || to > pages });
    const range = `Rows ${count(first + 1)} to ${count(first + rows.length)}`;
    const parts = [`${range} of ${count(this.chosen.length)}.`];
    if (pages > 1) parts.push(turn("Previous", page - 1), turn("Next", page + 1));
    this.pager.replaceChildren(...(pages ? parts : ["No row matches."]));
    this.pager.hidden = pages === 1 && rows.length === this.rows.length;
  }

  cell(cell, column) {
    const text = cellText(cell);
    const content = cell?.href ? html("a", { href: cell.href }, text) : text;
    const look = this.alignment(column) || (text.length > 30 && "long");
    return html("td", { class: look, "data-meaning": cell?.hint }, content);
  }
}

for (const node of document.querySelectorAll(".table")) {
  let table = null;
  onAddress(({ params }) => {
    if (!isShown(node)) return;
    table ??= new Table(node, dataIn(node));
    table.show(params);
  });
}

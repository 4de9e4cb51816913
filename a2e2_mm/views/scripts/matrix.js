// The confusion matrix, in which each cell opens its objects.

import { go, onAddress } from "./address.js";
import { button, count, dataIn, html } from "./dom.js";
import { download, toCsv, toLatex } from "./export.js";
import { isShown } from "./views.js";

const MOST_CLASSES = 40;
const matrixNode = document.getElementById("matrix");

function showMatrix() {
  const { labels, matrix } = dataIn(matrixNode);
  const last = labels.length - 1;
  const heads = [...labels.slice(0, last), "missed"];
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const totals = matrix.map(sum);
  const both = (a, b) => (a === b ? 0 : matrix[a][b] + matrix[b][a]);
  const classes = [...labels.keys()].slice(0, last);
  const confused = classes.map((a) => sum(classes.map((b) => both(a, b))));

  /** The classes whose names hold `text` and those confused with them, or the most confused. */
  function chosen(text) {
    const named = classes.filter((a) => text && labels[a].toLowerCase().includes(text));
    const near = (b) => (named.includes(b) ? Infinity : sum(named.map((a) => both(a, b))));
    const weights = text ? classes.map(near) : confused;
    const kept = classes.filter((a) => !text || weights[a] > 0);
    const first = kept.sort((a, b) => weights[b] - weights[a]).slice(0, MOST_CLASSES);
    return [...first.sort((a, b) => a - b), last];
  }

  function cell(a, b) {
    if (!matrix[a][b]) return html("td");
    const look = `--share: ${Math.sqrt(matrix[a][b] / totals[a]).toFixed(2)}`;
    const meaning = `${labels[a]} → ${heads[b]}: ${count(matrix[a][b])} of ${count(totals[a])}`;
    const link = { href: `#objects?of=cell-${a}-${b}`, "data-meaning": meaning };
    return html("td", { class: a === b && "correct", style: look }, html("a", link, matrix[a][b]));
  }

  const header = ["ground truth", ...heads];
  const rows = matrix.map((row, a) => [labels[a], ...row]);
  const texts = () => rows.map((row) => row.map(String));
  const latex = () => toLatex(header, texts(), [false, ...heads.map(() => true)]);
  const search = html("input", {
    type: "search",
    placeholder: "Find a class",
    "aria-label": "Find a class in the matrix",
    input: ({ target }) => go({ class: target.value }, { replace: true }),
  });
  const saveCsv = button("CSV", () => download("confusion.csv", toCsv(header, rows)));
  const saveLatex = button("LaTeX", () => download("confusion.tex", latex()));
  const [grid, note] = [html("table"), html("p", { class: "soft" })];
  const tools = html("div", { class: "tools" }, search, saveCsv, saveLatex);
  matrixNode.append(tools, note, html("div", { class: "scroll" }, grid));

  let drawn = null;
  return (text) => {
    if (text === drawn) return;
    drawn = search.value = text;
    const shown = chosen(text.trim().toLowerCase());
    const top = shown.map((b) => html("th", { scope: "col" }, html("span", {}, heads[b])));
    const line = (a) => [html("th", { scope: "row" }, labels[a]), ...shown.map((b) => cell(a, b))];
    const lines = [[html("th"), ...top], ...shown.map(line)];
    grid.replaceChildren(...lines.map((cells) => html("tr", {}, cells)));
    grid.classList.toggle("dense", shown.length > 20);
    const which = text ? "those found and those confused with them" : "the most confused";
    note.textContent = `${shown.length - 1} of ${last} classes are shown: ${which}.`;
    note.hidden = shown.length > last;
  };
}

let drawMatrix = null;
onAddress(({ params }) => {
  if (!matrixNode || !isShown(matrixNode)) return;
  drawMatrix ??= showMatrix();
  drawMatrix(params.get("class") ?? "");
});

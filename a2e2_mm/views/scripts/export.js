// Rows of values as files: CSV for a spreadsheet, and LaTeX for a paper. Names stay text in both.

import { html } from "./dom.js";

const LATEX = {
  "\\": "\\textbackslash{}",
  "~": "\\textasciitilde{}",
  "^": "\\textasciicircum{}",
  "<": "\\textless{}",
  ">": "\\textgreater{}",
  "|": "\\textbar{}",
  '"': "\\texttt{\\char34}",
  "`": "\\textasciigrave{}",
  "σ²_b": "$\\sigma^2_b$",
  "σ²_W": "$\\sigma^2_W$",
  ρ: "$\\rho$",
  "≥": "$\\geq$",
  "≤": "$\\leq$",
  "→": "$\\rightarrow$",
  "×": "$\\times$",
  "–": "--",
  "\n": " ",
  "\r": " ",
};
for (const mark of "&%$#_{}") LATEX[mark] = `\\${mark}`;
// At the start of a row, [ and * would be read as arguments of the line break before them.
for (const mark of "[*") LATEX[mark] = `{${mark}}`;
LATEX["-"] = "-{}";

export function toLatex(header, rows, numeric) {
  const text = (cell) => cell.replace(/σ²_[bW]|-(?=-)|[^-]/gsu, (mark) => LATEX[mark] ?? mark);
  const line = (cells) => `${cells.map(text).join(" & ")} \\\\`;
  const columns = numeric.map((isNumber) => (isNumber ? "r" : "l")).join("");
  const body = ["\\hline", line(header), "\\hline", ...rows.map(line), "\\hline"];
  return [`\\begin{tabular}{${columns}}`, ...body, "\\end{tabular}", ""].join("\n");
}

/** As the CSV files beside the page: a leading ' stops a spreadsheet from running a name. */
export function toCsv(header, rows) {
  const field = (value) => {
    if (typeof value !== "string") return value ?? "";
    const text = value.replace(/^[=+\-@\t\r]/, "'$&");
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return `\ufeff${[header, ...rows].map((row) => `${row.map(field).join(",")}\r\n`).join("")}`;
}

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  html("a", { href, download: name }).click();
}

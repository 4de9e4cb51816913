for (const header of document.querySelectorAll("table.sortable th")) {
  header.tabIndex = 0;
  header.addEventListener("keydown", (event) => event.key === "Enter" && header.click());
  header.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0];
    const sign = header.getAttribute("aria-sort") === "descending" ? 1 : -1;
    for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const text = (row) => row.cells[header.cellIndex].textContent.trim();
    const missingLast = (a, b) => (a === "–") - (b === "–");
    const order = (a, b) => parseFloat(a) - parseFloat(b) || a.localeCompare(b);
    const compare = (a, b) => missingLast(text(a), text(b)) || sign * order(text(a), text(b));
    body.append(...[...body.rows].sort(compare));
  });
}

// Show the section that the address names, explain terms where they stand, and copy commands.

import { announce, onAddress } from "./address.js";
import { html } from "./dom.js";

const sections = [...document.querySelectorAll("[data-view]")];
const tip = document.body.appendChild(html("div", { id: "tip", role: "tooltip", hidden: true }));
const scrolled = new Map();
let place = null;

export let printing = false;

export function isShown(node) {
  return !node.closest("[data-view][hidden]");
}

onAddress(({ view, params }) => {
  tip.hidden = true;
  const current = sections.find((section) => section.dataset.view === view) ?? sections[0];
  // Printed from its first view, a page is whole. From any other, that view is printed alone.
  const whole = printing && current === sections[0];
  const next = `${current?.dataset.view} ${params.get("of")}`;
  if (next !== place) scrolled.set(place, scrollY);
  for (const section of sections) {
    section.hidden = section !== current && !(whole && !("printsAlone" in section.dataset));
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${current.dataset.tab ?? current.dataset.view}` && "page";
  }
  // The other listeners fill the view first, so that it is tall enough to scroll.
  if (next !== place) queueMicrotask(() => scrollTo(0, scrolled.get(next) ?? 0));
  place = next;
});
history.scrollRestoration = "manual";

for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    printing = event === "beforeprint";
    announce();
  });
}

function explain({ target }) {
  const term = target.closest?.("[data-meaning]");
  tip.hidden = !term;
  if (!term) return;
  tip.textContent = term.dataset.meaning;
  const { left, top, bottom } = term.getBoundingClientRect();
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const fitsBelow = bottom + tip.offsetHeight + 8 < innerHeight;
  tip.style.left = `${scrollX + Math.max(8, Math.min(left, room))}px`;
  tip.style.top = `${scrollY + (fitsBelow ? bottom + 6 : top - tip.offsetHeight - 6)}px`;
}
addEventListener("pointerover", explain);
addEventListener("focusin", explain);

for (const copy of document.querySelectorAll(".command button")) {
  copy.addEventListener("click", async () => {
    const code = copy.previousElementSibling;
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Press Ctrl+C"; // Browsers give no clipboard to a page on plain HTTP.
    }
  });
}

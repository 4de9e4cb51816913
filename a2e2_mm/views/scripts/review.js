// Accept or reject each suspected label, at #review?of=GROUP&at=N, and save the decisions.

import { address, go, onAddress } from "./address.js";
import { button, count, html } from "./dom.js";
import { download, toCsv } from "./export.js";
import { details, examples, groupsNamed, isReviewed } from "./objects.js";
import { gallery } from "./pictures.js";
import { isShown } from "./views.js";

const reviewNode = document.getElementById("review");
const unstored = new Map(); // Decisions that the browser refused to keep.
let unsaved = false;

// Each decision is stored under its own row of label_issues.csv, without the score. So it holds for
// that label in any tab, and in a report that is written again.
function storageKey({ issue }) {
  return `a2e2 ${JSON.stringify(issue.filter((_, at) => gallery.issueColumns[at] !== "score"))}`;
}

function decisionOn(object) {
  const key = storageKey(object);
  try {
    return unstored.has(key) ? unstored.get(key) : JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function record(object, decision) {
  const key = storageKey(object);
  try {
    localStorage.setItem(key, JSON.stringify(decision));
    unstored.delete(key);
  } catch {
    unstored.set(key, decision);
    unsaved = true;
  }
}

function saveDecisions() {
  const rows = gallery.objects.flatMap((object) => {
    const made = object.issue && decisionOn(object);
    if (!made) return [];
    const row = [...object.issue, made.decision];
    row[gallery.issueColumns.indexOf("suggested")] = made.suggested;
    return [row];
  });
  download("decisions.csv", toCsv([...gallery.issueColumns, "decision"], rows));
  unsaved = false;
}

function question(object, kind, made) {
  const label = html("strong", {}, gallery.classes[object.label]);
  if (kind === "loose") return ["The box of this ", label, " may be loose. Use the dashed box?"];
  const suggested = made?.suggested ?? gallery.classes[object.found];
  const options = gallery.classes
    .filter((_, index) => index !== object.label)
    .map((name) => html("option", { value: name, selected: name === suggested }, name));
  const choice = html("select", { "aria-label": "The correct class" }, options);
  if (kind === "missing") return ["This object has no label. Add it as ", choice, " ?"];
  return ["This object is labelled ", label, ". Change it to ", choice, " ?"];
}

function key(text, letter, click, attributes = {}) {
  const shown = { ArrowLeft: "←", ArrowRight: "→" }[letter] ?? letter.toUpperCase();
  return button([text, " ", html("kbd", {}, shown)], click, { "data-key": letter, ...attributes });
}

function showReview(params) {
  const [group] = groupsNamed(`${params.get("of")},issues`).filter(isReviewed);
  const queue = group.ids.map((id) => gallery.objects[id]);
  const decisions = queue.map(decisionOn);
  const asked = Number.parseInt(params.get("at"), 10) - 1;
  const at = queue[asked] ? asked : Math.max(decisions.indexOf(null), 0);
  const [object, made] = [queue[at], decisions[at]];
  const move = (to) => go({ at: (queue[to] ? to : at) + 1 }, { replace: true });
  const decide = (decision) => () => {
    const suggested = reviewNode.querySelector("select")?.value ?? gallery.classes[object.found];
    record(object, decision && { decision, suggested });
    move(decision ? at + 1 : at);
  };
  const tally = (word) => count(decisions.filter((other) => other?.decision === word).length);
  const kind = object.issue[gallery.issueColumns.indexOf("kind")];
  const progress = `${count(at + 1)} of ${count(queue.length)}`;
  const state = made && html("span", { class: `tag ${made.decision}` }, `${made.decision}ed`);
  const keys = [
    key("Accept", "a", decide("accept"), { class: "primary" }),
    key("Reject", "r", decide("reject")),
    key("Other class", "c", () => reviewNode.querySelector("select").focus(), {
      disabled: kind === "loose",
    }),
    key("Undecide", "u", decide(null), { disabled: !made }),
    key("Previous", "ArrowLeft", () => move(at - 1), { disabled: at === 0 }),
    key("Next", "ArrowRight", () => move(at + 1), { disabled: at === queue.length - 1 }),
    key("Save decisions", "s", saveDecisions),
  ];
  const status = `${group.title}: ${tally("accept")} accepted, ${tally("reject")} rejected.`;
  const rest = queue.length < group.total ? ` These are the surest of ${count(group.total)}.` : "";
  const done = decisions.includes(null) ? "" : " All are decided: save the decisions.";
  const lost = "This browser does not keep decisions. Save them before you leave the page.";
  const parts = [
    html("p", { class: "soft", role: "status" }, `${progress}. ${status}${rest}${done}`),
    unstored.size > 0 && html("p", { class: "warning" }, lost),
    html("p", { class: "question" }, question(object, kind, made), " ", state),
    html("p", { class: "actions" }, keys),
    details(object),
    html("div", { class: "beside" }, examples([object.label, object.found])),
  ];
  reviewNode.replaceChildren(...parts.filter(Boolean));
}

addEventListener("keydown", (event) => {
  if (!reviewNode || !isShown(reviewNode) || address().params.has("open")) return;
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  // In the list of classes, letters and arrows choose a class, and Enter accepts it.
  const choosing = event.target.matches("select");
  if (choosing && event.key === "Escape") event.target.blur();
  if (choosing && event.key !== "Enter") return;
  const name = choosing ? "a" : event.key.replace(/^.$/, (letter) => letter.toLowerCase());
  const target = reviewNode.querySelector(`[data-key="${CSS.escape(name)}"]`);
  if (!target || (event.repeat && name.length === 1)) return;
  event.preventDefault();
  target.click();
});

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

onAddress(({ params }) => reviewNode && isShown(reviewNode) && showReview(params));

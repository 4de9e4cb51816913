// The objects behind a count, at #objects?of=GROUP,GROUP. `open=ID` opens one in any view.

import { addressWith, go, onAddress } from "./address.js";
import { button, count, html } from "./dom.js";
import { closeUp, commonSide, gallery, hasPicture, surroundings } from "./pictures.js";
import { Table } from "./tables.js";
import { isShown, printing } from "./views.js";

const FIRST_PICTURES = 24;
const PRINTED_PICTURES = 6;
const EXAMPLES = 4;
const dialog = document.querySelector("dialog");
const shownIn = new WeakMap();

export function groupsNamed(keys) {
  const known = (keys ?? "").split(",").filter((key) => Object.hasOwn(gallery.groups, key));
  return known.map((key) => ({ key, ...gallery.groups[key] }));
}

export const isReviewed = (group) => group.file === "label_issues.csv";
const className = (label) => gallery.classes[label];
const foundAs = (object) => (object.issue ? "Suggested" : "Detected");

function thumbnail(id, side) {
  const object = gallery.objects[id];
  const found = object.foundBox && `${object.score.toFixed(2)} ${className(object.found)}`;
  return html(
    "a",
    { class: "thumbnail", href: addressWith({ open: id }), "data-object": id },
    closeUp(object, side),
    object.box && html("span", { class: "label" }, className(object.label)),
    found && html("span", { class: "found" }, found),
    side > 0 && html("span", {}, object.size),
  );
}

/** Correct detections of each class, or where it has none, some of its training objects. */
export function examples(labels, side) {
  return [...new Set(labels)].flatMap((label) => {
    const groups = groupsNamed(`cell-${label}-${label},train-${label}`);
    const group = groups.find(({ ids }) => ids.some(hasPicture));
    if (!group) return [];
    const ids = group.ids.filter(hasPicture).slice(0, EXAMPLES);
    const title = html("h3", {}, html("a", { href: `#objects?of=${group.key}` }, group.title));
    const pictures = ids.map((id) => thumbnail(id, side));
    return html("div", { class: "examples" }, title, html("div", { class: "grid" }, pictures));
  });
}

function howChosen({ total, order, ids }, shownIds) {
  const shown = shownIds.length;
  if (shown === total) return total > 1 ? `All ${count(total)} are shown.` : "";
  if (!shown) return "This page holds no picture of them.";
  const areTheFirst = shownIds.every((id, at) => id === ids[at]);
  const among = areTheFirst ? "" : ", among those that have a picture in this page";
  return `${count(shown)} of ${count(total)} are shown: ${order}${among}.`;
}

function listOf(group, params) {
  const columns = ["image", "label", "detected or suggested", "score", "label file", "line"];
  const rows = group.ids.map((id) => {
    const { image, label, found, score, line } = gallery.objects[id];
    const { name, labelFile } = gallery.images[image];
    const link = { value: name, href: addressWith({ open: id }) };
    return [link, className(label), className(found), score, labelFile || null, line];
  });
  const node = html("div", { class: "table", id: group.key });
  const table = new Table(node, { columns: columns.map((title) => ({ title })), rows });
  table.show(params);
  const whole = group.file ? `${group.file} has them all.` : "The label files have them all.";
  const part = `This list has ${count(rows.length)} of ${count(group.total)}. ${whole}`;
  shownIn.set(node, table);
  return [rows.length < group.total && html("p", { class: "soft" }, part), node];
}

function groupBlock(group, params, side, room) {
  const pictured = group.ids.filter(hasPicture);
  const most = printing ? PRINTED_PICTURES : room;
  const ids = params.get("all") === group.key ? pictured : pictured.slice(0, most);
  const listed = params.get("list") === group.key || !pictured.length;
  const toggle = (text, name, on) => button(text, () => go({ [name]: on ? group.key : null }));
  const pictures = ids.map((id) => thumbnail(id, side));
  return html(
    "div",
    { class: "group" },
    html("h2", {}, `${group.title} (${count(group.total)})`),
    html(
      "p",
      { class: "soft actions" },
      howChosen(group, ids),
      ids.length < pictured.length && toggle(`Show ${count(pictured.length)}`, "all", true),
      ids.length > 0 && toggle(listed ? "Hide the list" : "List with files", "list", !listed),
      isReviewed(group) &&
        html("a", { class: "button", href: `#review?of=${group.key}` }, "Review"),
    ),
    html("div", { class: "grid" }, pictures),
    listed && listOf(group, params),
  );
}

function showGroups(node, params) {
  const keys = node.dataset.groups || params.get("of");
  const state = JSON.stringify([keys, params.get("all"), params.get("list"), printing]);
  if (shownIn.get(node) === state) {
    for (const list of node.querySelectorAll(".table")) shownIn.get(list).show(params);
    return;
  }
  shownIn.set(node, state);
  const groups = groupsNamed(keys);
  const compared = groups.flatMap((group) => group.beside);
  const measured = groups.flatMap(({ ids }) => ids.filter(hasPicture).slice(0, FIRST_PICTURES));
  const sized = measured.map((id) => gallery.objects[id]).filter((object) => object.pixel);
  const side = "oneScale" in node.dataset && sized.length ? commonSide(sized) : undefined;
  const room = groups.length > 1 ? FIRST_PICTURES / 2 : FIRST_PICTURES;
  const blocks = groups.map((group) => groupBlock(group, params, side, room));
  node.replaceChildren(
    html("div", {}, blocks.length ? blocks : html("p", {}, "There are no such objects.")),
    html("aside", {}, examples(compared, side)),
  );
}

/** One object, close and in its surroundings, with where to find it. */
export function details(object) {
  const { name, path, labelFile, split } = gallery.images[object.image];
  const entry = labelFile.toLowerCase().endsWith(".json") ? "Annotation" : "Line";
  const facts = {
    Label: className(object.label) ?? "none",
    [foundAs(object)]:
      "found" in object && `${className(object.found)}, score ${object.score.toFixed(2)}`,
    Size: object.size,
    Split: split,
    Image: path || name,
    "Label file": labelFile,
    [labelFile ? entry : "Object number"]: object.line,
  };
  const marks = { Label: object.box && "label", [foundAs(object)]: "found" };
  const lines = Object.entries(facts).flatMap(([title, value]) =>
    value ? [html("dt", { class: marks[title] }, title), html("dd", {}, value)] : [],
  );
  const views = [closeUp(object), surroundings(object)];
  return html("div", { class: "details" }, views, html("dl", { class: "terms" }, lines));
}

function openObject(id) {
  const object = gallery.objects[id];
  if (!object) return dialog.close();
  const links = [...document.querySelectorAll(".group [data-object]")].filter(isShown);
  const at = links.findIndex((link) => link.dataset.object === String(id));
  const step = (text, key, to) => {
    const turn = () => go({ open: links[to].dataset.object }, { replace: true });
    return button(text, turn, { disabled: at < 0 || !links[to], "data-key": key });
  };
  const bar = [
    html("h2", {}, gallery.images[object.image].name),
    step("← Previous", "ArrowLeft", at - 1),
    step("Next →", "ArrowRight", at + 1),
    button("Close", () => go({ open: null }), { autofocus: true }),
  ];
  dialog.replaceChildren(
    html("div", { class: "actions" }, bar),
    details(object),
    html("div", { class: "beside" }, examples([object.label, object.found])),
  );
  if (!dialog.open) dialog.showModal();
}

dialog.addEventListener("cancel", () => go({ open: null }));
addEventListener("keydown", ({ key, altKey }) => {
  if (dialog.open && !altKey) dialog.querySelector(`[data-key="${CSS.escape(key)}"]`)?.click();
});

onAddress(({ params }) => {
  for (const node of document.querySelectorAll("[data-groups]")) {
    if (isShown(node)) showGroups(node, params);
  }
  openObject(Number.parseInt(params.get("open"), 10));
});

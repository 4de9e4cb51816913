// Draw an object on its picture. All coordinates are pixels of the original image.

import { dataIn, html, svg } from "./dom.js";

export const gallery = dataIn(document.getElementById("gallery"));
const MARGIN = 1.35;
const LEAST_SURROUNDINGS = 200;
const MOST_NAMED_NEIGHBOURS = 12;

export const hasPicture = (id) => gallery.objects[id].picture !== undefined;

function pointsOf(corners) {
  return [0, 2, 4, 6].map((at) => [corners[at], corners[at + 1]]);
}

/** The angle that stands the object up, and the centre and side of the square that then holds it. */
function framing(object) {
  const [a, b, c] = pointsOf(object.box ?? object.foundBox);
  const edges = [
    [b[0] - a[0], b[1] - a[1]],
    [c[0] - b[0], c[1] - b[1]],
  ];
  const longer = Number(Math.hypot(...edges[1]) > Math.hypot(...edges[0]));
  const [run, rise] = edges[(object.box && gallery.bodyEdge) ?? longer];
  const angle = gallery.upright ? 0 : Math.atan2(run, rise);
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const points = [object.box, object.foundBox].filter(Boolean).flatMap(pointsOf);
  const xs = points.map(([x, y]) => x * cos - y * sin);
  const ys = points.map(([x, y]) => x * sin + y * cos);
  const [left, right] = [Math.min(...xs), Math.max(...xs)];
  const [top, bottom] = [Math.min(...ys), Math.max(...ys)];
  const side = MARGIN * Math.max(right - left, bottom - top, 8);
  return { angle, x: (left + right) / 2, y: (top + bottom) / 2, side };
}

/** The side, in the unit of the sizes, of a square that holds any one of these objects. */
export function commonSide(objects) {
  return Math.max(...objects.map((object) => framing(object).side * object.pixel));
}

function layers(object, between = []) {
  const { uri, window } = gallery.pictures[object.picture];
  const [x, y, width, height] = window;
  const keepsItsBox = object.issue && String(object.foundBox) === String(object.box);
  const outline = (corners, look) => corners && svg("polygon", { points: corners, class: look });
  return [
    svg("image", { href: uri, x, y, width, height, preserveAspectRatio: "none" }),
    ...between,
    outline(object.box, "label"),
    !keepsItsBox && outline(object.foundBox, "found"),
  ];
}

function noPicture(object) {
  const why = gallery.images[object.image].problem ?? "Its picture is not in this page.";
  return html("div", { class: "shot empty" }, why);
}

/** With `sideInUnits`, it is drawn at one scale with the others that are given the same. */
export function closeUp(object, sideInUnits) {
  if (object.picture === undefined) return noPicture(object);
  const { angle, x, y, side: own } = framing(object);
  const side = sideInUnits / object.pixel || own;
  const turned = svg("g", { transform: `rotate(${(angle * 180) / Math.PI})` }, layers(object));
  return svg("svg", { class: "shot", viewBox: [x - side / 2, y - side / 2, side, side] }, turned);
}

/** As much of the picture as leaves the object easy to see. */
function around(object, [left, top, width, height]) {
  const [a, , c] = pointsOf(object.box ?? object.foundBox);
  const side = Math.max(4 * framing(object).side, LEAST_SURROUNDINGS);
  const [wide, high] = [Math.min(side, width), Math.min(side, height)];
  const start = (at, from, room) => Math.min(Math.max(at, from), from + room);
  const x = start((a[0] + c[0] - wide) / 2, left, width - wide);
  return [x, start((a[1] + c[1] - high) / 2, top, height - high), wide, high];
}

/** The object as it lies in the image, with the other labels around it. */
export function surroundings(object) {
  if (object.picture === undefined) return null;
  const { window, labels } = gallery.pictures[object.picture];
  const others = labels.filter(([, ...corners]) => String(corners) !== String(object.box));
  const view = around(object, window);
  const size = Math.max(view[2], view[3]) / 24;
  const neighbours = others.flatMap(([label, ...corners]) => {
    const name = gallery.classes[label];
    const [x, y] = pointsOf(corners).sort((p, q) => p[1] - q[1] || p[0] - q[0])[0];
    return [
      svg("polygon", { points: corners, class: "other" }, svg("title", {}, name)),
      others.length <= MOST_NAMED_NEIGHBOURS && svg("text", { x, y, "font-size": size }, name),
    ];
  });
  return svg("svg", { class: "shot", viewBox: view }, layers(object, neighbours));
}

// Small pieces that several views use.

import { h } from "./dom.js";
import { bytes, counted, number } from "./format.js";
import { bar, text } from "./pieces.js";
import { drawerOn, sets } from "./state.js";

export * from "./pieces.js";

const { homeOption } = document.querySelector("main").dataset;

/** A command of the server's, which acts on this fleet wherever its home is. */
export const command = (words) => atHome(`broker-server ${words}`);

/** The server's own words, with commands between backticks. */
export function prose(words) {
  return words.split("`").map((part, at) => (at % 2 ? h("code", atHome(part)) : part));
}

export const atHome = (line) =>
  line.startsWith("broker-server ") ? `${line} ${homeOption}` : line;

/** A sentence that lists labels. Each stands alone, or two that run right to left would swap. */
export function listing(sentence) {
  return sentence
    .split(/(\)?, | of | \(|\)?\. |\)?\.$)/)
    .map((part, at) => (at % 2 ? part : text(part)));
}

/** Opens a class or a device in the drawer. `place` tells apart links to the same one. */
export function link(kind, name, place = "") {
  return h("button.link", sets(drawerOn({ [kind]: name }), `${kind} ${name} ${place}`), text(name));
}

export function prototypeLink([label, variant], place) {
  return h("span", link("class", label, place), variant && h("span.hint", " ", text(variant)));
}

/** The first few of many, as the server picked them. */
export function some({ first, total }, show) {
  const items = first.map(([name, count]) => h("span.item", show(name), h("small", number(count))));
  const rest = total - first.length;
  return h("span.items", items, rest > 0 && h("span.hint", `and ${number(rest)} more`));
}

/** The gap between two classes, over a bar that grows as they draw together. */
export function measure({ gap, closeness, risky }) {
  const drawn = closeness !== null && bar(closeness, risky ? "warm" : "accent");
  return h("span.measure", gap.toFixed(2), drawn);
}

export function describeSpace({ dimensions, copies }) {
  const files = copies.map(([kind, size]) => `${kind} ${bytes(size)}`);
  return [counted(dimensions, "dimension"), ...files].join(" · ");
}

// Small pieces that several views use.

import { h } from "./dom.js";
import { bytes, counted, number, printable } from "./format.js";
import { drawerOn, sets } from "./state.js";

export function card(title, hint, ...content) {
  return h("section.card", h("div.heading", h("h2", title), hint && h("p.hint", hint)), content);
}

export function empty(title, advice, command) {
  return h("div.empty", h("h3", title), advice && h("p", advice), command && h("code", command));
}

/** Users' text, kept from reordering its surroundings if it runs right to left. */
export const text = (words) => h("bdi", printable(words));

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

export function bar(share, tone = "accent") {
  const width = `${(100 * Math.min(1, share || 0)).toFixed(1)}%`;
  return h("span.bar", { "aria-hidden": true }, h(`span.${tone}`, { style: `width: ${width}` }));
}

/** The gap between two classes, over a bar that grows as they draw together. */
export function measure({ gap, closeness, risky }) {
  const drawn = closeness !== null && bar(closeness, risky ? "warm" : "accent");
  return h("span.measure", gap.toFixed(2), drawn);
}

export const badge = (words, tone = "plain") => h(`span.badge.${tone}`, words);

export function figure(title, value, ...below) {
  return h("div.figure", h("span.hint", title), h("strong", value), below);
}

export function facts(entries) {
  const given = Object.entries(entries).filter(([, value]) => value);
  return h(
    "dl",
    given.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

export function details(byName) {
  const item = ([name, value]) => h("span.item", h("small", text(name)), text(value));
  return h("span.items", Object.entries(byName).map(item));
}

export function describeSpace({ dimensions, copies }) {
  const files = copies.map(([kind, size]) => `${kind} ${bytes(size)}`);
  return [counted(dimensions, "dimension"), ...files].join(" · ");
}

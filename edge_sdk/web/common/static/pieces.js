// Small pieces that both the dashboard and the teaching page use.

import { h } from "./dom.js";
import { printable } from "./format.js";

export function card(title, hint, ...content) {
  return h("section.card", h("div.heading", h("h2", title), hint && h("p.hint", hint)), content);
}

export function empty(title, advice, command) {
  return h("div.empty", h("h3", title), advice && h("p", advice), command && h("code", command));
}

/** Users' text, kept from reordering its surroundings if it runs right to left. */
export const text = (words) => h("bdi", printable(words));

export function bar(share, tone = "accent") {
  const width = `${(100 * Math.min(1, share || 0)).toFixed(1)}%`;
  return h("span.bar", { "aria-hidden": true }, h(`span.${tone}`, { style: `width: ${width}` }));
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

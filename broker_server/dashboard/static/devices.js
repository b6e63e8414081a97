// The view of devices.

import { h, patch } from "./dom.js";
import { ago, moment, number } from "./format.js";
import { joiningCard } from "./joining.js";
import { badge, card, empty, link, listing, text } from "./parts.js";
import { get, sets } from "./state.js";
import { whenSummarised } from "./summary.js";
import { liveTable } from "./table.js";

const STATES = {
  active: ["Active", "good"],
  silent: ["Silent", "warm"],
  refused: ["Refused", "bad"],
  unseen: ["Never seen", "plain"],
  revoked: ["Revoked", "bad"],
};

export const stateBadge = (device) => badge(...STATES[device.state]);

export function lastContact({ silence_s, last_seen }) {
  return h("span", { title: last_seen > 0 && moment(last_seen) }, ago(silence_s));
}

export function encoderOf({ space, current, prepared }) {
  if (!space) return h("span.hint", "none");
  const remark = prepared ? badge("Prepared", "accent") : !current && badge("Outdated", "warm");
  return h("span.items", h("code", text(space)), remark);
}

function warningOf({ warning }) {
  const sign = h("span.narrow", { title: warning }, badge("!", "warm"));
  return warning && [h("span.optional", listing(warning)), sign];
}

export const DEVICE_COLUMNS = {
  name: { title: "Device", sort: "name", cell: (row) => link("device", row.name) },
  state: { title: "State", cell: stateBadge },
  seen: { title: "Last contact", sort: "-seen", kind: "whole", cell: lastContact },
  space: { title: "Encoder", sort: "space", kind: "optional", cell: encoderOf },
  classes: { title: "Classes", kind: "number optional", cell: (row) => number(row.classes) },
  examples: { title: "Examples", kind: "number optional", cell: (row) => number(row.examples) },
  warning: { title: "Warning", kind: "remark", cell: warningOf },
};

export function devicesView() {
  const filters = h("div.filters", { role: "group", "aria-label": "Show only" });
  const list = liveTable({
    source: "devices",
    what: "devices",
    columns: Object.values(DEVICE_COLUMNS),
    parameters: () => ({ only: get("only") }),
    tools: filters,
    nothing: () => empty(get("only") ? "No device is in this state" : "No devices yet"),
  });
  whenSummarised(filters, ({ devices, warnings }) => {
    const all = Object.values(devices).reduce((a, b) => a + b);
    const choices = [
      ["", "All", all],
      ...Object.entries(STATES).map(([state, [title]]) => [state, title, devices[state]]),
      ["warning", "Warnings", warnings],
    ];
    patch(
      filters,
      choices.filter(([only, , count]) => count || (only && only === get("only"))).map(filter),
    );
  });
  const hint = "A device is active if it has spoken in the last ten minutes.";
  return [card("Devices", hint, list), joiningCard()];
}

export function filter([only, title, count]) {
  const attributes = { ...sets({ only, page: "" }), "aria-pressed": String(get("only") === only) };
  return h("button", attributes, title, count !== null && h("small", number(count)));
}

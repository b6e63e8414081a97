// The view of a roll-out: how far devices and classes have come.

import { DEVICE_COLUMNS } from "./devices.js";
import { h, patch } from "./dom.js";
import { number, percent } from "./format.js";
import { follow } from "./live.js";
import {
  badge,
  bar,
  card,
  command,
  describeSpace,
  empty,
  figure,
  link,
  listing,
  prose,
  text,
} from "./parts.js";
import { liveTable } from "./table.js";

const COLUMNS = [
  { title: "Class", sort: "name", cell: (row) => link("class", row.label) },
  {
    title: "Examples",
    sort: "-examples",
    kind: "number",
    cell: (row) => `${number(row.covered)} of ${number(row.count)}`,
  },
  { title: "Coverage", sort: "share", kind: "share", cell: coverage },
];

export function rolloutView() {
  const [overview, details] = [h("section.card", h("p.empty", "Loading…")), h("div.halves")];
  follow(
    overview,
    "rollout",
    () => ({}),
    (data) => {
      patch(overview, data.target ? progress(data) : noEncoder());
      if (!details.firstChild) details.append(...tables());
      details.hidden = !data.target;
      details.firstChild.hidden = !data.source;
    },
  );
  return [overview, details];
}

function noEncoder() {
  return empty(
    "No roll-out",
    "The fleet takes the encoder of its first device, or one that you stage:",
    command("rollout stage new.onnx"),
  );
}

function progress(data) {
  const { source, target, staged, devices, ready, classes, whole, examples, covered } = data;
  const gauge = (title, part, whole) =>
    figure(
      title,
      percent(part, whole),
      bar(part / whole, part === whole ? "good" : "accent"),
      h("span.hint", `${number(part)} of ${number(whole)}`),
    );
  return [
    h(
      "div.move",
      source && [
        space(source, staged ? badge("Active", "good") : badge("Previous")),
        h("span.arrow", { "aria-label": "to" }, "→"),
      ],
      space(target, staged ? badge("Staged", "accent") : badge("Active", "good")),
    ),
    h(
      "div.figures",
      gauge(
        staged ? "Devices prepared" : source ? "Devices moved" : "Devices in this space",
        ready,
        devices,
      ),
      source && gauge("Classes complete", whole, classes),
      source && gauge("Examples re-embedded", covered, examples),
    ),
    verdict(data.verdict),
  ];
}

function verdict({ clear, headline, obstacles, total, damage, advice }) {
  const obstacle = ([device, problem]) =>
    h(
      "li",
      device ? link("device", device, problem) : h("span", "a pack"),
      h("span", listing(problem)),
    );
  const rest = total - obstacles.length;
  const more = `and ${number(rest)} more, which ${command("rollout status")} lists`;
  return h(
    "div.verdict.steps",
    h(clear ? "h3" : "h3.remark", headline),
    total > 0 &&
      h("ol.obstacles", obstacles.map(obstacle), rest > 0 && h("li.hint", h("span"), more)),
    damage.map((line) => h("p", text(line))),
    advice.map((line) => h("p", prose(line))),
  );
}

function space(one, role) {
  return h(
    "div.space",
    h("span.items", h("code", text(one.id)), role),
    h("span.hint", describeSpace(one)),
  );
}

function tables() {
  const { name, seen, warning } = DEVICE_COLUMNS;
  const classes = liveTable({
    source: "coverage",
    what: "classes",
    columns: COLUMNS,
    order: "share",
    nothing: () => empty("No class has to be carried over"),
  });
  const devices = liveTable({
    source: "devices",
    what: "devices",
    prefix: "devices-",
    columns: [name, seen, warning],
    order: "-warning",
    parameters: () => ({ only: "behind" }),
    nothing: () => empty("No device is behind, or has a warning"),
  });
  return [
    card("Coverage", "How much of each class exists in the new space.", classes),
    card("Devices to watch", "They have yet to follow, or they report a trouble.", devices),
  ];
}

function coverage({ covered, count }) {
  const amount = covered ? percent(covered, count) : badge("Missing", "bad");
  return h(
    "span.gauge",
    bar(covered / count, covered >= count ? "good" : "accent"),
    h("span", amount),
  );
}

// The view of a roll-out: how far devices and classes have come.

import { DEVICE_COLUMNS } from "./devices.js";
import { h, patch } from "./dom.js";
import { counted, number, percent } from "./format.js";
import { follow } from "./live.js";
import { badge, bar, card, describeSpace, empty, figure, link, text } from "./parts.js";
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
      patch(overview, data.target ? progress(data) : atRest(data.active));
      if (!data.target) details.replaceChildren();
      else if (!details.firstChild) details.append(...tables());
    },
  );
  return [overview, details];
}

function atRest(active) {
  return empty(
    "No roll-out",
    active
      ? [
          "The fleet works in space ",
          h("code", text(active.id)),
          ". To move it to another encoder, with its classes:",
        ]
      : "The fleet takes the encoder of its first device, or one that you stage:",
    "broker-server rollout stage new.onnx",
  );
}

function progress(data) {
  const { source, target, staged, devices, ready, classes, missing, examples, covered } = data;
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
      space(source, staged ? badge("Active", "good") : badge("Previous")),
      h("span.arrow", { "aria-label": "to" }, "→"),
      space(target, staged ? badge("Staged", "accent") : badge("Active", "good")),
    ),
    h(
      "div.figures",
      gauge(staged ? "Devices prepared" : "Devices moved", ready, devices),
      gauge("Classes present", classes - missing, classes),
      gauge("Examples re-embedded", covered, examples),
    ),
    staged && h("p.verdict", verdict(missing)),
  ];
}

function verdict(missing) {
  return missing
    ? `Activating now would drop ${counted(missing, "class")}, until the devices that taught them catch up.`
    : [
        "Every class is present, so the fleet can switch: ",
        h("code", "broker-server rollout activate"),
      ];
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
    nothing: () => empty("No device is behind"),
  });
  return [
    card("Coverage", "How much of each class exists in the new space.", classes),
    card("Devices behind", "They have yet to fetch the encoder and re-embed.", devices),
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

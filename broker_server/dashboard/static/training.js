// The view of federated training.

import { curve } from "./curve.js";
import { h, patch } from "./dom.js";
import { bytes, counted, duration, number, precise } from "./format.js";
import { follow } from "./live.js";
import { badge, bar, card, command, empty, figure, link, text } from "./parts.js";
import { table } from "./table.js";

const NAMES_SHOWN = 5;
const STATES = {
  running: ["Running", "accent"],
  finished: ["Finished", "good"],
  stopped: ["Stopped"],
};

const share = (value) => `${+(100 * value).toFixed(1)}%`;

const COLUMNS = [
  { title: "Round", kind: "number", cell: (row) => number(row.round) },
  { title: "Loss", kind: "number", cell: (row) => precise(row.loss) },
  { title: "Accuracy", kind: "number", cell: (row) => `${(100 * row.accuracy).toFixed(1)}%` },
  { title: "Updates", kind: "number", cell: (row) => number(row.participants) },
  { title: "Examples", kind: "number optional", cell: (row) => number(row.examples) },
  {
    title: "Traffic",
    kind: "number optional",
    cell: (row) => bytes(row.bytes_down + row.bytes_up),
  },
  { title: "Took", kind: "number optional", cell: (row) => duration(row.seconds) },
  { title: "Left out", kind: "optional", cell: leftOut },
];

export function trainingView() {
  const root = h("div.stack", h("section.card", h("p.empty", "Loading…")));
  follow(
    root,
    "training",
    () => ({}),
    (run) => {
      patch(
        root,
        run.state === "none" ? h("section.card", noRun()) : [overview(run), history(run)],
      );
    },
  );
  return root;
}

function noRun() {
  return empty(
    "No training run",
    [
      "Devices that run ",
      h("code", "exporter federate"),
      " improve the encoder together, on images that never leave them.",
    ],
    command("rounds start"),
  );
}

function overview(run) {
  const title = h(
    "span.items",
    text(`${run.architecture} with ${run.strategy}`),
    badge(...STATES[run.state]),
  );
  const { open } = run;
  return card(
    title,
    null,
    h(
      "div.figures",
      figure(
        "Rounds done",
        `${number(run.done)} of ${number(run.rounds)}`,
        bar(run.done / run.rounds),
      ),
      open &&
        figure(
          "Updates in this round",
          `${open.received} of ${open.invited}`,
          bar(open.received / open.invited),
        ),
      figure("Classes", number(run.labels)),
      figure("Weights sent", bytes(run.bytes)),
    ),
    run.state === "running" && h("p.verdict", standing(run)),
    run.state !== "running" &&
      run.done > 0 &&
      h(
        "p.verdict",
        "To save the weights: ",
        h("code", command("rounds result --output better.safetensors")),
      ),
  );
}

function standing({ open, quorum }) {
  if (!open) return `The next round opens once it has ${counted(quorum, "participant")}.`;
  const awaited = open.awaited.length ? names(open.awaited, "awaited") : "more participants";
  return h("span.items", "Waiting for", awaited, refusals(open.refused, "open"));
}

function history({ curve: points, rounds, last }) {
  if (!points.length) return null;
  const chart = (title, column, show, tone) =>
    card(
      [title, h("span.latest", show(points.at(-1)[column]))],
      "On the participants’ own training images, by round.",
      curve({
        title,
        points: points.map((point) => [point[0], point[column]]),
        rounds,
        show,
        tone,
      }),
    );
  return [
    h(
      "div.halves",
      chart("Loss", 1, (value) => String(+value.toPrecision(3)), "warm"),
      chart("Accuracy", 2, share, "accent"),
    ),
    card("Latest rounds", null, table(COLUMNS, last)),
  ];
}

function leftOut({ round, missed, refused }) {
  return h(
    "span.items",
    missed.length > 0 && [names(missed, round), h("span.hint", "too late")],
    refusals(refused, round),
  );
}

function names(all, place) {
  const rest = all.length - NAMES_SHOWN;
  return [
    all.slice(0, NAMES_SHOWN).map((name) => link("device", name, place)),
    rest > 0 && `and ${number(rest)} more`,
  ];
}

function refusals(all, place) {
  const rest = all.length - NAMES_SHOWN;
  const one = ([name, reason]) =>
    h("span", link("device", name, place), " ", h("span.remark", text(reason)));
  return [all.slice(0, NAMES_SHOWN).map(one), rest > 0 && `and ${number(rest)} more`];
}

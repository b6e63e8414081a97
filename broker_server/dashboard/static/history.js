// The view of lessons, and of what operators did.

import { filter } from "./devices.js";
import { h, patch } from "./dom.js";
import { moment, number } from "./format.js";
import { badge, card, empty, link, listing, prose, text } from "./parts.js";
import { get } from "./state.js";
import { liveTable } from "./table.js";

const STATES = {
  active: ["Active", "good"],
  suspended: ["Suspended", "warm"],
  waiting: ["Waiting", "accent"],
  withdrawn: ["Withdrawn", "plain"],
};

function taughtAt({ taught_at, clock }) {
  if (!taught_at) return h("span.hint", "not known");
  return [moment(taught_at), clock === "server" && h("span.hint", " on arrival")];
}

const LESSON_COLUMNS = [
  { title: "Taught", sort: "-time", cell: taughtAt },
  {
    title: "Class",
    cell: ({ id, label }) => (label === null ? h("span.hint", "frames") : link("class", label, id)),
  },
  { title: "Count", kind: "number optional", cell: (row) => number(row.count) },
  {
    title: "Device",
    cell: ({ id, device }) => (device ? link("device", device, id) : h("span.hint", "a pack")),
  },
  { title: "By", kind: "optional", cell: ({ by }) => by && text(by) },
  { title: "Note", kind: "optional", cell: ({ note }) => note && text(note) },
  { title: "State", cell: (row) => badge(...STATES[row.waiting ? "waiting" : row.state]) },
  { title: "Lesson", kind: "whole optional", cell: (row) => h("code", row.id) },
];

const ACTION_COLUMNS = [
  { title: "Time", sort: "-time", cell: (row) => moment(row.at) },
  { title: "By", kind: "optional", cell: ({ by }) => by && text(by) },
  { title: "Command", kind: "whole optional", cell: (row) => h("code", text(row.action)) },
  { title: "What it did", cell: (row) => listing(row.summary) },
];

export function historyView() {
  const filters = h("div.filters", { role: "group", "aria-label": "Show only" });
  const limit = h("span");
  const lessons = liveTable({
    source: "lessons",
    what: "lessons",
    order: "-time",
    columns: LESSON_COLUMNS,
    parameters: () => ({ only: get("only") }),
    tools: filters,
    nothing: () => empty(get("only") ? "No lesson is in this state" : "No lessons yet"),
    also: ({ counts, most }) => {
      const states = Object.entries(counts).map(([only, count]) => [only, STATES[only][0], count]);
      const shown = states.filter(([only, , count]) => count || only === get("only"));
      patch(filters, shown.length > 0 && [["", "All", null], ...shown].map(filter));
      patch(limit, `This shows the latest ${number(most)}, and as many that are suspended. `);
    },
  });
  const actions = liveTable({
    source: "actions",
    what: "actions",
    prefix: "actions-",
    order: "-time",
    columns: ACTION_COLUMNS,
    nothing: () => empty("No actions yet"),
  });
  const undoing = prose("To take one out, run `broker-server suspend LESSON`.");
  const clocks = "Times are by each device's clock, or else say when the lesson arrived.";
  return [
    card("Lessons", clocks, lessons, h("p.hint", limit, undoing)),
    card("Operators' actions", "Times are by the clock of the machine that ran each.", actions),
  ];
}

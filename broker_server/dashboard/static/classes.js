// The view of classes: what stands apart, the map, the closest pairs and the list.

import { h, patch } from "./dom.js";
import { counted, number } from "./format.js";
import { joiningCard } from "./joining.js";
import { follow } from "./live.js";
import { PrototypeMap } from "./map.js";
import {
  atHome,
  badge,
  card,
  command,
  empty,
  link,
  measure,
  prototypeLink,
  some,
  text,
} from "./parts.js";
import { get } from "./state.js";
import { liveTable } from "./table.js";

const LEGEND =
  "Alike classes lie together. Larger dots have more examples; orange ones are at risk.";
const GAP = "The gap in the fleet’s metric, where 1 is the spread within a class.";
const APART =
  "These lie far from the rest of their class, and are matched separately. If they are a " +
  "mistake and not a second look, the command withdraws them.";
const BEHIND = " The latest changes are not in yet.";
const EUCLIDEAN = "By Euclidean distance, until the fleet has learned a metric.";

const COLUMNS = [
  {
    title: "Class",
    sort: "name",
    cell: (row) => [link("class", row.label), row.retired && [" ", badge("retired")]],
  },
  { title: "Examples", sort: "-examples", kind: "number", cell: (row) => number(row.examples) },
  { title: "Variants", kind: "optional", cell: (row) => some(row.variants, text) },
  {
    title: "Taught by",
    cell: (row) => some(row.teachers, (name) => link("device", name, row.label)),
  },
];

export function classesView() {
  const map = new PrototypeMap();
  const [mapHint, pairsHint] = [h("span", "Placing the prototypes…"), h("span")];
  const pairs = oneTabStop(h("ol.pairs", { "aria-label": "Pairs. Arrow keys move among them." }));
  const atlas = h(
    "div.atlas",
    card("Map of prototypes", mapHint, map.element),
    card("Most easily confused", pairsHint, pairs),
  );

  follow(
    atlas,
    "map",
    () => ({}),
    (data) => {
      atlas.hidden = !data.labels.length;
      map.show(data);
      const part =
        !data.complete && ` Only the ${number(data.labels.length)} largest are compared.`;
      const lag = () => data.behind && h("span.remark", BEHIND);
      patch(mapHint, LEGEND, part, lag());
      patch(pairsHint, data.learned ? GAP : EUCLIDEAN, lag());
      patch(
        pairs,
        data.pairs.length ? data.pairs.map(pair) : h("li", empty("It takes two classes")),
      );
    },
  );
  for (const name of ["pointerover", "focusin"]) {
    pairs.addEventListener(name, ({ target }) => {
      map.light(JSON.parse(target.closest("li")?.dataset.rows ?? "[]"));
    });
  }
  for (const name of ["pointerleave", "focusout"])
    pairs.addEventListener(name, () => map.light([]));

  const list = liveTable({
    source: "classes",
    what: "classes",
    columns: COLUMNS,
    nothing: () =>
      empty(
        "No classes yet",
        "Teach one on any device of the fleet, and it appears here.",
        "edge-sdk learn --class cat images/",
      ),
    also: () => map.search(get("search")),
  });
  return [joiningCard({ firstOnly: true }), straysCard(), atlas, card("Classes", null, list)];
}

/** Tab passes the whole list, and arrow keys move among its buttons. */
function oneTabStop(list) {
  list.tabIndex = 0;
  list.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    const buttons = [...list.querySelectorAll("button")];
    buttons[buttons.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  });
  return list;
}

function straysCard() {
  const list = h("ol.strays");
  const section = card("Apart from their class", APART, list);
  section.hidden = true;
  follow(
    section,
    "strays",
    () => ({}),
    ({ first, total }) => {
      section.hidden = !total;
      const rest = total - first.length;
      const more = `and ${number(rest)} more, which ${command("classes")} lists`;
      patch(list, first.map(stray), rest > 0 && h("li.hint", more));
    },
  );
  return section;
}

function stray({ label, device, count, command }) {
  const teacher = device ? link("device", device, command) : "a pack";
  const what = [link("class", label, command), `: ${counted(count, "example")} from `, teacher];
  return h("li", h("span", what), h("code", atHome(command)));
}

function pair(one) {
  const { rows, keys } = one;
  const item = h(
    "li",
    { "data-rows": JSON.stringify(rows) },
    h("span.names", prototypeLink(keys[0], keys[1]), prototypeLink(keys[1], keys[0])),
    measure(one),
  );
  for (const button of item.querySelectorAll("button")) button.tabIndex = -1;
  return item;
}

// The list of classes, and what would help.

import { button, field } from "./controls.js";
import { followingClasses, list } from "./device.js";
import { h, patch } from "./dom.js";
import { moving, openClass, thumbnail } from "./drawer.js";
import { counted, number } from "./format.js";
import { pager } from "./pager.js";
import { badge, card, empty, text } from "./pieces.js";
import { act } from "./toast.js";

const ROWS = 20;
const PIECES_OF_ADVICE = 5;
const KINDS = {
  mislabelled: ["Wrong label?", "bad"],
  apart: ["Wrong lesson?", "bad"],
  confused: ["Confused", "warm"],
  "few-photos": ["More photos", "accent"],
  "similar-photos": ["Too similar", "accent"],
  typo: ["Typo?", "warm"],
};

export function classesView() {
  return h("div.halves", listCard(), adviceCard());
}

function listCard() {
  const [search, rows] = [field("Search", { type: "search" }), h("ol.classes")];
  const row = (one) =>
    h(
      "li",
      h(
        "button",
        { type: "button", value: one.label, "data-key": one.label },
        h("span", text(one.label), one.retired && [" ", badge("retired")]),
        h(
          "small",
          counted(one.count, "picture"),
          one.local_count < one.count && `, ${number(one.local_count)} here`,
        ),
      ),
    );
  const nothing = () =>
    search.value ? empty("No such class") : empty("No classes yet", "Teach one under Recognise.");
  const pages = pager(
    ROWS,
    (paging) => list("v1/classes", { search: search.value, ...paging }),
    (found) => patch(rows, found.length ? found.map(row) : h("li", nothing())),
  );
  search.addEventListener("input", () => pages.load(0));
  rows.addEventListener(
    "click",
    ({ target }) => target.closest("button") && openClass(target.closest("button").value),
  );
  followingClasses(rows, () => pages.load());
  return card("Classes", null, h("div.stack", search, rows, pages.element));
}

function adviceCard() {
  const rows = h("ol.advice", h("li.hint", "Looking through the examples…"));
  const pages = pager(
    PIECES_OF_ADVICE,
    (paging) => list("v1/review", paging),
    (found) =>
      rows.replaceChildren(
        ...(found.length ? found.map(advice) : [h("li", empty("Nothing to mend"))]),
      ),
  );
  followingClasses(rows, () => pages.load());
  return card("What would help", "The most useful comes first.", rows, pages.element);
}

function advice({ kind, label, other, example_ids: ids, advice }) {
  const open = (name) => button("button", ["Open ", text(name)], () => openClass(name));
  const move = button("button", ["Move to ", text(other ?? "")], () =>
    act(() => moving(ids, label, other)),
  );
  const isWrong = kind === "mislabelled";
  const words = isWrong
    ? ["This picture of ", text(label), " looks like ", text(other), "."]
    : text(advice);
  return h(
    "li",
    h("p", badge(...KINDS[kind]), " ", words),
    h("div.strip", ids.map(thumbnail)),
    h("div.row", isWrong && move, open(label), other && !isWrong && open(other)),
  );
}

// One class, in a drawer: its pictures, and what can be done with them.

import { asKnown, button, form, labelField } from "./controls.js";
import { call, device, followingClasses, list } from "./device.js";
import { h, patch } from "./dom.js";
import { counted, isolated, number } from "./format.js";
import { pager } from "./pager.js";
import { badge, details, facts, text } from "./pieces.js";
import { act, hideToast } from "./toast.js";

const PICTURES = 48;
const [dialog, toast] = ["drawer", "toast"].map((id) => document.getElementById(id));

dialog.addEventListener("pointerdown", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  document.body.append(toast);
  dialog.replaceChildren();
});

export function thumbnail(id) {
  const source = `v1/examples/${id}/picture`;
  return h("img", { src: source, alt: "A taught picture", loading: "lazy", draggable: "false" });
}

export function openClass(label) {
  const closer = button("button", "×", () => dialog.close());
  closer.ariaLabel = "Close";
  const title = h("div", h("p.hint", "Class"), h("h2", { id: "drawer-title" }, text(label)));
  const about = h("div");
  followingClasses(about, async () => {
    const known = await classCalled(label).catch(() => undefined);
    if (known !== undefined)
      patch(about, known ? describe(known) : h("p.hint", "This class is gone."));
  });
  hideToast();
  dialog.replaceChildren(
    h("div.sheet", h("div.top", title, closer), about, pictures(label), renaming(label)),
  );
  if (!dialog.open) dialog.showModal();
  closer.focus();
}

/** A deed for `act`. */
export async function moving(ids, from, to) {
  const {
    example_ids: moved,
    warnings,
    label,
  } = await call("PATCH", "v1/examples", { id: ids, class: to });
  return {
    said: [`Moved ${counted(moved.length, "picture")} to `, text(label), "."],
    remarks: warnings,
    undo: () => moving(moved, label, from),
  };
}

async function classCalled(label) {
  const [first] = (await list("v1/classes", { search: label, limit: 1 })).rows;
  return first?.label === label ? first : null;
}

function describe(known) {
  const others = known.count - known.local_count;
  return facts({
    "Taught here": counted(known.local_count, "picture"),
    Elsewhere: others > 0 && `${number(others)}, whose pictures stay on their devices`,
    State: known.retired && badge("retired"),
    Details: Object.keys(known.details).length > 0 && details(known.details),
  });
}

function pictures(label) {
  const chosen = new Set();
  const [grid, count] = [h("div.pictures"), h("p.hint")];
  let shown = [];
  const update = () => {
    const tile = ({ id, good }) =>
      h(
        "button",
        { type: "button", value: id, "data-key": id, "aria-pressed": String(chosen.has(id)) },
        thumbnail(id),
        good && badge("good", "good"),
      );
    patch(grid, shown.map(tile));
    patch(
      count,
      chosen.size
        ? `${counted(chosen.size, "picture")} chosen`
        : "Choose pictures to move or forget them.",
    );
    actions.hidden = !chosen.size;
  };
  const finish = async (deed) => {
    const ids = [...chosen]; // Those that are chosen meanwhile stay so.
    if (await act(() => deed(ids))) for (const id of ids) chosen.delete(id);
    update();
  };
  const forget = async (ids) => {
    const { forgotten } = await call("DELETE", "v1/examples", { id: ids });
    return { said: `Forgot ${counted(forgotten, "picture")}.` };
  };
  const chooseAll = async () => {
    for (const { id } of (await list("v1/examples", { class: label })).rows) chosen.add(id);
    update();
  };
  const actions = h(
    "div.stack.choosing",
    form(labelField("Move to which class?"), "Move", (to) =>
      finish(async (ids) => moving(ids, label, await asKnown(to))),
    ),
    button(
      "button.danger",
      "Forget",
      () => confirm(`Forget ${counted(chosen.size, "picture")} for good?`) && finish(forget),
    ),
  );
  grid.addEventListener("click", ({ target }) => {
    const id = target.closest("button")?.value;
    if (id && !chosen.delete(id)) chosen.add(id);
    hideToast();
    update();
  });
  const pages = pager(
    PICTURES,
    (paging) => list("v1/examples", { class: label, ...paging }),
    (rows, total) => {
      [shown, element.hidden] = [rows, !total];
      update();
    },
  );
  const element = h(
    "div.stack",
    { hidden: true },
    h("div.top", count, button("button", "Choose all", chooseAll)),
    grid,
    pages.element,
    actions,
  );
  followingClasses(element, () => pages.load());
  return element;
}

function renaming(label) {
  const { fleet } = device.state;
  const rename = async (to) => {
    const isTaken = await classCalled(to).catch(() => null);
    if (isTaken && to !== label && !confirm(`Merge ${isolated(label)} into ${isolated(to)}?`))
      return;
    let done;
    if (await act(async () => (done = await (fleet ? moveAll : renameAll)(label, to)))) {
      openClass(done.label);
      await act(() => done);
    }
  };
  const limit =
    "In a fleet, this moves the pictures that were taught here. Only the operator renames the " +
    "whole class, with its details and its good items.";
  return h(
    "div.stack",
    h("h3", "Rename"),
    form(labelField("New name"), "Rename", rename),
    fleet && h("p.hint", limit),
  );
}

async function renameAll(from, to) {
  const { label } = await call("PATCH", "v1/classes", { class: from, to });
  return { label, said: ["Renamed ", text(from), " to ", text(label), "."] };
}

async function moveAll(from, to) {
  const ids = (await list("v1/examples", { class: from })).rows.map(({ id }) => id);
  if (!ids.length)
    throw new Error("Other devices taught this class, so only the operator can rename it.");
  return { label: to.normalize(), ...(await moving(ids, from, to)) };
}

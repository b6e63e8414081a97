// One class or one device, in a drawer over the view.

import { encoderOf, lastContact, stateBadge } from "./devices.js";
import { h, patch } from "./dom.js";
import { bytes, counted, number } from "./format.js";
import { follow } from "./live.js";
import {
  badge,
  details,
  empty,
  facts,
  link,
  listing,
  measure,
  prototypeLink,
  some,
  text,
} from "./parts.js";
import { drawerOn, get, set, sets } from "./state.js";
import { liveTable } from "./table.js";

const dialog = document.getElementById("drawer");
let shown = "";

const close = () => set(drawerOn(), { step: true });
dialog.addEventListener("close", () => shown && !dialog.open && close());
dialog.addEventListener("pointerdown", ({ target }) => target === dialog && close());

/** Open, change or close the drawer, as the address says. */
export function showDrawer() {
  const kind = ["class", "device"].find(get);
  const wanted = kind ? `${kind} ${get(kind)}` : "";
  if (wanted === shown) return;
  shown = wanted;
  if (!kind) {
    dialog.close();
    return dialog.replaceChildren();
  }
  const name = get(kind);
  const closer = h("button", { ...sets(drawerOn()), "aria-label": "Close" }, "×");
  const title = h(
    "div",
    h("p.hint", kind === "class" ? "Class" : "Device"),
    h("h2", { id: "drawer-title" }, text(name)),
  );
  dialog.replaceChildren(
    h("div.sheet", h("div.top", title, closer), (kind === "class" ? aClass : aDevice)(name)),
  );
  if (!dialog.open) dialog.showModal();
  closer.focus();
}

function aClass(name) {
  const [about, near] = [h("div"), h("div")];
  follow(
    near,
    "near",
    () => ({ name }),
    ({ pairs }) => {
      const item = (one) => h("li", h("span.names", prototypeLink(one.keys[1])), measure(one));
      patch(near, pairs.length > 0 && [h("h3", "Nearest classes"), h("ol.pairs", pairs.map(item))]);
    },
  );
  const teachers = teachings("class", name, "device", "Taught by", (one) =>
    patch(
      about,
      one.gone
        ? empty("The fleet has no such class now")
        : facts({
            Examples: number(one.examples),
            Variants: one.variants.total && some(one.variants, text),
            State: one.retired && badge("retired"),
            Details: Object.keys(one.details).length > 0 && details(one.details),
          }),
    ),
  );
  return [about, near, teachers];
}

function aDevice(name) {
  const about = h("div");
  const describe = (one) =>
    facts({
      State: stateBadge(one),
      Warning: one.warning && h("span.remark", listing(one.warning)),
      "Last contact": lastContact(one),
      Encoder: encoderOf(one),
      Access: one.access === "anonymous" ? "without credentials" : one.access,
      Taught: one.examples
        ? `${counted(one.examples, "example")} of ${counted(one.classes, "class")}`
        : "nothing",
      "Frames for the finder": one.frames > 0 && number(one.frames),
      Answers:
        one.answers &&
        ["named", "unsure", "unknown"].map((as) => `${number(one.answers[as])} ${as}`).join(", "),
      "Stored here": bytes(one.stored_bytes),
    });
  const taught = teachings("device", name, "class", "What it taught", (one) =>
    patch(about, one.gone ? empty("The fleet has no such device") : describe(one)),
  );
  return [about, taught];
}

function teachings(kind, name, other, title, describe) {
  const list = liveTable({
    source: kind,
    what: other === "class" ? "classes" : "devices",
    prefix: "drawer-",
    order: "-examples",
    parameters: () => ({ name }),
    columns: [
      {
        title: other === "class" ? "Class" : "Device",
        sort: "name",
        cell: ([one]) => link(other, one),
      },
      { title: "Examples", sort: "-examples", kind: "number", cell: ([, count]) => number(count) },
    ],
    nothing: () => null,
    also: (data) => {
      section.hidden = !data.total && !get("drawer-search");
      describe(data);
    },
  });
  const section = h("div", h("h3", title), list);
  return section;
}

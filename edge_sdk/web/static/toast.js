// What has just been done: whether the fleet has it, and a way to undo it.

import { button } from "./controls.js";
import { device, refresh } from "./device.js";
import { h, patch } from "./dom.js";
import { printable } from "./format.js";
import { badge } from "./pieces.js";

const REMARKS = 3;
const BUSY_MS = 700;
const element = document.getElementById("toast");
const sharing = h("span");

/**
 * Do something that changes the device, and say how it went. True if it succeeded.
 * The deed gives {said, remarks, undo, isLocal}, where `undo` is such a deed too.
 */
export async function act(deed, busy = "Working…") {
  const waiting = setTimeout(() => show("plain", busy, []), BUSY_MS);
  try {
    const { said, remarks = [], undo, isLocal } = await deed();
    await refresh();
    const more = remarks.length > REMARKS && `And ${remarks.length - REMARKS} more.`;
    const lines = [...remarks.slice(0, REMARKS), more].filter(Boolean);
    show(
      "good",
      [said, " ", !isLocal && sharing],
      lines,
      undo && button("button", "Undo", () => act(undo)),
    );
    return true;
  } catch (failure) {
    show("bad", h("span.failure", failure.message.split("\n").map(printable).join("\n")), []);
    return false;
  } finally {
    clearTimeout(waiting);
  }
}

/** Unless it says that something is under way. */
export function hideToast() {
  element.hidden ||= element.className !== "plain";
}

function show(tone, said, remarks, undo) {
  const close = button("button", "×", () => (element.hidden = true));
  close.ariaLabel = "Close";
  const lines = remarks.map((line) => h("p.remark", printable(line)));
  Object.assign(element, { className: tone, hidden: false });
  element.replaceChildren(h("div", h("p", said), lines), h("div.row", undo, close));
  // All that lies outside an open dialog is out of reach.
  (document.querySelector("dialog[open]") ?? document.body).append(element);
}

device.addEventListener("change", () => {
  const { fleet } = device.state ?? {};
  if (device.offline || !fleet) patch(sharing, !device.offline && badge("on this device"));
  else if (fleet.queued) patch(sharing, badge("queued for the fleet", "warm"));
  else if (fleet.refusal) patch(sharing, badge("refused by the fleet", "bad"));
  else patch(sharing, badge("the fleet has it", "good"));
});

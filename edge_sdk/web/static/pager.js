// One page of a long list at a time.

import { button } from "./controls.js";
import { h, patch } from "./dom.js";
import { number } from "./format.js";

/** `ask` takes an offset and a limit, and gives {rows, total}. One question is under way at most. */
export function pager(limit, ask, show) {
  let [offset, total, isAsking, isStale] = [0, 0, false, false];
  const place = h("span.hint");
  const back = button("button", "‹", () => load(offset - limit));
  const on = button("button", "›", () => load(offset + limit));
  [back.ariaLabel, on.ariaLabel] = ["Previous page", "Next page"];
  const element = h("div.pager", { hidden: true }, place, back, on);

  async function load(wanted = offset) {
    offset = Math.max(0, Math.min(wanted, limit * Math.floor((total - 1) / limit)));
    isStale = isAsking;
    if (isAsking) return;
    isAsking = true;
    const found = await ask({ offset, limit }).catch((failure) => failure);
    isAsking = false;
    if (isStale) return load();
    element.hidden = false;
    if (found instanceof Error) return patch(place, found.message);
    total = found.total;
    if (offset && offset >= total) return load();
    show(found.rows, total);
    patch(place, `${number(offset + 1)}–${number(offset + found.rows.length)} of ${number(total)}`);
    element.hidden = total <= limit;
  }
  return { element, load };
}

// Views that got no label, to be taught or dismissed.

import { asKnown, button, form, labelField } from "./controls.js";
import { call, device, following, refresh } from "./device.js";
import { h, patch } from "./dom.js";
import { ago, counted, number } from "./format.js";
import { badge, empty, text } from "./pieces.js";
import { outcome } from "./teaching.js";
import { act } from "./toast.js";

export function inboxView() {
  const [groups, notice, about] = [h("div.groups"), h("div"), h("p.hint")];
  const cards = new Map();
  const isOn = () => device.state.inbox !== null;
  const toggle = button("button", "", async () => {
    await call("PUT", "page/inbox", { on: !isOn() }).catch((failure) =>
      act(() => Promise.reject(failure)),
    );
    await refresh();
  });
  const heading = h("section.card.top", h("div", h("h2", "Inbox"), about), toggle);
  following(device, groups, async () => {
    const found = await call("GET", "page/inbox").catch(() => null);
    if (!found) return;
    const limits = `${number(found.most_views)} for ${found.most_age_s / 3600} hours`;
    patch(
      about,
      `It keeps views that were unknown or unsure: up to ${limits}, or until the device restarts. ` +
        "A view leaves once the device can name it. None is ever sent anywhere.",
    );
    patch(toggle, isOn() ? "Switch off and empty" : "Switch on");
    toggle.className = isOn() ? "" : "primary";
    const nothing = isOn()
      ? empty("Nothing is waiting", "What the device cannot name appears here.")
      : empty("The inbox is off");
    patch(notice, !found.groups.length && nothing);
    const present = new Set(found.groups.map(({ id }) => id));
    for (const [id, card] of cards) if (!present.has(id) && cards.delete(id)) card.element.remove();
    // New ones go last, so that no button moves from under a finger.
    for (const group of found.groups) {
      if (!cards.has(group.id))
        groups.append(cards.set(group.id, groupCard()).get(group.id).element);
      cards.get(group.id).show(group);
    }
  });
  return [heading, notice, groups];
}

function groupCard() {
  const [strip, caption, guesses] = [h("div.strip"), h("p.hint"), h("div.row")];
  let ids;
  const teach = (typed) =>
    act(async () => {
      const lesson = { id: ids, class: await asKnown(typed) };
      return outcome(lesson.class, [await call("POST", "page/inbox", lesson)]);
    }, "Learning…");
  const dismiss = button("button", "Dismiss", () =>
    call("DELETE", "page/inbox", { id: ids }).then(refresh, refresh),
  );
  guesses.addEventListener(
    "click",
    ({ target }) => target.closest("button") && teach(target.closest("button").value),
  );
  const naming = form(labelField("Something else?"), "Teach", teach);
  const show = ({ views, reason, age_s: age, candidates }) => {
    ids = views;
    const guess = ({ label }) =>
      h("button", { type: "button", value: label }, "It is ", text(label));
    patch(
      strip,
      views.map((id) => h("img", { src: `page/inbox/${id}`, alt: "A view" })),
    );
    patch(
      caption,
      badge(reason ?? "known", reason === "unsure" ? "warm" : "plain"),
      ` ${counted(views.length, "view")}, ${ago(age)}`,
    );
    patch(guesses, candidates.map(guess));
  };
  return {
    element: h("section.card.stack", h("div.top", caption, dismiss), strip, guesses, naming),
    show,
  };
}

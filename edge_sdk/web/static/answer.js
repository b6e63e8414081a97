// The card that says what the device sees.

import { device } from "./device.js";
import { h, patch } from "./dom.js";
import { badge, details } from "./pieces.js";
import { source } from "./source.js";

/** `show` takes what `keepAsking` gives, and `describe` says what an answer looks like. */
export function answerCard(describe) {
  const element = h("section.card.answer", { "aria-label": "The answer" });
  const show = (answer) => {
    if (answer instanceof Error)
      patch(element, headline("No answer", "plain"), hint(answer.message));
    else patch(element, answer ? describe(answer) : waiting());
  };
  show(null);
  return { element, show, say: (...content) => patch(element, content) };
}

export function headline(words, tone, about = {}) {
  const facts = Object.keys(about.details ?? {}).length > 0 && details(about.details);
  const title = h(`strong.${tone}`, { "aria-live": "polite" }, words);
  return [h("p.headline", title, about.retired && badge("retired", "warm")), facts];
}

export const hint = (...words) => h("p.hint", words);

function waiting() {
  if (device.offline) return headline("No connection", "plain");
  if (!device.state.ready) return [headline("Getting ready", "plain"), hint("This happens once.")];
  if (source.hasPicture) return headline("Looking…", "plain");
  return [
    headline("No picture", "plain"),
    !source.trouble && hint("Start the camera, or try a photo."),
  ];
}

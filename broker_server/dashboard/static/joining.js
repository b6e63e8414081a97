// How to add a device, which depends on where the broker can be reached.

import { h, patch } from "./dom.js";
import { card, command } from "./parts.js";
import { whenSummarised } from "./summary.js";

/** With `firstOnly`, the card is shown only until a device has been heard. */
export function joiningCard({ firstOnly = false } = {}) {
  const steps = h("div.steps");
  const section = card("Add a device", null, steps);
  section.hidden = true;
  whenSummarised(section, ({ loopback, seen }) => {
    section.hidden = firstOnly && seen > 0;
    patch(steps, loopback ? onThisMachine() : anywhere());
  });
  return section;
}

const line = (words) => h("code.command", words);

function anywhere() {
  return [
    h("p", "On the server’s machine, give it a name and hand it its credentials:"),
    line(`${command("enroll NAME")} | ssh HOST edge-sdk join -`),
  ];
}

function onThisMachine() {
  return [
    h("p", "The broker’s address is on loopback, so only the server’s own machine can join:"),
    line(`${command("enroll NAME")} | edge-sdk join -`),
    h(
      "p",
      "For a device elsewhere, first start the server again with ",
      h("code", "--listen 0.0.0.0:8883 --cert-file cert.pem --key-file key.pem"),
      ". If the broker can be reached already, give it that address with ",
      h("code", "--public-url"),
      ".",
    ),
  ];
}

// The page's one line of bad news. An open drawer covers the page, so it repeats the line.

import { h, patch } from "./dom.js";

const [banner, drawer] = ["banner", "drawer"].map((id) => document.getElementById(id));
const echo = h("div.banner", { role: "alert", hidden: "" });

new MutationObserver(() => drawer.contains(echo) || drawer.prepend(echo)).observe(drawer, {
  childList: true,
});

/** Nothing, or false, hides it. */
export function announce(news) {
  patch(banner, news);
  patch(echo, ...banner.cloneNode(true).childNodes);
  banner.hidden = echo.hidden = !news;
}

// Keeps parts of the page up to date, while they can be seen.

const EVERY_MS = 2000;
// The summary is quick, so it tells whether the server is there. A large map is not.
const PULSE_TIMEOUT_MS = 15000;
const TIMEOUT_MS = 60000;
const NO_ANSWER = "The server does not answer.";

const feeds = new Set();

/** Fires "change" after each answer or failure. */
export const connection = new EventTarget();

/** Why the page is out of date, if it is. */
export function outage() {
  return [...feeds].find((feed) => feed.trouble && feed.element.isConnected)?.trouble;
}

/** Whether the server says of any part of the page that it is older than the rest. */
export const isBehind = () => [...feeds].some((feed) => feed.behind && feed.element.isConnected);

/** Call `show` with the JSON of api/`name`, for as long as `element` is in the page. */
export function follow(element, name, parameters, show) {
  const address = () => `api/${name}?${new URLSearchParams(parameters())}`;
  const feed = new Feed(element, address, show, name === "summary" ? PULSE_TIMEOUT_MS : TIMEOUT_MS);
  feeds.add(feed);
  queueMicrotask(() => feed.poll());
}

class Feed {
  constructor(element, address, show, patience) {
    Object.assign(this, { element, address, show, patience });
  }

  async poll() {
    clearTimeout(this.timer);
    this.request?.abort();
    if (!this.element.isConnected) return feeds.delete(this);
    if (document.hidden) return;
    const request = (this.request = new AbortController());
    const timeout = setTimeout(() => request.abort(), this.patience);
    this.asked = this.address();
    const { data, tag, trouble } = await ask(this.asked, this.tag, request.signal);
    clearTimeout(timeout);
    if (request !== this.request) return; // A newer question has overtaken this one.
    this.timer = setTimeout(() => this.poll(), EVERY_MS);
    this.trouble = trouble;
    if (data && this.element.isConnected) {
      this.tag = tag;
      this.behind = data.behind;
      this.show(data);
    }
    connection.dispatchEvent(new Event("change"));
  }
}

async function ask(address, tag, signal) {
  try {
    const response = await fetch(address, { signal, headers: tag ? { "If-None-Match": tag } : {} });
    if ([202, 304].includes(response.status)) return {}; // Not yet, or nothing new.
    if (response.ok) return { data: await response.json(), tag: response.headers.get("ETag") };
    if (response.status === 401) location.reload(); // Which asks for the token.
    // Anything but plain text is a proxy's own page.
    const explained = response.headers.get("Content-Type")?.startsWith("text/plain");
    return { trouble: explained ? (await response.text()).trim() : NO_ANSWER };
  } catch {
    return { trouble: NO_ANSWER };
  }
}

/** Ask at once wherever the question has changed. */
export function catchUp() {
  for (const feed of feeds) if (feed.asked && feed.asked !== feed.address()) feed.poll();
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden) feeds.forEach((feed) => feed.poll());
});

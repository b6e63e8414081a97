// Teaches a class and asks about a photo, with Node 18 or newer. Start `edge-sdk serve` first.
//   EDGE_SDK_HTTP_TOKEN=... node examples/http/ask.mjs cat images/ photo.jpg
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";

const [label, folder, photo] = process.argv.slice(2);
const { EDGE_SDK_HTTP_TOKEN: token, EDGE_SDK_URL: url = "http://127.0.0.1:8765" } = process.env;

async function post(path, query, body) {
  const response = await fetch(`${url}${path}?${new URLSearchParams(query)}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}` },
    body,
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(`${answer.kind}: ${answer.error}`);
  return answer;
}

const lesson = new FormData();
for (const name of await readdir(folder)) {
  lesson.append("image", new Blob([await readFile(join(folder, name))]), name);
}
const learned = await post("/v1/examples", { class: label }, lesson);
console.log(`Learned ${learned.label} from ${learned.example_ids.length} images.`);

const answer = await post("/v1/predict", {}, await readFile(photo));
if (answer.reason === "unsure") {
  const offers = answer.candidates.slice(0, 3).map((one) => one.label);
  console.log(`Is it ${offers.join(" or ")}?`);
} else {
  console.log(`It is ${answer.label ?? "unknown"}.`);
}

// Tables, and those that the server searches, sorts and pages.

import { h, patch } from "./dom.js";
import { number } from "./format.js";
import { follow } from "./live.js";
import { empty, text } from "./parts.js";
import { get, set, sets } from "./state.js";

const TYPING_MS = 150;

/** A column is {title, cell(row), kind?}, where `kind` holds its CSS classes. */
export function table(
  columns,
  rows,
  heading = (column) => h("th", attributes(column), column.title),
) {
  const cells = (row) => columns.map((column) => h("td", attributes(column), column.cell(row)));
  const body = h(
    "tbody",
    rows.map((row) => h("tr", cells(row))),
  );
  return h("div.scroller", h("table", h("thead", h("tr", columns.map(heading))), body));
}

/**
 * Follows api/`source`. Its search, sort and page are kept in the address, after `prefix`.
 * A column's `sort` is the order of its first click; `order` is the table's at first.
 */
export function liveTable(options) {
  const { source, columns, what, nothing, prefix = "", order = "name" } = options;
  const { parameters = () => ({}), tools, also } = options;
  const [search, sort, page] = ["search", "sort", "page"].map((name) => prefix + name);
  const input = h("input", {
    type: "search",
    dir: "auto",
    placeholder: `Search ${what}`,
    "aria-label": `Search ${what}`,
  });
  const content = h("div", h("p.empty", "Loading…"));
  const root = h("div", h("div.tools", input, tools), content);
  let typing;

  input.value = get(search);
  input.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      typing = null;
      if (root.isConnected) set({ [search]: input.value, [page]: "" });
    }, TYPING_MS);
  });

  function heading(column) {
    if (!column.sort) return h("th", attributes(column), column.title);
    const now = get(sort) || order;
    const reversed = column.sort.startsWith("-") ? column.sort.slice(1) : `-${column.sort}`;
    const sorted = [column.sort, reversed].includes(now);
    const direction = sorted && (now.startsWith("-") ? "descending" : "ascending");
    const changes = { [sort]: now === column.sort ? reversed : column.sort, [page]: "" };
    const button = h("button", sets(changes, `sort ${column.sort}`), column.title);
    return h("th", { ...attributes(column), "aria-sort": direction }, button);
  }

  function pager({ page: at, size, total }) {
    const last = Math.ceil(total / size);
    const turn = (name, sign, to) => {
      const idle = to === at || to < 1 || to > last;
      return h(
        "button",
        { ...sets({ [page]: to }, name), "aria-label": name, "aria-disabled": idle },
        sign,
      );
    };
    const range = `${number((at - 1) * size + 1)}–${number(Math.min(total, at * size))}`;
    return h(
      "div.pager",
      h("span.hint", `${range} of ${number(total)}`),
      last > 1 && [
        turn("First page", "«", 1),
        turn("Previous page", "‹", at - 1),
        turn("Next page", "›", at + 1),
        turn("Last page", "»", last),
      ],
    );
  }

  const question = () => ({
    search: get(search),
    sort: get(sort) || order,
    page: get(page),
    ...parameters(),
  });
  follow(root, source, question, (data) => {
    if (!typing && input.value !== get(search)) input.value = get(search); // After Back.
    // A lesser table, which is one with a prefix, needs no search while it fits a page.
    const few = !data.total || (prefix && data.total <= data.size);
    input.hidden = few && !get(search) && document.activeElement !== input;
    if (data.total) patch(content, table(columns, data.rows, heading), pager(data));
    else if (get(search)) patch(content, empty(["No ", what, " match “", text(get(search)), "”"]));
    else patch(content, nothing());
    also?.(data);
  });
  return root;
}

function attributes(column) {
  return { class: column.kind };
}

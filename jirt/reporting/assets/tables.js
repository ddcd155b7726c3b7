// A table that can be sorted, filtered and downloaded. Only the rows in view are in the document.

const MORE_ROWS = 200, FEWEST_TO_FILTER = 9;
const count = (number) => number.toLocaleString("en");
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Ids write "4.5" as "4-5" or "4_5" as often as not.
const searchable = (text) => text.toLowerCase().replace(/[._:/]/g, "-");

// Every word must be there, in any order.
function matcher(query) {
  const wanted = searchable(query).split(/\s+/);
  return (text) => wanted.every((word) => text.includes(word));
}

const bare = (cell) => cell.replace(/^\+|[,%]/g, "").replace("∞", "Infinity");
const numberIn = (cell) => parseFloat(bare(cell));

function asCsv(columns, rows, formula) {
  const guarded = (text) => `"${(formula.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
  const header = columns.flatMap(({ name, kind, cells }) => {
    const unit = kind !== "text" && cells.some((cell) => cell.endsWith("%")) ? " (%)" : "";
    return (kind === "interval" ? [" lower", " upper"] : [""]).map((end) => guarded(name + end + unit));
  });
  const lines = rows.map((row) => columns.flatMap(({ kind, cells }) => {
    if (kind === "text") return guarded(cells[row]);
    return kind === "number" ? bare(cells[row]) : (cells[row] || " to ").split(" to ").map(bare);
  }));
  return `\ufeff${[header, ...lines].map((line) => line.join(",")).join("\r\n")}\r\n`;
}

function bar(column, row, middle) {
  const [least, most] = column.axis.map(numberIn);
  const place = (value) => `${(100 * Math.min(Math.max((value - least) / (most - least), 0), 1)).toFixed(2)}`;
  const [lower, upper] = column.cells[row].split(" to ").map(numberIn);
  const zero = least < 0 && most > 0 ? `;--zero:${place(0)}` : "";
  return element("i", { className: "bar", style: `--a:${place(lower)};--b:${place(upper)};--m:${place(middle)}${zero}` });
}

function cellOf(columns, row, place) {
  const column = columns[place], text = column.cells[row];
  const cell = element("td", { className: column.kind });
  if (text) cell.append(element("span", { textContent: text }));
  if (text && column.axis) cell.append(bar(column, row, numberIn(columns[place - 1].cells[row])));
  cell.dataset.label = column.name;
  return cell;
}

// Return the function that draws it as the address has it.
function liveTable(block, { key, caption, columns, omitted, first }, formula) {
  const all = [...columns[0].cells.keys()], body = element("tbody");
  const texts = columns.filter(({ kind }) => kind === "text");
  const set = (changes, replace) => address.set(changes, { section: block.closest("section, details").id, replace });
  let searched, drawn, ordered = all, isTyping = false;

  const filter = element("input", { type: "search", placeholder: "Filter", autocomplete: "off", ariaLabel: `Filter ${caption || key}` });
  filter.hidden = all.length < FEWEST_TO_FILTER;
  filter.addEventListener("blur", () => { isTyping = false; });
  addEventListener("popstate", () => { isTyping = false; });
  filter.addEventListener("input", () => {
    set({ [`${key}.filter`]: filter.value, [`${key}.rows`]: "" }, isTyping);
    isTyping = true;
  });

  const download = element("button", { textContent: "Download CSV" });
  download.addEventListener("click", () => {
    const href = URL.createObjectURL(new Blob([asCsv(columns, ordered, formula)], { type: "text/csv" }));
    element("a", { href, download: `${key}.csv` }).click();
  });

  const more = element("button", { className: "more", textContent: "Show more" });
  more.addEventListener("click", () => {
    const shown = body.rows.length;
    set({ [`${key}.rows`]: String(shown + MORE_ROWS) }, true);
    // The button has moved far down, or is gone; reading goes on at the first new row.
    Object.assign(body.rows[shown], { tabIndex: -1 }).focus();
  });

  const headers = columns.map((column, place) => {
    const header = element("th", { scope: "col", className: column.kind });
    const label = element(column.kind === "interval" ? "span" : "button", { textContent: column.name });
    header.append(label);
    if (column.axis) header.append(element("i", { className: "axis" }, ...column.axis.map((end) => element("span", {}, end))));
    if (column.kind !== "interval") label.addEventListener("click", () => {
      const way = { ascending: "down", descending: "up" }[header.ariaSort] ?? (column.best === "high" ? "down" : "up");
      set({ [`${key}.sort`]: `${place}.${way}` });
    });
    return header;
  });

  function sorted(order) {
    const [place, way] = order.split("."), column = columns[Number(place)];
    headers.forEach((header) => header.removeAttribute("aria-sort"));
    if (!way || !column) return all;
    headers[Number(place)].ariaSort = way === "down" ? "descending" : "ascending";
    const isText = column.kind === "text", keys = isText ? column.cells : column.cells.map(numberIn);
    const compare = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => (a > b) - (a < b);
    const sign = way === "down" ? -1 : 1, blank = (row) => !column.cells[row];
    return [...all].sort((a, b) => blank(a) - blank(b) || sign * compare(keys[a], keys[b]));
  }

  // The first is part of the heading, so that it is printed on every sheet.
  const stated = element("td", { colSpan: columns.length }), tally = element("span", { className: "tally quiet", role: "status" });
  const head = element("thead", {}, element("tr", { className: "printed" }, stated), element("tr", {}, ...headers));
  const title = caption ? [element("h3", { textContent: caption })] : [];
  block.replaceChildren(
    element("div", { className: "tools" }, ...title, filter, download),
    element("div", { className: "scroll" }, element("table", {}, head, body)),
    element("p", { className: "foot" }, more, tally),
  );

  return () => {
    const state = [".filter", ".sort", ".rows"].map((part) => address.get(key + part)), [query, order, limit] = state;
    if (filter.value !== query) filter.value = query;
    if (query) filter.hidden = false;
    if (drawn === (drawn = JSON.stringify(state))) return;
    if (query) searched ??= all.map((row) => searchable(texts.map(({ name, cells }) => (cells[row] === "yes" ? name : cells[row])).join("\n")));
    ordered = sorted(order);
    const matches = matcher(query), found = query ? ordered.filter((row) => matches(searched[row])) : ordered;
    const shown = found.slice(0, Number(limit) > first ? Number(limit) : first), rows = new DocumentFragment();
    shown.forEach((row) => rows.append(element("tr", {}, ...columns.map((_, place) => cellOf(columns, row, place)))));
    body.replaceChildren(rows);
    more.hidden = shown.length === found.length;
    stated.textContent = tally.textContent = [
      shown.length < all.length && `Showing ${count(shown.length)} of ${counted(found.length, query ? "matching row" : "row")}.`,
      query && `The filter “${query}” hides ${count(all.length - found.length)} of ${count(all.length)}.`,
      omitted ? `This page leaves out ${counted(omitted, "further row")}.` : query && "The page has every row.",
    ].filter(Boolean).join(" ");
  };
}

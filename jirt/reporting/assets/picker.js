// A box that finds one of many names by any of its words.

const MOST_OPTIONS = 100;

function picker(id, label, names, onPick) {
  const input = element("input", { id, type: "text", role: "combobox", autocomplete: "off", spellcheck: false, ariaAutoComplete: "list" });
  const list = element("ul", { id: `${id}-options`, role: "listbox", ariaLabel: label, tabIndex: -1 });
  const lowered = names.map(searchable);
  let current = "", found = [], active = 0;
  input.setAttribute("aria-controls", list.id);

  function mark(place) {
    active = Math.max(Math.min(place, found.length - 1), 0);
    found.forEach((_, k) => { list.children[k].ariaSelected = k === active; });
    input.setAttribute("aria-activedescendant", `${id}-${active}`);
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }

  function open(query) {
    const matches = matcher(query), every = names.filter((_, k) => matches(lowered[k]));
    const first = query || current;
    found = every.sort((a, b) => (b === first) - (a === first)).slice(0, MOST_OPTIONS);
    list.replaceChildren(...found.map((name, k) => element("li", { id: `${id}-${k}`, role: "option", onclick: () => close(name) }, name)));
    const rest = every.length ? every.length > found.length && `${count(every.length - found.length)} more; type to find them.` : "No name matches.";
    if (rest) list.append(element("li", { className: "quiet", role: "presentation" }, rest));
    list.hidden = false;
    input.ariaExpanded = true;
    mark(0);
  }

  function close(name) {
    list.hidden = true;
    input.ariaExpanded = false;
    input.value = name ?? current;
    if (name !== undefined) onPick(name);
  }

  input.addEventListener("focus", () => input.select());
  input.addEventListener("click", () => list.hidden && (input.select(), open("")));
  input.addEventListener("input", () => open(input.value));
  input.addEventListener("blur", () => close(input.value !== current && names.includes(input.value) ? input.value : undefined));
  list.addEventListener("mousedown", (event) => event.preventDefault());  // A blur would close it.
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Tab" && !list.hidden && found.length) return close(found[active]);
    if (step) list.hidden ? open("") : mark(active + step);
    else if (event.key === "Enter" && !list.hidden && found.length) { close(found[active]); input.select(); }
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
  });

  return {
    box: element("div", { className: "picker" }, element("label", { htmlFor: id }, label), input, list),
    show(name) { current = name; close(); },
  };
}

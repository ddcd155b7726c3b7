"use strict";

// Each entry of the history keeps its place, since the browser looks for it before the rows are there.
function keepPlace() {
  history.replaceState({ y: scrollY }, "");
}

// All that the reader has chosen is in the address, as in #compare&a=one&b=other&audit.filter=noisy.
// Controls only write it, and everything is drawn from it, so links, reloads and Back all agree.
const address = {
  views: [],

  read: () => new URLSearchParams(location.hash.slice(1)),

  get(key) { return this.read().get(key) ?? ""; },

  section() { return [...this.read()].find(([, value]) => !value)?.[0]; },

  // An empty value drops its key. With `replace`, Back skips the step.
  set(changes, { section, replace = false } = {}) {
    const entries = Object.entries({ ...Object.fromEntries(this.read()), ...changes });
    const choices = new URLSearchParams(entries.filter(([, value]) => value));
    const hash = `#${[section, choices.toString()].filter(Boolean).join("&")}`;
    keepPlace();
    if (hash !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"]({ y: scrollY }, "", hash);
    this.draw();
  },

  draw() { this.views.forEach((view) => view()); },
};

// Unpack the data, and keep the page as the address has it.

function reveal(scroll) {
  const pair = address.get("a") || address.get("b");
  const section = document.getElementById(address.section() ?? (pair && "compare"));
  if (section?.matches("details")) section.open = true;
  if (scroll) section?.scrollIntoView();
}

(async () => {
  const data = await new Response(await inflated(document.getElementById("data").textContent)).json();
  const formula = new RegExp(`^(?:${data.formula})`);
  address.views = data.tables.map((table) => liveTable(document.getElementById(`${table.key}-table`), table, formula));
  address.draw();
  if (data.comparer) address.views.push(await comparer(document.getElementById("comparer"), data.comparer, formula));
  address.draw();
  reveal(true);

  // Back restores its own place on the page; an address that was typed or pasted has none.
  addEventListener("popstate", () => { address.draw(); reveal(false); });
  addEventListener("hashchange", () => reveal(true));
  document.querySelectorAll("a[href^='#']").forEach((link) => link.addEventListener("click", (event) => {
    event.preventDefault();
    address.set({}, { section: link.hash.slice(1) });
    reveal(true);
  }));
  document.body.dataset.ready = "";
})();

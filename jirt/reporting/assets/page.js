// Unpack the data, and keep the page as the address has it.

const folds = [...document.querySelectorAll("details")];

function unfold() {
  const open = [...address.get("open").split(" "), address.section()];
  folds.forEach((fold) => { fold.open = open.includes(fold.id); });
}

function goToSection() {
  const pair = address.get("a") || address.get("b");
  const section = document.getElementById(address.section() ?? (pair && "compare"));
  section?.scrollIntoView();
  if (section) Object.assign(section, { tabIndex: -1 }).focus({ preventScroll: true });
  keepPlace();
}

function arrive() {
  address.draw();
  unfold();
  history.state ? scrollTo(0, history.state.y) : goToSection();
}

(async () => {
  history.scrollRestoration = "manual";
  const data = await new Response(await inflated(document.getElementById("data").textContent)).json();
  const formula = new RegExp(`^(?:${data.formula})`);
  address.views = data.tables.map((table) => liveTable(document.getElementById(`${table.key}-table`), table, formula));
  address.draw();
  if (data.comparer) address.views.push(await comparer(document.getElementById("comparer"), data.comparer, formula));
  arrive();

  let timer;
  addEventListener("scroll", () => { clearTimeout(timer); timer = setTimeout(keepPlace, 100); });
  addEventListener("popstate", arrive);
  folds.forEach((fold) => fold.addEventListener("toggle", () => {
    const section = fold.id === address.section() && !fold.open ? undefined : address.section();
    address.set({ open: folds.filter((x) => x.open).map((x) => x.id).join(" ") }, { section, replace: true });
  }));
  document.querySelectorAll("a[href^='#']").forEach((link) => link.addEventListener("click", (event) => {
    event.preventDefault();
    address.set({}, { section: link.hash.slice(1) });
    unfold();
    goToSection();
  }));
  document.body.dataset.ready = "";
})();

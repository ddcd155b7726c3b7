// Two subjects side by side. The verdicts come from jirt; only gaps and means are worked out here.

async function inflated(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length).map((_, k) => letters.charCodeAt(k));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

// Return the function that gives a row.
async function matrix({ data, bits, top, steps }) {
  const whole = new (bits === 8 ? Int8Array : Int16Array)(await inflated(data)), width = whole.length / top.length;
  const value = (x, row) => (x === -(2 ** (bits - 1)) ? NaN : (x / steps) * top[row]);
  return (row) => Array.from(whole.subarray(row * width, (row + 1) * width), (x) => value(x, row));
}

// As Python rounds, so that the page and the terminal agree.
function unitsOf({ per_point: point, digits }) {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" };
  const [plain, signed] = ["auto", "always"].map((signDisplay) => new Intl.NumberFormat("en", { ...options, signDisplay }));
  const exact = (value) => (value / (point ?? 1)).toFixed(30);
  return {
    level: (value) => plain.format(exact(value)) + (point ? "%" : ""),
    gap: (value) => signed.format(exact(value)),
    name: point ? " points" : "",
  };
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const column = (name, kind, cells, best = "high") => ({ name, kind, cells, best: kind === "text" ? "low" : best });

async function comparer(block, fit, formula) {
  const level = new Uint8Array(await inflated(fit.level)), width = Math.ceil(fit.names.length / 8);
  const errors = await matrix(fit.factor ?? fit.draws), scores = fit.answers && await matrix(fit.answers.scores);
  const units = unitsOf(fit.units), { subject, item } = fit.nouns, sign = fit.lowerIsBetter ? -1 : 1;
  const name = (place) => element("bdi", {}, fit.names[place]);

  function interval(a, b) {
    const mean = fit.values[a] - fit.values[b], other = errors(b), gaps = errors(a).map((x, k) => x - other[k]);
    if (fit.factor) {
      const reach = fit.reach * Math.sqrt(sum(gaps.map((x) => x * x)) + (fit.own[a] ?? NaN) + (fit.own[b] ?? NaN));
      return [mean, Math.max(mean - reach, -fit.widest), Math.min(mean + reach, fit.widest)];
    }
    gaps.sort((x, y) => x - y);
    const quantile = (share) => {
      const place = share * (gaps.length - 1), below = Math.floor(place);
      return mean + gaps[below] + (place - below) * (gaps[Math.ceil(place)] - gaps[below]);
    };
    return [mean, quantile((1 - fit.prob) / 2), quantile((1 + fit.prob) / 2)];
  }

  function sentences(a, b) {
    const [high, low] = [Math.min(a, b), Math.max(a, b)], isApart = !(level[high * width + (low >> 3)] & (128 >> (low & 7)));
    const [mean, lower, upper] = interval(a, b), own = fit.factor ? units : unitsOf(fit.abilityUnits);
    const verdict = isApart ? [a < b ? " is ahead of " : " is behind ", name(b), ": the gap is real."] : [" is level with ", name(b), ": they cannot be told apart."];
    const span = Number.isNaN(lower) ? "" : ` (${fit.interval} ${own.gap(lower)} to ${own.gap(upper)})`;
    const showsIt = (a < b ? sign : -sign) > 0 ? lower > 0 : upper < 0;
    const despite = (isApart ? !showsIt : lower > 0 || upper < 0) ? ` ${fit.despite[Number(isApart)]}` : "";
    const found = [
      [name(a), ...verdict],
      [`${fit.factor ? "It scores" : "Its ability is"} ${own.level(fit.values[a])} against ${own.level(fit.values[b])}, a gap of ` +
        `${own.gap(mean)}${own.name}${span}.${despite}${fit.lowerIsBetter ? " Lower scores are better." : ""}`],
    ];
    for (const place of [a, b].filter((x) => fit.answered?.[x] < fit.items)) {
      found.push([name(place), ` answered ${count(fit.answered[place])} of ${counted(fit.items, item.one, item.many)}; its score fills in the rest by prediction.`]);
    }
    if (fit.meetings) {
      const [votes, won] = fit.meetings[`${high},${low}`] ?? [];
      found.push(votes ? [`The two met in ${counted(Math.round(votes), "vote")}, of which `, name(a), ` won ${units.level(a < b ? won : 1 - won)}, with a tie as half.`]
        : ["The two never met, so this rests on how they did against others."]);
    }
    return found;
  }

  function differences(a, b) {
    const [first, second] = [a, b].map(scores), { items, topics } = fit.answers;
    const shared = [...items.keys()].filter((k) => !Number.isNaN(first[k] + second[k]));
    const gain = (k) => sign * (first[k] - second[k]), best = fit.lowerIsBetter ? "low" : "high";
    const tally = (own, way) => own.filter((k) => way * gain(k) > 0).length;
    const mean = (values, own) => sum(own.map((k) => values[k])) / own.length;
    const figures = (groups) => [
      column(units.name.trim() || "gap", "number", groups.map((own) => units.gap(mean(first, own) - mean(second, own))), best),
      ...[[first, "first"], [second, "second"]].map(([values, label]) => column(label, "number", groups.map((own) => units.level(mean(values, own))), best)),
    ];
    const what = fit.factor ? "Mean scores" : "Shares of wins against any rival";
    const tables = topics.map(({ name: topic, labels }, number) => {
      const members = new Map();
      shared.forEach((k) => (members.get(labels[k]) ?? members.set(labels[k], []).get(labels[k])).push(k));
      const weight = (own) => Math.abs(sum(own.map(gain))), groups = [...members.values()].sort((x, y) => weight(y) - weight(x));
      return { key: `topics-${number + 1}`, caption: `By ${topic}, what adds most to the gap first`, columns: [
        column(topic, "text", groups.map(([k]) => labels[k] || "(none)")), ...figures(groups),
        column(item.many, "number", groups.map((own) => count(own.length))),
        ...[[1, "first better on"], [-1, "second better on"]].map(([way, label]) => column(label, "number", groups.map((own) => count(tally(own, way))))),
      ] };
    });
    const differing = shared.filter(gain).sort((x, y) => Math.abs(gain(y)) - Math.abs(gain(x)));
    tables.push({ key: "differences", caption: `The ${item.many} on which they differ`, columns: [
      column(item.one, "text", differing.map((k) => items[k])), ...figures(differing.map((k) => [k])),
      column("better", "text", differing.map((k) => (gain(k) > 0 ? "first" : "second"))),
      ...topics.map(({ name: topic, labels }) => column(topic, "text", differing.map((k) => labels[k]))),
    ] });
    const text = !shared.length ? `They have no ${item.one} in common.` :
      `Of ${counted(shared.length, item.one, item.many)} that both have, the first does better on ${count(tally(shared, 1))} and the second on ${count(tally(shared, -1))}. ` +
      `${what} below carry no verdict: a few ${item.many} can differ widely by luck.`;
    return { text, tables: tables.filter(({ columns }) => columns[0].cells.length).map((table) => ({ ...table, omitted: 0, first: 6 })) };
  }

  const chosen = () => ["a", "b"].map((key, place) => address.get(key) || fit.names[place]);
  const pickers = ["First", "Second"].map((label, place) => picker(label.toLowerCase(), `${label} ${subject.one}`, fit.names, (picked) => {
    const [a, b] = Object.assign(chosen(), { [place]: picked });
    address.set({ a, b }, { section: "compare" });
  }));
  const result = element("div", { id: "difference", role: "status" }), details = element("div");
  block.replaceChildren(element("div", { className: "panel" }, element("div", { className: "pickers" }, ...pickers.map(({ box }) => box)), result), details);

  let drawn, views = [];
  return () => {
    const pair = chosen(), [a, b] = pair.map((x) => fit.names.indexOf(x));
    pickers.forEach((own, place) => own.show(pair[place]));
    if (drawn !== (drawn = JSON.stringify(pair))) {
      const fault = a < 0 || b < 0 ? `No ${subject.one} on this page is named “${pair[a < 0 ? 0 : 1]}”.` : a === b && `Pick two different ${subject.many}.`;
      const { text, tables = [] } = scores && !fault ? differences(a, b) : {};
      result.replaceChildren(...(fault ? [[fault]] : sentences(a, b)).map((parts) => element("p", {}, ...parts)));
      details.replaceChildren(...(text ? [element("p", {}, text)] : []));
      views = tables.map((table) => liveTable(details.appendChild(element("div", { className: "table", id: `${table.key}-table` })), table, formula));
    }
    views.forEach((view) => view());
  };
}

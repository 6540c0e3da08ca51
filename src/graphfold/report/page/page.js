"use strict";
const report = JSON.parse(document.getElementById("data").textContent);
const nodes = report.nodes;
const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// Elements. Strings only ever become text nodes, with control and direction characters spelt out.

const visible = (text) => text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(3).map((child) => (typeof child === "string" ? visible(child) : child)));
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const card = (...children) => html("div", { class: "card" }, ...children);
const quiet = (text) => html("span", { class: "quiet" }, text);
const code = (text) => html("code", {}, text);

/** A table that holds only the rows asked for so far, which keeps the page quick at any size. */
function table(headings, items, cells, step = 25) {
  const body = html("tbody", {});
  const more = html("button", { type: "button" });
  const extend = () => {
    for (const item of items.slice(body.rows.length, body.rows.length + step)) {
      body.append(html("tr", {}, cells(item).map((cell) => html("td", {}, cell))));
    }
    more.hidden = body.rows.length === items.length;
    more.textContent = `Show more (${number(items.length - body.rows.length)} left)`;
    step = Math.min(step * 4, 1000);
  };
  more.addEventListener("click", extend);
  extend();
  const head = html("thead", {}, html("tr", {}, headings.map((heading) => html("th", {}, heading))));
  return [html("table", {}, head, body), more];
}

/** The first few items, and a button that shows more of them. */
function some(items, show, most = 6) {
  const more = html("button", { type: "button" });
  let shown = 0;
  const extend = () => {
    more.before(...items.slice(shown, (shown += shown ? 200 : most)).map((item) => html("div", {}, show(item))));
    more.hidden = shown >= items.length;
    more.textContent = more.hidden ? "" : `and ${number(items.length - shown)} more`;
  };
  const list = html("div", {}, more);
  more.addEventListener("click", extend);
  extend();
  return list;
}

function button(label, act) {
  const element = html("button", { type: "button" }, label);
  element.addEventListener("click", act);
  return element;
}

const legend = (...kinds) => html("p", { class: "legend" }, kinds.map((kind) => html("span", {}, html("i", { class: kind }), kind)));

/** A node, as a link to its story. */
function named(id) {
  const { name, op } = nodes[id];
  const open = () => {
    byId("query").value = name;
    byId("found").replaceChildren(stories([id]));
    byId("search").scrollIntoView();
  };
  return [button(code(name), open), " ", quiet(name === op ? "" : op)];
}

const isConstant = (id) => Boolean(nodes[id].constant);
const nodeList = (ids, most) => some(ids.toSorted((a, b) => isConstant(a) - isConstant(b)), named, most);

// The drawings

const BOX = { width: 100, height: 32, gap: 8, down: 48, lane: 14 };
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}\u2026` : text);

/** Slots in rows, each box as low as its readers allow. An edge gets a narrow slot in each row that it passes. */
function arranged(boxes) {
  const slots = boxes.map((box) => ({ box, row: 0, width: BOX.width + BOX.gap, below: [] }));
  for (const slot of [...slots].reverse()) {
    for (const read of slot.box.reads) slots[read].row = Math.max(slots[read].row, slot.row + 1);
  }
  for (const reader of [...slots]) {
    for (const read of reader.box.reads) {
      let next = reader;
      while (next.row + 1 < slots[read].row) slots.push((next = { row: next.row + 1, width: BOX.lane, below: [next] }));
      slots[read].below.push(next);
    }
  }
  const top = Math.max(...slots.map((slot) => slot.row));
  const pull = (slot) => slot.below.reduce((sum, next) => sum + next.x, 0) / (slot.below.length || 1);
  let width = 0;
  for (let row = 0; row <= top; row++) {
    const members = slots.filter((slot) => slot.row === row).sort((a, b) => pull(a) - pull(b));
    let x = -members.reduce((sum, slot) => sum + slot.width, 0) / 2;
    width = Math.max(width, -2 * x);
    for (const slot of members) {
      [slot.x, slot.y] = [x + slot.width / 2, (top - row) * BOX.down + 1];
      x += slot.width;
    }
  }
  return { slots, width, height: top * BOX.down + BOX.height + 2 };
}

function drawing({ boxes, more }, caption, showAll) {
  if (!boxes.length) return html("figure", {}, quiet("nothing"));
  const { slots, width, height } = arranged(boxes);
  const edges = slots.flatMap(({ x, y, below }) =>
    below.map((to) => svg("path", { d: `M${x} ${y} v${BOX.height} C${x} ${to.y} ${to.x} ${y + BOX.height} ${to.x} ${to.y}` })));
  const shapes = slots.filter((slot) => slot.box).map(({ box, x, y }) =>
    svg("g", { class: box.role, transform: `translate(${x} ${y})` },
      svg("title", {}, `${box.label} ${box.note}`),
      svg("rect", { x: -BOX.width / 2, width: BOX.width, height: BOX.height, rx: 5 }),
      svg("text", { y: box.note ? 14 : 20 }, clipped(box.label, 13)),
      svg("text", { y: 26, class: "note" }, clipped(box.note, 17))));
  const frame = { viewBox: `${-width / 2} 0 ${width} ${height}`, width, height, role: "img", "aria-label": caption };
  return html("figure", {}, svg("svg", frame, edges, shapes), more ? html("p", {}, button(`and ${number(more)} more`, showAll)) : []);
}

// The sections

const assumed = Object.entries(report.assumed_sizes).map(([name, size]) => `${name}=${size}`);

function assumption(subject) {
  const sizes = assumed.length > 4 ? some(assumed, code, 4) : code(assumed.join(", "));
  return assumed.length ? html("div", { class: "quiet" }, `${subject} estimates, for one inference with `, sizes) : [];
}

function showHeader() {
  const title = visible((report.source ?? "A model in memory").split(/[\\/]/).pop());
  const { outcome = "none", message, node } = report.verification ?? {};
  const failure = { different: "Verification failed.", unchecked: "Verification could not be done." }[outcome];
  byId("title").textContent = title;
  document.title = `${failure ? "FAILED: " : ""}${title} - graphfold`;
  const facts = [report.formatTitle, `graphfold ${report.graphfold}`, counted(report.changes.length, "change")];
  if (!failure) facts.push(outcome === "same" ? `verified: ${message}` : "not verified");
  fill(byId("subtitle"), {}, [facts.join(" \u00b7 ")]);
  if (failure) {
    const culprit = nodes.findIndex(({ name }) => name === node);
    byId("failure").hidden = false;
    fill(byId("failure"), {}, [
      html("strong", {}, `${failure} No model was written.`),
      html("p", {}, message),
      html("p", {}, "The rest of this page describes the result that was discarded. ", culprit < 0 ? [] : ["See ", named(culprit)]),
    ]);
  }
  fill(byId("totals"), {}, report.totals.map(([name, before, after, change]) =>
    card(html("div", {}, quiet(name), html("b", {}, change)), quiet(`${before} \u2192 `), html("strong", {}, after))));
  const estimated = { Transposed: "transposed bytes", "Multiply-adds": "multiply-adds" };
  const subjects = report.totals.flatMap(([name]) => estimated[name] ?? []);
  fill(byId("notes"), {}, [subjects.length ? assumption(`The ${subjects.join(" and ")} are`) : [], report.notes.map((note) => html("p", {}, note))]);
}

/** Rows of a name and its counts before and after, the greatest change first. */
function compared(field) {
  const [before, after] = [report.before, report.after].map((census) => new Map(Object.entries(census[field])));
  const rows = [...new Set([...before.keys(), ...after.keys()])].map((op) => [op, before.get(op) ?? 0, after.get(op) ?? 0]);
  return rows.sort((a, b) => Math.abs(b[1] - b[2]) - Math.abs(a[1] - a[2]) || b[1] - a[1]);
}

function chart(rows, spell) {
  const longest = rows.reduce((most, row) => Math.max(most, row[1], row[2]), 1);
  const bar = (kind, count) =>
    html("div", { class: "bar" }, html("i", { class: kind, style: `width:${(70 * count) / longest}%` }), spell(count));
  return html("div", { class: "chart" }, legend("before", "after"), table([], rows, ([op, was, is]) => [op, [bar("before", was), bar("after", is)]], 10));
}

/** The ops that come or go decide whether a converter takes the model, so none of them is ever folded away. */
function ops(rows) {
  const chips = (id, title, kind, found) => html("p", { id }, html("b", {}, title), " ",
    found.length ? found.map(([op, was, is]) => [html("span", { class: `chip ${kind}` }, `${op} \u00d7${number(was + is)}`), " "]) : quiet("none"));
  return card(
    chips("appeared", "New op types", "added", rows.filter(([, was]) => !was)),
    chips("disappeared", "Op types that are gone", "removed", rows.filter(([, , is]) => !is)),
    chart(rows, number));
}

/** Items that have the same words about them share a row. */
function grouped(headings, items, words) {
  const groups = [...Map.groupBy(items, (item) => JSON.stringify(words(item))).values()].sort((a, b) => b.length - a.length);
  return table([...headings, "Nodes"], groups, (group) => [...words(group[0]), nodeList(group.map(({ node }) => node), 2)]);
}

const declinedFor = (wanted) => report.declined.filter(({ cause }) => cause === wanted);
const reasons = (items) => grouped(["Rule", "Why"], items, ({ rule, reason }) => [rule, reason]);

function target() {
  const [names, stopped] = [report.targets.join(", "), declinedFor("target")];
  const left = new Set(report.refused.map(({ node }) => node)).size;
  const advice = ({ node, reason, option }) => [nodes[node].op, option ? `${reason}; ${option} may help` : reason];
  return card(
    html("p", {}, html("b", {}, names || "portable"), names
      ? ` refuses or gets wrong ${counted(report.refusedBefore, "node")} of the original and ${left ? number(left) : "none"} of the result, as far as is known.`
      : ": rules wrote no new form that a supported consumer is known to refuse, unless it refused the model already."),
    left ? grouped(["Op", "Still refused"], report.refused, advice) : [],
    stopped.length ? [html("h3", {}, "Changes that were not made for its sake"), reasons(stopped)] : []);
}

function signatures(entries) {
  const port = ({ name, dtype, shape }) => [code(name), " ", quiet(`${dtype ?? "?"} ${shape ? `[${shape.join(", ")}]` : "of any shape"}`)];
  return card(table(["Key", "Inputs", "Outputs"], entries, ([key, { inputs, outputs }]) => [code(key), some(inputs, port), some(outputs, port)]));
}

const rules = new Map(report.rules.map((rule) => [rule.name, rule]));
const skip = (name) => (rules.get(name)?.pass ? [quiet(" \u00b7 "), html("code", { class: "quiet" }, `--skip ${name}`)] : []);
const credit = (words, name) => [`${words} `, code(name), skip(name)];

function ruleCard(rule) {
  const sketch = report.sketches[rule.name];
  const details = html("details", {}, html("summary", {}, "The nodes"));
  const list = () => {
    if (details.children.length > 1) return;
    const drawn = report.changes[sketch.change];
    const changes = [drawn, ...report.changes.filter((change) => change.rule === rule.name && change !== drawn)];
    const isRewiring = (change) => !change.removed.length && "at" in change;
    const removed = (change) => (isRewiring(change) ? [quiet("an edge at "), named(change.at)] : nodeList(change.removed));
    fill(details, {}, table(["Removed", "Added"], changes, (change) => [removed(change), nodeList(change.added)], 10));
  };
  details.addEventListener("toggle", list);
  const showAll = () => {
    list();
    details.open = true;
    details.querySelectorAll("tbody tr:first-child td > div > button").forEach((more) => more.click());
  };
  const isWide = [sketch.before, sketch.after].reduce((sum, side) => sum + arranged(side.boxes).width, 0) > 440;
  return html("div", { class: isWide ? "card wide" : "card" },
    html("h3", {}, rule.name, quiet(counted(rule.changes, "change"))),
    html("p", { class: "quiet" }, rule.identity?.replace(/\.$/, "") ?? "", skip(rule.name)),
    html("div", { class: "sketch" }, drawing(sketch.before, "before", showAll), quiet("\u2192"), drawing(sketch.after, "after", showAll)),
    details);
}

function transposes(items) {
  const row = ([at, { node, reason }]) => [named(node), html("span", { class: "number" }, report.transposeSizes[at]), reason];
  const isEstimated = report.transposeSizes.some((size) => size.startsWith("about"));
  return card(isEstimated ? assumption("Sizes with \u201cabout\u201d are") : [], table(["Node", "Writes", "Why it stays"], [...items.entries()], row));
}

// The search, whose index is built when it is first used

function indexed() {
  const by = (pairs) => Map.groupBy(pairs, ([id]) => id);
  const words = (node) => (node.fate === "interim" ? [] : [node.name, node.op, ...(node.outputs ?? []), ...(node.written_as ?? [])]);
  return {
    texts: nodes.map((node) => `\n${words(node).join("\n").toLowerCase()}\n`),
    removers: by(report.changes.flatMap(({ rule, removed }) => removed.map((id) => [id, rule]))),
    origins: by(nodes.flatMap((node, origin) => (node.successors ?? []).map((id) => [id, origin]))),
    declined: by(report.declined.map((item) => [item.node, item])),
    refused: by(report.refused.map(({ node, reason }) => [node, reason])),
    transposes: by(report.transposes.map(({ node, reason }) => [node, reason])),
  };
}

let index;

function story(id) {
  const node = nodes[id];
  const about = (part) => (index[part].get(id) ?? []).map(([, fact]) => fact);
  const listed = (words, ids) => (ids?.length ? [[words, nodeList(ids, 10)]] : []);
  const successors = node.successors?.filter((other) => other !== node.merged_into);
  return [
    ...(node.fate === "kept" ? ["kept"] : []),
    ...(node.written_as ? [["written as ", code(node.written_as.join(", "))]] : []),
    ...(node.made_by ? [credit("made by", node.made_by)] : []),
    ...(node.changed_by ?? []).map((rule) => credit("then changed by", rule)),
    ...about("removers").map((rule) => credit("removed by", rule)),
    ...("merged_into" in node ? [["merged into ", named(node.merged_into)]] : []),
    ...("replaced_by" in node ? [["its readers were given ", named(node.replaced_by)]] : []),
    ...listed(node.fate === "kept" ? "also part of" : "now part of", successors),
    ...listed(node.fate === "kept" ? "also stands for" : "stands for", about("origins")),
    ...about("declined").map(({ rule, reason }) => [code(rule), ` declined: ${reason}`]),
    ...about("refused"),
    ...about("transposes").map((reason) => `stays: ${reason}`),
  ].map((line) => html("div", {}, line));
}

function stories(ids) {
  index ??= indexed();
  const place = { kept: "in both files", removed: "in the original", new: "in the result", interim: "in neither file" };
  const tensors = ({ outputs }) => (outputs ? [", giving ", some(outputs, code, 2)] : []);
  const row = (id) => [[named(id), html("div", { class: "quiet" }, place[nodes[id].fate], tensors(nodes[id]))], story(id)];
  return card(ids.length ? table([counted(ids.length, "node"), "What became of it"], ids, row) : quiet("No node matches."));
}

/** Whole names first, and among those, what the result has. */
function matches(query) {
  const { texts } = (index ??= indexed());
  const rank = (id) => 2 * !texts[id].includes(`\n${query}\n`) + (nodes[id].fate === "removed");
  return [...texts.keys()].filter((id) => texts[id].includes(query)).sort((a, b) => rank(a) - rank(b));
}

byId("query").addEventListener("input", (event) => {
  const query = event.target.value.trim().toLowerCase();
  byId("found").replaceChildren(...(query ? [stories(matches(query))] : []));
});

function section(id, items, content) {
  byId(id).hidden = !items.length;
  if (items.length) fill(byId(id), {}, [content(items)]);
}

showHeader();
byId("target").append(target());
section("hints", report.hints, (hints) => card(hints.map((hint) => html("p", {}, code(hint.option), " ", quiet(hint.effect)))));
section("ops", compared("ops"), ops);
section("products", compared("multiply_adds_by_op"), (rows) => card(assumption("These are"), chart(rows, (count) => report.amounts[count] ?? "0")));
section("signatures", Object.entries(report.signatures), signatures);
section("rules", report.rules, (items) => [legend("removed", "added"), html("div", { class: "cards" }, items.map(ruleCard))]);
section("transposes", report.transposes, transposes);
section("caps", declinedFor("cap"), (items) => card(reasons(items)));
section("declined", declinedFor("rule"), (items) => card(reasons(items)));
fill(byId("contents"), {}, [...document.querySelectorAll("section:not([hidden])")].map((part) =>
  html("a", { href: `#${part.id}` }, part.querySelector("h2").textContent)));

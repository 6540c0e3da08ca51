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

function section(id, items, content) {
  byId(id).hidden = !items.length;
  if (items.length) byId(id).append(content());
}

const named = (id) => [code(nodes[id].name), " ", quiet(nodes[id].name === nodes[id].op ? "" : nodes[id].op)];

function nodeList(ids, most = 6) {
  const rest = ids.length > most ? html("div", {}, quiet(`and ${number(ids.length - most)} more`)) : [];
  return [ids.slice(0, most).map((id) => html("div", {}, named(id))), rest].flat();
}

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

function drawing({ boxes, more }, caption) {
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
  return html("figure", {}, svg("svg", frame, edges, shapes), more ? html("p", {}, quiet(`and ${number(more)} more`)) : []);
}

// The sections

function showHeader() {
  const title = visible((report.source ?? "A model in memory").split(/[\\/]/).pop());
  byId("title").textContent = title;
  document.title = `${title} - graphfold`;
  const facts = [report.format === "onnx" ? "ONNX" : "TensorFlow GraphDef", `graphfold ${report.graphfold}`];
  facts.push(counted(report.changes.length, "change"), report.verification ? `verification: ${report.verification.message}` : "not verified");
  fill(byId("subtitle"), {}, [facts.join(" \u00b7 ")]);
  fill(byId("totals"), {}, report.totals.map(([name, before, after, change]) =>
    card(html("div", {}, quiet(name), html("b", {}, change)), quiet(`${before} \u2192 `), html("strong", {}, after))));
}

function opsChart() {
  const [before, after] = [report.before.ops, report.after.ops].map((ops) => new Map(Object.entries(ops)));
  const rows = [...new Set([...before.keys(), ...after.keys()])].map((op) => [op, before.get(op) ?? 0, after.get(op) ?? 0]);
  rows.sort((a, b) => Math.abs(b[1] - b[2]) - Math.abs(a[1] - a[2]) || b[1] - a[1]);
  const longest = rows.reduce((most, row) => Math.max(most, row[1], row[2]), 1);
  const bar = (kind, count) =>
    html("div", { class: "bar" }, html("i", { class: kind, style: `width:${(88 * count) / longest}%` }), number(count));
  return card(table([], rows, ([op, was, is]) => [clipped(op, 40), [bar("before", was), bar("after", is)]], 10));
}

function ruleCard(rule) {
  const sketch = report.sketches[rule.name];
  const details = html("details", {}, html("summary", {}, "The nodes"));
  const list = () => {
    const changes = report.changes.filter((change) => change.rule === rule.name);
    const isRewiring = (change) => !change.removed.length && "at" in change;
    const removed = (change) => (isRewiring(change) ? [quiet("an edge at "), named(change.at)] : nodeList(change.removed));
    fill(details, {}, table(["Removed", "Added"], changes, (change) => [removed(change), nodeList(change.added)], 10));
  };
  details.addEventListener("toggle", list, { once: true });
  const isWide = [sketch.before, sketch.after].reduce((sum, side) => sum + arranged(side.boxes).width, 0) > 700;
  return html("div", { class: isWide ? "card wide" : "card" },
    html("h3", {}, rule.name, quiet(counted(rule.changes, "change"))),
    html("p", { class: "quiet" }, rule.identity ?? ""),
    html("div", { class: "sketch" }, drawing(sketch.before, "before"), quiet("\u2192"), drawing(sketch.after, "after")),
    details);
}

/** Returns a search, and builds its index only when someone first types. */
function searcher() {
  const notes = new Map();
  const note = (id, make) => (notes.get(id) ?? notes.set(id, []).get(id)).push(make);
  for (const change of report.changes) {
    for (const id of change.removed) note(id, () => ["removed by ", code(change.rule)]);
    for (const id of change.added) note(id, () => ["made by ", code(change.rule)]);
  }
  nodes.forEach((node, id) => {
    if (node.origins?.length) note(id, () => ["stands for", nodeList(node.origins)]);
    if (node.name === node.op) return; // It has no name to point to.
    for (const origin of node.origins ?? []) note(origin, () => ["now part of ", named(id)]);
  });
  for (const { node, rule, reason } of report.declined) note(node, () => [code(rule), ` declined: ${reason}`]);
  for (const { node, reason } of report.transposes) note(node, () => [`stays: ${reason}`]);
  const story = (id) => notes.get(id)?.slice(0, 6).map((make) => html("div", {}, make())) ?? quiet(nodes[id].fate);
  const words = (node) => (node.fate === "interim" ? [] : [node.name, node.op, ...(node.outputs ?? [])]);
  const texts = nodes.map((node) => words(node).join("\n").toLowerCase());
  return (query) => {
    const ids = [...texts.keys()].filter((id) => texts[id].includes(query));
    const isExact = (id) => nodes[id].name.toLowerCase() === query;
    const ranked = [...ids.filter(isExact), ...ids.filter((id) => !isExact(id))];
    const headings = [counted(ids.length, "node"), "What became of it"];
    return card(ids.length ? table(headings, ranked, (id) => [named(id), story(id)]) : quiet("No node matches."));
  };
}

let search;
byId("query").addEventListener("input", (event) => {
  const query = event.target.value.trim().toLowerCase();
  search ??= searcher();
  byId("found").replaceChildren(...(query ? [search(query)] : []));
});

showHeader();
section("hints", report.hints, () => card(report.hints.map((hint) => html("p", {}, code(hint.option), " ", quiet(hint.effect)))));
section("ops", Object.keys({ ...report.before.ops, ...report.after.ops }), opsChart);
section("rules", report.rules, () => html("div", { class: "cards" }, report.rules.map(ruleCard)));
section("transposes", report.transposes, () =>
  card(table(["Node", "Writes", "Why it stays"], [...report.transposes.entries()], ([at, { node, reason }]) =>
    [code(nodes[node].name), html("span", { class: "number" }, report.transposeSizes[at]), reason])));
section("declined", report.declined, () =>
  card(table(["Node", "Rule", "Why"], report.declined, ({ node, rule, reason }) => [named(node), code(rule), reason])));

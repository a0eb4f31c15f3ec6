
// Zoom, search and keys for flame graphs. Each zoom chooses stacks, and draws every graph anew from those.
// The constants and the boxes are those of charts/flame_layout.py.

const ROW = 20;
const NARROWEST = 0.001;
const VISIBLE = 0.01;
const SPIRE = 4;
const MOST_ROWS = 2000;
const LABEL_PIXELS = 30;

const nodeOfBox = new WeakMap();
const nodeAt = (target) => nodeOfBox.get(target?.closest?.(".box"));
const boxOf = (node) => node.graph.drawn.get(node);

// Reads a graph's data. Its nodes are pairs of a depth and a frame, each before its children. A stack is
// its weight, its last node, and the positions of the frames that the kernel lost.
function readGraph(svg) {
  const data = JSON.parse(svg.dataset.flame);
  const graph = { svg, unit: data.unit, title: svg.getAttribute("aria-label"), nodes: [], drawn: new Map() };
  graph.frames = data.frames.map(([name, label, module, fill, isInlined]) => ({ name, label, module, fill, isInlined }));
  const path = [];
  for (let at = 0; at < data.nodes.length; at += 2) {
    const depth = data.nodes[at];
    path[depth] = { graph, depth, frame: graph.frames[data.nodes[at + 1]], parent: path[depth - 1] };
    graph.nodes.push(path[depth]);
  }
  graph.stacks = data.stacks.map(([weight, last, ...lost]) => ({ weight, last: graph.nodes[last], lost }));
  graph.total = weightOf(graph.stacks);
  graph.leastRows = svg.getAttribute("height") / ROW;
  graph.caption = svg.closest("figure")?.querySelector("figcaption span");
  return graph;
}

function passes(last, test) {
  for (let node = last; node; node = node.parent) if (test(node)) return true;
  return false;
}

const weightOf = (stacks) => stacks.reduce((sum, stack) => sum + stack.weight, 0);
const through = (stacks, test) => stacks.filter((stack) => passes(stack.last, test));
const samplesOf = (graph, weight) => weight && Math.max(Math.round(weight / graph.unit), 1);
const labelOf = (frame) => frame.label || frame.name;

// As in content/figures.py, a share reads 0% or 100% only if it is exactly that.
function percent(part, whole) {
  const share = (100 * part) / whole;
  if (part === 0 || part === whole) return part ? "100%" : "0%";
  if (share < 0.1) return "<0.1%";
  return share > 99.9 ? ">99.9%" : `${share.toFixed(share < 1 || share > 99 ? 1 : 0)}%`;
}

// Describes a node as it is now: after a zoom, only the chosen samples count.
function titleOf({ graph, frame, weight, lost }) {
  const place = `${frame.isInlined ? " (inlined)" : ""}${frame.module && ` in ${frame.module}`}`;
  const share = `${percent(weight, graph.total)}${graph.nodes[0].weight < graph.total ? " of all" : ""}`;
  const missing = lost ? `, lost in ${number(samplesOf(graph, lost))}` : "";
  return `${frame.name}${place}: ${counted(samplesOf(graph, weight), "sample")} (${share})${missing}`;
}

// Gives each node its weight, its lost weight and its start among these stacks.
function layOut(graph, stacks) {
  graph.nodes.forEach((node) => (node.weight = node.lost = 0));
  for (const { weight, last, lost } of stacks) {
    last.weight += weight;
    for (let node = last; lost.length && node; node = node.parent) if (lost.includes(node.depth - 1)) node.lost += weight;
  }
  for (let at = graph.nodes.length - 1; at > 0; at--) graph.nodes[at].parent.weight += graph.nodes[at].weight;
  for (const node of graph.nodes) {
    node.start = node.next = node.parent?.next ?? 0;
    if (node.parent) node.parent.next += node.weight;
  }
}

function svgElement(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, value));
  element.append(...children.filter(Boolean));
  return element;
}

function drawBox(node, whole, rows, pixels) {
  const across = (part, of) => `${(100 * part) / of}%`;
  const rect = (name, width = "100%") => svgElement("rect", { class: name, width, height: "100%" });
  const [x, y, width] = [across(node.start, whole), ROW * (rows - node.depth - 1), across(node.weight, whole)];
  return svgElement(
    "svg",
    { class: node.frame.isInlined ? "box inlined" : "box", x, y, width, height: ROW, tabindex: node.parent ? -1 : 0 },
    svgElement("title", {}, titleOf(node)),
    rect(`fill-${node.frame.fill}`),
    node.lost && rect("fill-lost", across(node.lost, node.weight)),
    (node.weight / whole) * pixels >= LABEL_PIXELS && svgElement("text", { x: 4, y: 14 }, labelOf(node.frame)),
    rect("edge"),
  );
}

function draw(graph, stacks, focus) {
  layOut(graph, stacks);
  const whole = graph.nodes[0].weight;
  const wide = graph.nodes.filter((node) => node.weight > 0 && node.weight >= NARROWEST * whole);
  const deepest = (nodes) => nodes.reduce((most, node) => Math.max(most, node.depth), 0);
  const top = Math.min(deepest(wide), SPIRE + deepest(wide.filter((node) => node.weight >= VISIBLE * whole)));
  const rows = Math.max(Math.min(top + 1, MOST_ROWS), graph.leastRows);
  const pixels = graph.svg.parentElement.getBoundingClientRect().width || 600; // It has no width while folded.
  graph.drawn = new Map(wide.filter((node) => node.depth < rows).map((node) => [node, drawBox(node, whole, rows, pixels)]));
  for (let node = focus?.parent; node; node = node.parent) graph.drawn.get(node)?.classList.add("caller");
  graph.svg.setAttribute("height", ROW * rows);
  graph.svg.replaceChildren();
  for (const [node, box] of graph.drawn) nodeOfBox.set(graph.svg.appendChild(box), node);
}

// An SVG file has no page around it, so it grows with its graph, which is its last part.
function fitFile(svg) {
  const height = Number(svg.parentElement.getAttribute("y")) + Number(svg.getAttribute("height")) + ROW;
  document.documentElement.setAttribute("height", height);
}

// Returns the node that an arrow key leads to: the first callee, the caller, or the next in the row.
function neighbour(node, key) {
  const shown = [...node.graph.drawn.keys()];
  const row = shown.filter((each) => each.depth === node.depth);
  return {
    ArrowUp: shown.find((each) => each.parent === node),
    ArrowDown: node.parent,
    ArrowLeft: row[row.indexOf(node) - 1],
    ArrowRight: row[row.indexOf(node) + 1],
  }[key];
}

function setUpFlames(root) {
  const graphs = all(".flame", root).map(readGraph);
  const [search, next, reset] = all(".controls :is(input, button)", root);
  const [result, readout, well] = ["output", ".readout", ".well"].map((selector) => root.querySelector(selector));
  const hint = readout.textContent;
  let matches = [];
  let current; // The node that was last stepped to or had the focus.

  // Two graphs of the same samples show the same stacks. Those of two recordings show the same function.
  function choose(graph, focus) {
    if (!focus) return graph.stacks;
    if (graph !== focus.graph && !("paired" in root.dataset)) return through(graph.stacks, isLike(focus));
    return graph.stacks.filter((_, at) => passes(focus.graph.stacks[at].last, (node) => node === focus));
  }
  const isLike = (focus) => (node) => node.frame.name === focus.frame.name;

  function captionOf(graph, stacks, focus) {
    const [chosen, total] = [weightOf(stacks), graph.total].map((weight) => samplesOf(graph, weight));
    if (!focus) return counted(total, "sample");
    const name = labelOf(focus.frame);
    if (graph === focus.graph || !("paired" in root.dataset)) return `${number(chosen)} of ${counted(total, "sample")}, through ${name}`;
    return `the same ${counted(chosen, "sample")}; ${name} is in ${number(weightOf(through(stacks, isLike(focus))))}`;
  }

  function zoom(node) {
    const focus = node?.parent && node;
    const hadFocus = nodeAt(document.activeElement);
    const bottom = graphs[0].svg.parentElement.getBoundingClientRect().bottom;
    for (const graph of graphs) {
      const stacks = choose(graph, focus);
      draw(graph, stacks, focus);
      if (graph.caption) graph.caption.textContent = captionOf(graph, stacks, focus);
    }
    if (!well) fitFile(graphs[0].svg);
    if (hadFocus) scrollBy(0, graphs[0].svg.parentElement.getBoundingClientRect().bottom - bottom); // The root stays.
    reset.disabled = !focus;
    mark();
    if (hadFocus) (boxOf(hadFocus) ?? boxOf(hadFocus.graph.nodes[0]))?.focus({ preventScroll: true });
  }

  // Tab stops at each graph's root, or at the matches of a search. The arrows reach the rest.
  function mark() {
    for (const [node, box] of graphs.flatMap((graph) => [...graph.drawn])) {
      box.classList.toggle("match", Boolean(node.frame.isMatch));
      box.classList.toggle("current", node === current && Boolean(node.frame.isMatch));
      box.setAttribute("tabindex", (matches.length ? node.frame.isMatch : !node.parent) ? 0 : -1);
    }
  }

  function find() {
    const word = search.value.trim().toLowerCase();
    const holdsWord = (frame) => [frame.name, frame.label, frame.module].some((text) => text.toLowerCase().includes(word));
    for (const { frames, nodes } of graphs) {
      frames.forEach((frame) => (frame.isMatch = word !== "" && frame !== nodes[0].frame && holdsWord(frame)));
    }
    const isMatch = (node) => node.frame.isMatch;
    matches = graphs.flatMap((graph) => graph.nodes.filter(isMatch));
    const counts = graphs.map((graph) => {
      const weight = weightOf(through(graph.stacks, isMatch));
      const where = graphs.length > 1 ? ` in ${graph.title.toLowerCase()}` : "";
      return `${number(samplesOf(graph, weight))} (${percent(weight, graph.total)})${where}`;
    });
    result.value = matches.length ? `Matching samples: ${counts.join(", ")}` : word && "No frame matches.";
    root.classList.toggle("searching", word !== "");
    next.disabled = !matches.length;
    current = undefined;
    mark();
  }

  // Goes to the next match, and zooms to it if it is not drawn. Only the well scrolls, so the controls stay.
  function step(backwards) {
    const at = matches.indexOf(current);
    const match = matches.at(backwards ? Math.max(at, 0) - 1 : (at + 1) % matches.length);
    if (!match) return;
    if (!boxOf(match)) zoom();
    if (!boxOf(match)) zoom(match);
    current = match;
    mark();
    describe(match);
    if (document.activeElement !== next) boxOf(match)?.focus({ preventScroll: true });
    if (!well || !boxOf(match)) return;
    const [box, view] = [boxOf(match).querySelector("rect"), well].map((each) => each.getBoundingClientRect());
    if (box.top < view.top || box.bottom > view.bottom) well.scrollBy(0, box.top - (view.top + view.bottom) / 2);
  }

  function describe(node) {
    const place = node?.frame.isMatch ? `Match ${number(matches.indexOf(node) + 1)} of ${number(matches.length)}. ` : "";
    const where = node && graphs.length > 1 ? `, in ${node.graph.title.toLowerCase()}` : "";
    readout.textContent = node ? `${place}${titleOf(node)}${where}` : hint;
  }

  function onKey(event, node) {
    if (event.key === "Escape") zoom();
    else if (event.target === search && event.key === "Enter") step(event.shiftKey);
    else if (!node || event.ctrlKey || event.metaKey || event.altKey) return;
    else if (event.key === "Enter" || event.key === " ") zoom(node);
    else if (event.key.toLowerCase() === "n") step(event.shiftKey);
    else if (event.key.startsWith("Arrow")) node.graph.drawn.get(neighbour(node, event.key))?.focus();
    else return;
    event.preventDefault();
  }

  function onClick(node) {
    zoom(node);
    describe(node);
  }

  root.addEventListener("keydown", (event) => onKey(event, nodeAt(event.target)));
  root.addEventListener("click", (event) => nodeAt(event.target) && onClick(nodeAt(event.target)));
  root.addEventListener("focusin", (event) => nodeAt(event.target) && describe((current = nodeAt(event.target))));
  root.addEventListener("pointerover", (event) => event.target.closest(".flame") && describe(nodeAt(event.target)));
  next.addEventListener("click", () => step(false));
  reset.addEventListener("click", () => onClick());
  followControls(root.querySelector(".controls"), find);
  zoom();
}

all(".flames").forEach(setUpFlames);


// Zoom, search and keys for a pair of flame graphs. The two always show the same samples, at one scale.

const LABELLED_SHARE = 0.04;

// Boxes come each before its children, and children from left to right.
function readBoxes(graph) {
  const callers = [];
  return all(".box", graph).map((node) => {
    const depth = Number(node.dataset.depth);
    const title = node.querySelector("title").textContent;
    const parent = callers[depth - 1];
    callers[depth] = { node, depth, title, parent, name: title.slice(0, title.lastIndexOf(": ")) };
    return callers[depth];
  });
}

// Each stack has its samples and, for each graph, its last box and whether frames above that are not drawn.
function readStacks(root, graphs) {
  return root.dataset.ends.split(",").map((text) => {
    const [samples, ...ends] = text.split(" ");
    const last = graphs.map(({ boxes }, side) => boxes[parseInt(ends[side])]);
    return { samples: Number(samples), last, isCut: ends.map((end) => end.endsWith("+")) };
  });
}

function passes(last, test) {
  for (let box = last; box; box = box.parent) if (test(box)) return true;
  return false;
}

const samplesOf = (stacks) => stacks.reduce((sum, stack) => sum + stack.samples, 0);

// How many of the samples pass through a box that meets the test, in words.
function through(stacks, side, test) {
  const seen = stacks.filter((stack) => passes(stack.last[side], test));
  const mayHide = stacks.some((stack) => stack.isCut[side] && !passes(stack.last[side], test));
  return `${mayHide ? "at least " : ""}${number(samplesOf(seen))}`;
}

function layOut(boxes, stacks, side, focus) {
  boxes.forEach((box) => (box.samples = 0));
  stacks.forEach((stack) => (stack.last[side].samples += stack.samples));
  [...boxes].reverse().forEach((box) => box.parent && (box.parent.samples += box.samples));
  for (const box of boxes) {
    box.start = box.next = box.parent?.next ?? 0;
    if (box.parent) box.parent.next += box.samples;
    const share = box.samples / boxes[0].samples;
    box.node.setAttribute("x", `${(100 * box.start) / boxes[0].samples}%`);
    box.node.setAttribute("width", `${100 * share}%`);
    box.node.classList.toggle("gone", share === 0);
    box.node.classList.toggle("narrow", share < LABELLED_SHARE);
    box.node.classList.toggle("caller", passes(focus.parent, (caller) => caller === box));
  }
}

// The box that an arrow key leads to: the first callee, the caller, or the next in the row.
function neighbour(box, boxes, key) {
  const shown = boxes.filter((each) => each.samples);
  const row = shown.filter((each) => each.depth === box.depth);
  return {
    ArrowUp: shown.find((each) => each.parent === box),
    ArrowDown: box.parent,
    ArrowLeft: row[row.indexOf(box) - 1],
    ArrowRight: row[row.indexOf(box) + 1],
  }[key];
}

function setUpFlames(root) {
  const graphs = all("figure", root).map((figure) => ({
    boxes: readBoxes(figure),
    title: figure.querySelector("figcaption b").textContent.toLowerCase(),
    caption: figure.querySelector("figcaption span"),
  }));
  const stacks = readStacks(root, graphs);
  const boxes = new Map(graphs.flatMap((graph, side) => graph.boxes.map((box) => [box.node, Object.assign(box, { side })])));
  const [search, next, reset] = all(".controls :is(input, button)", root);
  const [result, readout] = [root.querySelector("output"), root.querySelector(".readout")];
  const hint = readout.textContent;
  let matches = [];
  let current; // The box that last had the focus.

  function zoom(focus) {
    const chosen = stacks.filter((stack) => passes(stack.last[focus.side], (box) => box === focus));
    const across = `${number(samplesOf(chosen))} samples`;
    graphs.forEach((graph, side) => {
      layOut(graph.boxes, chosen, side, focus);
      const seen = through(chosen, side, (box) => (side === focus.side ? box === focus : box.name === focus.name));
      graph.caption.textContent = focus.depth ? `${seen} of ${across} in ${focus.name}` : `${across} across`;
    });
    reset.disabled = focus.depth === 0;
  }
  const unzoom = () => zoom(graphs[0].boxes[0]);

  // Tab stops at each graph's root, or at the matches of a search. The arrows reach the rest.
  function setTabStops() {
    const stops = new Set(matches.length ? matches : graphs.map((graph) => graph.boxes[0]));
    boxes.forEach((box, node) => node.setAttribute("tabindex", stops.has(box) ? 0 : -1));
  }

  function find() {
    const word = search.value.trim().toLowerCase();
    const isMatch = (box) => Boolean(word) && box.depth > 0 && box.name.toLowerCase().includes(word);
    matches = [...boxes.values()].filter(isMatch);
    boxes.forEach((box, node) => node.classList.toggle("match", isMatch(box)));
    const counts = graphs.map((graph, side) => `${through(stacks, side, isMatch)} in ${graph.title}`);
    result.value = matches.length ? `Matching samples: ${counts.join(", ")}` : word && "No frame matches.";
    root.classList.toggle("searching", Boolean(word));
    next.disabled = !matches.length;
    current = undefined;
    setTabStops();
  }

  function step(backwards) {
    const at = matches.indexOf(current);
    const match = matches.at(backwards ? Math.max(at, 0) - 1 : (at + 1) % matches.length);
    if (match?.samples === 0) unzoom();
    match?.node.focus();
  }

  function describe(box) {
    const place = matches.includes(box) ? `Match ${matches.indexOf(box) + 1} of ${matches.length}. ` : "";
    readout.textContent = box ? `${place}${box.title}, in ${graphs[box.side].title}` : hint;
  }

  function onKey(event, box) {
    if (event.key === "Escape") unzoom();
    else if (event.target === search && event.key === "Enter") step(event.shiftKey);
    else if (!box || event.ctrlKey || event.metaKey || event.altKey) return;
    else if (event.key === "Enter" || event.key === " ") zoom(box);
    else if (event.key.toLowerCase() === "n") step(event.shiftKey);
    else if (event.key.startsWith("Arrow")) neighbour(box, graphs[box.side].boxes, event.key)?.node.focus();
    else return;
    event.preventDefault();
  }

  const boxAt = (target) => boxes.get(target?.closest?.(".box"));
  root.addEventListener("keydown", (event) => onKey(event, boxAt(event.target)));
  root.addEventListener("click", (event) => boxAt(event.target) && zoom(boxAt(event.target)));
  root.addEventListener("focusin", (event) => boxAt(event.target) && describe((current = boxAt(event.target))));
  root.addEventListener("pointermove", (event) => describe(boxAt(event.target) ?? boxAt(document.activeElement)));
  next.addEventListener("click", () => step(false));
  reset.addEventListener("click", unzoom);
  followControls(root.querySelector(".controls"), find);
  setTabStops();
  unzoom();
}

all(".flames").forEach(setUpFlames);

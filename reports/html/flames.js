
// Zoom and search for a pair of flame graphs. The two always keep one scale.

// Boxes come each before its children. `path` names a box's callers, to find its twin in the other graph.
function readBoxes(graph) {
  const paths = [];
  return all(".box", graph).map((node) => {
    const [depth, start, samples] = node.dataset.box.split(" ").map(Number);
    const title = node.querySelector("title").textContent;
    const name = title.slice(0, title.lastIndexOf(": "));
    paths[depth] = `${paths[depth - 1] ?? ""}\n${name}`;
    return { node, depth, start, samples, title, name, path: paths[depth] };
  });
}

function drawZoomed(graph, focus, width) {
  const LABELLED_SHARE = 0.04;
  for (const box of graph.boxes) {
    const left = Math.max(box.start, focus.start);
    const right = Math.min(box.start + box.samples, focus.start + focus.samples);
    const share = Math.max(right - left, 0) / width;
    box.node.setAttribute("x", `${(100 * (left - focus.start)) / width}%`);
    box.node.setAttribute("width", `${100 * share}%`);
    box.node.classList.toggle("gone", share === 0);
    box.node.classList.toggle("narrow", share < LABELLED_SHARE);
    box.node.classList.toggle("caller", box.depth < focus.depth);
    if (share < LABELLED_SHARE) box.node.removeAttribute("tabindex");
    else box.node.setAttribute("tabindex", 0);
  }
  const place = focus.depth ? `${number(focus.samples)} in ${focus.name}, ` : "";
  graph.caption.textContent = `${place}${number(width)} samples across`;
}

// The box of the same callers. Where the kernel lost those, the widest box of the same function.
function twinOf(box, boxes) {
  const namesakes = boxes.filter((other) => other.name === box.name).sort((a, b) => b.samples - a.samples);
  return namesakes.find((other) => other.path === box.path) ?? namesakes[0];
}

// Marks the boxes that match, and counts each sample under them once.
function markMatches(boxes, word) {
  let samples = 0;
  let end = 0;
  for (const box of boxes) {
    const matches = Boolean(word) && box.depth > 0 && box.name.toLowerCase().includes(word);
    box.node.classList.toggle("match", matches);
    if (matches && box.start >= end) {
      samples += box.samples;
      end = box.start + box.samples;
    }
  }
  return samples;
}

function setUpFlames(root) {
  const graphs = all("figure", root).map((figure) => ({
    boxes: readBoxes(figure),
    title: figure.querySelector("figcaption b").textContent.toLowerCase(),
    caption: figure.querySelector("figcaption span"),
  }));
  const [reset, status] = [root.querySelector("button"), root.querySelector("output")];
  const hint = status.value;
  let resting = hint;

  function zoom(box) {
    const absent = { depth: Infinity, start: 0, samples: 0, name: box.name };
    const focuses = graphs.map(({ boxes }) => (boxes.includes(box) ? box : (twinOf(box, boxes) ?? absent)));
    const width = Math.max(1, ...focuses.map((focus) => focus.samples));
    graphs.forEach((graph, index) => drawZoomed(graph, focuses[index], width));
    reset.disabled = box.depth === 0;
  }

  const unzoom = () => zoom(graphs[0].boxes[0]);
  for (const box of graphs.flatMap((graph) => graph.boxes)) {
    box.node.addEventListener("click", () => zoom(box));
    box.node.addEventListener("keydown", (event) => event.key === "Enter" && zoom(box));
    box.node.addEventListener("pointerenter", () => (status.value = box.title));
    box.node.addEventListener("pointerleave", () => (status.value = resting));
  }
  reset.addEventListener("click", unzoom);
  root.addEventListener("keydown", (event) => event.key === "Escape" && unzoom());
  root.querySelector("input").addEventListener("input", (event) => {
    const word = event.target.value.trim().toLowerCase();
    const counts = graphs.map((graph) => `${number(markMatches(graph.boxes, word))} in ${graph.title}`);
    root.classList.toggle("searching", Boolean(word));
    status.value = resting = word ? `Matching samples: ${counts.join(", ")}` : hint;
  });
  unzoom();
}

all(".flames").forEach(setUpFlames);


// Sorting, filters of tables, and links.

const MOST_UNFOLDED = 3000; // A browser takes too long over more names at each key.

const wordsOf = (input) => input.value.toLowerCase().split(/\s+/).filter(Boolean);
const holds = (text, words) => words.every((word) => text.includes(word));
const collator = new Intl.Collator("en", { numeric: true });

// Makes each head a button that orders the children of `body` by key(child, column). Returns a function
// that applies the reader's order again, and tells whether the reader has chosen one.
function makeSortable(heads, body, key, startsDescending) {
  function sort() {
    const column = heads.findIndex((head) => head.hasAttribute("aria-sort"));
    if (column < 0) return false;
    const sign = heads[column].getAttribute("aria-sort") === "descending" ? -1 : 1;
    const rows = [...body.children].map((row) => [key(row, column), row]);
    rows.sort(([a], [b]) => sign * (typeof a === "number" ? a - b : collator.compare(a, b)));
    body.append(...rows.map(([, row]) => row));
    return true;
  }
  heads.forEach((head, column) => {
    const button = document.createElement("button");
    button.append(...head.childNodes);
    head.append(button);
    button.addEventListener("click", () => {
      const now = head.getAttribute("aria-sort");
      const descending = now ? now === "ascending" : startsDescending(column);
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      sort();
    });
  });
  return sort;
}

// Says on paper, where the controls are not printed, that a list is filtered.
function noteFilter(controls, shown, total) {
  const chosen = all("input, select", controls).filter((control) => control.value.trim());
  const note = controls.querySelector(".filtered") ?? controls.appendChild(Object.assign(document.createElement("p"), { className: "filtered" }));
  const by = chosen.map((control) => `“${control.value}”`).join(", ");
  note.textContent = by && `This list is filtered by ${by}, and shows ${number(shown)} of ${number(total)}. Only what matches is counted.`;
}

function setUpTable(table) {
  const heads = all("thead th", table);
  const key = (row, column) => {
    const cell = row.cells[column];
    return "sort" in cell.dataset ? Number(cell.dataset.sort) : cell.textContent;
  };
  makeSortable(heads, table.tBodies[0], key, (column) => heads[column].matches(".num"));
}

// Filters the rows of a section's table, or the names in its groups. A group opens while it has a match.
function setUpRowFilter(input) {
  const section = input.closest("section");
  const rows = all("tbody tr, .group li", section);
  const texts = rows.map((row) => [...row.childNodes].map((cell) => cell.textContent).join(" ").toLowerCase());
  const groups = all(".group", section).map((group) => [group, group.open]);
  followControls(input.parentElement, () => {
    const words = wordsOf(input);
    rows.forEach((row, index) => (row.hidden = !holds(texts[index], words)));
    const shown = rows.filter((row) => !row.hidden).length;
    for (const [group, wasOpen] of groups) {
      group.hidden = !group.querySelector("li:not([hidden])");
      group.open = wasOpen || (words.length > 0 && shown <= MOST_UNFOLDED);
    }
    input.nextElementSibling.value = shown ? `${number(shown)} of ${number(rows.length)} shown` : "No match";
    noteFilter(input.parentElement, shown, rows.length);
  });
}

function unfold(element) {
  for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

// Opens whatever hides the target of a link. The list of packages has its say first.
function reveal() {
  const id = location.hash.slice(1);
  // A saved scroll position would belong to the list as it was then filtered and unfolded.
  history.scrollRestoration = id.startsWith("src-") ? "manual" : "auto";
  document.querySelector(".sources")?.dispatchEvent(new CustomEvent("reveal", { detail: id }));
  const target = document.getElementById(id);
  if (!target) return;
  unfold(target);
  target.scrollIntoView();
}

all("table.sortable").forEach(setUpTable);
all(".row-filter").forEach(setUpRowFilter);
addEventListener("DOMContentLoaded", reveal);
addEventListener("pageshow", () => performance.getEntriesByType("navigation")[0]?.type === "reload" && location.hash.startsWith("#src-") && setTimeout(reveal));
addEventListener("hashchange", reveal);
addEventListener("click", (event) => event.target.closest("a[href^='#']")?.hash === location.hash && reveal());
// On paper every fold is open, but for reference and for packages with no fault of their own. Some browsers need a script for that.
addEventListener("beforeprint", () => {
  const closed = all("details:not([open], .reference, [data-brief])");
  closed.forEach((fold) => (fold.open = true));
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});

"use strict";
// Sorting, filters and links. The page reads without any of it.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const number = (count) => count.toLocaleString("en");
const wordsOf = (input) => input.value.toLowerCase().split(/\s+/).filter(Boolean);
const collator = new Intl.Collator("en", { numeric: true });

// Makes each head a button that orders the children of `body` by key(child, column).
function makeSortable(heads, body, key, startsDescending) {
  heads.forEach((head, column) => {
    const button = document.createElement("button");
    button.append(...head.childNodes);
    head.append(button);
    button.addEventListener("click", () => {
      const now = head.getAttribute("aria-sort");
      const descending = now ? now === "ascending" : startsDescending(column);
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      const rows = [...body.children].map((row) => [key(row, column), row]);
      const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
      rows.sort(([a], [b]) => (descending ? compare(b, a) : compare(a, b)));
      body.append(...rows.map(([, row]) => row));
    });
  });
}

function setUpTable(table) {
  const heads = all("thead th", table);
  const key = (row, column) => {
    const cell = row.cells[column];
    return "sort" in cell.dataset ? Number(cell.dataset.sort) : cell.textContent;
  };
  makeSortable(heads, table.tBodies[0], key, (column) => heads[column].matches(".num"));
}

function setUpRowFilter(input) {
  const rows = all("tbody tr", input.closest("section"));
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  input.addEventListener("input", () => {
    const words = wordsOf(input);
    rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
  });
}

function setUpSources(root) {
  const entries = all(".source", root);
  const heads = all(".head > span", root);
  const search = root.querySelector("input");
  const selects = all("select", root); // Standing, rule, architecture: the order of a tag's parts.
  const texts = new Map();
  const textOf = (entry) => texts.get(entry) ?? texts.set(entry, entry.textContent.toLowerCase()).get(entry);

  function filter() {
    const words = wordsOf(search);
    const wanted = selects.map((select) => select.value);
    const fits = (tag) => tag.split("/").every((part, index) => !wanted[index] || wanted[index] === part);
    for (const entry of entries) {
      entry.hidden = !entry.dataset.tags.split(" ").some(fits) || !words.every((w) => textOf(entry).includes(w));
    }
    const shown = entries.filter((entry) => !entry.hidden);
    if (shown.length === 1 && entries.length > 1) shown[0].open = true;
    root.querySelector("output").value = `${number(shown.length)} of ${number(entries.length)} shown`;
  }

  function choose(values) {
    search.value = "";
    selects.forEach((select) => (select.value = values[select.name] ?? ""));
    filter();
  }

  const key = (entry, column) => {
    const value = entry.dataset[heads[column].dataset.key];
    return column ? Number(value) : value;
  };
  makeSortable(heads, root.querySelector(".entries"), key, (column) => column > 1);
  root.querySelector(".controls").addEventListener("input", filter);
  root.querySelector(".controls").addEventListener("change", filter);
  root.addEventListener("unfilter", () => choose({}));
  all("a[data-rule]").forEach((link) => link.addEventListener("click", () => choose(link.dataset)));
  filter();
}

// Every source package of a report that has many pages.
let directory;
function readDirectory() {
  const data = document.querySelector(".directory script");
  directory ??= Object.entries(data ? JSON.parse(data.textContent) : {}).flatMap(([page, rows]) =>
    rows.map(([name, standing, others, id]) => {
      return { name, standing, page, id: id || `src-${name}`, text: `${name} ${standing} ${others}`.toLowerCase() };
    }),
  );
  return directory;
}

function setUpDirectory(root) {
  const SHOWN = 300;
  const input = root.querySelector("input");
  for (const link of all("a[data-rule]")) {
    link.addEventListener("click", () => {
      input.value = link.dataset.rule;
      input.dispatchEvent(new Event("input"));
    });
  }
  input.addEventListener("input", () => {
    const words = wordsOf(input);
    const found = words.length ? readDirectory().filter(({ text }) => words.every((w) => text.includes(w))) : [];
    found.sort((a, b) => a.name.length - b.name.length);
    const items = found.slice(0, SHOWN).map((source) => {
      const item = document.createElement("li");
      const link = Object.assign(document.createElement("a"), { href: `${source.page}#${source.id}` });
      link.append(source.name);
      item.append(link, ` ${source.standing}`);
      return item;
    });
    root.querySelector("ul").replaceChildren(...items);
    root.querySelector("output").value = words.length ? `${items.length} of ${number(found.length)} matches shown` : "";
  });
}

// Opens whatever hides the target of a link. The index forwards to the page that has the package.
function reveal(id) {
  const target = document.getElementById(id);
  if (!target) {
    const source = id.startsWith("src-") && readDirectory().find((each) => each.id === id);
    if (source) location.replace(`${source.page}#${id}`);
    return;
  }
  if (target.hidden) target.dispatchEvent(new Event("unfilter", { bubbles: true }));
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  target.scrollIntoView();
}

document.documentElement.classList.add("scripted");
all("table.sortable").forEach(setUpTable);
all(".row-filter").forEach(setUpRowFilter);
all(".sources").forEach(setUpSources);
all(".directory").forEach(setUpDirectory);
addEventListener("hashchange", () => reveal(location.hash.slice(1)));
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link?.hash === location.hash) reveal(link.hash.slice(1));
});
// For browsers whose style sheets cannot unfold <details> on paper.
addEventListener("beforeprint", () => {
  const closed = all("details:not([open], .reference)");
  closed.forEach((fold) => (fold.open = true));
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});
if (location.hash) reveal(location.hash.slice(1));

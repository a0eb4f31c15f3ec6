
// The search and the filters of the list of source packages.

const STANDINGS = ["fails", "error", "warning", "unread", "note", "known", "waived", "unaudited", "unjudged", "clean"];
const SIGNS = { fails: "✕", error: "✕", warning: "!", unread: "!", unaudited: "?", unjudged: "?", clean: "✓" };
const MOST_PATHS = 3;
const MOST_ELSEWHERE = 300;
const MOST_MARKS = 2000;
const MOST_MARKED_ENTRIES = 50;

// Without the labels that every entry has.
function* textNodes(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    if (!walker.currentNode.parentElement.closest("thead, dt, .fold > summary, .permalink")) yield walker.currentNode;
  }
}

// In lower case, with a space between the texts of any two elements.
const searchable = new WeakMap();
function textOf(element) {
  if (!searchable.has(element)) {
    searchable.set(element, [...textNodes(element)].map((node) => node.data).join(" ").toLowerCase());
  }
  return searchable.get(element);
}

// Marks where the words stand, in browsers that can do so without changing the page.
function highlight(elements, words) {
  const ranges = [];
  for (const element of words.length ? elements : []) {
    for (const node of textNodes(element)) {
      for (const word of words) {
        const start = node.data.toLowerCase().indexOf(word);
        const [startOffset, endOffset] = [start, Math.min(start + word.length, node.length)];
        if (start >= 0) ranges.push(new StaticRange({ startContainer: node, startOffset, endContainer: node, endOffset }));
      }
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges.slice(0, MOST_MARKS)));
}

// A tag is a status, a rule, an architecture and, on an entry, the number of such findings.
const tagsOf = (element) => element.dataset.tags.split(" ").map((tag) => tag.split("/"));
const fits = (tag, wanted) => wanted.every((value, index) => !value || value === tag[index]);

// 0 for the very name, then a name that starts with the words, one that holds them, and any other.
function closeness(name, words) {
  const [lower, typed] = [name.toLowerCase(), words.join(" ")];
  return [lower === typed, lower.startsWith(typed), holds(lower, words), true].indexOf(true);
}

// Makes an entry's line tell of these tags alone.
function summarise(entry, tags) {
  const [name, standingCell, count] = entry.firstElementChild.children;
  const rank = Math.min(...tags.map(([standing]) => STANDINGS.indexOf(standing || entry.dataset.rest)));
  const total = tags.reduce((sum, tag) => sum + Number(tag[3]), 0);
  const standing = STANDINGS[rank];
  const badge = standingCell.firstElementChild;
  const sign = Object.assign(document.createElement("span"), { className: "sign", ariaHidden: "true" });
  sign.append(SIGNS[standing] ?? "");
  badge.className = `badge is-${standing}`;
  badge.replaceChildren(...(standing in SIGNS ? [sign] : []), standing);
  count.textContent = total ? number(total) : "";
  const rules = name.lastElementChild;
  rules.dataset.all ??= rules.textContent;
  const kept = rules.dataset.all.split(", ").filter((rule) => tags.some((tag) => tag[1] === rule));
  rules.textContent = total === Number(entry.dataset.total) ? rules.dataset.all : kept.join(", ");
  Object.assign(entry.dataset, { rank, count: total });
}

// Hides the findings that the filters or the words leave out. Gives the tags of the others.
function sift(entry, wanted, words) {
  const tags = [];
  for (const fault of all(".fault", entry)) {
    const shared = words.length ? [entry.dataset.name.toLowerCase(), ...all("h4, .facts", fault).map(textOf)].join(" ") : "";
    for (const finding of all(".finding", fault)) {
      const tag = [fault.dataset.standing, fault.dataset.rule, finding.dataset.arch, 1];
      finding.hidden = !fits(tag, wanted) || (words.length > 0 && !holds(`${shared} ${textOf(finding)}`, words));
      if (!finding.hidden) tags.push(tag);
    }
    fault.hidden = !fault.querySelector(".finding:not([hidden])");
    const more = fault.querySelector(".likewise");
    if (more) {
      const count = all(".finding:not([hidden])", more).length;
      more.hidden = !count;
      more.querySelector("span").textContent = number(count);
    }
  }
  return tags;
}

// Gives null if the entry does not match, and otherwise what in it should be unfolded.
function match(entry, wanted, words) {
  const tags = tagsOf(entry).filter((tag) => fits(tag, wanted));
  if (!tags.length || (words.length && !holds(textOf(entry), words))) return null;
  const isNamed = holds(entry.dataset.name.toLowerCase(), words);
  const found = sift(entry, wanted, isNamed ? [] : words);
  if (isNamed) {
    summarise(entry, tags);
    return all(".finding[hidden] ~ .likewise:not([hidden])", entry);
  }
  const rows = all("tbody tr, .problem", entry).filter((row) => holds(`${entry.dataset.name.toLowerCase()} ${textOf(row)}`, words));
  if (!found.length && !rows.length) return null;
  if (!found.length) sift(entry, wanted, []);
  summarise(entry, found.length ? found : tags);
  return found.length ? all(".finding:not([hidden])", entry) : rows;
}

// Lists the packages of other pages that match, each with the names in it that do. The index of a report
// that has many pages knows the names of their packages, binaries and source files.
function matchElsewhere(list, wanted, words) {
  const isAsked = words.length > 0 || wanted.some(Boolean);
  const label = (item) => `${item.firstChild.textContent} ${item.dataset.tags}`;
  const namesIn = (item) => item.dataset.names.split("\t").filter((name) => holds(`${label(item)} ${name}`.toLowerCase(), words));
  // An item without an id is of a package that the index shows in part, and only a search needs it.
  const matches = (item) => (item.id || words.length) && tagsOf(item).some((tag) => fits(tag, wanted)) && namesIn(item).length;
  const found = isAsked ? [...list.children].filter(matches) : [];
  const rank = new Map(found.map((item) => [item, closeness(item.firstChild.textContent, words)]));
  found.sort((a, b) => rank.get(a) - rank.get(b) || collator.compare(label(a), label(b)));
  const shown = found.slice(0, MOST_ELSEWHERE);
  all(".found", list).forEach((item) => item.classList.remove("found"));
  for (const item of shown) {
    const names = holds(label(item).toLowerCase(), words) ? [] : namesIn(item);
    const more = names.length > MOST_PATHS ? ` and ${number(names.length - MOST_PATHS)} more` : "";
    item.dataset.found = names.slice(0, MOST_PATHS).join(", ") + more;
    item.firstChild.search = names.length ? queryFor(words) : "";
    item.classList.add("found");
  }
  list.prepend(...shown);
  return { count: found.length, closest: rank.get(found[0]) ?? Infinity };
}

// A link to another page of the report carries the search along.
const queryFor = (words) => (words.length ? `?${new URLSearchParams({ q: words.join(" ") })}` : "");

function setUpSources(root) {
  const [list, elsewhere] = [root.querySelector(".entries"), root.querySelector(".elsewhere")];
  const [search, notice] = [root.querySelector("input"), root.querySelector(".no-match")];
  const toIndex = root.querySelector(".search-all");
  const selects = all("select", root); // Status, rule, architecture: the order of a tag's parts.
  const heads = all(".head > span", root);
  const entries = [...list.children];
  let unfolded = all(":scope > [open]", list); // What the reader did not open.
  let isRanked = false;
  entries.forEach((entry) => (entry.dataset.total = entry.dataset.count));

  function say(message) {
    notice.textContent = message;
    notice.hidden = !message;
  }

  function open(element) {
    for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) {
      if (!fold.open) unfolded.push(fold);
      fold.open = true;
    }
  }

  function rank(words) {
    if (sort() || (!words.length && !isRanked)) return;
    isRanked = words.length > 0;
    const key = (entry) => (isRanked ? closeness(entry.dataset.name, words) : 0);
    list.append(...entries.map((entry) => [key(entry), entry]).sort(([a], [b]) => a - b).map(([, entry]) => entry));
  }

  function filter() {
    const [words, wanted] = [wordsOf(search), selects.map((select) => select.value)];
    unfolded.splice(0).forEach((fold) => (fold.open = false));
    for (const entry of entries) {
      const matches = match(entry, wanted, words);
      entry.hidden = !matches;
      if (words.length) matches?.forEach(open);
      else matches?.forEach((fold) => (fold.open = true));
    }
    rank(words);
    const shown = all(":scope > :not([hidden])", list);
    highlight(shown.slice(0, MOST_MARKED_ENTRIES), words);
    const closest = shown.length && words.length ? closeness(shown[0].dataset.name, words) : Infinity;
    if (closest === 0 || (shown.length === 1 && entries.length > 1)) open(shown[0]);
    const others = elsewhere ? matchElsewhere(elsewhere, wanted, words) : { count: 0 };
    root.classList.toggle("elsewhere-first", words.length > 0 && others.closest < closest);
    const cut = others.count > MOST_ELSEWHERE ? ` (${MOST_ELSEWHERE} listed)` : "";
    const more = others.count ? `, and ${number(others.count)} on other pages${cut}` : "";
    root.querySelector("output").value = `${number(shown.length)} of ${number(entries.length)} shown${more}`;
    say(shown.length || others.count ? "" : `No package ${toIndex ? "on this page " : ""}matches. Try fewer words, or fewer filters.`);
    if (toIndex) toIndex.search = queryFor(words);
    noteFilter(root.querySelector(".controls"), shown.length, entries.length);
  }

  const check = followControls(root.querySelector(".controls"), filter);
  function choose(values) {
    search.value = values.q ?? "";
    selects.forEach((select) => (select.value = values[select.name] ?? ""));
    check();
  }

  const key = (entry, column) => {
    const value = entry.dataset[heads[column].dataset.key];
    return column ? Number(value) : value;
  };
  const sort = makeSortable(heads, list, key, (column) => column > 1);
  all("a[data-rule]").forEach((link) => link.addEventListener("click", () => choose(link.dataset)));
  let carried = new URLSearchParams(location.search).get("q");
  if (carried) history.replaceState(null, "", location.pathname + location.hash);
  root.addEventListener("reveal", ({ detail: id }) => {
    const q = carried;
    carried = null;
    if (q) choose({ q });
    if (!id.startsWith("src-")) return;
    const target = document.getElementById(id);
    if (target?.matches("li")) return location.replace(target.firstChild.href.replace(target.firstChild.search, ""));
    if (!q || target?.hidden) choose({}); // A filter would hide findings of the package that the link is about.
    unfolded = unfolded.filter((fold) => fold !== target);
    say(target ? "" : `This page has no source package “${id.slice(4)}”. Try the search.`);
    if (!target) root.scrollIntoView();
  });
}

all(".sources").forEach(setUpSources);

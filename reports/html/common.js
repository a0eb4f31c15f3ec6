"use strict";
// Helpers that all scripts share. Every page reads without any script.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// Calls `apply` when a control changes, and when Back has restored the controls' values.
function followControls(controls, apply) {
  const values = () => JSON.stringify(all("input, select", controls).map((control) => control.value));
  let applied = JSON.stringify(all("input, select", controls).map(() => ""));
  function check() {
    if (applied !== (applied = values())) apply();
  }
  controls.addEventListener("input", check);
  controls.addEventListener("change", check);
  addEventListener("pageshow", () => setTimeout(check));
  return check;
}

document.documentElement.classList.add("scripted");

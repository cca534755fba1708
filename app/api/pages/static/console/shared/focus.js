// Keeping the keyboard's place when what had the focus goes away.

import { byId } from "./dom.js";

let trail = []; // the focused element and each of its ancestors, with its place among its siblings

document.addEventListener("focusin", ({ target }) => {
  if (target.closest("dialog")) return;
  trail = [];
  for (let element = target; element.parentElement.closest("#content"); element = element.parentElement) {
    const parent = element.parentElement;
    trail.push({ element, parent, place: [...parent.children].indexOf(element) });
  }
});

export function focusOn(element, options = { preventScroll: true }) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus(options);
}

/** Give the focus to whatever now stands in its place, such as the next row. */
export function keepFocus() {
  const isShown = (element) => element.checkVisibility();
  const isElsewhere = document.activeElement !== document.body && isShown(document.activeElement);
  if (!trail.length || isShown(trail[0].element) || isElsewhere || byId("ask").open) return;
  const { parent, place } = trail.find((step) => isShown(step.parent)) ?? {};
  if (!parent) return;
  const siblings = [...parent.children];
  focusOn(siblings.slice(place).find(isShown) ?? siblings.findLast(isShown) ?? parent);
}

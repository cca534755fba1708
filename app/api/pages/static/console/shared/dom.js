// Building elements, and updating them in place. Nothing here parses markup, so text stays text.

export const byId = (id) => document.getElementById(id);

/** `h("p.hint", {title}, "text", child)`. Attributes are optional; null and false are left out. */
export const h = (name, ...rest) => build("http://www.w3.org/1999/xhtml", name, rest);
export const svg = (name, ...rest) => build("http://www.w3.org/2000/svg", name, rest);

const handlers = new WeakMap();
const present = (nodes) => nodes.flat(Infinity).filter((node) => node != null && node !== false);

function build(namespace, name, rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElementNS(namespace, tag);
  const { onclick, onchange, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) element.setAttribute(name, value);
  }
  handlers.set(element, { onclick, onchange });
  element.append(...present(rest));
  return element;
}

document.addEventListener("click", ({ target }) => handlers.get(target.closest("button"))?.onclick?.());
document.addEventListener("change", ({ target }) => handlers.get(target)?.onchange?.(target));

/** Make `parent` show `content`, keeping each node that it can, and so focus, selection and scroll. */
export function show(parent, ...content) {
  update(parent, h("div", content));
}

// A row has a data-key, so that a focused button never comes to stand for another row.
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function update(parent, model) {
  const wanted = new Set([...model.childNodes].map(identity));
  for (const old of [...parent.childNodes]) if (!wanted.has(identity(old))) old.remove();
  let old = parent.firstChild;
  for (const fresh of [...model.childNodes]) {
    if (old && identity(old) === identity(fresh)) {
      copy(fresh, old);
      old = old.nextSibling;
    } else {
      parent.insertBefore(fresh, old);
    }
  }
  while (old?.nextSibling) old.nextSibling.remove();
  old?.remove();
}

function copy(fresh, old) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // Once a person has touched a control, its attributes no longer move it.
  for (const name of ["value", "checked", "selected"]) {
    if (old.getAttribute(name) !== fresh.getAttribute(name) && old[name] !== fresh[name]) old[name] = fresh[name];
  }
  for (const name of old.getAttributeNames()) {
    // A person has opened it, or the focus has been given to it.
    if (!fresh.hasAttribute(name) && !["open", "tabindex"].includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  handlers.set(old, handlers.get(fresh));
  update(old, fresh);
}

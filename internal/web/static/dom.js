// Pages describe what they show with h(), and patch() changes only what differs, so an
// update keeps scroll, focus and selection. A string can only ever become a text node.

const svgTags = new Set(['svg', 'path', 'rect', 'title']);

// h describes an element. Its tag may have classes, as in 'td.number'. Among the attributes,
// key identifies it among its siblings, on* are handlers, and style is an object.
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split('.');
  const className = [...classes, attributes?.class].filter(Boolean).join(' ');
  return {tag, attributes: {...attributes, class: className || null}, children};
}

const shown = new WeakMap(); // for each node, its key and attributes

export function patch(parent, children) {
  const wanted = new Map();
  // A child that is left out keeps its place, and a list its own numbering, so that the others' keys don't shift.
  const gather = (child, place) => {
    if (Array.isArray(child)) {
      child.forEach((inner, i) => gather(inner, `${place}.${i}`));
    } else if (child !== null && child !== undefined && child !== false && child !== '') {
      const key = `${child.tag}:${child.attributes?.key}`;
      wanted.set(child.attributes?.key === undefined || wanted.has(key) ? `${child.tag}@${place}` : key, child);
    }
  };
  gather(children, '');
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = shown.get(node)?.key;
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    const before = shown.get(node)?.attributes ?? {};
    shown.set(node, {key, attributes: child.attributes});
    if (child.tag) update(node, child, before);
    else setText(node, String(child));
  }
}

// keepingFocus makes a change under root. If that removes what had the focus, the nearest control gets it.
export function keepingFocus(root, change) {
  const around = [];
  for (let node = document.activeElement; root.contains(node); node = node.parentNode) around.push(node);
  change();
  if (around.length === 0 || document.activeElement === around[0]) return;
  const nearest = around.find(node => node.isConnected);
  const control = nearest === around[0] ? nearest : nearest.querySelector('button, a[href]') ?? root;
  control.focus({preventScroll: true});
}

function create({tag}) {
  if (!tag) return document.createTextNode('');
  return svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
}

function setText(node, text) {
  if (node.data === text) return;
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

const notAttributes = new Set(['key', 'style', 'value', 'follows']);

// A browser cancels an event whose handler returns false, as `event => test && act()` does.
const withoutResult = handler => event => { handler(event); };

function update(element, {attributes, children}, before) {
  const {style, value, follows} = attributes;
  for (const name of Object.keys({...before, ...attributes})) {
    const now = attributes[name];
    if (name.startsWith('on')) element[name] = now ? withoutResult(now) : null;
    else if (now === before[name] || notAttributes.has(name)) continue;
    else if (now === null || now === undefined || now === false) element.removeAttribute(name);
    else element.setAttribute(name, now);
  }
  for (const [name, setting] of Object.entries(style ?? {})) element.style.setProperty(name, setting);
  if (follows) follow(element, children);
  else patch(element, children);
  if (value !== undefined && element !== document.activeElement) element.value = value;
}

// A log shows its end. While someone has scrolled back or selected some of it, it only grows.
// If it can't, because its beginning has been dropped, it stands still and is marked as behind.
function follow(element, [text]) {
  const selection = getSelection();
  // A key's scroll may be slow to move, and a jump to the end would cancel it. So its first step is taken here.
  element.onkeydown ??= event => { if (['Home', 'PageUp', 'ArrowUp'].includes(event.key)) element.scrollTop -= 16; };
  const reading = element.scrollHeight - element.scrollTop - element.clientHeight > 8 || !selection.isCollapsed && selection.containsNode(element, true);
  const behind = reading && !text.startsWith(element.textContent);
  element.toggleAttribute('data-behind', behind);
  if (behind) return;
  patch(element, [text]);
  if (!reading) element.scrollTop = element.scrollHeight;
}

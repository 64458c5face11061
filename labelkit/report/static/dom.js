// DOM and formatting utilities. User data enters the page only as text nodes.
const getById = (id) => document.getElementById(id);

// Falsy `children` are omitted, so that callers can write `condition && child`.
function createElement(tagName, properties, ...children) {
  const node = Object.assign(document.createElement(tagName), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// A name may wrap after an underscore or a slash, so that it does not wrap inside a word.
function createName(text, className = "") {
  const parts = text.split(/(?<=[_/])/).flatMap((part, index) => [index && createElement("wbr"), part]);
  return createElement("bdi", { className: `name ${className}` }, ...parts);
}

const createTag = (text, className = "") => createElement("span", { className: `tag ${className}` }, text);
const formatCount = (count) => count.toLocaleString("en");
const formatNoun = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatPercent = (proportion) => `${Math.round(100 * proportion)}%`;
const formatProbability = (probability) => formatPercent(Math.min(probability, 0.99)); // an estimate never shows as 100%

// Returns the array that `text` encodes, or undefined.
function parseJsonArray(text) {
  try {
    return text.startsWith("[") ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

// Copies the text of `node`, and confirms that on `button`. Without clipboard access, the text stays selected.
async function copyText(node, button) {
  getSelection().selectAllChildren(node);
  await navigator.clipboard?.writeText(node.textContent).then(() => (button.textContent = "Copied"), () => {});
}

// Wraps a click handler to drop the second event of a double click or tap, which would apply to the next item.
const DOUBLE_TAP_MS = 350;
let lastTapTime = -Infinity;
const ignoreDoubleClick = (handler) => (event) => {
  if (event.detail > 1 || event.timeStamp - lastTapTime < DOUBLE_TAP_MS) return;
  if (event.pointerType === "touch") lastTapTime = event.timeStamp;
  handler();
};

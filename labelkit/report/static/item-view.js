// Renders an item's heading, content and evidence. Editors combine and replace these parts.
const MAX_HEADLINE_LENGTH = 280; // in characters; longer texts get a smaller font
const MAX_HEADLINE_VALUES = 2;
const MAX_CONTENT_VALUES = 4;

const createHeading = (text) => createElement("h4", {}, text);
const isWording = (text) => /\p{L}.*\s.*\p{L}|[\p{Script=Han}\p{Script=Hiragana}\p{Script=Thai}]{4}/u.test(text);

// The spot check omits the id of an item with an image, because the path may name the class.
const formatTitle = (item) => (item.draw ? `Check ${item.draw}${item.images.length ? "" : `, item ${item.id}`}` : `Item ${item.id}`);

// Splits the fields of `item`, without the paths of its images, into the `texts` of the headline and short `values`.
// Many values beside a text or an image are `details`, which would push the answers away from the item.
function splitFields({ texts, values, images }) {
  const others = values.filter(([name]) => !images.some((image) => image.name === name));
  const isFew = !texts.length && !images.length && others.length <= MAX_HEADLINE_VALUES;
  const headline = others.filter(([, text]) => isFew || isWording(text)).slice(0, MAX_HEADLINE_VALUES);
  const rest = others.filter((field) => !headline.includes(field));
  const areDetails = rest.length > MAX_CONTENT_VALUES && (texts.length > 0 || images.length > 0);
  return { texts: [...headline, ...texts], values: areDetails ? [] : rest, details: areDetails ? rest : [] };
}

function renderHeading(item, editor, decision) {
  const probabilityText = item.errorProbability !== null && !decision?.label && `error probability ${formatProbability(item.errorProbability)}`;
  return [
    createElement("h3", {}, createElement("bdi", {}, formatTitle(item))),
    item.draw && createTag("random check: no suggestion"),
    probabilityText && createTag(probabilityText, item.flagged ? "flagged" : ""),
    decision?.label && createTag(`decided: ${editor.formatDecision(decision, item)}`, "decided"),
  ].filter(Boolean);
}

function renderImages(images) {
  const figures = images.map(({ name, url }) =>
    createElement("figure", { className: "picture" }, createElement("img", { src: url, alt: name || "The item" }), images.length > 1 && createElement("figcaption", {}, name)),
  );
  return figures.length && createElement("div", { className: "pictures" }, ...figures);
}

function renderTexts(texts, hasNames = texts.length > 1) {
  const isLong = texts.reduce((length, [, text]) => length + text.length, 0) > MAX_HEADLINE_LENGTH;
  return texts.flatMap(([name, text]) => [hasNames && createHeading(name), createElement("p", { className: isLong ? "text" : "text headline", dir: "auto" }, text)]);
}

function renderValues(values) {
  const cells = values.map(([name, text]) =>
    createElement("div", { className: text.length > 20 ? "long" : "" }, createElement("dt", {}, name), createElement("dd", { dir: "auto" }, text)),
  );
  return cells.length && createElement("dl", { className: "values" }, ...cells);
}

function renderFields(item, hasDetails = true) {
  const { texts, values, details } = splitFields(item);
  const hasNames = texts.length > 1 || texts.some(([, text]) => !isWording(text));
  return [renderImages(item.images), ...renderTexts(texts, hasNames), renderValues(hasDetails ? [...values, ...details] : values)].filter(Boolean);
}

// Without content, the reviewer needs the id to look the item up.
function renderMissingContent(item) {
  const hint = item.isPlaceholder ? "This page does not hold the item's content." : "The input has no text or image for this item.";
  return [createElement("p", { className: "text headline", dir: "auto" }, item.id), createElement("p", { className: "aside" }, hint)];
}

function renderVotes(item, editor) {
  const heading = createHeading(item.voteCount ? formatNoun(item.voteCount, "vote") : "Evidence");
  if (item.summary) return createElement("div", {}, heading, createElement("p", {}, item.summary));
  const rows = item.votes.map((vote) => {
    const bar = createElement("i", {});
    bar.style.width = formatPercent(vote.count / item.voteCount);
    const annotatorNames = vote.annotators.join(", ") + (vote.count > vote.annotators.length ? ", …" : "");
    const count = createElement("span", { className: "number" }, `×${formatCount(vote.count)}`);
    return createElement("li", {}, createName(vote.text ?? editor.formatLabel(vote.label, item)), count, bar, createName(annotatorNames && `by ${annotatorNames}`, "muted"));
  });
  return rows.length && createElement("div", {}, heading, createElement("ul", { className: "votes" }, ...rows));
}

function renderNeighbors(item, editor) {
  const rows = item.neighbors.map(({ id, image, text, label }) =>
    createElement(
      "li",
      { title: `Item ${id}` },
      image ? createElement("img", { src: image, alt: `Item ${id}` }) : createElement("span", { dir: "auto" }, text || `Item ${id}`),
      label < 0 ? createName("no label", "muted") : createName(editor.formatLabel(label), editor.isSameLabel(label, item.label) ? "muted" : "differs"),
    ),
  );
  return rows.length && createElement("div", {}, createHeading("Nearest neighbors and their labels"), createElement("ul", { className: "neighbors" }, ...rows));
}

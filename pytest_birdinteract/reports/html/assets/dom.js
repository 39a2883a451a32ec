// Every element is made here. Strings become text nodes, so a model's words are never read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat().filter(Boolean));
  return made;
}

// A <details> whose content is built when it first opens.
function onDemand(className, summary, build) {
  const details = element("details", className, element("summary", "", summary));
  details.fill = () => details.childElementCount === 1 && details.append(build());
  details.addEventListener("toggle", details.fill);
  details.firstChild.addEventListener("click", details.fill);
  return details;
}

const badge = (tone, text) => element("span", `badge ${tone}`, text);
const number = new Intl.NumberFormat("en").format;
const readData = (id) => JSON.parse(document.getElementById(id).dataset.json);

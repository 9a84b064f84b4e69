// A ring around one point of a plot, with a text box beside it.
function createTooltip(container) {
  const OFFSET_PIXELS = 14;
  const [ring, box] = ["ring", "tooltip"].map((className) => createElement("div", { className, hidden: true, ariaHidden: "true" }));
  container.append(ring, box);
  const moveElement = (element, x, y) => Object.assign(element.style, { left: `${x}px`, top: `${y}px` });
  // Return the offset after `position` if `size` fits there, else before it, and always within `containerSize`.
  const computeOffset = (position, size, containerSize) =>
    Math.max(0, position + OFFSET_PIXELS + size <= containerSize ? position + OFFSET_PIXELS : position - OFFSET_PIXELS - size);
  return {
    hide: () => (ring.hidden = box.hidden = true),
    show([x, y], lines) {
      ring.hidden = box.hidden = false;
      box.replaceChildren(...lines.map((line) => createElement("div", {}, line)));
      moveElement(ring, x, y);
      moveElement(box, computeOffset(x, box.offsetWidth, container.clientWidth), computeOffset(y, box.offsetHeight, container.clientHeight));
    },
    scrollIntoView: () => [box, ring].forEach((element) => element.scrollIntoView({ block: "nearest" })),
  };
}

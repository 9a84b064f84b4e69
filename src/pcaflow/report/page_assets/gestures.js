// Translate pointer, wheel and key events into commands. A position is [x, y] in pixels from the element's top left corner.
const MIN_DRAG_PIXELS = 5, ZOOM_FACTOR = 1.6, KEY_PAN_PIXELS = 60;
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// `handlers` are hover(position or null), tap(position), drag(drag), endDrag(drag or null) and zoom(factor, position).
function addGestureListeners(element, handlers) {
  const activePointers = new Map();
  let drag = null, screenPosition = "";
  const getPosition = (event) => {
    const bounds = element.getBoundingClientRect();
    return [event.clientX - bounds.left, event.clientY - bounds.top];
  };
  const computeDistance = (a, b) => Math.max(Math.hypot(a[0] - b[0], a[1] - b[1]), 1);

  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    const position = getPosition(event);
    activePointers.set(event.pointerId, position);
    element.setPointerCapture(event.pointerId);
    drag = activePointers.size === 1 ? { start: position, current: position, hasShiftKey: event.shiftKey, hasMoved: false } : null;
    if (!drag) handlers.endDrag?.(null);
  });
  element.addEventListener("pointermove", (event) => {
    const previous = activePointers.get(event.pointerId), current = getPosition(event);
    // Browsers also fire this event when the page scrolls under a stationary pointer.
    const previousScreenPosition = screenPosition;
    screenPosition = `${event.clientX},${event.clientY}`;
    if (!previous) return screenPosition !== previousScreenPosition && handlers.hover(current);
    activePointers.set(event.pointerId, current);
    const otherPosition = [...activePointers].find(([id]) => id !== event.pointerId)?.[1];
    if (otherPosition) handlers.zoom(computeDistance(current, otherPosition) / computeDistance(previous, otherPosition), otherPosition);
    else if (drag?.hasMoved || (drag && computeDistance(current, drag.start) >= MIN_DRAG_PIXELS)) {
      handlers.drag((drag = { ...drag, previous: drag.current, current, hasMoved: true }));
    }
  });
  element.addEventListener("pointerup", (event) => {
    activePointers.delete(event.pointerId);
    if (drag?.hasMoved) handlers.endDrag?.(drag);
    else if (drag) handlers.tap(drag.start);
    drag = null;
  });
  element.addEventListener("pointercancel", (event) => {
    activePointers.delete(event.pointerId);
    handlers.endDrag?.((drag = null));
  });
  element.addEventListener("pointerleave", () => handlers.hover(null));
  const handleWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // the page scrolls; a touchpad pinch sets ctrlKey
    event.preventDefault();
    handlers.zoom(1.003 ** -Math.max(-200, Math.min(200, event.deltaY)), getPosition(event));
  };
  element.addEventListener("wheel", handleWheel, { passive: false });
}

// `handlers` are step(direction), pan(start, end) and zoom(factor). `shortcuts` maps other keys, in lowercase, to functions.
function addKeyListeners(element, handlers, shortcuts) {
  const zoomIn = () => handlers.zoom(ZOOM_FACTOR);
  const commands = { "+": zoomIn, "=": zoomIn, "-": () => handlers.zoom(1 / ZOOM_FACTOR), ...shortcuts };
  element.addEventListener("keydown", (event) => {
    const direction = ARROW_DIRECTIONS[event.key], command = commands[event.key.toLowerCase()];
    if (event.ctrlKey || event.metaKey || event.altKey || !(direction || command)) return;
    event.preventDefault();
    if (command) command();
    else if (event.shiftKey) handlers.pan(direction.map((sign) => sign * KEY_PAN_PIXELS), [0, 0]);
    else handlers.step(direction);
  });
}

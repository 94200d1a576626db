// Zooms and pans the layers of the map viewer, and names the class under the pointer.
const viewer = document.querySelector(".viewer");
const [frame, layers, classImage, readout] = [".frame", ".layers", ".classes", "output"].map((selector) =>
  viewer.querySelector(selector),
);
const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
const MAX_PIXEL_SIZE = 48;
const SCROLL_TIMEOUT_MS = 300;
const pointers = new Map();
// `x` and `y` are the offset of the layers, as fractions of the frame's width and height.
let view = { scale: 1, x: 0, y: 0 };
let lastScrollTime = -Infinity;

function clamp(value, minimum, maximum) {
  return Math.min(Math.max(value, minimum), maximum);
}

function setView(scale, x, y) {
  view = { scale, x: clamp(x, 1 - scale, 0), y: clamp(y, 1 - scale, 0) };
  const size = `${100 * scale}%`;
  Object.assign(layers.style, { width: size, height: size, left: `${100 * view.x}%`, top: `${100 * view.y}%` });
  frame.classList.toggle("zoomed", scale > 1);
}

// Keeps the position (x, y) of the frame fixed.
function zoomView(factor, [x, y] = [0.5, 0.5]) {
  const maxScale = Math.max(2, (MAX_PIXEL_SIZE * classImage.naturalWidth) / frame.clientWidth);
  const scale = clamp(view.scale * factor, 1, maxScale);
  setView(scale, x - ((x - view.x) * scale) / view.scale, y - ((y - view.y) * scale) / view.scale);
}

function getPosition(event, element = frame) {
  const box = element.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

function showClass(event) {
  const [x, y] = getPosition(event, layers);
  const [col, row] = [Math.floor(x * classImage.naturalWidth), Math.floor(y * classImage.naturalHeight)];
  context.clearRect(0, 0, 1, 1);
  context.drawImage(classImage, col, row, 1, 1, 0, 0, 1, 1);
  const [red, green, blue, alpha] = context.getImageData(0, 0, 1, 1).data;
  const colour = `#${((red << 16) | (green << 8) | blue).toString(16).padStart(6, "0")}`;
  const names = Array.from(viewer.querySelectorAll(`[data-colour="${colour}"]`), (item) => item.textContent);
  readout.value = alpha ? names.join(" or ") : "No class";
}

function dragView(event) {
  const previous = pointers.get(event.pointerId);
  const other = [...pointers.values()].find((pointer) => pointer !== previous);
  pointers.set(event.pointerId, event);
  if (other) {
    const getDistance = (pointer) => Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY) || 1;
    zoomView(getDistance(event) / getDistance(previous), getPosition(other));
  } else {
    const [[x, y], [previousX, previousY]] = [getPosition(event), getPosition(previous)];
    setView(view.scale, view.x + x - previousX, view.y + y - previousY);
  }
}

frame.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  frame.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
  showClass(event);
});
frame.addEventListener("pointermove", (event) => (pointers.has(event.pointerId) ? dragView(event) : showClass(event)));
frame.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
frame.addEventListener("dblclick", (event) => zoomView(2, getPosition(event)));
window.addEventListener("scroll", (event) => (lastScrollTime = event.timeStamp));
frame.addEventListener("wheel", (event) => {
  const isPageScrolling = event.timeStamp - lastScrollTime < SCROLL_TIMEOUT_MS;
  if (isPageScrolling || (view.scale === 1 && event.deltaY >= 0)) return;
  event.preventDefault();
  zoomView(2 ** -clamp(event.deltaY / (event.deltaMode ? 6 : 200), -1, 1), getPosition(event));
});
frame.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
  if (!step || view.scale === 1) return;
  event.preventDefault();
  setView(view.scale, view.x + step[0] / 5, view.y + step[1] / 5);
});
for (const button of viewer.querySelectorAll("[data-zoom]")) {
  button.addEventListener("click", () => zoomView(Number(button.dataset.zoom)));
}
viewer.querySelector("input").addEventListener("input", (event) => (classImage.style.opacity = event.target.value));
viewer.querySelector(".controls").hidden = false;

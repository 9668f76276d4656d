"use strict";
// A table that is wider than the screen says so, and shades the side on which it goes on.
for (const box of document.querySelectorAll(".scroll")) {
  const sign = Object.assign(document.createElement("p"), { className: "hint sideways", hidden: true });
  sign.textContent = document.body.dataset.sideways;
  box.before(sign);
  const update = () => {
    sign.hidden = box.scrollWidth <= box.clientWidth + 1;
    box.classList.toggle("goes-on", box.scrollWidth - box.clientWidth - box.scrollLeft > 1);
  };
  box.addEventListener("scroll", update, { passive: true });
  const observer = new ResizeObserver(() => requestAnimationFrame(update));
  for (const each of [box, box.firstElementChild]) observer.observe(each);
}

// What would make a page hard to read, as it is laid out now.
() => {
  const faults = [], boxes = [], width = document.documentElement.clientWidth;
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (...layers) => {
    for (const colour of layers) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : ["#fff"];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, text = node.data.trim(), parent = node.parentElement;
    if (!text || !parent.checkVisibility()) continue;
    const style = getComputedStyle(parent), range = new Range();
    if (parseFloat(style.fontSize) < 11) faults.push(`too small: ${text}`);
    const ratio = luminance(style.color) / luminance(...behind(parent));
    if (Math.max(ratio, 1 / ratio) < 4.5) faults.push(`too faint: ${text}`);
    range.selectNode(node);
    for (const box of range.getClientRects()) {
      if (box.left < 0 || box.right > width) faults.push(`off the page: ${text}`);
      for (const [other, b] of boxes) {
        const across = Math.min(box.right, b.right) - Math.max(box.left, b.left);
        const down = Math.min(box.bottom, b.bottom) - Math.max(box.top, b.top);
        if (across > 1 && down > 4) faults.push(`overprinted: ${other} / ${text}`);
      }
      boxes.push([text, box]);
    }
  }
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  for (const table of document.querySelectorAll("section table")) {
    const card = table.closest("section").getBoundingClientRect();
    if (table.getBoundingClientRect().right > card.right + 1) faults.push("a table runs out of its card");
  }
  for (const image of document.images) if (!image.naturalWidth) faults.push("a broken image");
  for (const e of document.querySelectorAll("audio, [role=img]")) if (!e.ariaLabel) faults.push(`a nameless ${e.tagName}`);
  for (const link of document.links) if (!document.getElementById(link.hash.slice(1))) faults.push(`a dead link: ${link.hash}`);
  return faults;
}

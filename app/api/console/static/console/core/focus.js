/** Keeping the keyboard's focus on the page when what had it goes away. */

/** Also of an element that Tab does not stop at. */
export function focusOn(element, options) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus(options);
}

/**
 * Call it before a change, and what it returns afterwards. A focus that was lost then goes to what follows its place, or
 * else to what surrounds it. It never goes to another button, which a key that is still held down would press.
 */
export function holdFocus() {
  const heirs = [];
  if (document.activeElement.matches(":focus-visible")) {
    for (let each = document.activeElement; each !== document.body; each = each.parentElement) {
      heirs.push(each);
      if (each.nextElementSibling?.matches(":not(a, button)")) heirs.push(each.nextElementSibling);
    }
  }
  return () => {
    const heir = document.activeElement === document.body && heirs.find((each) => each.offsetHeight > 0);
    if (heir) focusOn(heir, { preventScroll: true });
  };
}

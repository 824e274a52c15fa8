"""A daemon's status page in a browser, as its operator sees and works it."""

from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from browser import set_screen
from waiting import until

_IN_SIGHT = """
const box = document.querySelector(arguments[0]).getBoundingClientRect();
return box.height > 0 && box.top >= 0 && box.left >= 0
    && box.bottom <= innerHeight + 1 && box.right <= innerWidth;
"""


def card(alert):
    return f'#alerts [data-key="{alert["id"]}"]'


def row(node):
    return f'#nodes [data-key="{node}"]'


class StatusPage:
    """Opens the page in place of whatever the browser showed. It has no token yet."""

    def __init__(self, browser, daemon, screen):
        self.browser, self.daemon = browser, daemon
        set_screen(browser, screen)
        browser.get(daemon.url)
        self.run("sessionStorage.clear()")
        browser.refresh()

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression):
        """A JavaScript expression's value for each element, which it calls `it`."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(it => {expression})"
        return self.run(script, selector)

    def texts(self, selector):
        return self.each(selector, "it.innerText")

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def tones(self, selector):
        return self.each(selector, "it.dataset.tone")

    def shows(self, selector, text):
        """Waits until it does."""
        until(lambda: text in self.text(selector))

    def is_in_sight(self, selector):
        return self.run(_IN_SIGHT, selector)

    def has_focus(self, selector):
        return self.run("return document.activeElement.matches(arguments[0])", selector)

    def paste(self, field, text):
        """Puts the text in place of what the field has."""
        self.find(field).send_keys(Keys.CONTROL, "a")
        if text:
            self.browser.execute_cdp_cmd("Input.insertText", {"text": text})
        else:
            self.press(Keys.BACKSPACE)

    def press(self, key):
        self.browser.switch_to.active_element.send_keys(key)

    def sign_in(self):
        self.paste("#token", self.daemon.token)
        until(lambda: self.texts("#nodes tr") and "Reading" not in self.text("#alerts"))
        return self

    def refreshed(self):
        """Waits until the page has had, and so shown, an answer that it asked for after now."""
        self.run("performance.clearResourceTimings()")
        names = "return performance.getEntriesByType('resource').map(entry => entry.name)"
        until(lambda: sum("api/status" in name for name in self.run(names)) >= 2)

"""The console as its user sees it."""

from urllib.parse import quote, unquote

from playwright.sync_api import expect

SCRIPT = "<img src=x onerror=window.ran=1><script>window.ran=1</script>"
HALF_STORY = " ".join(f"word{number}" for number in range(20))
WHOLE_STORY = " ".join(f"word{number}" for number in range(40))
LOSE_NEXT_ANSWER = """(isNoticed) => {
    const real = fetch;
    window.fetch = async (url, init) => {
        const response = await real(url, init);
        if (!String(url).endsWith("/runs")) return response;
        window.fetch = real;
        return new Promise((_, fail) => isNoticed && fail(new TypeError("The connection was lost.")));
    };
}"""


class Console:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.box = page.get_by_role("textbox", name="Message", exact=True)
        self.said = page.locator(".conversation > .messages > .user .bubble")
        self.answers = page.locator(".conversation > .messages > .assistant > .prose:not(:empty)")
        self.alert = page.get_by_role("alert")
        self.calls = page.locator(".conversation > .messages > .assistant > .calls > .call")
        self.versions = page.get_by_role("group", name="Versions")
        self.threads = page.get_by_role("navigation", name="Threads").get_by_role("link")

    @property
    def thread(self):
        return unquote(self.page.evaluate("location.hash").removeprefix("#/threads/"))

    def open(self, thread=None):
        self.page.goto(f"{self.url}/#/threads/{quote(thread, safe='')}" if thread else self.url)
        return self

    def visit(self, address):
        self.page.goto(f"{self.url}/#/{address}")
        return self

    def tab(self, new_page):
        """The same address in another tab."""
        (other := Console(new_page(), self.url)).page.goto(self.page.url)
        return other

    def choose(self, agent):
        self.page.get_by_role("combobox", name="Agent").select_option(agent)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text, agent=None):
        if agent:
            self.choose(agent)
        expect(self.page.locator(".composer")).to_have_attribute("aria-busy", "false")
        self.box.fill(text)
        self.box.press("Enter")

    def attach(self, name, data):
        self.page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": data})

    def lose_next_answer(self, *, is_noticed):
        """The next message arrives at the server. The page then sees its request fail, or hears nothing at all."""
        self.page.evaluate(LOSE_NEXT_ANSWER, is_noticed)

    def sign_in(self, key, user="", roles=""):
        self.page.get_by_label("Key or token").fill(key)
        if user and not self.page.get_by_label("Roles").is_visible():
            self.page.get_by_text("act as a user").click()
        if self.page.get_by_label("Roles").is_visible():
            self.page.get_by_label("User", exact=True).fill(user)
            self.page.get_by_label("Roles").fill(roles)
        self.button("Sign in").click()
        return self

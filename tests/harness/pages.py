"""The HTML report in a browser, used as a person would use it."""

from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

BOXES = """
    const {flame} = report;
    return flame.rows.flatMap((row, depth) => row.map(({node, x, width}) => ({
        path: flame.tree.lineage(node).map((step) => flame.nameOf(step)),
        weight: node.weight, x, width, y: (depth + 0.5) * ROW_HEIGHT})));"""


class Page:
    def __init__(self, browser, path, view=""):
        self.browser = browser
        browser.get("about:blank")
        browser.get(f"{path.as_uri()}#{view}")

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def actions(self):
        return ActionChains(self.browser, duration=0)

    def find(self, id):
        return self.browser.find_element(By.ID, id)

    def text(self, id):
        """What can be seen of it."""
        return self.find(id).text

    def press(self, title):
        self.browser.find_element(By.XPATH, f"//button[text()='{title}']").click()

    def type(self, *keys):
        self.actions().send_keys(*keys).perform()

    def choose(self, id, text):
        Select(self.find(id)).select_by_visible_text(text)

    def options(self, id):
        return [option.text for option in Select(self.find(id)).options]

    def boxes(self):
        """The flame graph's, by their paths below the root, joined with ';'."""
        return {";".join(box["path"]): box for box in self.run(BOXES)}

    def weights(self, unit=1_000_000):
        return {path: box["weight"] / unit for path, box in self.boxes().items()}

    def move_to(self, actions, id, share, y):
        area = self.run("return arguments[0].getBoundingClientRect()", self.find(id))
        x = area["x"] + share * area["width"]
        actions.w3c_actions.pointer_action.move_to_location(int(x), int(area["y"] + y))
        return actions

    def point_at(self, path):
        box = self.boxes()[path]
        actions = self.actions()
        return self.move_to(actions, "flame", box["x"] + box["width"] / 2, box["y"])

    def tooltip(self, path):
        self.point_at(path).perform()
        return self.text("tooltip").splitlines()

    def zoom(self, path):
        self.point_at(path).click().perform()

    def drag_timeline(self, start, end):
        actions = self.move_to(self.actions(), "timeline", start, 20)
        self.move_to(actions.click_and_hold(), "timeline", end, 20).release().perform()

    def colour(self, path):
        """What was painted at the right end of a box, away from its text."""
        script = """
            const [canvas, {x, width, y}] = arguments;
            const at = [(x + width) * canvas.width - 5, y * devicePixelRatio, 1, 1];
            return [...canvas.getContext("2d").getImageData(...at).data];"""
        return tuple(self.run(script, self.find("flame"), self.boxes()[path]))

    def rows(self):
        return self.run(
            "return [...document.querySelectorAll('tbody tr')]"
            ".map((row) => [...row.cells].map((cell) => cell.textContent))"
        )

    def click_row(self, index):
        self.browser.find_elements(By.CSS_SELECTOR, "tbody tr")[index].click()

"""Drives flame graphs in Chromium as a reader does: by the mouse, the keys and what is shown."""

from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys

ROW_HEIGHT = 18


class View:
    """A place in a graph is a row, counted from the root's, and a share of the width."""

    def __init__(self, driver, path, icicle=False):
        self.driver = driver
        self.icicle = icicle
        driver.get_log("browser")
        driver.get(path.as_uri())

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def errors(self):
        return [
            entry["message"]
            for entry in self.driver.get_log("browser")
            if entry["level"] == "SEVERE"
        ]

    def text(self, id):
        """None if the element is hidden."""
        return self.script(
            "const found = document.getElementById(arguments[0]);"
            "return found.hidden ? null : found.textContent",
            id,
        )

    def bounds(self, id):
        return self.script(
            "return document.getElementById(arguments[0]).getBoundingClientRect()", id
        )

    def mouse(self, type, x, y, held=False):
        button = "left" if held or type != "mouseMoved" else "none"
        event = {"type": type, "x": x, "y": y, "button": button, "clickCount": 1}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def click_at(self, x, y):
        self.mouse("mousePressed", x, y)
        self.mouse("mouseReleased", x, y)

    def click(self, id):
        box = self.bounds(id)
        self.click_at(box["left"] + box["width"] / 2, box["top"] + box["height"] / 2)

    def press(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def point(self, row, share):
        box = self.bounds("frames")
        offset = (row + 0.5) * ROW_HEIGHT
        y = box["top"] + offset if self.icicle else box["bottom"] - offset
        return box["left"] + share * box["width"], y

    def zoom(self, row, share):
        self.click_at(*self.point(row, share))

    def tip(self):
        """The tooltip's lines: {"name": ..., "role": ..., "Total": [weight, share], ...}."""
        return self.script(
            """const tip = document.getElementById("tip");
            if (tip.hidden) return null;
            const [name, role] = [...tip.children].map((part) => part.textContent);
            const cells = [...tip.querySelectorAll("span")].map((cell) => cell.textContent);
            const lines = { name, role };
            while (cells.length) lines[cells.shift()] = cells.splice(0, 2);
            return lines"""
        )

    def hover(self, row, share):
        self.mouse("mouseMoved", *self.point(row, share))
        return self.tip()

    def search(self, pattern):
        self.press("/", Keys.ESCAPE, "/", pattern, Keys.ENTER)
        return self.text("matched")


class Svg(View):
    def boxes(self):
        """Each labelled box: {label: {"share": of the width, "fill": colour}}."""
        return self.script(
            """const frames = document.getElementById("frames"), boxes = {};
            for (const text of frames.querySelectorAll("text")) {
                const rect = text.parentNode.querySelector("rect");
                const share = rect.getBBox().width / frames.getBBox().width;
                boxes[text.textContent] = { share, fill: rect.getAttribute("fill") };
            }
            return boxes"""
        )


class Page(View):
    def rows(self, id):
        """A table as {function: [its cells]}, in the order shown."""
        return dict(
            self.script(
                """return [...document.getElementById(arguments[0]).rows].map((row) => [
                    row.querySelector(".name").textContent,
                    [...row.cells].slice(0, -1).map((cell) => cell.textContent),
                ])""",
                id,
            )
        )

    def pixel(self, id, x, y):
        """Red, green, blue and alpha of a canvas at a point of the window."""
        return self.script(
            """const [id, x, y] = arguments, canvas = document.getElementById(id);
            const { left, top } = canvas.getBoundingClientRect();
            return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data]""",
            id,
            x,
            y,
        )

    def color(self, row, share):
        """Read near the box's top edge, above its label."""
        x, y = self.point(row, share)
        return self.pixel("frames", x, y - 8)

    def timeline_point(self, share):
        box = self.bounds("timeline")
        return box["left"] + share * box["width"], box["top"] + 60

    def brush(self, start, end):
        self.mouse("mousePressed", *self.timeline_point(start))
        self.mouse("mouseMoved", *self.timeline_point(end), held=True)
        self.mouse("mouseReleased", *self.timeline_point(end))

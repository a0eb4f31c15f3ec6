"""Headless Chromium, as a reader uses it."""

from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from support import needs
from unwind_audit.reports.formats import render

ARGUMENTS = (
    "--headless=new",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    "--disable-features=BackForwardCache",  # Back then loads the page anew, as it may for any reader.
    "--window-size=1280,900",
)


@pytest.fixture(scope="session")
def driver():
    options = webdriver.ChromeOptions()
    options.binary_location = needs.tool("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for argument in ARGUMENTS:
        options.add_argument(argument)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "localhost,127.0.0.1")  # Where chromedriver listens.
        chromium = webdriver.Chrome(options, webdriver.ChromeService(needs.tool("chromedriver")))
    with chromium:
        yield chromium


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def show(self, result, fragment=""):
        Path("report.html").write_text(render(result, "html"))
        self.open("report.html", fragment)

    def open(self, path, fragment=""):
        self.driver.get(Path(path).absolute().as_uri() + fragment)

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of the elements that a reader can see."""
        visible = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        script = f"return {visible}.map(e => e.textContent)"
        return self.driver.execute_script(script, selector)

    def is_in_sight(self, selector):
        """Whether the middle of the element is on the screen, and nothing covers or clips it."""
        script = """const element = document.querySelector(arguments[0]);
            const box = element.getBoundingClientRect();
            const found = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
            return (element.closest(".box") ?? element).contains(found)"""
        return self.driver.execute_script(script, selector)

    def sources(self):
        return self.texts(".source .name b")

    def box(self, graph, title):
        titled = f"*[*[local-name()='title' and starts-with(., '{title}')]]"
        xpath = f"(//figure)[{graph}]//{titled}/*[local-name()='rect']"
        return self.driver.find_element(By.XPATH, xpath)

    def title(self, graph, start):
        script = "return arguments[0].previousSibling.textContent"
        return self.driver.execute_script(script, self.box(graph, start))

    def click(self, element):
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        webdriver.ActionChains(self.driver, duration=0).click(element).perform()

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def wait(self, condition):
        WebDriverWait(self.driver, 20, 0.05).until(lambda _: condition())

    def resize(self, width):
        self.emulate("setDeviceMetricsOverride", width=width, height=740, deviceScaleFactor=1, mobile=True)

    def emulate(self, command, **parameters):
        self.driver.execute_cdp_cmd(f"Emulation.{command}", parameters)


@pytest.fixture
def browser(driver):
    browser = Browser(driver)
    yield browser
    browser.emulate("setScriptExecutionDisabled", value=False)
    browser.emulate("setEmulatedMedia", media="", features=[])
    browser.emulate("clearDeviceMetricsOverride")
    assert driver.get_log("browser") == []  # No script error, and nothing that the CSP refused.

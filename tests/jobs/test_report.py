"""report.html, as a file and in a browser."""

import html
import os
import re
import shutil
import unittest

import numpy as np
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from jobs import JobTest

NAMES = ["<script>document.title='ran'</script>", "' onmouseover='alert(1)", "<img src=x> &amp;",
         "東京 " + "long " * 40]


def open_browser(profile):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "disable-dev-shm-usage", "host-resolver-rules=MAP * ~NOTFOUND",
                 f"user-data-dir={profile}", *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class ReportTest(JobTest):
    def page(self):
        self.train()
        return (self.folder / "out/report.html").read_text()

    def curves(self, page):
        return re.findall(r"aria-label='(.*?) by round'", page)

    def test_no_rounds_and_one(self):
        self.assertEqual(self.curves(self.page()),
                         ["Loss", "Accuracy", "Precision, recall and F1", "Time per round"])
        self.job["rounds"] = 0
        page = self.page()
        self.assertEqual(self.curves(page), [])
        self.assertIn("No round has run", page)
        self.assertIn("Label mix", page)

    def test_the_test_curve_keeps_its_colour_beside_a_programs_loss(self):
        (self.folder / "own.sheaf").write_text(
            "(weights: Weights -> <update=weights, metrics=<loss=1>>)")
        self.job["client"]["update"] = {"program": "own.sheaf"}
        self.assertEqual(re.findall(r"key c(\d)'><bdi>(train|test|client)<", self.page()),
                         [("0", "train"), ("1", "test"), ("2", "client"),
                          ("0", "train"), ("1", "test")])

    def test_the_spread_is_there_unasked(self):
        self.job["data"]["partition"]["clients"] = 3
        page = self.page()
        self.assertIn("Final accuracy by client", page)
        self.assertIn("Final loss by client", page)

    def test_a_hundred_thousand_clients(self):
        self.x, self.y = self.normal(100000, 4), np.arange(100000) % 3
        self.write_data()
        del self.job["data"]["test"]
        self.job["data"]["partition"]["clients"] = 100000
        self.job["cohort"] = {"size": 2}
        page = self.page()
        self.assertLess(len(page), 60000)
        self.assertIn("120 of the 100,000 clients", page)
        self.assertIn("<bdi>99999</bdi> <span class=bar><i class=c0 style='flex:1'", page)

    def test_a_private_job_says_nothing_of_clients(self):
        del self.job["data"]["partition"]
        self.write_data(client=np.array(["ward-a", "ward-b"] * 3))
        self.job["cohort"] = {"size": 1, "sampling": "poisson"}
        self.job["aggregator"] = [{"name": "dp", "clip": 1, "noise_multiplier": 1, "delta": 1e-5}]
        page = self.page()
        self.assertIn("Privacy spent (epsilon)", self.curves(page))
        self.assertIn("for each client", page)
        for word in ("ward-", "Label mix", "Spread across"):
            self.assertNotIn(word, page)

    def test_it_says_when_the_noise_is_seeded(self):
        self.job["data"]["partition"]["clients"] = 3
        self.job |= {"rounds": 3, "cohort": {"size": 2}}
        self.job["aggregator"] = [
            {"name": "dp", "clip": 1, "noise_multiplier": 1, "delta": 1e-5, "seeded": True}]
        page, warning = html.unescape(self.page()), self.metrics()[0]["privacy"]["warning"]
        self.assertIn(f"Privacy: {warning}", page)
        self.assertNotIn("Time per round", page)
        self.assertEqual(self.result.stderr.count(warning), 1)

    @unittest.skipUnless(shutil.which("chromedriver"), "there is no chromedriver")
    def test_in_a_browser(self):
        del self.job["data"]["partition"]
        self.y = np.array([0, 0, 1, 2, 2, 1])
        self.write_data(client=np.array(NAMES[:1] * 3 + NAMES[1:]))
        self.model["layers"][0]["name"] = "<h1>&lt;"
        self.job |= {"rounds": 5, "client_metrics": True}
        self.train()
        browser = open_browser(self.folder / "profile")
        self.addCleanup(browser.quit)
        browser.get((self.folder / "out/report.html").as_uri())

        def each(selector, expression):
            return browser.execute_script(
                f"return [...document.querySelectorAll('{selector}')].map(e => {expression})")

        self.assertEqual(each("#labels li bdi", "e.textContent"), NAMES)
        self.assertEqual(set(each("#spread li bdi", "e.title")), set(NAMES))
        self.assertEqual(each("script, [src], [href], [onmouseover], main h1", "e.outerHTML"), [])
        self.assertIn('"<h1>&lt;"', each("#job pre", "e.textContent")[0])
        zeros, ones = each("#labels li:first-child i", "e.getBoundingClientRect().width")
        self.assertAlmostEqual(zeros / ones, 2, delta=0.05)

        # The loss is drawn to scale: its dots lie where the axis puts the numbers of the metrics.
        first = "#curves figure:first-child"
        low, *_, high = map(float, each(f"{first} .y", "e.textContent"))
        heights = re.findall(r" (\d+)h0", each(f"{first} .dots", "e.getAttribute('d')")[0])
        losses = [line["train"]["loss"] for line in self.metrics()]
        np.testing.assert_allclose([high - int(y) / 2000 * (high - low) for y in heights], losses,
                                   atol=(high - low) / 1000)
        column = browser.find_elements(By.CSS_SELECTOR, f"{first} .readouts div")[2]
        self.assertEqual(column.text, "")
        webdriver.ActionChains(browser).move_to_element(column).perform()
        self.assertIn(f"round 3 {losses[2]:.4g}", column.text)

        colours = each("body", "getComputedStyle(e).backgroundColor")
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                {"features": [{"name": "prefers-color-scheme", "value": "dark"}]})
        self.assertNotEqual(each("body", "getComputedStyle(e).backgroundColor"), colours)
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                {"width": 340, "height": 700, "deviceScaleFactor": 1,
                                 "mobile": True})
        self.assertEqual(each("html", "e.scrollWidth"), [340])
        self.assertEqual(browser.get_log("browser"), [])


if __name__ == "__main__":
    unittest.main()

"""The report in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np

import quantrecal as qr

# Each frame has a screen's size and colour scheme, and the script measures the page within it.
FRAME = '<iframe width="{}" height="560" style="color-scheme: {}" srcdoc="{}"></iframe>'
MEASURE = """<script>onload = () => {
  const seen = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const first = selector => page.querySelector(selector);
    return {
      answers_end: first(".qr-answers").getBoundingClientRect().bottom,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      paper: getComputedStyle(first(".quantrecal")).backgroundColor,
      labels: [...new Set([...page.querySelectorAll("text")].map(t => getComputedStyle(t).fill))],
      smallest_text: Math.min(...[...page.querySelectorAll("text")].map(
        t => parseFloat(getComputedStyle(t).fontSize) * t.ownerSVGElement.getScreenCTM().a)),
      narrowest_figure: Math.min(...[...page.querySelectorAll("svg")].map(s => s.clientWidth)),
    };
  });
  document.body.textContent = JSON.stringify(seen);
}</script>"""
QUIETLY = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"


def brightness(colour):
    return np.mean([int(part) for part in re.findall(r"\d+", colour)])


def test_the_answers_fit_a_phone_and_figures_follow_dark_mode(tmp_path):
    browser = next(filter(shutil.which, ["chromium", "chromium-browser", "google-chrome"]), None)
    assert browser, "This test needs Chromium on the PATH. `make test` leaves it out otherwise."
    train, calibration, test = qr.datasets.split_diamonds()
    model = qr.recalibrate(qr.datasets.fit_diamonds_glm(train), calibration[:3000], "price")
    page = qr.diagnose(model, test, "price").to_html(title="Diamond prices", unit="$")
    screens = [(375, "light"), (375, "dark"), (1200, "dark")]
    frames = [FRAME.format(*screen, html.escape(page)) for screen in screens]
    path = tmp_path / "screens.html"
    path.write_text(f'<!doctype html><meta charset="utf-8">{"".join(frames)}{MEASURE}', "utf-8")
    flags = [*QUIETLY.split(), "--disable-component-update", "--disable-sync"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    command = [browser, "--headless", *flags, profile, "--dump-dom", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    results = json.loads(re.search("<body>(.*)</body>", dom)[1])
    for (_, scheme), seen in zip(screens, results, strict=True):
        assert seen["answers_end"] < 560
        assert seen["overflow"] == 0
        assert seen["narrowest_figure"] > 320
        assert seen["smallest_text"] >= 11
        paper = brightness(seen["paper"])
        assert (paper < 50) == (scheme == "dark")
        assert min(abs(brightness(label) - paper) for label in seen["labels"]) > 150

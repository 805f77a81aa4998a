"""Prints the titles of the pages that are named, with as many browsers at once as memory allows."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

from selenium.webdriver import Chrome, ChromeOptions, ChromeService
from spawngate import Gate

gate = Gate("browsers")
options = ChromeOptions()
options.binary_location = shutil.which("chromium")
options.add_argument("--headless")


def title(url):
    service = ChromeService(shutil.which("chromedriver"))
    with gate.acquire(memory="auto", label="chromium", wait=True) as slot, Chrome(options, service) as browser:
        slot.started(service.process.pid)  # the browser descends from its driver
        browser.get(url)
        return browser.title


with ThreadPoolExecutor(16) as threads:
    print(*threads.map(title, sys.argv[1:]), sep="\n")

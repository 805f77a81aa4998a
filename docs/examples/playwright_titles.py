"""Prints the titles of the pages that are named, with as many browsers at once as memory allows."""

import asyncio
import sys
from pathlib import Path

from playwright.async_api import async_playwright

GATED = Path(__file__).with_name("gated_chromium.sh")


async def title(playwright, url):
    # With no timeout, since the launch includes the wait.
    async with await playwright.chromium.launch(executable_path=GATED, timeout=0) as browser:
        page = await browser.new_page()
        await page.goto(url)
        return await page.title()


async def main():
    async with async_playwright() as playwright:
        print(*await asyncio.gather(*(title(playwright, url) for url in sys.argv[1:])), sep="\n")


asyncio.run(main())

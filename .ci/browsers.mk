# The guide's recipes for Selenium and Playwright, with Debian's Chromium in a cgroup. It needs root.
.PHONY: browsers

browsers: build
	dpkg --status chromium chromium-driver >/dev/null 2>&1 || { apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium chromium-driver; }
	$(BIN)/python -m pip install --quiet --group browsers
	WITH_BROWSERS=1 STRICT_SKIPS=1 $(BIN)/pytest -q -s $(call test_timeout,300) tests/memory/test_recipes.py -k chromium

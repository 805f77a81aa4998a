# The guide's recipes for Selenium and Playwright, and a batch with learned sizes, with Debian's Chromium in a cgroup.
# It needs root.
.PHONY: browsers

browsers: build
	dpkg --status chromium chromium-driver ffmpeg >/dev/null 2>&1 || { apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium chromium-driver ffmpeg; }
	$(BIN)/python -m pip install --quiet --group browsers
	WITH_BROWSERS=1 STRICT_SKIPS=1 $(BIN)/pytest -q -s $(call test_timeout,300) tests/memory/test_recipes.py -k chromium
	WITH_BROWSERS=1 $(BENCH) -k real_programs

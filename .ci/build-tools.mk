# The tests of builds with the tools that are too slow for CI, under Debian's make and ninja and then under make 4.4 and
# ninja 1.13. It needs root and micromamba.
.PHONY: build-tools

NEW_TOOLS := $(CURDIR)/build/new-tools
BUILD_TOOLS := WITH_BUILD_TOOLS=1 STRICT_SKIPS=1 $(BIN)/pytest -q -n 2 $(call test_timeout,180) tests/builds

build-tools: build
	dpkg --status ccache cmake golang-go ninja-build sccache >/dev/null 2>&1 || { apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
		ccache cmake golang-go ninja-build sccache; }
	test -x $(NEW_TOOLS)/bin/make || micromamba create -qy -p $(NEW_TOOLS) -c conda-forge 'make>=4.4' 'ninja>=1.13'
	$(BUILD_TOOLS)
	PATH="$(NEW_TOOLS)/bin:$$PATH" $(BUILD_TOOLS)

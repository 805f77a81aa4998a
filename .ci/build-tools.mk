# The tests of builds with the tools that are too slow for CI, under Debian's make and ninja and then under make 4.4 and
# ninja 1.13. It needs root and micromamba.
.PHONY: build-tools

FROM_DEBIAN := ccache cmake golang-go ninja-build sccache
FROM_CONDA := $(CURDIR)/build/new-tools
TEST_BUILDS := WITH_BUILD_TOOLS=1 STRICT_SKIPS=1 $(BIN)/pytest -q -n 2 $(call test_timeout,180) tests/builds

build-tools: build
	dpkg --status $(FROM_DEBIAN) >/dev/null 2>&1 || { apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(FROM_DEBIAN); }
	test -d $(FROM_CONDA) || micromamba create --quiet --yes --override-channels -c conda-forge --prefix $(FROM_CONDA) \
		'make>=4.4' 'ninja>=1.13' cargo-nextest
	PATH="$$PATH:$(FROM_CONDA)/bin" $(TEST_BUILDS)
	PATH="$(FROM_CONDA)/bin:$$PATH" $(TEST_BUILDS)

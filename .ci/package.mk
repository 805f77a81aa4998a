# What users install, checked outside the checkout. The checks are in tests/packaging/, apart from the suite.
.PHONY: wheel wheels wheel-check package workflow-check

CHECK_PACKAGE := $(BIN)/pytest -q $(call test_timeout,1800)

wheel: $(BIN)/.installed
	rm -f dist/*.whl
	$(BUILD_COMMAND) --profile $(BUILD_PROFILE)
	$(BIN)/maturin build --profile $(BUILD_PROFILE) --quiet --interpreter $(CURDIR)/$(BIN)/python --out dist

# For other systems, into build/foreign/wheels. TARGETS names some of them.
TARGETS ?= aarch64-apple-darwin x86_64-apple-darwin x86_64-unknown-linux-musl aarch64-unknown-linux-gnu i686-unknown-linux-gnu
wheels: $(BIN)/.installed
	set -e; for target in $(TARGETS); do .ci/wheels $$target; done
	rm -f $(BIN)/.built*

wheel-check: build wheel
	$(CHECK_PACKAGE) tests/packaging/check_wheel.py

# It compiles three more times from nothing, and two of those take what is committed.
package: wheel-check
	rm -f dist/*.tar.gz
	$(BIN)/maturin sdist --out dist
	$(BIN)/python -m pip install --quiet --group release
	$(BIN)/twine check --strict dist/*
	$(CHECK_PACKAGE) tests/packaging/check_source.py

# actionlint finds shellcheck on PATH, and gives it the workflow's scripts.
build/actionlint/bin/actionlint:
	micromamba create --quiet --yes --override-channels -c conda-forge --prefix $(CURDIR)/build/actionlint actionlint shellcheck

workflow-check: build/actionlint/bin/actionlint
	PATH="$(CURDIR)/$(<D):$$PATH" actionlint

# The working tree against each release in tests/compat/releases.txt, which is built from the repository's history.
.PHONY: releases compat compat-short bench-compare

WITH_TESTS := PYTHONPATH=$(CURDIR)/tests $(BIN)/python

compat: export COMPAT_PROFILE := release
compat: COMPAT_ARGS := $(call test_timeout,600)
compat-short: export COMPAT_PROFILE := dev
compat-short: COMPAT_ARGS := -k 'not (test_the_example_programs or (0.1 and (test_a_storm_fills or in_a_long_queue)))'

# They are built first, so that no test's timeout has to cover a compiler.
releases: $(BIN)/.installed
	$(WITH_TESTS) -m compat.releases

compat compat-short: build releases
	$(BIN)/pytest -q -n 4 tests/compat/check_*.py $(COMPAT_ARGS)

# ROUNDS=5 for more rounds, K='import or busy' for some cases as with pytest's -k, AGAINST=0.1 for an older release.
bench-compare: wheel
	$(WITH_TESTS) benches/compare.py dist/*.whl \
		$(if $(ROUNDS),--rounds $(ROUNDS)) $(if $(K),-k '$(K)') $(if $(AGAINST),--against $(AGAINST))

# The Python tests against an installed wheel, on other interpreters. It takes micromamba, for conda-forge's builds.
.PHONY: matrix matrix-3.10 matrix-3.14 matrix-free-threaded

MATRIX := $(CURDIR)/build/matrix

matrix: matrix-3.10 matrix-3.14 matrix-free-threaded

$(MATRIX)/3.%/bin/python:
	micromamba create --quiet --yes --override-channels -c conda-forge --prefix $(MATRIX)/3.$* python=3.$* python-gil

$(MATRIX)/free-threaded/bin/python:
	micromamba create --quiet --yes --override-channels -c conda-forge --prefix $(MATRIX)/free-threaded python-freethreading=3.14

# $(call test_wheel,python,folder of the wheel,more arguments for pip)
define test_wheel
	$1 -m venv --clear --without-pip $(MATRIX)/$@
	$(BIN)/python -m pip --python $(MATRIX)/$@/bin/python install --quiet --group test $3 $2/*.whl
	$(MATRIX)/$@/bin/pytest -q -n 4 $(TESTS)
endef

matrix-3.10 matrix-3.14: matrix-%: $(MATRIX)/%/bin/python wheel
	$(call test_wheel,$<,dist,--group programs)

# abi3 does not cover it, so it has its own wheel, and its own target folder so that the usual build is kept.
matrix-free-threaded: $(MATRIX)/free-threaded/bin/python $(BIN)/.installed
	rm -rf $(MATRIX)/wheel
	$(BUILD_COMMAND)
	$(BIN)/maturin build --release --quiet --interpreter $< --target-dir target/free-threaded --out $(MATRIX)/wheel
	$(call test_wheel,$<,$(MATRIX)/wheel,--group programs)
	$(MATRIX)/$@/bin/pytest -q tests/packaging/check_free_threading.py

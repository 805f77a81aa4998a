# Windows and macOS from Linux: `make cross CROSS=DIR`. CONTRIBUTING.md says what DIR must hold.
WINDOWS := x86_64-pc-windows-msvc
CROSS_OUT := $(CURDIR)/target/cross
CROSS_SITE := $(CROSS_OUT)/site-packages
CROSS_LIBS := $(CROSS_OUT)/libs
CROSS_ENV = . $(or $(CROSS),$(error name a toolchain: make cross CROSS=DIR))/env.sh && \
	export CARGO_TARGET_DIR=$(CROSS_OUT) PYO3_NO_PYTHON=1 LIB=$(CROSS_LIBS) LINK=floats.lib &&
# Wine's programs crash on a redirect to a file, so their output goes through a pipe.
PIPED := </dev/null 2>&1 | cat
# Wine needs one fixed address. If Linux happens to put the heap there, the process fails to start.
WITHOUT_ASLR := setarch --addr-no-randomize
# The package is not installed under Wine, so it has no script. Wine 8 lacks what shutil.copytree()
# calls, and never shows a process as suspended. Its one server for all file operations cannot saturate a rate.
NOT_UNDER_WINE := tests/command/test_arguments.py::test_the_script_is_installed \
	tests/guards/test_crash_pause.py::test_what_version_one_stored_always_opens \
	tests/guards/test_crash_pause.py::test_workers_share_a_state_dir \
	tests/test_budget.py::test_a_saturated_stream_gets_nine_tenths_of_the_allowed_starts

.PHONY: cross cross-lint cross-rust cross-python
cross-rust cross-python: SHELL := bash
cross-rust cross-python: .SHELLFLAGS := -o pipefail -c

cross: cross-lint cross-rust cross-python

cross-lint: $(BIN)/.installed
	$(CROSS_ENV) cargo clippy --locked --quiet --all-targets --target $(WINDOWS) --target aarch64-apple-darwin -- -D warnings
	$(BIN)/mypy --cache-dir $(CROSS_OUT)/mypy-linux --platform linux
	$(BIN)/mypy --cache-dir $(CROSS_OUT)/mypy-darwin --platform darwin
	$(BIN)/mypy --cache-dir $(CROSS_OUT)/mypy-win32 --platform win32

# There is no Windows SDK. Crates name three of its libraries and use nothing in them, and proptest needs two functions.
$(CROSS_LIBS)/floats.lib:
	mkdir -p $(@D)
	for name in credui legacy_stdio_definitions secur32; do printf '!<arch>\n' >$(@D)/$$name.lib; done
	printf '%s\n' 'LIBRARY api-ms-win-crt-math-l1-1-0.dll' EXPORTS ceilf floorf >$(@D)/floats.def
	$(CROSS_ENV) LINK= "$$(rustc --print target-libdir)/../bin/rust-lld" -flavor link /lib /machine:x64 /def:$(@D)/floats.def /out:$@

cross-rust: $(CROSS_LIBS)/floats.lib
	$(CROSS_ENV) $(WITHOUT_ASLR) $(RUST_TESTS) --target $(WINDOWS) $(CROSS_CARGO) $(PIPED)

$(CROSS_SITE)/.installed: $(BIN)/.installed
	rm -rf $(CROSS_SITE)
	$(BIN)/python -m pip install --quiet --target $(CROSS_SITE) --no-compile \
		--platform win_amd64 --python-version 3.12 --only-binary :all: --group test colorama
	@# The platform module asks WMI if it can, which crashes Wine 8.
	echo 'raise ImportError' >$(CROSS_SITE)/_wmi.py
	touch $@

cross-python: $(CROSS_SITE)/.installed $(CROSS_LIBS)/floats.lib
	$(CROSS_ENV) cargo build --locked --quiet --package spawngate-bindings --package spawngate-command --target $(WINDOWS)
	cp $(CROSS_OUT)/$(WINDOWS)/debug/spawngate.exe python/spawngate/_spawngate.exe
	cp $(CROSS_OUT)/$(WINDOWS)/debug/_native.dll python/spawngate/_native.pyd
	@# Wine's file operations take milliseconds.
	$(CROSS_ENV) PYTHONPATH='Z:$(CURDIR)/python;Z:$(CROSS_SITE)' \
		$(WITHOUT_ASLR) wine $(CROSS)/python/python.exe -m pytest -q -p no:cacheprovider $(call test_timeout,900) \
		$(addprefix --deselect ,$(NOT_UNDER_WINE)) $(CROSS_PYTEST) $(PIPED)

.PHONY: proof fuzz mutants

# For each parser, and for the damaged files that go through a whole gate.
FUZZ_SECONDS ?= 30
CARGO_TOOLS := $(CURDIR)/build/cargo-tools
WITH_CARGO_TOOLS := PATH="$$PATH:$(CARGO_TOOLS)/bin"
need_cargo_tool = $(WITH_CARGO_TOOLS) command -v $1 >/dev/null || cargo install --quiet --locked --root $(CARGO_TOOLS) $1

SEEDS_entry := tests/stored
SEEDS_plain := rust/fuzz/seeds/plain
SEEDS_name := rust/fuzz/seeds/name
SEEDS_sizes := tests/stored/sizes-1
SEEDS_stored := tests/guards/stored-1 tests/command/version-1

# Every schedule of two to four owners, then seeded runs of more. See rust/spawngate/tests/model.
proof:
	cargo test --locked --quiet --release -p spawngate --test model -- --ignored --nocapture proof

# In the dev profile, for its overflow checks.
fuzz: fuzz-entry fuzz-plain fuzz-name fuzz-stored fuzz-sizes
	FUZZ_SECONDS=$(FUZZ_SECONDS) cargo test --locked --quiet -p spawngate --test model -- --ignored --nocapture damage::

# The protocol has no unsafe code, so it needs no sanitizer, and so no nightly compiler.
fuzz-%:
	$(call need_cargo_tool,cargo-fuzz)
	mkdir -p build/corpus/$*
	$(WITH_CARGO_TOOLS) cargo fuzz run --fuzz-dir rust/fuzz --target-dir target/fuzz --sanitizer none --debug-assertions \
		$* build/corpus/$* $(SEEDS_$*) -- -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1

# Each change that cargo-mutants makes to the protocol must fail its tests. .cargo/mutants.toml has the exceptions.
mutants:
	$(call need_cargo_tool,cargo-mutants)
	mkdir -p build
	$(WITH_CARGO_TOOLS) cargo mutants --package spawngate-protocol --output build --jobs 2 --timeout 60 $(MUTANTS_ARGS)
